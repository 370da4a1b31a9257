"""What goosepen's own processes give up on macOS, where a process takes only one profile."""

from __future__ import annotations

import os
import resource
import sys

from goosepen.backends.seatbelt import files, system
from goosepen.backends.seatbelt.language import Profile
from goosepen.backends.seatbelt.profile import add_basics, add_name_lookup
from goosepen.base.python import PACKAGE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_SYSTEM = ("/usr/lib", "/System/Library", "/private/var/db/timezone")
_PLAIN_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")
_LOOKUP_FILES = ("/private/etc/hosts", "/private/etc/services", "/private/etc/protocols")


_confined = False


def withdraw(name: str, *, end_with_parent: bool) -> None:
    """It must end by itself when its line to the monitor does."""
    if name != "goosepen-pen":  # or its command could not be debugged, and would leave no core
        system.deny_debuggers()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def to_reading() -> None:
    to_files(["/"], [], modes=False)


def to_files(read: Iterable[str], write: Iterable[str], *, modes: bool = True) -> None:
    sys.dont_write_bytecode = True
    profile = for_descriptors()
    python = [path for path in (*sys.path, PACKAGE, sys.base_prefix) if path.startswith("/")]
    readable, writable = ([os.path.realpath(path) for path in each] for each in (read, write))
    loaded = [*map(os.path.realpath, python), *_SYSTEM]
    profile.allow(f"{files.FIND} process-fork")
    profile.allow("file-read*", profile.at(files.on_the_way(readable + writable + loaded)))
    profile.allow(
        "file-read* file-map-executable file-clone", profile.below(readable + writable + loaded)
    )
    profile.deny("file-read-data", profile.below(["/dev"]))  # terminals and disks
    profile.allow("file-read-data", [*profile.at(_PLAIN_DEVICES), *profile.below(["/dev/fd"])])
    if modes:  # that is how a folder which a pen has locked is opened
        profile.allow("file-write-mode", profile.below(readable))
    profile.allow("file-write* file-link", profile.below(writable))
    _enter(profile)


def to_network() -> None:
    _enter(for_gate())


def to_descriptors(memory: int | None = None) -> None:
    """For every thread. Its memory is not limited."""
    _enter(for_descriptors())


def give_back_memory() -> None:
    """macOS does so by itself."""


def for_first_process() -> Profile:
    profile = for_descriptors()
    profile.allow("signal process-info* sysctl-read file-ioctl")
    profile.allow("file-read* file-write-data", profile.at([os.devnull]))
    return profile


def _enter(profile: Profile) -> None:
    global _confined
    if not _confined:
        system.enter(profile)
    _confined = True


def for_descriptors() -> Profile:
    """Seatbelt has no say in reading and writing what is already open."""
    profile = Profile({})
    add_basics(profile)
    return profile


def for_gate() -> Profile:
    profile = for_descriptors()
    profile.allow("network-outbound", ["(remote ip)"])
    # It binds a datagram socket to learn whether an address is this machine's own.
    profile.allow("network-bind network-inbound", ["(local ip)"])
    add_name_lookup(profile)
    # `ssl` loads a key only by path, which is that of a pipe.
    profile.allow(
        "file-read* file-test-existence", [*profile.at(_LOOKUP_FILES), *profile.below(["/dev/fd"])]
    )
    return profile
