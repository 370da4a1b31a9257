"""Opening a journal to read it, and asking whether its session still runs."""

import errno
import fcntl
import os
import stat

from goosepen.helpers.journal.lines import ID_LENGTH, SUFFIX


def session_of(path: str) -> str | None:
    """The id in a journal's file name; None if goosepen would not have chosen that name."""
    started, _, session = os.path.basename(path).removesuffix(SUFFIX).rpartition("Z-")
    is_id = len(session) == ID_LENGTH and not session.strip("0123456789abcdef")
    is_time = started.replace("T", "").replace(".", "").isdigit()
    return session if is_id and is_time and path.endswith(SUFFIX) else None


def open_regular(path: str) -> int:
    """Never blocks on a FIFO."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return fd


def is_held(fd: int) -> bool:
    """Whether a host holds the journal's lock.

    Asking takes the lock for an instant. A host locks its file before the first write, so not
    asking about an empty file keeps out of its way.
    """
    if os.fstat(fd).st_size == 0:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(fd, fcntl.LOCK_UN)
    return False


def is_running(path: str) -> bool:
    fd = open_regular(path)
    try:
        return is_held(fd)
    finally:
        os.close(fd)
