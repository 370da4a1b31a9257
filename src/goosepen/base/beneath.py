"""Making things in a folder that a pen has written, or is writing now.

Every step is taken from a descriptor, and none follows a link. A link that is in the way is
removed. Anything else in the way may be someone's data, so it is renamed.
"""

import errno
import os
import stat

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def make_folder(top: int, path: str, mode: int = 0o700, *, clear: bool = True) -> int:
    """Open the relative `path`, and make what is missing of it. Only `clear` moves anything."""
    here = os.dup(top)
    for name in filter(None, path.split("/")):
        try:
            below = _step(here, name, mode, clear)
        finally:
            os.close(here)
        here = below
    return here


def make_file(top: int, path: str, mode: int = 0o600) -> None:
    """See that there is a file at `path`. One that is there stays as it is."""
    above, _, name = path.rpartition("/")
    folder = make_folder(top, above)
    try:
        found = _kind(folder, name)
        if found in (stat.S_IFDIR, stat.S_IFLNK):
            set_aside(folder, name)
        elif found is not None:
            return
        os.close(os.open(name, os.O_CREAT | os.O_EXCL, mode, dir_fd=folder))
    except FileExistsError:
        pass  # another pen is starting too
    finally:
        os.close(folder)


def make_link(top: int, path: str, target: str) -> None:
    above, _, name = path.rpartition("/")
    folder = make_folder(top, above)
    try:
        found = _kind(folder, name)
        if found == stat.S_IFLNK and os.readlink(name, dir_fd=folder) == target:
            return
        if found is not None:
            set_aside(folder, name)
        os.symlink(target, name, dir_fd=folder)
    except FileExistsError:
        pass  # another pen is starting too
    finally:
        os.close(folder)


def _step(folder: int, name: str, mode: int, clear: bool) -> int:
    try:
        return os.open(name, _TO_PASS, dir_fd=folder)
    except OSError as error:
        if clear and error.errno in (errno.ENOTDIR, errno.ELOOP):
            set_aside(folder, name)
        elif error.errno != errno.ENOENT:
            raise
    try:
        os.mkdir(name, mode, dir_fd=folder)
    except FileExistsError:
        pass  # another pen is starting too
    return os.open(name, _TO_PASS, dir_fd=folder)


def _kind(folder: int, name: str) -> int | None:
    try:
        return stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode)
    except FileNotFoundError:
        return None


def set_aside(folder: int, name: str) -> None:
    info = os.lstat(name, dir_fd=folder)
    if stat.S_ISDIR(info.st_mode):
        try:
            os.rmdir(name, dir_fd=folder)
            return
        except OSError:
            pass  # it is not empty
    elif stat.S_ISLNK(info.st_mode) or info.st_size == 0:
        os.unlink(name, dir_fd=folder)
        return
    os.rename(name, f"{name}.{os.urandom(4).hex()}.aside", src_dir_fd=folder, dst_dir_fd=folder)
