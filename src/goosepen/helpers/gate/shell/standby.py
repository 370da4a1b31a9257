"""A gate with no rule is seldom used, so it loads the rest of itself only when it has to."""

import _socket
import select

from goosepen.base import wire
from goosepen.helpers.gate.shell.control import Control

# What the pen's first process has sent: a label, and the descriptors that came with it.
Delivery = tuple[bytes, list[int]]


def wait(control: Control, channel: int) -> list[Delivery] | None:
    """What the pen has sent by the time that it uses the gate. None if it ended before."""
    deliveries: list[Delivery] = []
    events = select.poll()
    events.register(channel, select.POLLIN)
    events.register(journal := control.socket.fileno(), select.POLLIN)
    while ready := dict(events.poll()):
        if channel in ready:
            label, fds = receive(channel)
            if not label:
                events.unregister(channel)
            for fd in fds:
                events.register(fd, select.POLLIN)
                deliveries.append((label, fds))
        elif others := ready.keys() - {journal}:
            if any(ready[fd] & select.POLLIN and _has_work(fd) for fd in others):
                break
            for fd in others:
                events.unregister(fd)
        elif control.receive() is None:  # a rule has been granted
            break
        else:
            return None
    return deliveries


def receive(channel: int) -> Delivery:
    """It has no label once the pen has ended."""
    line = _socket.socket(fileno=channel)
    try:
        return wire.receive(line, 128)
    finally:
        line.detach()


def _has_work(fd: int) -> bool:
    """For a readable socket. The supervisor's line is also readable when it has closed."""
    each = _socket.socket(fileno=fd)
    try:
        return each.family != _socket.AF_UNIX or bool(each.recv(1, _socket.MSG_PEEK))
    except ConnectionError:
        return False
    finally:
        each.detach()
