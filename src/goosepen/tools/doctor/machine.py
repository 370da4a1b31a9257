"""The kernel features that pens need, and what to do about each one that is missing."""

import os
import platform
import sys
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.version import __version__
from goosepen.policy.sources import MANAGED_FILE, ceiling
from goosepen.policy.toolchains import find_program
from goosepen.tools.doctor import apparmor

# Setting: the value that blocks user namespaces, and the one that allows them.
_SWITCHES = {
    "user/max_user_namespaces": ("0", "15000"),
    "kernel/unprivileged_userns_clone": ("0", "1"),
}
_APPARMOR = "kernel/apparmor_restrict_unprivileged_userns"


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    advice: str = ""


def facts() -> list[Fact]:
    system = f"{platform.system()} {platform.release()} on {platform.machine()}"
    found = [
        Fact("goosepen", f"{__version__}, on Python {platform.python_version()}"),
        Fact("system", system),
        Fact("Goose", find_program("goose", os.environ, "/") or "not on PATH"),
        _managed(),
    ]
    if sys.platform != "linux":
        return found
    from goosepen.backends.linux import cgroups

    found += [_namespaces(), _landlock(), _seccomp()]
    return found + [Fact(f"--{limit}", how) for limit, how in cgroups.describe().items()]


def _managed() -> Fact:
    try:
        limit = ceiling()
    except Refused as error:
        return Fact("managed policy", f"{MANAGED_FILE} is broken", str(error))
    return Fact("managed policy", f"{limit.path} is in force" if limit else "none")


def _namespaces() -> Fact:
    from goosepen.backends.linux.namespaces import are_usable

    if are_usable():
        return Fact("user namespaces", "available")
    advice = "for the linux method, run goosepen outside this container or sandbox"
    if _setting(_APPARMOR) == "1":
        advice = "\n".join(apparmor.steps())
    for name, (blocking, allowing) in _SWITCHES.items():
        if _setting(name) == blocking:
            key = name.replace("/", ".")
            advice = (
                f"for the linux method, `sudo sysctl {key}={allowing}` allows user namespaces, "
                "for every program"
            )
    return Fact("user namespaces", "blocked", advice)


def _landlock() -> Fact:
    from goosepen.backends.linux import landlock

    abi = landlock.abi()
    advice = "" if abi else "use Linux 5.13 or later, with `landlock` in the lsm= boot option"
    by = "Landlock" if abi >= landlock.UNIX_SOCKETS_ABI else "a seccomp supervisor"
    return Fact("Landlock", f"ABI {abi}; unix sockets are held by {by}" if abi else "off", advice)


def _seccomp() -> Fact:
    from goosepen.backends.linux import seccomp

    try:
        seccomp.build(platform.machine(), 1)
    except Refused as error:
        return Fact("seccomp", "no filter for this processor", str(error))
    if _setting("kernel/seccomp/actions_avail") is None:
        return Fact("seccomp", "off", "use a kernel built with CONFIG_SECCOMP_FILTER")
    return Fact("seccomp", "available")


def _setting(name: str) -> str | None:
    try:
        with open(f"/proc/sys/{name}") as file:
            return file.read().strip()
    except OSError:
        return None
