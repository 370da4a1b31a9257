"""Feeding a command its input through a pipe, without taking more of that input than it reads.

A later command may share the input, as in `while read line; do goosepen run ...; done < fifo`. So
each piece is only looked at and copied, and is taken from the source once the command has read it.
The pipe holds one page, and therefore has room again just when the piece has been read.
"""

import fcntl
import os
import select
import stat
import sys

from goosepen.backends.linux import kernel

_PAGE, _FIONREAD = 4096, 0x541B


def can_feed(source: int) -> bool:
    mode = os.fstat(source).st_mode
    if stat.S_ISSOCK(mode):
        import _socket

        socket = _socket.socket(fileno=os.dup(source))
        is_stream = socket.type == _socket.SOCK_STREAM
        socket.close()
        return is_stream
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def feed(source: int, sink: int) -> None:
    """Until the source ends, or the pipe has no reader. Raises OSError."""
    fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _PAGE)  # type: ignore[attr-defined, unused-ignore]
    news = select.poll()
    news.register(source, select.POLLIN)
    news.register(sink, 0)  # the loss of its reader is always told
    while sink not in dict(news.poll()) and (size := _copy_ahead(source, sink)):
        select.select([], [sink], [])
        unread = int.from_bytes(fcntl.ioctl(sink, _FIONREAD, bytes(4)), sys.byteorder)
        os.read(source, max(size - unread, 0))
        if unread:
            return


def _copy_ahead(source: int, sink: int) -> int:
    mode = os.fstat(source).st_mode
    if stat.S_ISFIFO(mode):
        return kernel.check(kernel.libc.tee(source, sink, _PAGE, 0), "tee")
    if stat.S_ISREG(mode):
        return os.write(sink, os.pread(source, _PAGE, os.lseek(source, 0, os.SEEK_CUR)))
    import _socket

    socket = _socket.socket(fileno=os.dup(source))
    try:
        return os.write(sink, socket.recv(_PAGE, _socket.MSG_PEEK))
    finally:
        socket.close()
