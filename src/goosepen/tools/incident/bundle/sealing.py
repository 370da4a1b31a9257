"""age, in a process of its own. That uses a second core, and if the capture crashes, the process
still seals all that it was given.
"""

import contextlib
import errno
import fcntl
import os
import signal
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import pyrage

from goosepen.tools.incident.bundle.layout import CHUNK

NOT_FOR_THIS_KEY, DAMAGED = 200, 201  # statuses; any other is an errno
_PIPE_BYTES = 1 << 20
_WRITE_BACK_BYTES = 32 << 20


class Child:
    """`pipe` is the end for plain text."""

    def __init__(self, work: Callable[[int], None], file: int, *, reads: bool) -> None:
        reader, writer = os.pipe()
        if resize := getattr(fcntl, "F_SETPIPE_SZ", None):
            with contextlib.suppress(OSError):
                fcntl.fcntl(writer, resize, _PIPE_BYTES)
        theirs, self.pipe = (reader, writer) if reads else (writer, reader)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            try:
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
                    signal.signal(number, signal.SIG_IGN)
                os.close(self.pipe)
                work(theirs)
                os._exit(0)
            except OSError as error:
                os._exit(error.errno or DAMAGED)
            except pyrage.DecryptError as error:
                os._exit(NOT_FOR_THIS_KEY if "No matching keys" in str(error) else DAMAGED)
            finally:
                os._exit(DAMAGED)
        os.close(theirs)
        os.close(file)

    def finish(self) -> int:
        if self._status is None:
            os.close(self.pipe)
            code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            self._status = code if code >= 0 else errno.EINTR
        return self._status


def seal(file: int, recipients: Sequence[Any]) -> Child:
    def work(pipe: int) -> None:
        sink = _Sink(file, is_file=True)
        pyrage.encrypt_io(_reader(pipe), sink, list(recipients))
        sink.finish()
        os.fsync(file)

    return Child(work, file, reads=True)


def unseal(file: int, identities: Sequence[Any]) -> Child:
    def work(pipe: int) -> None:
        sink = _Sink(pipe, is_file=False)
        try:
            pyrage.decrypt_io(_reader(file), sink, list(identities))
        finally:
            sink.finish()  # what came before the damage is sound

    return Child(work, file, reads=False)


def write_all(fd: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def _reader(fd: int) -> BinaryIO:
    return open(fd, "rb", buffering=CHUNK)


class _Sink:
    """pyrage would lose a write's errno. Large, aligned writes also take half the time."""

    def __init__(self, fd: int, *, is_file: bool) -> None:
        self._fd, self._written, self._sent = fd, 0, 0
        self._buffer, self._filled = memoryview(bytearray(CHUNK)), 0
        self._advise = getattr(os, "posix_fadvise", None) if is_file else None

    def write(self, data: bytes) -> int:
        rest = memoryview(data)
        while rest:
            part, rest = rest[: CHUNK - self._filled], rest[CHUNK - self._filled :]
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            if self._filled == CHUNK:
                self.finish()
        return len(data)

    def flush(self) -> None:
        pass

    def finish(self) -> None:
        data, self._filled = self._buffer[: self._filled], 0
        try:
            write_all(self._fd, data)
            self._written += len(data)
            if self._advise and self._written - self._sent > _WRITE_BACK_BYTES:
                # The disk starts now, which leaves little for the last fsync to wait for. What it
                # has taken leaves the cache, and using those pages again is quicker than new ones.
                self._advise(self._fd, 0, 0, os.POSIX_FADV_DONTNEED)
                self._sent = self._written
        except OSError as error:
            os._exit(error.errno or DAMAGED)
