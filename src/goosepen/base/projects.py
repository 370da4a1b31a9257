"""The folder in which goosepen keeps what belongs to one project, wherever that project is moved.

A project is known by its top folder's inode and time of birth, which a rename keeps and no pen can
choose. A new folder at a known path, such as a fresh clone, takes over from the one that was there,
unless that one still lies beside it under another name.

    projects/ID/path        a link to where the project was last seen
    projects/ID/identity    a link that names its identity
    projects/ID/...         a folder for each part of goosepen that keeps something
    projects/index/NAME     a link to an ID, for each identity and each path's digest
"""

import os
import sys

from goosepen.base.paths import entries, follow, parent, read_link

_STATX = {"x86_64": 332, "aarch64": 291}
_AT_FDCWD, _STATX_BTIME, _BTIME_OFFSET = -100, 0x800, 80


def find(own_state: str, project: str) -> str | None:
    """The folder of the project at the real path `project`, if it has one. Changes nothing."""
    root = _root(own_state)
    known = read_link(f"{root}/index/{identity(project)}")
    if known is None and (known := read_link(f"{root}/index/{digest(project)}")):
        last_seen = read_link(f"{root}/{known}/path")
        if last_seen != project or _lies_beside(project, read_link(f"{root}/{known}/identity")):
            return None
    return f"{root}/{known}" if known and os.path.isdir(f"{root}/{known}") else None


def claim(own_state: str, project: str) -> str:
    """As `find`, but it makes the folder if there is none, and notes where the project is now."""
    root, own = _root(own_state), identity(project)
    folder = find(own_state, project) or f"{root}/{own}"
    earlier = read_link(f"{folder}/identity")
    if (earlier, read_link(f"{folder}/path")) != (own, project):
        for path in (parent(root), root, f"{root}/index", folder):
            os.makedirs(path, mode=0o700, exist_ok=True)
        name = os.path.basename(folder)
        if earlier not in (None, own):
            _unlink(f"{root}/index/{earlier}")
        link(f"{root}/index/{own}", name)
        link(f"{root}/index/{digest(project)}", name)
        link(f"{folder}/path", project)
        link(f"{folder}/identity", own)
    return folder


def listed(own_state: str) -> dict[str, str]:
    """Every project's folder, with the path at which that project was last seen."""
    found = {entry.path: read_link(f"{entry.path}/path") for entry in entries(_root(own_state))}
    return {folder: path for folder, path in found.items() if path}


def _root(own_state: str) -> str:
    return f"{follow(own_state)[0]}/projects"


def identity(folder: str) -> str:
    """Inode numbers are reused, and device numbers can change at a restart."""
    info = os.stat(folder)
    return f"{info.st_ino:x}-{_birth(folder, info) or info.st_dev:x}"


def _birth(folder: str, info: os.stat_result) -> int:
    """In nanoseconds, or 0 on a file system that keeps none."""
    if (seconds := getattr(info, "st_birthtime", None)) is not None:
        return int(seconds * 1e9)
    import ctypes

    found, number = ctypes.create_string_buffer(256), _STATX.get(os.uname().machine)
    path = os.fsencode(folder)
    if not number or ctypes.CDLL(None).syscall(number, _AT_FDCWD, path, 0, _STATX_BTIME, found):
        return 0
    if not int.from_bytes(found.raw[:4], sys.byteorder) & _STATX_BTIME:
        return 0
    time = found.raw[_BTIME_OFFSET : _BTIME_OFFSET + 12]
    return int.from_bytes(time[:8], sys.byteorder) * 10**9 + int.from_bytes(time[8:], sys.byteorder)


def _lies_beside(project: str, known: str | None) -> bool:
    inode = (known or "").partition("-")[0]
    return any(
        f"{entry.inode():x}" == inode and identity(entry.path) == known
        for entry in entries(parent(project))
        if entry.is_dir(follow_symlinks=False)
    )


def digest(path: str) -> str:
    from _blake2 import blake2b  # hashlib would bring in 4 MiB of OpenSSL

    return blake2b(os.fsencode(path), digest_size=16).hexdigest()


def link(path: str, target: str) -> None:
    """Make or replace a link in one step."""
    os.symlink(target, draft := f"{path}.{os.urandom(6).hex()}")
    os.replace(draft, path)


def _unlink(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass  # another session got there first
