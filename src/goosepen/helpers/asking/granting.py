"""Bringing rights to a running session, through its monitor's socket in a hidden folder."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import parent
from goosepen.policy import allowed

if TYPE_CHECKING:
    from goosepen.policy.allowed import Right
    from goosepen.policy.folders import Folders
    from goosepen.policy.hosts import HostRule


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
        try:
            if flag == allowed.WRITE and not os.path.lexists(value):
                os.makedirs(value if value.endswith("/") else parent(value), exist_ok=True)
                if not value.endswith("/"):
                    os.close(os.open(value, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        except OSError as error:
            raise Refused(f"cannot make {reason(error)}") from None
        path = (value.rstrip("/") or "/") if value.startswith("/") else ""
        if os.path.realpath(path or "/") != (path or "/"):
            raise Refused(f"{path} has become a link since it was asked for")
        found.append((flag, path or value))
    return found


def deliver(
    folders: Folders,
    session: str,
    label: str,
    rights: Sequence[Right],
    rules: Sequence[HostRule],
    scope: str,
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
    monitor.send("allow", label, rights, wire.dumps(rules), scope)
    kind, values, _ = monitor.receive()
    monitor.socket.close()
    if kind != "done":
        raise Refused(values[0] if values else "the session has ended")
    return Reached(*values)


def sweep(folders: Folders, running: Iterable[str]) -> None:
    """The sockets of sessions that were killed."""
    with suppress(OSError):
        for name in set(os.listdir(f"{folders.own_state}/allow")) - set(running):
            with chdir(f"{folders.own_state}/allow"), socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(name):
                    os.unlink(name)
