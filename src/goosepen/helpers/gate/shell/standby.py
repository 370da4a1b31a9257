"""A gate with no rule is seldom used, so it loads the rest of itself only when it has to."""

import select
import socket
import time

from goosepen.helpers.gate.shell.control import Control

# What the pen's first process has sent: a label, and the descriptors that came with it.
Delivery = tuple[bytes, list[int]]

_BEFORE_QUESTIONS = 0.5  # seconds, after which a gate that may ask gets ready, so as to ask at once


def wait(control: Control, channel: int, *, asks: bool) -> list[Delivery] | None:
    """What the pen has sent by the time that it uses the gate. None if it ended before."""
    deliveries: list[Delivery] = []
    deadline, events = time.monotonic() + _BEFORE_QUESTIONS, select.poll()
    events.register(channel, select.POLLIN)
    events.register(journal := control.socket.fileno(), select.POLLIN)
    while ready := dict(events.poll(max(0, deadline - time.monotonic()) * 1000 if asks else None)):
        if channel in ready:
            label, fds = receive(channel)
            if not label:
                events.unregister(channel)
            for fd in fds:
                events.register(fd, select.POLLIN)
                deliveries.append((label, fds))
        elif others := ready.keys() - {journal}:
            if any(map(_has_work, others)):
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
    line = socket.socket(fileno=channel)
    try:
        label, fds, _, _ = socket.recv_fds(line, 128, 1)
    except ConnectionError:
        return b"", []
    finally:
        line.detach()
    return label, fds


def _has_work(fd: int) -> bool:
    """For a readable socket. The supervisor's line is also readable when it has closed."""
    each = socket.socket(fileno=fd)
    try:
        return each.family != socket.AF_UNIX or bool(each.recv(1, socket.MSG_PEEK))
    except ConnectionError:
        return False
    finally:
        each.detach()
