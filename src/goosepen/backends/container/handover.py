"""What the keeper gives the container's first process, over a socket that serves only once.

So the engine learns neither the command nor its variables, and carries none of its streams.
"""

from __future__ import annotations

import _socket
import fcntl
import marshal
import os
import struct

from goosepen.backends.container import OWN
from goosepen.backends.interface import Door, Job
from goosepen.base.record import Record
from goosepen.policy.folders import Folders
from goosepen.policy.model import SOCKET, Limits, Policy, Profile, Rule, Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

KEEPER = f"{OWN}/keeper"
CONSOLE = "/dev/console"
SHUT_OUT = 77  # the first process's status if its user may not reach the keeper
EMPTY = b"."  # the first process's last word: nothing else runs in the container
_MOST_DESCRIPTORS = 253  # the kernel's limit for one message


class Mount(Record):
    source: str
    path: str
    rights: int  # what Landlock allows beyond reading
    identity: tuple[int, int]  # device and inode


class Handover(Record):
    command: Sequence[str]
    policy: Policy  # cut down to what `for_inside` leaves
    spare_pids: int  # the part of the limit which is for the first process
    mounts: list[Mount]
    landlock_abi: int
    job: Job  # its terminal is not None if the console is the pen's own
    door: Door | None
    reports: int
    orders: int
    inherited: list[int]  # by the command, besides its streams
    reopened: dict[int, str]  # streams to open again, at these paths of the pen


def for_inside(policy: Policy) -> Policy:
    """Nothing that the command may not know: none of the user's own variables."""
    return policy.replace(
        rules={rule.path: rule for rule in policy.of_kind(SOCKET)},
        survey=Survey(),
        given={},
        hosts=None if policy.hosts is None else (),
        secrets=(),
        published=(),
    )


def send(channel: _socket.socket, data: bytes, descriptors: Sequence[int]) -> None:
    rights = struct.pack(f"{len(descriptors)}i", *descriptors)
    channel.sendmsg([len(data).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    channel.sendall(data)


def receive(channel: _socket.socket) -> tuple[bytes, list[int]]:
    """Raises EOFError if the other side is gone."""
    space = _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS)
    size, rights, _, _ = channel.recvmsg(4, space, _socket.MSG_CMSG_CLOEXEC)
    if not rights:
        raise EOFError
    data = b""
    while missing := int.from_bytes(size) - len(data):
        if not (more := channel.recv(missing)):
            raise EOFError
        data += more
    return data, [fd for (fd,) in struct.iter_unpack("i", rights[0][2])]


def give(channel: _socket.socket, given: Handover, descriptors: Mapping[int, int]) -> None:
    """`descriptors` are the keeper's, by the number that each gets in the container."""
    data = marshal.dumps((_plain(given), list(descriptors)))
    send(channel, data, list(descriptors.values()))


def take(channel: _socket.socket) -> tuple[Handover, int]:
    """Puts each descriptor at its number. Returns the channel's new one too."""
    data, arrived = receive(channel)
    given, numbers = _rebuilt(marshal.loads(data))
    arrived.append(channel.detach())
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, max(numbers + arrived) + 1) for fd in arrived]
    for fd in arrived:
        os.close(fd)
    for number, fd in zip(numbers, moved[:-1], strict=True):
        os.dup2(fd, number, inheritable=number < 3 or number in given.inherited)
        os.close(fd)
    return given, moved[-1]


_RECORDS = {
    kind.__name__: kind
    for kind in (Handover, Mount, Job, Door, Policy, Profile, Rule, Survey, Limits, Folders)
}


def _plain(value: object) -> Any:
    """For `marshal`. Text keeps its bytes, whatever the locale; the other side reads UTF-8."""
    if isinstance(value, Record):
        return {None: type(value).__name__} | {k: _plain(v) for k, v in value.__dict__.items()}
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, str) and not value.isascii():
        return os.fsencode(value).decode("utf-8", "surrogateescape")
    return value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, dict):
        fields = {key: _rebuilt(item) for key, item in value.items()}
        return _RECORDS[fields.pop(None)](**fields) if None in fields else fields
    return type(value)(map(_rebuilt, value)) if isinstance(value, list | tuple) else value
