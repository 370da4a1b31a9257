"""The gate's port. A Mac has one loopback, so it is a port of the host's that the profile names."""

from __future__ import annotations

import _socket  # `socket` takes 4 ms to import
import errno
import struct

from goosepen.base.errors import Refused, reason
from goosepen.policy import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import GateLine
    from goosepen.policy.model import Policy

_LISTENER, _BACKLOG = b"L", 4096  # the label that the gate knows a listener by
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


def listen_for(gate: GateLine) -> list[_socket.socket]:
    """To Seatbelt both addresses of the loopback are one, so the gate takes the port at both.

    Keep these open while the pen runs. Then no other program can come to have that port, and
    macOS does not shut them on their way to the gate.
    """
    port, listeners = gate.addresses[0][1], []
    channel = _socket.socket(fileno=gate.channel)
    try:
        for address in hosts.LOCALHOST_ADDRESSES:
            try:
                listeners.append(_listen(channel, address, port))
            except OSError as error:
                if ":" not in address or error.errno not in _NO_IPV6:
                    raise Refused(f"cannot open port {port} to the gate: {reason(error)}") from None
    finally:
        channel.detach()
    return listeners


def direct_ports(policy: Policy) -> tuple[int, ...]:
    """Granted ports of the loopback. The gate cannot listen there, since their servers do.

    One that has a secret or a narrow rule is left to the proxy, which alone reads requests.
    """
    local = (hosts.LOCALHOST, *hosts.LOCALHOST_ADDRESSES)
    granted = {port for rule in policy.hosts or () if rule.host in local for port in rule.ports}
    proxied = {port for s in policy.secrets if s.host.host in local for port in s.host.ports}
    for rule in policy.hosts or ():
        if rule.host in local and rule.is_narrow:
            proxied.update(rule.ports)
    return tuple(sorted(granted - proxied))


def _listen(channel: _socket.socket, address: str, port: int) -> _socket.socket:
    listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    try:
        listener.bind((address.encode(), port))  # as bytes, so that no codec is imported
        listener.listen(_BACKLOG)
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
        channel.sendmsg([_LISTENER], [rights])
    except OSError:
        listener.close()
        raise
    return listener
