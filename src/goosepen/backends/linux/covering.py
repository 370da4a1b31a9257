"""Mounting a path again in a running pen. There is no way back, so a child does it."""

from __future__ import annotations

import os

from goosepen.backends.linux import kernel, mounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.guard.interface import Cover

_PLAIN = kernel.MOUNT_ATTR_NOSUID | kernel.MOUNT_ATTR_NODEV


def cover(namespace: int, wanted: Cover) -> bool:
    """Enter the pen's mounts and cover the path. Returns whether that was needed."""
    if wanted.source is None:
        return mounts.cover_again(namespace, wanted.path, wanted.inode, hide=wanted.hide)
    kernel.unshare(kernel.CLONE_NEWNS)  # only a mount of one's own namespace can be bound
    source = os.lstat(wanted.source)
    mount = mounts.bind(wanted.source, _PLAIN)
    kernel.setns(namespace, kernel.CLONE_NEWNS)
    target = kernel.open_exactly(wanted.path)
    if os.path.samestat(os.fstat(target), source):
        return False
    try:
        kernel.move_mount(mount, target)
    except NotADirectoryError:  # a link has taken a folder's place, or the other way round
        return mounts.cover_again(namespace, wanted.path, wanted.inode, hide=False)
    return True
