"""Temporary files whose names say who made them, so that a later run can clear up after a kill."""

import os
import time

from goosepen.base.erasing import erase
from goosepen.base.paths import entries, read_link

# Seconds. From another machine or namespace, a process id alone says nothing.
_ABANDONED_AFTER = 3600
_DIGITS = 11  # after the process id


def unique() -> str:
    """This process's id, where that id has its meaning, and something random."""
    return f"{os.getpid()}-{_here()}{os.urandom(3).hex()}"


def sweep(folder: str, prefix: str = "", suffix: str = "") -> None:
    """Remove what dead processes named `prefix`, `unique()`, `suffix`. Raises nothing."""
    for entry in entries(folder):
        if entry.name.startswith(prefix) and entry.name.endswith(suffix):
            try:
                if _is_abandoned(entry, entry.name.removeprefix(prefix).removesuffix(suffix)):
                    # Of several runs that start at once, only one gets it.
                    os.rename(entry.path, taken := f"{folder}/{prefix}{unique()}{suffix}")
                    erase(taken)
            except (OSError, OverflowError):
                pass


def _is_abandoned(entry: os.DirEntry[str], name: str) -> bool:
    pid, rest = [*name.split("-"), ""][:2]
    if not (pid.isascii() and pid.isdigit() and len(rest) == _DIGITS) or rest.strip(
        "0123456789abcdef"
    ):
        return False
    info = entry.stat(follow_symlinks=False)
    if info.st_uid != os.geteuid():
        return False
    if rest.startswith(_here()) or time.time() - info.st_ctime > _ABANDONED_AFTER:
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
    return False


def _here() -> str:
    place = os.fsencode(f"{os.uname().nodename} {read_link('/proc/self/ns/pid')}")
    return f"{int.from_bytes(place) % 0xFFFFD:05x}"  # a prime; hashlib is slow to import
