"""The ports that the gate has: on the pen's loopback, and published on the host's."""

from __future__ import annotations

import _socket

from goosepen.base.errors import Refused, reason
from goosepen.policy import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.model import Policy

LOOPBACK = "127.0.0.1"
_PROXY_PORT = 61080  # above the range that Linux hands out, and no known server's
_BACKLOG = 1024


def in_pen(policy: Policy) -> tuple[tuple[str, int], ...]:
    """The proxy's address, then each granted one of the host's loopback."""
    granted = [
        (address, port)
        for rule in policy.hosts or ()
        if hosts.is_loopback(rule.host)
        for address in (hosts.LOCALHOST_ADDRESSES if rule.host == hosts.LOCALHOST else [rule.host])
        for port in rule.ports
    ]
    taken = {port for _, port in granted}
    for each in policy.published:
        if both := taken & {each.port, each.host_port}:
            raise Refused(
                f"{each.origin}: port {both.pop()} cannot be both published and granted as a host"
            )
    taken |= {each.port for each in policy.published}
    # A seatbelt pen has the host's own loopback, where other pens' gates are too.
    choice = iter(_free_port, 0) if policy.method == "seatbelt" else range(_PROXY_PORT, 65536)
    proxy = next(port for port in choice if port not in taken)
    return ((LOOPBACK, proxy), *dict.fromkeys(granted))


def _free_port() -> int:
    probe = _socket.socket()
    try:
        probe.bind((LOOPBACK.encode(), 0))
        return int(probe.getsockname()[1])
    finally:
        probe.close()


def publish(policy: Policy) -> list[tuple[_socket.socket, int]]:
    """A listener on the host for each published port, and the pen's port that it leads to."""
    listeners = []
    for outside, inside in dict.fromkeys((p.host_port, p.port) for p in policy.published):
        listener = _socket.socket()
        listeners.append((listener, inside))
        try:
            listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
            listener.bind((LOOPBACK.encode(), outside))
            listener.listen(_BACKLOG)
        except OSError as error:
            for listener, _ in listeners:
                listener.close()
            raise Refused(
                f"cannot publish on {LOOPBACK}:{outside}: {reason(error)}. "
                f"Choose another port with --publish HOST_PORT:{inside}"
            ) from None
    return listeners
