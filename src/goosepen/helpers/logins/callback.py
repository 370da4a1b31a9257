"""Waiting for the browser to come back, or for the user to paste the address that it went to.

Any program on this machine can connect, and a browser opens connections that it never uses. So
several are heard at once, and only a request with the right state ends the wait.
"""

import contextlib
import hmac
import socket
import time
from urllib.parse import parse_qsl

from goosepen.base import wire
from goosepen.helpers.gate.shell.stream import READ, wait
from goosepen.helpers.logins.model import Failed
from goosepen.helpers.logins.urls import CALLBACK_PATH, RETURN_SECONDS

_MOST_VISITORS = 32
_HEAD_BYTES = 64 << 10
_PAGE = (
    b"HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\n"
    b"Connection: close\r\n\r\n%s\n"
)
_TAKEN = _PAGE % (b"200 OK", b"You can close this page. goosepen says in the terminal how it went.")
_UNKNOWN = _PAGE % (b"400 Bad Request", b"This is not the sign-in that goosepen is waiting for.")


def wait_for(state: str, listener: socket.socket, line: wire.Channel) -> dict[str, str]:
    """The parameters that came with `state`."""
    deadline = time.monotonic() + RETURN_SECONDS
    visitors: dict[int, tuple[socket.socket, bytearray]] = {}
    listener.setblocking(False)
    try:
        while (left := deadline - time.monotonic()) > 0:
            watched = [(fd, READ) for fd in (listener.fileno(), line.fileno(), *visitors)]
            ready = {line.fileno()} if line.waiting else wait(watched, left)
            if line.fileno() in ready:
                if found := _answer("".join(line.receive()[1]), state):
                    return found
                raise Failed("that is not the address to which this sign-in sent the browser")
            for fd in ready & visitors.keys():
                if (heard := _hear(*visitors[fd], state)) is not None:
                    visitors.pop(fd)[0].close()
                    if heard:
                        return heard
            if listener.fileno() in ready:
                if len(visitors) >= _MOST_VISITORS:
                    visitors.pop(next(iter(visitors)))[0].close()
                with contextlib.suppress(OSError):
                    visitor = listener.accept()[0]
                    visitors[visitor.fileno()] = (visitor, bytearray())
    finally:
        for visitor, _ in visitors.values():
            visitor.close()
    raise Failed(f"the browser did not come back in {RETURN_SECONDS / 60:g} minutes")


def _hear(visitor: socket.socket, head: bytearray, state: str) -> dict[str, str] | None:
    """None while there is more to come."""
    found = {}
    with contextlib.suppress(OSError):
        head += (data := visitor.recv(_HEAD_BYTES))
        if data and b"\r\n\r\n" not in head and len(head) < _HEAD_BYTES:
            return None
        if head.startswith(f"GET {CALLBACK_PATH}?".encode()):
            found = _answer(head.split(maxsplit=2)[1].decode("latin-1"), state)
        visitor.send(_TAKEN if found else _UNKNOWN)
    return found


def _answer(url: str, state: str) -> dict[str, str]:
    found = dict(parse_qsl(url.strip().partition("?")[2].partition("#")[0]))
    given = found.get("state", "").encode(errors="replace")
    return found if hmac.compare_digest(given, state.encode()) else {}
