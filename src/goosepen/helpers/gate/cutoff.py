"""The gate's part in a freeze. On SIGUSR1 it resets every connection, and drops what is queued.

Nobody else can: the gate is not dumpable, so its sockets are out of reach. It then ignores the
signal, which shows in /proc, and waits to be stopped.
"""

import _socket
import ctypes

from goosepen.base.signals import signal

_WAIT_MILLISECONDS = 500
_NO_ADDRESS = bytes(16)  # AF_UNSPEC
_libc = ctypes.PyDLL(None)  # its calls keep the interpreter's lock, so the other threads wait
_value = ctypes.c_int()
_VALUE, _SIZE = ctypes.byref(_value), ctypes.byref(ctypes.c_uint(ctypes.sizeof(_value)))


def listen(descriptors: int) -> None:
    """`descriptors` is how many this process may have open."""
    signal.signal(signal.SIGUSR1, lambda *_: _cut(descriptors))


def _cut(descriptors: int) -> None:
    # A list, since one failure must not spare the rest. Without an answer, the gate is killed.
    failures = [
        _libc.connect(fd, _NO_ADDRESS, len(_NO_ADDRESS))
        for fd in range(descriptors)
        if _option(fd, _socket.SO_PROTOCOL) == _socket.IPPROTO_TCP
        and not _option(fd, _socket.SO_ACCEPTCONN)
    ]
    if not any(failures):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        _libc.poll(None, 0, _WAIT_MILLISECONDS)
        listen(descriptors)


def _option(fd: int, name: int) -> int:
    """0 for a descriptor that is no socket."""
    _libc.getsockopt(fd, _socket.SOL_SOCKET, name, _VALUE, _SIZE)
    value, _value.value = _value.value, 0
    return value
