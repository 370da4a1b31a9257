"""UDP in a closed pen, which Gradle needs for its locks, and Java to list the network's devices.

A datagram names its own address, and `sendmsg` has that in memory, where no filter can look. So the
supervisor makes each UDP socket, and shuts it for sending, which the kernel never takes back. It
then does each `sendto` in the caller's place, and only to the pen's own address (see `loopback`).
"""

from __future__ import annotations

import _socket
import errno

from goosepen.backends.linux.sockets import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.landlock.loopback import Loopback

LONGEST = 65535


def mute(made: _socket.socket) -> None:
    """It can then send nothing, and receive only from this machine."""
    made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    try:
        made.shutdown(_socket.SHUT_WR)
    except OSError as error:
        if error.errno != errno.ENOTCONN:  # Linux says so, and shuts it all the same
            raise


def send(loopback: Loopback, client: _socket.socket, data: bytes, address: bytes) -> None:
    host, port = addresses.parse(client, address)
    if (own := loopback.own(host)) is None:
        raise OSError(errno.ENETUNREACH, "not the pen's")
    loopback.check_place(client)
    # The first stands for the caller, so that an answer finds it. The second excludes an outside
    # server on every address, which would have the pen's too.
    ports = dict.fromkeys((client.getsockname()[1], port))
    ends = [_socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM) for _ in ports]
    try:
        for end, each in zip(ends, ports, strict=True):
            end.bind((_socket.inet_ntoa(loopback.vacant), each))
        ends[0].sendto(data, _socket.MSG_DONTWAIT, (_socket.inet_ntoa(own), port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):  # lost, as when nobody listens
            raise
    finally:
        for end in ends:
            end.close()
