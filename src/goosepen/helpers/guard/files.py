"""Reading and replacing files in folders that a running pen can change, through no link."""

import os
import stat

from goosepen.base.paths import parent
from goosepen.base.record import Record

MAX_BYTES = 8 << 20  # of one file
ASIDE = ".goosepen-"  # how the name begins under which a file waits for a moment
MARKS = "marks.json"  # in a project's state folder, while `tracking` has any
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Entry(Record):
    """What is at a path, unless that is a folder."""

    mode: int
    content: bytes  # a file's, or where a link leads; if it is not `whole`, only a stamp
    whole: bool = True
    names: int = 1  # a second name would be a way round the guard
    owner: tuple[int, int] = (-1, -1)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_file(self) -> bool:
        return self.whole and stat.S_ISREG(self.mode)

    @property
    def essence(self) -> bytes:
        """All that decides what it does: its type, whether it can be run, and its content."""
        if not self.whole:
            return b"?" + self.content
        if self.is_link:
            return b"l" + self.content
        return (b"x" if self.mode & 0o111 else b"-") + self.content

    def fields(self) -> tuple[int, bytes, bool, int, tuple[int, int]]:
        return self.mode, self.content, self.whole, self.names, self.owner


def regular(content: bytes, like: Entry | None = None) -> Entry:
    if like and like.is_file:
        return like.replace(content=content, names=1)
    return Entry(stat.S_IFREG | 0o644, content)


def read(name: str, folder: int | None = None, limit: int = MAX_BYTES) -> Entry | None:
    """None if there is nothing, or a folder."""
    try:
        info = os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(info.st_mode):
        return None
    owner = info.st_uid, info.st_gid
    try:
        if stat.S_ISLNK(info.st_mode):
            return Entry(info.st_mode, os.readlink(os.fsencode(name), dir_fd=folder), owner=owner)
        if stat.S_ISREG(info.st_mode) and info.st_size <= limit:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            with open(os.open(name, flags, dir_fd=folder), "rb") as file:
                content = file.read(info.st_size) or b""
            return Entry(info.st_mode, content, True, info.st_nlink, owner)
    except FileNotFoundError:
        return None
    except OSError:
        pass  # it cannot be read, or is being swapped
    return Entry(info.st_mode, b"%d %d" % (info.st_ino, info.st_ctime_ns), False, 1, owner)


def read_at(path: str) -> Entry | None:
    try:
        folder = open_folder(parent(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return read(os.path.basename(path), folder)
    finally:
        os.close(folder)


def replace(path: str, entry: Entry | None) -> None:
    """Put `entry` at `path` in one step, or remove what is there."""
    name = os.path.basename(path)
    try:
        folder = open_folder(parent(path), make=entry is not None)
    except (FileNotFoundError, NotADirectoryError):
        if entry is None:
            return
        raise
    draft = _unused_name()
    try:
        unlock(folder)
        if entry is None:
            _unlink(name, folder)
        else:
            _create(draft, folder, entry)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _unlink(draft, folder)
        os.close(folder)


def set_aside(path: str) -> str | None:
    """Give what is at `path` a name that nothing runs. That needs no room on the disk."""
    aside = _unused_name()
    try:
        folder = open_folder(parent(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        unlock(folder)
        os.rename(os.path.basename(path), aside, src_dir_fd=folder, dst_dir_fd=folder)
    except FileNotFoundError:
        return None
    finally:
        os.close(folder)
    return os.path.join(parent(path), aside)


def swap(path: str, entry: Entry) -> str | None:
    """As `set_aside` and then `replace`, but with no moment in which a file is missing."""
    name, aside, draft = os.path.basename(path), _unused_name(), _unused_name()
    folder = open_folder(parent(path), make=True)
    try:
        unlock(folder)
        _create(draft, folder, entry)
        try:
            os.link(name, aside, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
            kept: str | None = os.path.join(parent(path), aside)
        except OSError:  # nothing is there, or a folder, or the file system has no hard links
            kept = set_aside(path)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _unlink(draft, folder)
        os.close(folder)
    return kept


def move_into(folder: str, aside: str) -> str:
    """Returns where the file that was set aside is now, which may be where it was."""
    name, opened = os.path.basename(aside), []
    try:
        opened.append(open_folder(parent(aside)))
        opened.append(open_folder(folder))
        os.rename(name, name, src_dir_fd=opened[0], dst_dir_fd=opened[1])
    except OSError:
        return aside
    finally:
        for fd in opened:
            os.close(fd)
    return f"{folder}/{name}"


def rewrite(path: str, content: bytes) -> None:
    """Change a git config with one write and no rename, so that the mounts on it stay."""
    fd = open_file(path, os.O_WRONLY)
    try:
        size = os.fstat(fd).st_size
        with open(fd, "wb", closefd=False) as file:
            file.seek(size)
            file.write(b"\n" * (len(content) - size))  # a full disk fails here, and harms nothing
            file.seek(0)
            file.write(content.ljust(size, b"\n"))
            file.truncate(len(content))
    finally:
        os.close(fd)


def open_file(path: str, access: int) -> int:
    """Through no link, and without waiting on a FIFO."""
    folder = open_folder(parent(path))
    try:
        flags = access | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        return os.open(os.path.basename(path), flags, dir_fd=folder)
    finally:
        os.close(folder)


def open_folder(path: str, *, make: bool = False) -> int:
    """Through no link: a running pen could swap one in to aim a change elsewhere."""
    fd = os.open("/", _FOLDER)
    for name in filter(None, path.split("/")):
        try:
            try:
                below = os.open(name, _FOLDER, dir_fd=fd)
            except FileNotFoundError:
                if not make:
                    raise
                unlock(fd)
                os.mkdir(name, dir_fd=fd)
                below = os.open(name, _FOLDER, dir_fd=fd)
        finally:
            os.close(fd)
        fd = below
    return fd


def unlock(folder: int) -> None:
    """A pen can take the user's rights off any folder that it may write."""
    info = os.fstat(folder)
    if info.st_mode & stat.S_IRWXU != stat.S_IRWXU and info.st_uid == os.geteuid():
        place = f"/proc/self/fd/{folder}" if hasattr(os, "O_PATH") else folder
        os.chmod(place, stat.S_IMODE(info.st_mode) | stat.S_IRWXU)


def make_listable(folder: str) -> None:
    """Where that fails, so does the listing."""
    try:
        if not os.access(folder, os.R_OK | os.X_OK, effective_ids=True):
            fd = open_folder(folder)
            try:
                unlock(fd)
            finally:
                os.close(fd)
    except OSError:
        pass


def _unused_name() -> str:
    return f"{ASIDE}{os.urandom(6).hex()}"


def _create(name: str, folder: int, entry: Entry) -> None:
    if entry.is_link:
        os.symlink(entry.content, name, dir_fd=folder)
        return
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        file.write(entry.content)
        try:
            os.fchown(fd, *entry.owner)
        except OSError:
            pass  # only root can give a file away
        os.fchmod(fd, entry.mode & 0o777)


def _unlink(name: str, folder: int) -> None:
    try:
        os.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass
