"""Carries out a plan, in the pen's own mount namespace.

Every path is opened through no link and mounted by descriptor, since another pen may be
changing the project at this moment.
"""

import os
import stat

from goosepen.backends.linux import kernel, landlock, plan
from goosepen.backends.linux.plan import Plan, Step
from goosepen.base import beneath
from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, entries, parent, within

PLAIN = kernel.MOUNT_ATTR_NOSUID | kernel.MOUNT_ATTR_NODEV
READ_ONLY = PLAIN | kernel.MOUNT_ATTR_RDONLY
# A read-only mount lets a device be used, but not its mode or owner be changed.
DEVICE = kernel.MOUNT_ATTR_NOSUID | kernel.MOUNT_ATTR_RDONLY

# A file's mount point gives no rights, so that it is never taken for an empty file.
MOUNT_POINT = 0

_OWN_FOLDERS = (plan.EMPTY, plan.TEMP, plan.SHARED, plan.CACHE, plan.DEVICES)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{fd}" for fd, name in enumerate(("stdin", "stdout", "stderr"))
}
# These list the user's keys, and outside processes.
_BLANK_IN_PROC = ("keys", "key-users", "timer_list", "sched_debug")


class View:
    """A new root, built on top of the old one. Until `enter`, paths still lead to the old one."""

    def __init__(self, ruleset: landlock.Ruleset) -> None:
        self._ruleset = ruleset
        self._count = 0
        kernel.make_mounts_private()
        self._root = kernel.fsmount("tmpfs", PLAIN, "mode=755")
        attach(os.dup(self._root), kernel.open_exactly("/"))
        ruleset.allow(self._root, landlock.READ)
        # All private folders, blanks and pins live here. The pen's /proc is mounted over it.
        self._stage = kernel.fsmount("tmpfs", PLAIN, "mode=700")
        attach(os.dup(self._stage), self._place("/proc", folder=True))
        self._to_seal = [self._root]

    def build(self, wanted: Plan) -> None:
        kinds = {step.path: step.kind for step in wanted.steps if step.kind != plan.FOLDER}
        steps: list[Step] = []
        shown: dict[str, list[str]] = {}  # the plain entries of each rebuilt folder
        for step in wanted.steps:
            if step.optional and step.kind == plan.READ:
                folder, _, name = step.path.rpartition("/")
                shown.setdefault(folder or "/", []).append(name)
            else:
                steps.append(step)
        for step in steps:
            try:
                if step.path != "/":
                    outer = next(kinds[path] for path in ancestors(step.path) if path in kinds)
                    self._apply(step, outer in _OWN_FOLDERS)
                if step.path in shown:
                    self._refill(step.path, shown[step.path])
                if step.path in wanted.pins:
                    self._pin(step, wanted.pins[step.path])
            except OSError as error:
                if not step.optional:
                    problem = f"cannot make {step.path} {step.kind} in the pen: {error.strerror}"
                    raise Refused(problem) from None

    def show_terminal(self, path: str) -> int:
        """Mount a terminal where `ttyname` will find it. Returns that mount."""
        mount = bind(path, DEVICE)
        attach(os.dup(mount), self._place("/dev/console", folder=False))
        return mount

    def writable(self, folder: str) -> int:
        """A second view of one of the pen's own folders, which `enter` does not seal."""
        return bind(folder, 0, self._root)

    def enter(self) -> None:
        for mount in self._to_seal:
            kernel.mount_setattr(mount, READ_ONLY, recursive=False)
        kernel.pivot_root(self._root)

    def _apply(self, step: Step, make_place: bool) -> None:
        if step.kind == plan.FOLDER:
            os.close(self._place(step.path, folder=True))
            return
        if step.kind == plan.LINK:
            beneath.make_link(self._root, step.path[1:], step.source)
            return
        mount, rights = self._mount_for(step)
        if rights:
            self._ruleset.allow(mount, rights)
        if make_place and step.kind != plan.PROCESSES:
            target = self._place(step.path, folder=stat.S_ISDIR(os.fstat(mount).st_mode))
        else:
            target = kernel.open_exactly(step.path, self._root)
        if step.kind in (plan.EMPTY, plan.DEVICES):
            self._to_seal.append(os.dup(mount))
        attach(mount, target)
        if step.kind == plan.DEVICES:
            self._fill_devices()
        elif step.kind == plan.PROCESSES:
            self._restrict_proc()

    def _refill(self, folder: str, names: list[str]) -> None:
        """Mount entries read-only in a rebuilt folder, in which nothing is mounted yet."""
        real, rebuilt = kernel.open_exactly(folder), kernel.open_exactly(folder, self._root)
        for name in names:
            try:
                entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=real)
            except OSError:
                continue  # gone by now, which is safe
            try:
                if stat.S_ISDIR(os.fstat(entry).st_mode):
                    os.mkdir(name, 0o755, dir_fd=rebuilt)
                else:
                    os.mknod(name, stat.S_IFREG | MOUNT_POINT, dir_fd=rebuilt)
                kernel.mount_bind(f"/proc/self/fd/{entry}", f"/proc/self/fd/{rebuilt}/{name}")
            except OSError:
                pass  # such as a network file system that does not answer
            os.close(entry)
        self._seal_all_below(rebuilt)
        os.close(real)

    def _seal_all_below(self, mount: int) -> None:
        """Closes `mount`, which itself stays writable, as does the stage."""
        kernel.mount_setattr(mount, READ_ONLY)
        for writable in (mount, self._stage):
            kernel.mount_setattr(writable, 0, clear=kernel.MOUNT_ATTR_RDONLY, recursive=False)
        os.close(mount)

    def _mount_for(self, step: Step) -> tuple[int, int]:
        """A detached mount, and the rights that Landlock must add for it."""
        if step.kind == plan.READ:
            return bind(step.source, DEVICE if within(step.source, "/dev") else READ_ONLY), 0
        if step.kind == plan.INSULATED:
            return self._insulated(step), 0
        if step.kind in (plan.WRITE, plan.SHARED):
            if within(step.source, "/dev") and not within(step.source, "/dev/shm"):
                return bind(step.source, DEVICE), landlock.USE
            rights = landlock.USE if step.path == plan.DRAFTS else landlock.WRITE
            return bind(step.source, PLAIN, link=False), rights
        if step.kind == plan.SOCKET:
            return bind(step.source, READ_ONLY), landlock.CONNECT
        if step.kind == plan.CACHE:
            return self._overlay(step), landlock.WRITE
        if step.kind == plan.PROCESSES:
            return kernel.fsmount("proc", PLAIN | kernel.MOUNT_ATTR_NOEXEC), landlock.USE
        if step.kind == plan.FILE:
            return self._file(step.content, step.mode), 0
        rights = {plan.EMPTY: 0, plan.TEMP: landlock.WRITE, plan.DEVICES: landlock.USE}[step.kind]
        return bind("/" + self._folder(step.mode), 0, self._stage), rights

    def _insulated(self, step: Step) -> int:
        mode = os.lstat(step.source).st_mode
        if stat.S_ISDIR(mode):
            return self._layered(READ_ONLY, self._folder(0o755), [step.source])
        if not stat.S_ISREG(mode):
            raise Refused(f"cannot show {step.path} read-only: it is neither a file nor a folder")
        return bind(step.source, READ_ONLY)

    def _overlay(self, step: Step) -> int:
        """The user's cache and the project's, under a layer that blots out the hidden paths."""
        blots = self._folder(0o755)
        try:
            for path in step.without:
                name = blots + path[len(step.path) :]
                if os.path.isdir(parent(path)):
                    self._make_parents(name, self._stage)
                else:  # blot out the first missing folder, so as not to make it appear
                    missing = [p for p in ancestors(path) if not os.path.isdir(p)][-1]
                    self._make_parents(name := blots + missing[len(step.path) :], self._stage)
                try:
                    os.mknod(name, stat.S_IFCHR, 0, dir_fd=self._stage)
                except FileExistsError:
                    pass
            if step.layer is None:
                upper, work = (self._staged(self._folder(0o755)) for _ in range(2))
                return self._layered(PLAIN, blots, [step.path], upper, work)
            # `source` holds what was cached while the user had no such folder.
            below = [step.layer.kept, step.source, step.path]
            return self._layered(PLAIN, blots, below, step.layer.top, step.layer.work)
        except OSError:
            # Not every file system can be a layer. Without the user's content it is as safe.
            if step.layer is None:
                return bind("/" + self._folder(0o755), 0, self._stage)
            return bind(step.source, PLAIN, link=False)

    def _layered(self, attributes: int, staged: str, below: list[str], *top: str) -> int:
        """An overlay. `top` is the upper folder and the work folder, if it can be written."""
        lowers = [kernel.open_exactly(path) for path in below]
        tops = [os.open(path, os.O_PATH) for path in top]
        try:
            layers = ":".join([self._staged(staged), *(f"/proc/self/fd/{fd}" for fd in lowers)])
            options = [f"lowerdir={layers}", "userxattr"]
            if tops:
                options += [f"upperdir=/proc/self/fd/{tops[0]}", f"workdir=/proc/self/fd/{tops[1]}"]
                options.append("volatile")  # else the pen's end would wait for the whole disk
            return kernel.fsmount("overlay", attributes, *options)
        finally:
            for fd in lowers + tops:
                os.close(fd)

    def _pin(self, step: Step, paths: tuple[str, ...]) -> None:
        """Keep paths from being renamed or removed.

        The kernel refuses both for whatever is a mount point anywhere in the namespace. So the
        mounts go on a second view of the folder, out of sight. In the pen's own view they would
        also stop every rename into and out of the path.
        """
        view = bind(step.source, READ_ONLY)
        attach(os.dup(view), kernel.open_exactly("/" + self._folder(0o700), self._stage))
        blank = "/" + self._folder(0o700)
        for path in paths:
            target = kernel.open_exactly(path[len(step.path) :], view)
            folder = stat.S_ISDIR(os.fstat(target).st_mode)
            attach(bind(blank, 0, self._stage) if folder else self._file(b"", 0), target)
        os.close(view)

    def _fill_devices(self) -> None:
        for name in _DEVICES:
            if os.path.exists(path := f"/dev/{name}"):
                attach(bind(path, DEVICE), self._place(path, folder=False))
        for name, target in _DEVICE_LINKS.items():
            os.symlink(target, f"dev/{name}", dir_fd=self._root)
        terminals = kernel.fsmount("devpts", kernel.MOUNT_ATTR_NOSUID, "ptmxmode=0666", "mode=620")
        attach(terminals, self._place("/dev/pts", folder=True))

    def _restrict_proc(self) -> None:
        names = ["sys"]
        if os.geteuid() == 0:  # root owns the kernel's own entries, and needs no capability
            found = entries(f"/proc/self/fd/{self._root}/proc")
            names = [e.name for e in found if not (e.name.isdigit() or e.is_symlink())]
        proc = kernel.open_exactly("/proc", self._root)
        for path in (f"/proc/self/fd/{proc}/{name}" for name in names):
            kernel.mount_bind(path, path)
        self._seal_all_below(proc)
        for name in _BLANK_IN_PROC:
            if os.access(f"proc/{name}", os.F_OK, dir_fd=self._root):
                attach(self._file(b"", 0o400), kernel.open_exactly(f"/proc/{name}", self._root))

    def _place(self, path: str, *, folder: bool) -> int:
        """Make a mount point in one of the pen's own folders, and open it.

        Where that folder lasts or is shared, another pen may have left anything on the way.
        """
        if folder:
            return beneath.make_folder(self._root, path[1:], 0o755)
        beneath.make_file(self._root, path[1:], MOUNT_POINT)
        return kernel.open_exactly(path, self._root)

    @staticmethod
    def _make_parents(name: str, start: int) -> None:
        for folder in reversed(ancestors(f"/{name}")[:-1]):
            if not os.access(folder[1:], os.F_OK, dir_fd=start):
                os.mkdir(folder[1:], 0o755, dir_fd=start)

    def _folder(self, mode: int) -> str:
        self._count += 1
        os.mkdir(str(self._count), mode, dir_fd=self._stage)
        return str(self._count)

    def _file(self, content: bytes, mode: int) -> int:
        self._count += 1
        flags = os.O_WRONLY | os.O_CREAT
        with open(os.open(str(self._count), flags, mode, dir_fd=self._stage), "wb") as file:
            file.write(content)
        return bind(f"/{self._count}", READ_ONLY, self._stage)

    def _staged(self, name: str) -> str:
        return f"/proc/self/fd/{self._stage}/{name}"


def bind(path: str, attributes: int, root: int | None = None, *, link: bool = True) -> int:
    """A detached mount of `path` and all below it. `link` is whether it may be a link itself."""
    source = kernel.open_exactly(path, root)
    try:
        if not link and stat.S_ISLNK(os.fstat(source).st_mode):
            raise Refused(f"{path} became a link while the pen was being made")
        mount = kernel.open_tree(source)
    finally:
        os.close(source)
    if attributes:
        kernel.mount_setattr(mount, attributes)
    return mount


def cover_again(namespace: int, path: str, inode: int, *, hide: bool) -> bool:
    """Enter a running pen's mounts, and protect or hide `path`. Returns whether that was needed."""
    if hide:  # older kernels bind only from a mount that is attached somewhere
        kernel.unshare(kernel.CLONE_NEWNS)
        kernel.make_mounts_private()
        stage = kernel.fsmount("tmpfs", PLAIN)
        attach(os.dup(stage), kernel.open_exactly("/"))
        os.mknod("file", stat.S_IFREG | 0o400, dir_fd=stage)
        os.mkdir("folder", dir_fd=stage)
        blanks = [bind(name, READ_ONLY, stage) for name in ("/file", "/folder")]
    kernel.setns(namespace, kernel.CLONE_NEWNS)
    target = kernel.open_exactly(path)
    info = os.fstat(target)
    if os.fstatvfs(target).f_flag & os.ST_RDONLY and not (hide and info.st_ino == inode):
        return False
    attach(blanks[stat.S_ISDIR(info.st_mode)] if hide else bind(path, READ_ONLY), target)
    return True


def attach(mount: int, target: int) -> None:
    """Closes both descriptors."""
    try:
        kernel.move_mount(mount, target)
    finally:
        os.close(mount)
        os.close(target)
