"""The code that each process runs, as it is mapped, and the files that only it still has."""

import errno
import os
import stat
from collections.abc import Iterator

from goosepen.base.errors import reason
from goosepen.base.paths import ancestors, within
from goosepen.tools.incident.bundle import layout
from goosepen.tools.incident.linux import calls, maps, procfs, sockets
from goosepen.tools.incident.linux.maps import Mapping
from goosepen.tools.incident.linux.memory import Memory
from goosepen.tools.incident.scene import Process, Scene

_DELETED = " (deleted)"
_LARGEST_SCRIPT = 64 << 20


class Programs:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._allowance = scene, maps.Allowance()
        self._names: dict[tuple[str, int], str] = {}  # by path and inode
        self._taken: set[str] = set()

    def collect(self, process: Process) -> None:
        thread = procfs.live_thread(process.pid)
        by_file: dict[tuple[str, int], list[Mapping]] = {}
        for mapping in maps.read(thread):
            if mapping.inode and not mapping.is_device:
                by_file.setdefault((mapping.path, mapping.inode), []).append(mapping)
        for key, mappings in by_file.items():
            if key not in self._names and any("x" in each.rights for each in mappings):
                self._mapped(thread, mappings, self._name(*key))
        self._script(thread, process)

    def collect_deleted(self, process: Process) -> None:
        """Those that it has open."""
        with self._scene.fleeting("deleted files that it has open"):
            self._collect_deleted(process)

    def _collect_deleted(self, process: Process) -> None:
        thread = procfs.live_thread(process.pid)
        try:
            for fd, link in sockets.links(thread).items():
                self._if_deleted(link, f"/proc/{thread}/fd/{fd}", f"{process.pid}/deleted/{fd}")
        except PermissionError:  # it is not dumpable
            for fd, copy in sockets.copies(thread, process.pid, "/"):
                path = f"/proc/self/fd/{copy}"
                self._if_deleted(os.readlink(path), path, f"{process.pid}/deleted/{fd}")

    def _if_deleted(self, link: str, path: str, name: str) -> None:
        if link.endswith(_DELETED) and link.startswith("/"):
            try:
                key = (link, (status := os.stat(path)).st_ino)
                if stat.S_ISREG(status.st_mode) and key not in self._names:
                    self._names[key] = name
                    self._scene.store_file(f"processes/{name}", _open(path))
            except OSError as error:
                self._scene.miss(link, reason(error))

    def _name(self, path: str, inode: int) -> str:
        name = layout.name_for("programs", path)
        if name in self._taken:
            name = layout.name_for("programs", f"{path} (inode {inode})")
        self._taken.add(name)
        self._names[path, inode] = name
        return name

    def _mapped(self, thread: int, mappings: list[Mapping], name: str) -> None:
        first, proc = mappings[0], f"/proc/{thread}"
        ways = [f"{proc}/map_files/{first.start:x}-{first.end:x}", f"{proc}/exe"]
        for path in (*ways, f"{proc}/root{first.path}", first.path):
            try:
                fd = _open(path, first.inode)
            except OSError:
                continue
            if os.fstat(fd).st_nlink:
                self._scene.store_file(name, fd)
            else:
                with self._scene.fleeting("a deleted program that it runs"):
                    self._scene.store_file(name, fd)
            return
        memory = Memory(thread)
        parts = sorted((m for m in mappings if m.rights[0] == "r" or "x" in m.rights), key=_offset)
        size = max(each.offset + each.end - each.start for each in parts)
        if not self._allowance.covers(parts):
            self._scene.miss(name, "the file is out of reach, and most of it is not in memory")
        elif self._scene.store(name, size, _rebuilt(memory, parts)):
            self._scene.miss(name, "the file is out of reach, so this is its image from memory")

    def _script(self, thread: int, process: Process) -> None:
        """An interpreter does not map what it runs."""
        word = next((word for word in process.command[1:] if not word.startswith("-")), "")
        if not word or not process.folder:
            return
        path = os.path.normpath(os.path.join(process.folder, word))
        try:
            fd = _open_as_seen(thread, path)
        except OSError:
            return  # it is no file's name
        if (key := (path, os.fstat(fd).st_ino)) in self._names:
            os.close(fd)
        elif why := self._why_not(thread, fd):
            os.close(fd)
            self._scene.miss(layout.name_for("programs", path), why)
        else:
            self._scene.store_file(self._name(*key), fd)

    def _why_not(self, thread: int, fd: int) -> str | None:
        """The suspect chooses its arguments, and so may name what it cannot read."""
        scene, status, real = self._scene, os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
        if status.st_size > _LARGEST_SCRIPT:
            return f"it is over {_LARGEST_SCRIPT >> 20} MiB, so no script"
        above = map(os.stat, filter(os.path.exists, ancestors(real)))
        if why := next(filter(None, map(scene.why_not, above)), None):
            return why
        has_own_view = not os.path.samefile(f"/proc/{thread}/root", "/")
        is_system = status.st_uid == 0 and not within(real, scene.folders.home)
        is_public = is_system and status.st_mode & stat.S_IROTH
        if not scene.target.session or has_own_view or is_public:
            return None
        account, is_installed = scene.account, within(real, scene.folders.own_data)
        is_open = account.reads_anywhere or account.could_read(real) or real in account.named
        return None if is_open or is_installed else "no pen was granted it"


def _offset(mapping: Mapping) -> int:
    return mapping.offset


def _open(path: str, inode: int | None = None) -> int:
    """Only a regular file is opened: opening a device can have effects."""
    handle = os.open(path, os.O_PATH)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode) or inode not in (None, status.st_ino):
            raise OSError(errno.EINVAL, "it is not a regular file")
        return os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK)
    finally:
        os.close(handle)


def _open_as_seen(thread: int, path: str) -> int:
    """Through /proc alone, an absolute link in a pen would lead out of it."""
    root = os.open(f"/proc/{thread}/root", os.O_PATH)
    try:
        handle = calls.open_in_root(root, path)
    finally:
        os.close(root)
    try:
        return _open(f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)


def _rebuilt(memory: Memory, parts: list[Mapping]) -> Iterator[bytes | bytearray]:
    at = 0
    for part in parts:
        while at < part.offset:
            yield bytes(gap := min(layout.CHUNK, part.offset - at))
            at += gap
        yield from memory.chunks(part.start + at - part.offset, part.end)
        at = max(at, part.offset + part.end - part.start)
