"""Lets a pen save a file that is granted by itself. It runs in the pen's pid 1.

Such a file is a mount in a read-only folder, and that gets in the way twice:

- Programs save by writing a temporary file beside it, and renaming that over it. So a new file
  there whose name is plainly a temporary one is made in DRAFTS, with a link in its place. When it
  is renamed, its content is copied into the granted file, as is that of a file which is moved
  there from a writable folder. Any other new file still fails.
- Landlock's leave is for one inode, and the user's editor saves to a new one, which `refresh`
  mounts. So the file is opened here, and the pen is handed the descriptor.

A copy is not atomic, so the old content lies in DRAFTS until the new is whole. That folder is on
disk, and `helpers.storage.unsaved` keeps what is left there.

Only a pen with such a grant has its opens for writing, renames and unlinks passed here. All that
do not concern those files are let through. That is safe whatever the caller changes meanwhile,
since the kernel then judges them as in any pen. Landlock does not hold this process, so it opens
only a granted file or a draft, by one name in a folder that it opened before the command began, or
a file in a writable folder, through no link.
"""

from __future__ import annotations

import _thread
import errno
import os
import stat
import time

from goosepen.backends.linux import kernel, sockets
from goosepen.backends.linux.plan import DRAFTS, OLD, PARTIAL
from goosepen.backends.linux.seccomp.bpf import ALLOW, NOTIFY, Argument, Verdict
from goosepen.backends.linux.sockets import caller
from goosepen.backends.linux.sockets.listener import Call, Listener
from goosepen.backends.linux.sockets.servers import Servers
from goosepen.backends.linux.sockets.supervisor import Supervisor
from goosepen.base.paths import entries, parent, within
from goosepen.policy.model import CACHE, TEMP, WRITE, Policy, kind_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.backends.linux.sockets.direct import Direct

_FOR_WRITING = (os.O_WRONLY, os.O_RDWR)
VERDICTS: dict[str, Verdict] = {
    "open": ((NOTIFY, Argument(1, _FOR_WRITING, os.O_ACCMODE)), (ALLOW,)),
    "openat": ((NOTIFY, Argument(2, _FOR_WRITING, os.O_ACCMODE)), (ALLOW,)),
    **dict.fromkeys(("creat", "rename", "renameat", "renameat2", "unlink", "unlinkat"), NOTIFY),
}
_FROM_A_FOLDER = (
    "openat",
    "renameat",
    "renameat2",
    "unlinkat",
    "fchmodat",
    "fchownat",
    "utimensat",
)
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_SYNC
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK
_NO_REPLACE = 1
_SECONDS_FOR_REFRESH = 1.5
_MOST_DRAFTS = 100
_LONGEST_NAME = 60  # characters, of up to four bytes


class Saving:
    def __init__(
        self, files: Sequence[str], sealed: Mapping[str, int | None], policy: Policy
    ) -> None:
        """`sealed` has the files' folders that are read-only, each with any writable view of it."""
        self._files, self._sealed, self._rules = set(files), sealed, policy.rules
        self._folders = {parent(path): os.open(parent(path), os.O_PATH) for path in files}
        rooms = [rule.path for rule in policy.rules.values() if rule.purpose == DRAFTS]
        self._room = os.open(rooms[0], os.O_RDONLY) if rooms else -1
        self._copying = _thread.allocate_lock()
        self._drafts: dict[str, str] = {}  # the name in DRAFTS, by the path that the pen gave
        self._count = 0

    def interceptor(self, servers: Servers | None, direct: Direct | None) -> sockets.Interceptor:
        """A pen can have only one listener, so this one also looks after its sockets."""
        verdicts = VERDICTS | sockets.verdicts_for(servers, direct)
        return sockets.Interceptor(verdicts, lambda it: _Supervisor(it, servers, direct, self))

    def finish(self) -> None:
        """As the pen ends: wait for a save that has begun, and let no other begin."""
        self._copying.acquire()

    def serve(self, listener: Listener, call: Call) -> bool:
        """Answer one of VERDICTS if it concerns a granted file. Returns whether it did."""
        try:
            if call.name.startswith("rename"):
                return self._rename(listener, call)
            if call.name.startswith("unlink"):
                return self._unlink(listener, call)
            return self._open(listener, call)
        except OSError as error:
            listener.answer(call, error.errno or errno.EIO)
            return True

    def _open(self, listener: Listener, call: Call) -> bool:
        at = 1 if call.name == "openat" else 0
        flags = call.integer(at + 1)
        if call.name == "creat":
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        if flags & (os.O_PATH | os.O_DIRECTORY):
            return False
        path = _path(call, at, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        if path in self._files and not flags & os.O_EXCL:
            fd = self._open_granted(path, flags & _KEPT_FLAGS)
            if flags & os.O_TRUNC:
                os.ftruncate(fd, 0)
        elif path in self._drafts:  # it has no link, or the caller does not follow that
            asked = flags & (_KEPT_FLAGS | os.O_TRUNC | os.O_CREAT | os.O_EXCL)
            fd = os.open(self._drafts[path], asked | _SAFELY, 0o600, dir_fd=self._room)
        elif flags & os.O_CREAT and self._is_new_draft(path):
            fd = self._make_draft(path, flags & _KEPT_FLAGS)
        else:
            return False
        listener.answer_with(call, fd, flags)
        return True

    def _rename(self, listener: Listener, call: Call) -> bool:
        old, new = (0, 1) if call.name == "rename" else (1, 3)
        if (target := _path(call, new)) not in self._files:
            return False
        source, flags = _path(call, old), call.integer(4) if call.name == "renameat2" else 0
        is_own = source in self._drafts or self._is_movable(source)
        if not is_own or self._room < 0 or flags & ~_NO_REPLACE:
            return False
        if flags:
            raise OSError(errno.EEXIST, "it would be replaced")
        if source in self._drafts:
            self._save(listener, call, self._room, self._drafts[source], target)
            self._remove(source)
        else:
            folder = kernel.open_exactly(parent(source))
            try:
                self._save(listener, call, folder, os.path.basename(source), target)
                os.unlink(os.path.basename(source), dir_fd=folder)
            finally:
                os.close(folder)
        listener.answer(call, 0)
        return True

    def _unlink(self, listener: Listener, call: Call) -> bool:
        if not (path := self._draft_named(call, int(call.name == "unlinkat"))):
            return False
        self._remove(path)
        listener.answer(call, 0)
        return True

    def _is_movable(self, path: str) -> bool:
        """Whether the pen could itself read and remove it."""
        if not path.startswith("/") or path in self._files or within(path, "/dev"):
            return False
        kind = kind_at(parent(path), self._rules)
        return kind in (WRITE, TEMP, CACHE) and os.access(parent(path), os.W_OK)

    def _draft_named(self, call: Call, index: int) -> str | None:
        path = _path(call, index) if self._drafts else ""
        return path if path in self._drafts else None

    def _open_granted(self, path: str, flags: int) -> int:
        """If the user has just replaced it, this waits for the new one to be mounted."""
        deadline = time.monotonic() + _SECONDS_FOR_REFRESH
        folder, name = self._folders[parent(path)], os.path.basename(path)
        while True:
            info = os.lstat(name, dir_fd=folder)
            if info.st_nlink and stat.S_IMODE(info.st_mode):  # a bare mount point has no rights
                break
            if time.monotonic() > deadline:
                raise OSError(errno.ESTALE, "it was replaced")
            time.sleep(0.002)
        fd = os.open(name, flags | _SAFELY, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError(errno.EACCES, "it is no longer a file")
        os.set_blocking(fd, True)
        return fd

    def _is_new_draft(self, path: str) -> bool:
        if self._room < 0 or parent(path) not in self._sealed or os.path.lexists(path):
            return False
        beside = [os.path.basename(file) for file in self._files if parent(file) == parent(path)]
        return len(self._drafts) < _MOST_DRAFTS and is_temporary(os.path.basename(path), beside)

    def _make_draft(self, path: str, flags: int) -> int:
        name = self._name_for(path)
        fd = os.open(name, flags | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._room)
        try:
            if (view := self._sealed[parent(path)]) is not None:
                os.symlink(f"{DRAFTS}/{name}", os.path.basename(path), dir_fd=view)
        except OSError:
            os.close(fd)
            raise
        self._drafts[path] = name
        return fd

    def _name_for(self, path: str) -> str:
        self._count += 1
        return f"{self._count}-{os.path.basename(path)[-_LONGEST_NAME:]}"

    def _remove(self, path: str) -> None:
        if (view := self._sealed[parent(path)]) is not None:
            os.unlink(os.path.basename(path), dir_fd=view)
        os.unlink(self._drafts.pop(path), dir_fd=self._room)

    def _save(self, listener: Listener, call: Call, folder: int, name: str, target: str) -> None:
        draft = os.open(name, os.O_RDONLY | _SAFELY, dir_fd=folder)
        try:
            info = os.fstat(draft)
            if not stat.S_ISREG(info.st_mode) or os.fstatvfs(draft).f_flag & os.ST_RDONLY:
                raise OSError(errno.EACCES, "not a file of the pen's")
            with self._copying, open(self._open_granted(target, os.O_RDWR), "wb", 0) as granted:
                self._replace(granted.fileno(), draft, OLD + self._name_for(target))
            self._redirect(listener, call, info, target)
        finally:
            os.close(draft)

    def _replace(self, granted: int, draft: int, kept: str) -> None:
        """If it fails, `granted` has its old content, or else that stays in DRAFTS as `kept`."""
        room = self._room
        old = os.open(PARTIAL, os.O_RDWR | os.O_CREAT | os.O_TRUNC | _SAFELY, 0o600, dir_fd=room)
        try:
            try:
                _copy(granted, old)
            except OSError:
                os.unlink(PARTIAL, dir_fd=room)
                raise
            os.rename(PARTIAL, kept, src_dir_fd=room, dst_dir_fd=room)
            os.fsync(room)
            try:
                _copy(draft, granted)
            except OSError:
                os.ftruncate(granted, os.fstat(old).st_size)  # this frees the room that was taken
                _copy(old, granted)
                os.unlink(kept, dir_fd=room)
                raise
            os.unlink(kept, dir_fd=room)
        finally:
            os.close(old)

    def _redirect(self, listener: Listener, call: Call, draft: os.stat_result, target: str) -> None:
        """A program may go on writing to a file that it has renamed."""
        for entry in entries(f"/proc/{call.thread}/fd"):
            try:
                if not os.path.samestat(os.stat(entry.path), draft):
                    continue
                with open(f"/proc/{call.thread}/fdinfo/{entry.name}", "rb") as file:
                    _, position, _, mode = file.read().split()[:4]
            except OSError:
                continue  # closed by now
            fd = self._open_granted(target, (flags := int(mode, 8)) & _KEPT_FLAGS)
            try:
                os.lseek(fd, int(position), os.SEEK_SET)
                listener.give(call, fd, flags & os.O_CLOEXEC, number=int(entry.name))
            finally:
                os.close(fd)


class _Supervisor(Supervisor):
    def __init__(
        self, listener: Listener, servers: Servers | None, direct: Direct | None, saving: Saving
    ) -> None:
        super().__init__(listener, servers, direct)
        self._saving = saving

    def _handle(self, call: Call) -> None:
        if call.name not in VERDICTS:
            super()._handle(call)
        elif not self._saving.serve(self._listener, call):
            self._listener.let_through(call)


def _copy(source: int, target: int) -> None:
    """Over the old content, whose room on a full disk might not be had again."""
    done, size = os.lseek(target, 0, os.SEEK_SET), os.fstat(source).st_size
    while done < size and (sent := os.sendfile(target, source, done, size - done)):
        done += sent
    os.ftruncate(target, done)
    os.fsync(target)


def is_temporary(name: str, files: Sequence[str]) -> bool:
    """Whether nobody would look for a file of this name, which is made beside `files`."""
    words = name.lower().replace("-", ".").replace("_", ".").split(".")
    if "tmp" in words or "temp" in words[1:]:
        return True
    if name.startswith(("sed", "tmp", ".tmp")) and _is_random(name.lstrip(".")[3:]):
        return True
    for file in files:
        if name.lstrip(".").startswith(stem := file.lstrip(".")):
            rest = name.lstrip(".")[len(stem) :].lstrip(".-_")
            if rest in ("new", "part", "lock") or _is_random(rest):
                return True
    return False


def _is_random(text: str) -> bool:
    """Like what mkstemp and its peers put in a name. Theirs may happen to be all small letters."""
    if text.isalpha() and text.islower():
        return len(text) in (6, 8) and text not in ("backup", "original", "previous")
    return len(text) >= 6 and text.replace("_", "0").replace("-", "0").isalnum()


def _path(call: Call, index: int, *, follow: bool = False) -> str:
    """The real path that an argument names, which need not exist. Empty if it cannot be told."""
    start = call.integer(index - 1) if call.name in _FROM_A_FOLDER else caller.HERE
    try:
        text = caller.read_text(call.thread, call.arguments[index])
        if follow:
            try:
                return _real(caller.open_path(call.thread, text, start))
            except FileNotFoundError:
                pass
        above, name = os.path.split(text)
        folder = _real(caller.open_path(call.thread, above + b"/." if above else b".", start))
        return os.path.join(folder, os.fsdecode(name))
    except OSError:
        return ""


def _real(fd: int) -> str:
    """Closes `fd`."""
    try:
        return os.readlink(f"/proc/self/fd/{fd}").removesuffix(" (deleted)")
    finally:
        os.close(fd)
