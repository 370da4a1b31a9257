"""What the person has allowed "always", and rights in the form in which they are granted.

The file is in goosepen's own folder, where no pen can reach it. It has the rights of each owner: a
project, or an extension in any project.
"""

from __future__ import annotations

import os

from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded, write_atomically
from goosepen.policy.model import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from goosepen.policy.folders import Folders

    Right = tuple[str, str]  # a flag and its value. A path is a real one
    Owned = dict[str, list[Right]]

VERSION = 1
ORIGIN, LIVE_ORIGIN = "allowed always, by `goosepen allow`", "allowed while the session ran"
HOST, READ, WRITE = "--allow-host", "--allow-read", "--allow-write"
SOCKET, ENV, TOOL = "--allow-socket", "--allow-env", "--allow-tool"
DESTINATION = "--allow-destination"  # for the flow guard
FIELDS = {HOST: "hosts", READ: "read", WRITE: "write", SOCKET: "sockets", ENV: "env"}
SPAWN = ("--allow-spawn", "programs")  # a whole right, which only an extension can lack
NEED_A_NEW_PEN = (READ, WRITE, SOCKET, ENV, SPAWN[0])
_MAX_BYTES = 1 << 20


def project(path: str) -> str:
    return f"project {path}"


def extension(name: str, digest: str = "") -> str:
    """With no manifest, any config could give the name to another command. So it has a digest."""
    return f"extension {name} {digest}".rstrip()


def is_of_extension(owner: str, name: str) -> bool:
    return f"{owner} ".startswith(f"{extension(name)} ")


def options(rights: Iterable[Right], origin: str) -> Options:
    """A path that has since gone, or become a link, is left out."""
    found: dict[str, tuple[str, ...]] = {}
    for flag, value in rights:
        is_stale = value[:1] == "/" and not (
            os.path.exists(value) and os.path.realpath(value) == value
        )
        if flag in FIELDS and not is_stale:
            found[FIELDS[flag]] = (*found.get(FIELDS[flag], ()), value)
    return Options(origin).replace(**found)


def read(folders: Folders) -> Owned:
    path = _place(folders)
    try:
        stored = wire.loads(decode(read_bounded(path, _MAX_BYTES)).strip())
        if stored["version"] != VERSION:
            raise Refused(f"{path}: this goosepen reads only version {VERSION}")
        owned = stored["allowed"].items()
        return {owner: [(f"{a:s}", f"{b:s}") for a, b in rights] for owner, rights in owned}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    except OSError as error:
        raise Refused(f"cannot read what is always allowed: {reason(error)}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refused(f"{path} is damaged; remove it, and you will be asked again") from None


def add(folders: Folders, owner: str, rights: Sequence[Right]) -> None:
    def added(owned: Owned) -> Owned:
        return owned | {owner: list(dict.fromkeys([*owned.get(owner, ()), *rights]))}

    _change(folders, added)


def remove(folders: Folders, unwanted: Callable[[str, Right], bool]) -> list[Right]:
    """Returns what was taken back."""

    def rest(owned: Owned) -> Owned:
        return {owner: [r for r in owned[owner] if not unwanted(owner, r)] for owner in owned}

    found = [r for owner, rights in read(folders).items() for r in rights if unwanted(owner, r)]
    if found:
        _change(folders, rest)
    return found


def _change(folders: Folders, how: Callable[[Owned], Owned]) -> None:
    import fcntl
    import json

    from goosepen.base.files import make_private_folder

    try:
        make_private_folder(folders.own_state)
        with open(f"{_place(folders)}.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            owned = {owner: rights for owner, rights in how(read(folders)).items() if rights}
            text = json.dumps({"version": VERSION, "allowed": owned}, indent=1) + "\n"
            if len(text) > _MAX_BYTES:
                raise Refused("too much is always allowed; see `goosepen allow --list`")
            write_atomically(_place(folders), text.encode())
    except OSError as error:
        raise Refused(f"cannot store what is always allowed: {reason(error)}") from None


def _place(folders: Folders) -> str:
    return f"{folders.own_state}/allowed.json"
