"""The mounter: a process that enters a running pen's mounts, makes one change there, and ends.

Only the owner of those mounts can change them, and Landlock would forbid it, so this process is not
confined. It reads no file, and the monitor has checked what it is asked for.
"""

import os
import stat

from goosepen.backends.linux import kernel, mounts
from goosepen.backends.linux.mounts import MOUNT_POINT, PLAIN, READ_ONLY, attach, bind
from goosepen.base import beneath, wire
from goosepen.base.paths import parent
from goosepen.policy.plans import Cover, Entry

_DETACH_NO_FOLLOW = 2 | 8
_MOVE_MOUNT_BENEATH = 0x200  # since Linux 6.5


def main(monitor: wire.Channel, wanted: Cover | list[Entry], fds: list[int]) -> None:
    """`fds` are the asker, the pen's user and mount namespaces, and a container's root."""
    asker = wire.Channel(fds[0])
    if len(fds) < 3:
        asker.send("done", False)  # the pen has ended
        return
    users, namespace, *others = fds[1:]
    root = [fd for fd in others if stat.S_ISDIR(os.fstat(fd).st_mode)]
    try:
        if isinstance(wanted, Cover) and root and not _is_uncovered(root[0], wanted):
            asker.send("done", False)
            return
        if not os.path.samestat(os.fstat(users), os.stat("/proc/self/ns/user")):
            kernel.setns(users, kernel.CLONE_NEWUSER)
        if isinstance(wanted, Cover):
            asker.send("done", _cover(namespace, wanted))
        else:
            _replace(namespace, wanted)
            asker.send("done", True)
    except FileNotFoundError:
        asker.send("done", True)  # it is gone again


def _is_uncovered(root: int, wanted: Cover) -> bool:
    """A container's mounts may be out of the user's reach, so they are entered only at need."""
    if os.path.islink(wanted.path):
        return False  # no engine mounts on a link, and the guard has put it back
    target = kernel.open_exactly(wanted.path, root)
    is_users = os.fstat(target).st_ino == wanted.inode
    if wanted.source is not None and not is_users:
        return False
    return not os.fstatvfs(target).f_flag & os.ST_RDONLY or (wanted.hide and is_users)


def _cover(namespace: int, wanted: Cover) -> bool:
    """Returns whether that was needed."""
    if wanted.source is None:
        return mounts.cover_again(namespace, wanted.path, wanted.inode, hide=wanted.hide)
    kernel.unshare(kernel.CLONE_NEWNS)  # only a mount of one's own namespace can be bound
    source = os.lstat(wanted.source)
    mount = bind(wanted.source, PLAIN)
    kernel.setns(namespace, kernel.CLONE_NEWNS)
    target = kernel.open_exactly(wanted.path)
    if os.path.samestat(os.fstat(target), source):
        return False
    try:
        kernel.move_mount(mount, target)
    except NotADirectoryError:  # a link has taken a folder's place, or the other way round
        return mounts.cover_again(namespace, wanted.path, wanted.inode, hide=False)
    return True


def _replace(namespace: int, entries: list[Entry]) -> None:
    """Each path lies in one of the pen's own folders. Only the file that was judged is mounted."""
    kernel.unshare(kernel.CLONE_NEWNS)
    kernel.make_mounts_private()
    stage = kernel.fsmount("tmpfs", PLAIN)
    attach(os.dup(stage), kernel.open_exactly("/"))
    ready: dict[str, int | str | None] = {}
    for entry in entries:
        try:
            ready[entry.path] = _new_entry(entry, stage)
        except OSError:
            pass  # it has changed again, which will be seen
    kernel.setns(namespace, kernel.CLONE_NEWNS)
    for entry in (entry for entry in entries if entry.path in ready):
        try:
            there = os.path.lexists(entry.path) and _is_judged(os.lstat(entry.path), entry)
            if not (there and entry.shown):
                _replace_entry(entry.path, ready[entry.path])
        except OSError:
            pass


def _is_judged(info: os.stat_result, entry: Entry) -> bool:
    return (info.st_dev, info.st_ino, stat.S_IFMT(info.st_mode)) == entry.identity


def _new_entry(entry: Entry, stage: int) -> int | str | None:
    """A detached mount, or where a link is to lead."""
    if entry.copy is not None:
        name = os.urandom(8).hex()
        with open(os.open(name, os.O_WRONLY | os.O_CREAT, entry.mode, dir_fd=stage), "wb") as file:
            file.write(entry.copy)
        return bind(f"/{name}", READ_ONLY, stage)
    if not entry.shown:
        return entry.link
    mount = bind(entry.path, PLAIN if entry.writable else READ_ONLY)
    if not _is_judged(os.fstat(mount), entry):
        raise FileNotFoundError(entry.path)
    return mount


def _replace_entry(path: str, entry: int | str | None) -> None:
    folder, name = kernel.open_exactly(parent(path)), os.path.basename(path)
    try:
        os.fchdir(folder)
        is_placed = isinstance(entry, int) and _mount_beneath(entry, folder, name)
        kernel.libc.umount2(os.fsencode(name), _DETACH_NO_FOLLOW)  # it may be no mount
        if is_placed:
            return
        is_sealed = os.fstatvfs(folder).f_flag & os.ST_RDONLY
        if entry is not None or is_sealed:  # in a shared folder, other pens mount there too
            _make_entry(folder, name, entry)
        if isinstance(entry, int):
            attach(entry, kernel.open_exactly(f"/{name}", folder))
    finally:
        os.close(folder)


def _mount_beneath(mount: int, folder: int, name: str) -> bool:
    """Put `mount` under the old one, so that the bare mount point never shows.

    It fails if there is no old one of the same type, and before Linux 6.5. Landlock still refuses
    an open that has found the old mount at the instant when that is detached.
    """
    try:
        old = kernel.open_exactly(f"/{name}", folder)
        try:
            kernel.move_mount(mount, old, _MOVE_MOUNT_BENEATH)
        finally:
            os.close(old)
    except OSError:
        return False
    return True


def _make_entry(folder: int, name: str, entry: int | str | None) -> None:
    writable = kernel.open_tree(folder)
    try:
        kernel.mount_setattr(writable, 0, clear=kernel.MOUNT_ATTR_RDONLY, recursive=False)
        if entry is None:
            is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=writable).st_mode)
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=writable)
        elif isinstance(entry, str):
            beneath.make_link(writable, name, entry)
        elif stat.S_ISDIR(os.fstat(entry).st_mode):
            os.close(beneath.make_folder(writable, name, 0o755))
        else:
            beneath.make_file(writable, name, MOUNT_POINT)
    finally:
        os.close(writable)
