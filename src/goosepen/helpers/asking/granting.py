"""Bringing rights to a running session, through its monitor's socket in a hidden folder."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from goosepen.base import beneath, wire
from goosepen.base.errors import Refused
from goosepen.policy import allowed

if TYPE_CHECKING:
    from goosepen.policy.allowed import Right
    from goosepen.policy.folders import Folders
    from goosepen.policy.hosts import HostRule

_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Reached:
    """The pen that the rights were for, and which kinds it can take."""

    label: str = ""
    owner: str = ""
    has_gate: bool = False
    renewed: bool = False


def prepared(rights: Iterable[Right]) -> list[Right]:
    """Only what exists can be granted. So make what is to be written, and drop a folder's slash."""
    found = []
    for flag, value in rights:
        path = (value.rstrip("/") or "/") if value.startswith("/") else ""
        if os.path.realpath(path or "/") != (path or "/"):
            raise Refused(f"{path} has become a link since it was asked for")
        try:
            if flag == allowed.WRITE and not os.path.lexists(path):
                _make(value)
        except OSError as error:
            raise Refused(f"cannot make {path}: {error.strerror}") from None
        found.append((flag, path or value))
    return found


def _make(path: str) -> None:
    """A pen may be changing a folder on the way, so no link is followed."""
    above, _, name = path.rpartition("/")
    with ExitStack() as stack:
        stack.callback(os.close, top := os.open("/", beneath.FOLDER))
        stack.callback(os.close, folder := beneath.make_folder(top, above, 0o777, clear=False))
        if name:
            os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder))


def deliver(
    folders: Folders,
    session: str,
    label: str,
    rights: Sequence[Right],
    rules: Sequence[HostRule],
    scope: str,
    seconds: float | None = None,
) -> Reached:
    """`rules` are those of the hosts among `rights`. With no label, it is the session's own pen."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with chdir(f"{folders.own_state}/allow"):  # a socket's address is too short for some paths
            connection.connect(session)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return Reached()  # a session that can take nothing does not listen
    monitor = wire.Channel(connection.detach())
    monitor.socket.settimeout(seconds)
    monitor.send("allow", label, rights, wire.dumps(rules), scope)
    kind, values, _ = monitor.receive()
    monitor.socket.close()
    if kind != "done":
        raise Refused(values[0] if values else "the session has ended")
    return Reached(*values)


def owner(folders: Folders, session: str, label: str) -> str:
    """Whose pen that is. Empty if the session has no such pen, or can take nothing."""
    try:
        return deliver(folders, session, label, (), (), "", _ANSWER_SECONDS).owner
    except Refused:
        return ""
    except TimeoutError:
        raise Refused(f"the session {session} does not answer; it may be stopped") from None


def sweep(folders: Folders, running: Iterable[str]) -> None:
    """The sockets of sessions that were killed."""
    with suppress(OSError):
        for name in set(os.listdir(f"{folders.own_state}/allow")) - set(running):
            with chdir(f"{folders.own_state}/allow"), socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(name):
                    os.unlink(name)
