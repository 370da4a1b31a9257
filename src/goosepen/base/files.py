"""Reading files that someone else may have made, and writing files that must stay whole."""

from __future__ import annotations

import errno
import os
import stat
import sys

from goosepen.base.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable


def read_bounded(path: str, limit: int) -> bytes:
    """The content of a regular file of at most `limit` bytes. Never blocks on a FIFO."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        chunks, size = [], 0
        while chunk := os.read(fd, 65536):
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise OSError(errno.EFBIG, f"larger than the limit of {limit // 1024} KiB", path)
        return b"".join(chunks)
    finally:
        os.close(fd)


def read_if_possible(path: str, limit: int) -> bytes | None:
    try:
        return read_bounded(path, limit)
    except OSError:
        return None


def decode(data: bytes) -> str:
    """UTF-8, with or without the mark that some editors put first. Raises UnicodeError."""
    return data.decode().removeprefix("\ufeff")


def write_atomically(path: str, data: bytes, finish: Callable[[int], None] | None = None) -> None:
    """Replace `path` in one step with a file that only its owner can read.

    `finish` gets the new file's descriptor just before that, and may change it or raise.
    """
    from goosepen.base import leftovers

    folder, name = os.path.split(path)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    leftovers.sweep(folder, f"{name}.", ".draft")
    draft = f"{path}.{leftovers.unique()}.draft"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            if finish:
                finish(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.filename in (None, draft):
            error.filename, error.filename2 = path, None
        raise
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)


def make_private_folder(folder: str) -> None:
    """Unlike `os.makedirs`, this makes the folders on the way private too."""
    try:
        owner = os.stat(folder).st_uid
    except FileNotFoundError:
        make_private_folder(os.path.dirname(folder))
        try:
            os.mkdir(folder, 0o700)
        except FileExistsError:
            pass
        return
    # With HOME kept by sudo, root's files would lock the user out of their own.
    if owner != 0 and os.geteuid() == 0:
        raise OSError(errno.EPERM, "it is another user's; set XDG_STATE_HOME", folder)


def make_without_links(folder: str, mode: int = 0o700) -> None:
    """With the folders above it. A pen may have left a link on the way, which is not followed."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    here = os.open("/", flags)
    try:
        for name in filter(None, folder.split("/")):
            try:
                os.mkdir(name, mode, dir_fd=here)
            except OSError:
                if not os.access(name, os.F_OK, dir_fd=here):
                    raise
            above, here = here, os.open(name, flags, dir_fd=here)
            os.close(above)
    except OSError as error:
        raise Refused(f"cannot make {folder}: {error.strerror}") from None
    finally:
        os.close(here)


def private_copy(fd: int) -> int:
    """Of a standard stream. A terminal is opened again, for only reading or only writing."""
    try:
        return os.open(os.ttyname(fd), (os.O_WRONLY if fd else os.O_RDONLY) | os.O_NOCTTY)
    except OSError:
        return os.dup(fd)


def to_null(*numbers: int) -> None:
    """Let go of these standard streams, but keep their numbers taken."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in numbers:
        os.dup2(null, number)
    if null not in numbers:
        os.close(null)


def close_all_but(kept: Iterable[int], first: int = 3) -> None:
    for fd in sorted(fd for fd in set(kept) if fd >= first):
        if first < fd:  # an empty range that starts at 0 would mean every descriptor
            os.closerange(first, fd)
        first = fd + 1
    if sys.platform == "darwin" or not _close_from(first):
        listing = "/dev/fd" if sys.platform == "darwin" else "/proc/self/fd"
        if first < (last := max(map(int, os.listdir(listing))) + 1):
            os.closerange(first, last)


def _close_from(first: int) -> bool:
    """`os.closerange` tries each number in turn on a Mac, an old kernel, or conda's Python."""
    import ctypes

    close_range, last = 436, 2**31 - 1
    return bool(ctypes.CDLL(None).syscall(*map(ctypes.c_long, (close_range, first, last, 0))) == 0)
