"""What Linux has one call for, and macOS does another way."""

import _socket  # `socket` takes 4 ms to import
import os
import select
import sys

# Whether the peer of a `message_pair` hears when it is shut or closed.
MESSAGES_END = sys.platform != "darwin"
_PIDFD_OPEN = 434
_ROOM = 1 << 20  # macOS would take 2 KiB in a message, and keep 4 KiB


def watch_end(pid: int) -> int:
    """A descriptor that is readable once the process has ended. A fork may not inherit it."""
    if sys.platform != "darwin":
        import ctypes  # conda's Python has no os.pidfd_open

        libc = ctypes.CDLL(None, use_errno=True)
        if (pidfd := int(libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))))) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return pidfd
    queue = select.kqueue()
    try:
        exits = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        queue.control([exits], 0)
        return os.dup(queue.fileno())
    except ProcessLookupError:  # even if it has not been waited for
        ended, other = os.pipe()
        os.close(other)
        return ended
    finally:
        queue.close()


def message_pair() -> tuple[_socket.socket, _socket.socket]:
    """Connected sockets that keep each message whole."""
    if MESSAGES_END:
        return _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    pair = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    for end in pair:
        end.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _ROOM)
        end.setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVBUF, _ROOM)
    return pair
