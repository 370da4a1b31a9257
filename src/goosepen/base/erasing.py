"""Removing a folder that a pen has had."""

import os

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW


def erase(path: str) -> None:
    """Remove whatever a pen left at `path`, following no link, even one that is made meanwhile.

    Its folders may be locked, or nested beyond any path's length. So each is moved to the top
    before it is emptied.
    """
    if os.path.islink(path) or not os.path.isdir(path):
        if os.path.lexists(path):
            os.unlink(path)
        return
    top = open_unlocked(path, None)
    try:
        waiting = _empty(top, top)
        while waiting:
            folder = open_unlocked(name := waiting.pop(), top)
            try:
                waiting += _empty(folder, top)
            finally:
                os.close(folder)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)
    os.rmdir(path)


def _empty(folder: int, top: int) -> list[str]:
    """Returns the names that its folders now have in `top`."""
    with os.scandir(folder) as listing:
        found = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
    for name, is_folder in found:  # first, since on a full disk a move may need the room
        if not is_folder:
            os.unlink(name, dir_fd=folder)
    moved = []
    for name, is_folder in found:
        if is_folder:
            os.close(open_unlocked(name, folder))
            moved.append(os.urandom(12).hex())
            os.rename(name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
    return moved


def open_unlocked(name: str, above: int | None) -> int:
    """A folder, with every right for its owner."""
    try:
        fd = os.open(name, os.O_RDONLY | _FOLDER, dir_fd=above)
    except PermissionError:
        _unlock(name, above)
        fd = os.open(name, os.O_RDONLY | _FOLDER, dir_fd=above)
    try:
        os.fchmod(fd, 0o700)
    except OSError:
        os.close(fd)
        raise
    return fd


def _unlock(name: str, above: int | None) -> None:
    if not (only_path := getattr(os, "O_PATH", 0)):
        os.chmod(name, 0o700, dir_fd=above, follow_symlinks=False)
        return
    fd = os.open(name, only_path | _FOLDER, dir_fd=above)
    try:
        os.chmod(f"/proc/self/fd/{fd}", 0o700)  # older C libraries have no other way
    finally:
        os.close(fd)
