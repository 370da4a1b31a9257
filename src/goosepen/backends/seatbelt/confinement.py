"""What the gate and the brokers give up on macOS. Each has loaded all of its code by then."""

from __future__ import annotations

import os
import resource

from goosepen.backends.seatbelt import files, system
from goosepen.backends.seatbelt.language import Profile
from goosepen.backends.seatbelt.profile import add_basics, add_name_lookup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_LOOKUP_FILES = ("/private/etc/hosts", "/private/etc/services", "/private/etc/protocols")


def withdraw() -> None:
    """Be unreadable to the user's programs. It must end by itself when its host's socket does."""
    system.deny_debuggers()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.chdir("/")


def confine_to_descriptors() -> None:
    system.enter(for_descriptors())


def confine_gate() -> None:
    system.enter(for_gate())


def confine_to_files(read: Iterable[str], write: Iterable[str]) -> None:
    profile = for_descriptors()
    readable, writable = ([os.path.realpath(path) for path in each] for each in (read, write))
    profile.allow(files.FIND)
    profile.allow("file-read*", profile.at(files.on_the_way(readable + writable)))
    profile.allow("file-read* file-map-executable file-clone", profile.below(readable + writable))
    profile.allow("file-write-mode", profile.below(readable))
    profile.allow("file-write*", profile.below(writable))
    system.enter(profile)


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
