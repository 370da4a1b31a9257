"""One project's store: each content once, in a file that is named by its BLAKE2b hash.

    checkpoints/v1/objects/HASH    a file's content, a link's target, or a tree
                   sessions/       each session's list of checkpoints
                   running/        a locked file for each session that has no last checkpoint yet
                   undone/         what each undo changed, for redo
                   cache           the scanner's memory, which may be deleted at any time
                   lock            held while anything is added or removed; its content is the size

An object gets a fixed modification time once it is whole. So one look at its size and time shows a
write that was cut short, or a later change. Whatever is read is also checked against its hash.
"""

from __future__ import annotations

import errno
import fcntl
import os
import sys
from _blake2 import blake2b  # hashlib would bring in 4 MiB of OpenSSL

from goosepen.base.files import read_if_possible
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.trees import Damaged as Damaged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from goosepen.helpers.checkpoints.trees import Tree

MOST_BYTES = 10 << 30  # in one project's store
_KEPT_FREE = 512 << 20  # of the disk, or a twentieth of a small one
_CHUNK = 1 << 20
_CLONED_FROM = 64 << 10  # bytes; a smaller file is quicker to copy
_SEALED = (10**18, 10**18)  # nanoseconds
_FICLONE = 0x40049409
_TREES_REMEMBERED = 256


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()


class Store:
    """Use it in a `with` to change it, which keeps other sessions out meanwhile."""

    def __init__(self, folder: str) -> None:
        self.folder, self.objects = folder, f"{folder}/objects"
        self.size = 0  # bytes, as of the last `with`
        self.room = 0  # how many more bytes of content may be added
        self._lock, self._size_before = -1, 0
        self.damaged = False  # whether a read has found an object wrong
        self._can_clone = True
        self._trees: dict[str, Tree] = {}

    def __enter__(self) -> Store:
        self._lock = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.size = self._size_before = self.stated_size()
        self.measure_room()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.size != self._size_before:
                os.pwrite(self._lock, b"%-32d" % self.size, 0)
        except OSError:
            pass  # the disk is full; pruning counts anew
        finally:
            os.close(self._lock)

    def is_free(self) -> bool:
        """Whether nobody holds it just now."""
        with open(f"{self.folder}/lock", "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def stated_size(self) -> int:
        written = (read_if_possible(f"{self.folder}/lock", 32) or b"").strip()
        return int(written) if written.isdigit() else 0

    def measure_room(self) -> None:
        disk = os.statvfs(self.folder)
        kept_free = min(_KEPT_FREE, disk.f_blocks * disk.f_frsize // 20)
        self.room = min(MOST_BYTES - self.size, disk.f_bavail * disk.f_frsize - kept_free)

    def has(self, ref: str, size: int | None = None) -> bool:
        try:
            info = os.lstat(f"{self.objects}/{ref}")
        except FileNotFoundError:
            return False
        return info.st_mtime_ns == _SEALED[1] and size in (None, info.st_size)

    def put(self, data: bytes) -> str:
        ref = digest(data)
        if not self.has(ref, len(data)):
            path = f"{self.objects}/{ref}"
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            try:
                write_all(fd, data)
                os.utime(fd, ns=_SEALED)
            except OSError:
                os.unlink(path)
                raise
            finally:
                os.close(fd)
            self._count(len(data))
        return ref

    def put_file(self, source: int, size: int) -> tuple[str, int]:
        """The hash and the length of what was read, which is at most `size` bytes."""
        if size < (_CLONED_FROM if self._can_clone else _CHUNK):
            data = os.read(source, size)
            while len(data) < size and (more := os.read(source, size - len(data))):
                data += more
            if len(data) > self.room and not self.has(digest(data), len(data)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self.put(data), len(data)
        draft = f"{self.objects}/draft"
        try:
            ref, size = self._copy(source, size, draft)
            if not self.has(ref, size):
                os.utime(draft, ns=_SEALED)
                os.rename(draft, f"{self.objects}/{ref}")
                self._count(size)
            return ref, size
        finally:
            remove(draft)

    def put_tree(self, tree: Tree) -> str:
        return self.put(trees.encode(tree))

    def chunks(self, ref: str) -> Iterator[bytes]:
        """An object's content. Raises Damaged after the last piece if it was not what was put."""
        seen = blake2b(digest_size=32)
        try:
            with open(f"{self.objects}/{ref}", "rb", buffering=0) as file:
                while chunk := file.read(_CHUNK):
                    seen.update(chunk)
                    yield chunk
        except OSError as error:
            self._forget(ref)
            raise Damaged(f"object {ref[:12]}: {error.strerror}") from None
        if seen.hexdigest() != ref:
            self._forget(ref)
            raise Damaged(f"object {ref[:12]} is not what was stored")

    def write_to(self, ref: str, fd: int) -> None:
        """Fill an empty file with an object's content. With reflinks, that takes no room."""
        try:
            with open(f"{self.objects}/{ref}", "rb", buffering=0) as source:
                cloned = sys.platform == "linux" and not fcntl.ioctl(fd, _FICLONE, source.fileno())
        except OSError:
            cloned = False
        for chunk in self.chunks(ref):  # which checks it, in either case
            if not cloned:
                write_all(fd, chunk)

    def get(self, ref: str) -> bytes:
        return b"".join(self.chunks(ref))

    def tree(self, ref: str) -> Tree:
        if ref not in self._trees:
            if len(self._trees) == _TREES_REMEMBERED:
                self._trees.clear()
            self._trees[ref] = trees.decode(self.get(ref))
        return self._trees[ref]

    def _copy(self, source: int, size: int, draft: str) -> tuple[str, int]:
        remove(draft)
        cloned = self._can_clone = self._can_clone and _clone(source, draft)
        seen, length = blake2b(digest_size=32), 0
        copy = os.open(draft, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if size > (MOST_BYTES - self.size if cloned else self.room):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            while chunk := os.read(copy if cloned else source, min(_CHUNK, size - length)):
                seen.update(chunk)
                length += len(chunk)
                if not cloned:
                    write_all(copy, chunk)
            os.ftruncate(copy, length)
        finally:
            os.close(copy)
        return seen.hexdigest(), length

    def _count(self, size: int) -> None:
        self.size += on_disk(size)
        self.room -= on_disk(size)

    def _forget(self, ref: str) -> None:
        """So that the next checkpoint stores it anew, if the project still has it."""
        self.damaged = True
        try:
            os.utime(self.objects)
            os.utime(f"{self.objects}/{ref}")
        except OSError:
            pass


def on_disk(size: int) -> int:
    return -(-size // 4096) * 4096


def write_all(fd: int, data: bytes) -> None:
    written = os.write(fd, data)
    while written < len(data):
        written += os.write(fd, data[written:])


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass


def _clone(source: int, path: str) -> bool:
    """Make `path` share the blocks of `source`, where the file system can."""
    if sys.platform == "darwin":
        import ctypes

        clone, here = getattr(ctypes.CDLL(None), "fclonefileat", None), -2  # AT_FDCWD
        if clone is None or clone(source, here, os.fsencode(path), 0):
            return False
        os.chmod(path, 0o600)
        return True
    copy = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.ioctl(copy, _FICLONE, source)
    except OSError:
        return False
    finally:
        os.close(copy)
    return True
