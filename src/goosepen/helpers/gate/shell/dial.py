"""Connections to addresses that have been checked, directly or through the user's proxy."""

import binascii
import errno
import os
import re
import socket
import time
from collections.abc import Callable, Sequence

from goosepen.helpers.gate import heads, limits, socks
from goosepen.helpers.gate.refusal import Failure, Refusal
from goosepen.helpers.gate.shell.lookup import family
from goosepen.helpers.gate.shell.stream import WRITE, Stream, opening_deadline, wait
from goosepen.helpers.gate.upstream import Proxy
from goosepen.policy.hosts import Target

_HEAD_START = 0.25  # seconds that an address has before the next is tried too (RFC 8305)
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")


def connect(
    addresses: Sequence[str],
    port: int,
    make: Callable[[socket.AddressFamily], socket.socket] = socket.socket,
) -> tuple[Stream, str]:
    """A connection to whichever address answers first, and that address."""
    untried, errors = list(addresses), []
    trying: dict[int, tuple[socket.socket, str]] = {}
    deadline = time.monotonic() + limits.CONNECT_SECONDS
    try:
        while (untried or trying) and (left := deadline - time.monotonic()) > 0:
            if untried:
                address = untried.pop(0)
                try:
                    attempt = _begin(make(family(address)), address, port)
                except OSError as error:
                    errors.append(error.errno or errno.EIO)
                    continue
                trying[attempt.fileno()] = (attempt, address)
            for fd in wait(((fd, WRITE) for fd in trying), _HEAD_START if untried else left):
                attempt, address = trying.pop(fd)
                if not (number := attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                    return Stream(attempt), address
                errors.append(number)
                attempt.close()
        raise Failure(os.strerror(errno.ETIMEDOUT if trying or not errors else errors[-1]).lower())
    finally:
        for attempt, _ in trying.values():
            attempt.close()


def _begin(attempt: socket.socket, address: str, port: int) -> socket.socket:
    attempt.setblocking(False)
    attempt.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # As bytes, so that no IDNA codec is needed.
    if (number := attempt.connect_ex((address.encode(), port))) not in (0, errno.EINPROGRESS):
        attempt.close()
        raise OSError(number, os.strerror(number))
    return attempt


def login_headers(proxy: Proxy) -> heads.Headers:
    if proxy.login is None:
        return []
    encoded = binascii.b2a_base64(b":".join(proxy.login), newline=False)
    return [(b"Proxy-Authorization", b"Basic " + encoded)]


def tunnel_through(stream: Stream, proxy: Proxy, target: Target) -> None:
    try:
        problem = (_by_socks if proxy.is_socks else _by_connect)(stream, proxy, target)
    except (OSError, Refusal):
        problem = "gave no usable answer"
    if problem:
        raise Failure(f"your proxy, {proxy}, {problem}")


def _by_connect(stream: Stream, proxy: Proxy, target: Target) -> str | None:
    deadline, where = opening_deadline(), str(target).encode()
    lines = [b"%s: %s\r\n" % header for header in [(b"Host", where), *login_headers(proxy)]]
    stream.write(b"CONNECT %s HTTP/1.1\r\n%s\r\n" % (where, b"".join(lines)), deadline)
    if not (status := _STATUS.match(stream.take(heads.length, deadline))):
        return "did not answer in HTTP"
    return None if status[1].startswith(b"2") else f"answered {status[1].decode()}"


def _by_socks(stream: Stream, proxy: Proxy, target: Target) -> str | None:
    deadline = opening_deadline()

    def two_bytes(message: bytes) -> bytes:
        stream.write(message, deadline)
        return stream.take(lambda data: 2 if len(data) >= 2 else None, deadline)

    method = two_bytes(b"\x05\x02\x00\x02" if proxy.login else b"\x05\x01\x00")
    if method == socks.PASSWORD and proxy.login:
        if two_bytes(socks.login(*proxy.login))[1]:
            return "refused the login"
    elif method != socks.NO_LOGIN:
        return "wants a login of another kind"
    stream.write(socks.request(target), deadline)
    code = stream.take(socks.message_length, deadline)[1]
    return f"answered with SOCKS error {code}" if code else None
