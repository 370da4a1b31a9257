"""Changes entries in a running pen's own folders, for `refresh`. It runs in the keeper's child."""

from __future__ import annotations

import os
import stat

from goosepen.backends.linux import kernel, plan
from goosepen.backends.linux.mounts import MOUNT_POINT, PLAIN, READ_ONLY, attach, bind
from goosepen.backends.linux.plan import Step
from goosepen.base import beneath
from goosepen.base.paths import parent

_DETACH_NO_FOLLOW = 2 | 8
_MOVE_MOUNT_BENEATH = 0x200


def replace(namespace: int, changes: list[tuple[str, Step | None, os.stat_result | None]]) -> None:
    """Enter a running pen's mounts, and put each step at its path, or remove what is there.

    Each path lies in one of the pen's own folders. Only the file that was judged is mounted.
    """
    kernel.unshare(kernel.CLONE_NEWNS)
    kernel.make_mounts_private()
    stage = kernel.fsmount("tmpfs", PLAIN)
    attach(os.dup(stage), kernel.open_exactly("/"))
    ready: dict[str, int | str | None] = {}
    for path, step, judged in changes:
        try:
            ready[path] = _new_entry(step, judged, stage) if step and judged else None
        except OSError:
            pass  # it has changed again, which will be seen
    kernel.setns(namespace, kernel.CLONE_NEWNS)
    for path, _, judged in changes:
        try:
            if path in ready and not (judged and _is_there(path, judged)):
                _replace_entry(path, ready[path])
        except OSError:
            pass


def _is_there(path: str, file: os.stat_result) -> bool:
    return os.path.lexists(path) and os.path.samestat(os.lstat(path), file)


def _new_entry(step: Step, judged: os.stat_result, stage: int) -> int | str:
    """A detached mount, or where a link is to lead."""
    if step.kind == plan.LINK:
        return step.source
    if step.kind == plan.FILE:
        name = os.urandom(8).hex()
        with open(os.open(name, os.O_WRONLY | os.O_CREAT, step.mode, dir_fd=stage), "wb") as file:
            file.write(step.content)
        return bind(f"/{name}", READ_ONLY, stage)
    mount = bind(step.source, PLAIN if step.kind == plan.WRITE else READ_ONLY)
    found = os.fstat(mount)
    if not os.path.samestat(found, judged) or stat.S_IFMT(found.st_mode ^ judged.st_mode):
        raise FileNotFoundError(step.source)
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
