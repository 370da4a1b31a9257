"""The `linux` method's plan, as the bind mounts that an engine can make.

Whatever is the pen's own lies in a scratch folder, at its path in the pen.
"""

import os

from goosepen.backends.container import ACCOUNTS, OWN, view
from goosepen.backends.container.handover import Mount
from goosepen.backends.linux import aliases, kernel, landlock, plan
from goosepen.backends.linux.plan import Step
from goosepen.base import beneath
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import ancestors, entries, follow, parent, within
from goosepen.policy.model import Policy

_PINS = f"{OWN}/pins"
_FROM_OUTSIDE = {
    plan.READ: 0,
    plan.INSULATED: 0,
    plan.SOCKET: landlock.CONNECT,
    plan.WRITE: landlock.WRITE,
    plan.SHARED: landlock.WRITE,
}
_OF_THE_ENGINE = ("/", "/dev", "/dev/shm", "/proc")


class Layout:
    """Making one changes nothing. `policy` comes from `view.adapted`."""

    def __init__(self, policy: Policy, more: list[Step]) -> None:
        planned = plan.make(policy)
        self._steps = {OWN: Step(plan.EMPTY, OWN)}
        for step in planned.steps:
            if step.path not in _OF_THE_ENGINE:
                self._add(step)
        for step in list(self._steps.values()):
            if step.kind in (plan.LINK, plan.FOLDER) and not self._outer(step.path):
                self._make_room(step)
        self._steps.update({step.path: step for step in more})
        unnamed = policy.method == "docker" and os.geteuid()  # Podman adds the user by itself
        if unnamed and not self._outer(ACCOUNTS):
            accounts = Step(plan.FILE, ACCOUNTS, content=view.accounts(policy), mode=0o444)
            self._steps.setdefault(ACCOUNTS, accounts)
        self._seal_mounts_below()
        for number, (folder, paths) in enumerate(planned.pins.items()):
            self._pin(self._steps[folder], paths, f"{_PINS}/{number}")
        self.steps = sorted(self._steps.values(), key=lambda step: step.path.split("/"))

    def build(self, root: str) -> list[Mount]:
        """Fill the new folder `root`, and return what to mount."""
        mounts: list[Mount] = []
        for step in self.steps:
            try:
                mounts += self._build(step, root)
            except OSError as error:
                if not step.optional:
                    problem = f"cannot make {step.path} {step.kind} in the pen: {reason(error)}"
                    raise Refused(problem) from None
        for step in reversed(self.steps):
            if step.kind in (plan.EMPTY, plan.FILE, plan.TEMP):
                os.chmod(root + step.path, step.mode)
        return mounts

    def _add(self, step: Step) -> None:
        path = step.path
        if any(within(path, folder) for folder in ("/dev", "/proc", "/sys", OWN)):
            raise Refused(f"a container pen cannot be given {path}; use --sandbox=linux")
        outer = self._outer(path)
        if outer and outer.kind == plan.WRITE and os.path.islink(_behind(path, outer)):
            return  # no engine mounts on a link, so the guard puts it back
        if _can_be_named(path) and _can_be_named(step.source):
            self._steps[path] = step
        elif not step.optional:
            raise Refused(f"a container engine cannot mount a path with the name {path!r}")

    def _outer(self, path: str) -> Step | None:
        """None where the path lies in the image."""
        return next((self._steps[p] for p in ancestors(path) if p in self._steps), None)

    def _make_room(self, step: Step) -> None:
        """Nothing can be put in the image but a mount."""
        path = step.path
        if view.of_the_image(path) or path in view.MERGED:
            del self._steps[path]
        elif step.kind == plan.FOLDER:
            self._steps[path] = Step(plan.EMPTY, path)
        elif parent(path) not in view.MERGED:
            self._steps[parent(path)] = Step(plan.EMPTY, parent(path))
        else:  # such as a /home that leads to /var/home
            self._steps[path] = Step(plan.EMPTY, path)
            for entry in entries(follow(path)[0]):
                if self._outer(entry.path) or any(within(p, entry.path) for p in self._steps):
                    link = f"{path}/{entry.name}"
                    self._steps[link] = Step(plan.LINK, link, entry.path)

    def _seal_mounts_below(self) -> None:
        """An engine makes only the top of a tree read-only."""
        with open("/proc/self/mountinfo", "rb") as file:
            mounts = aliases.parse(file.read())
        for _, _, point, kind in mounts:
            outer = self._outer(point)
            if outer and outer.kind in (plan.READ, plan.INSULATED) and outer.source == outer.path:
                if kind != "autofs" and _can_be_named(point):
                    self._steps.setdefault(point, Step(plan.READ, point, point, optional=True))

    def _pin(self, mount: Step, paths: tuple[str, ...], place: str) -> None:
        """A mount point cannot be renamed, even through another view of its folder.

        That view shows what is hidden, so it lies in a read-only folder that nobody may enter.
        """
        self._steps[_PINS] = Step(plan.EMPTY, _PINS, mode=0)
        self._steps[place] = Step(plan.READ, place, mount.source)
        for path in paths:
            source, pin = _behind(path, mount), place + path[len(mount.path) :]
            if not os.path.islink(source):
                self._steps[pin] = Step(plan.READ, pin, source)

    def _build(self, step: Step, root: str) -> list[Mount]:
        own, outer = root + step.path, self._outer(step.path)
        around = outer.kind if outer else None
        if outer and around == plan.SHARED:  # else the engine would, perhaps as root
            _make_place(outer.source, step.path[len(outer.path) + 1 :], step)
            if step.kind in (plan.LINK, plan.FOLDER):
                return []
        if step.kind in _FROM_OUTSIDE:
            identity = _identity(step.source)
            if around in (plan.EMPTY, plan.TEMP):
                _make_place(root, step.path[1:], step)
            return [Mount(step.source, step.path, _FROM_OUTSIDE[step.kind], identity)]
        os.makedirs(parent(own), exist_ok=True)
        if step.kind == plan.LINK:
            os.symlink(step.source, own)
        elif step.kind == plan.FILE:
            with open(own, "xb") as file:
                file.write(step.content)
        else:
            os.mkdir(own)
        private = step.kind == plan.TEMP
        if step.kind in (plan.LINK, plan.FOLDER) or around == (
            plan.TEMP if private else plan.EMPTY
        ):
            return []
        return [Mount(own, step.path, landlock.WRITE if private else 0, _identity(own))]


def _behind(path: str, mount: Step) -> str:
    return mount.source + path[len(mount.path) :]


def _can_be_named(path: str) -> bool:
    """Engines take paths as JSON text, and trim them."""
    return path.isprintable() and path == path.strip()


def _make_place(folder: str, path: str, step: Step) -> None:
    top = kernel.open_exactly(folder)
    try:
        if step.kind == plan.LINK:
            beneath.make_link(top, path, step.source)
        elif step.kind in (plan.EMPTY, plan.TEMP, plan.FOLDER) or os.path.isdir(step.source):
            os.close(beneath.make_folder(top, path, 0o755))
        else:
            beneath.make_file(top, path, 0o400)
    finally:
        os.close(top)


def _identity(path: str) -> tuple[int, int]:
    """An engine follows links, and another pen may be planting one. So the result is checked."""
    fd = kernel.open_exactly(path)
    try:
        info = os.fstat(fd)
    finally:
        os.close(fd)
    return info.st_dev, info.st_ino
