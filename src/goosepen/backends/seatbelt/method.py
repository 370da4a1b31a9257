"""The host's side of a `seatbelt` pen."""

from __future__ import annotations

import os
import stat

from goosepen.backends import OFF, flat, guarantees, instead_of, scratch
from goosepen.backends.seatbelt import keeper, machine, profile, system
from goosepen.backends.seatbelt import listeners as door
from goosepen.backends.seatbelt.pen import RESUME, RESUME_IN_FOREGROUND, SWEPT, Launch
from goosepen.base.errors import Refused
from goosepen.base.paths import parent
from goosepen.base.signals import signal
from goosepen.helpers.guard import Guard
from goosepen.helpers.guard.interface import Means, adapted, brief
from goosepen.policy.model import WRITE, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.backends.interface import Method, Pen, Start
    from goosepen.policy.model import Policy

SANDBOX_EXEC = "/usr/bin/sandbox-exec"  # never one from PATH


def method(name: str) -> Method:
    if not os.access(SANDBOX_EXEC, os.X_OK):
        raise Refused(f"the seatbelt method needs {SANDBOX_EXEC}. {instead_of(name)}. {OFF}")
    return _Seatbelt()


class _Seatbelt:
    name, mounts, traces = "seatbelt", False, False

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        lacks = {
            guarantees.SCRATCH: "temporary files belong in $TMPDIR, not /tmp",
            guarantees.NAMES: "hidden files' names show",
            guarantees.LIFETIME: "a process that forks without pause may outlive it",
        }
        if policy is None or policy.spawn:
            lacks[guarantees.PROCESSES] = "outside processes' names show"
            lacks[guarantees.IPC] = "Python's shared memory outside can be opened by its name"
        if policy is None or policy.of_kind(WRITE):
            lacks[guarantees.SOCKETS] = "outside sockets in its writable folders can be reached"
        if policy is None or policy.survey.changes_git:
            lacks[guarantees.PROTECTED] = (
                "git's config and hooks can change until they are put back"
            )
        if policy is None or not policy.shares_network:
            gate = ", and local programs can find its gate" * (
                policy is None or policy.hosts is not None
            )
            lacks[guarantees.LOOPBACK] = f"nothing can listen on a port{gate}"
        if policy and policy.system_trust and policy.hosts is not None and not policy.any_host:
            lacks[guarantees.NETWORK] = "macOS may fetch, for the agent, a URL in a certificate"
        if os.geteuid() == 0:
            lacks[guarantees.PRIVILEGE] = "root keeps its power over other users' files"
        return lacks

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        """The gate's port is chosen at the start, and so is not in it."""
        policy, place = machine.adapted(policy.replace(method=self.name)), _scratch_for(policy)
        around = profile.Surroundings(_mark(), tuple(door.direct_ports(policy)))
        made = profile.make(flat.flatten(policy, (), place).policy, around)
        defined = [f"-D {name}={value}" for name, value in made.parameters.items()]
        return policy, made.text.splitlines() + defined

    def start(self, start: Start) -> Pen:
        return _SeatbeltPen(start)


class _SeatbeltPen:
    def __init__(self, start: Start) -> None:
        policy = machine.adapted(start.policy)
        guard = Guard(brief(policy, Means()))
        try:
            self._start(start.replace(policy=adapted(policy, guard.rules, guard.lent)), guard)
        except BaseException:
            guard.abandon()
            raise

    def _start(self, start: Start, guard: Guard) -> None:
        place, mark = _scratch_for(start.policy), _mark()
        flattened = flat.flatten(start.policy, start.command, place)
        policy, environment = flattened.policy, machine.environment(flattened.policy)
        ports: tuple[int, ...] = ()
        self._listeners = door.open_door(start.door) if start.door else []
        if start.door:
            ports = (start.door.addresses[0][1], *door.direct_ports(policy))
            environment = door.with_no_exemption(environment)
        made = profile.make(policy, profile.Surroundings(mark, ports, *_standard_streams()))
        file = f"{place}/profile.sb"
        defined = [word for pair in made.parameters.items() for word in ("-D", "=".join(pair))]
        inherited = [*_pipes_named_in(start.command), *start.passed]
        self._reports, reporting = os.pipe()
        self._launch = launch = Launch(
            policy.replace(environment=environment),
            [SANDBOX_EXEC, "-f", file, *defined, "--"],
            flattened.command,
            start.job,
            inherited,
            mark,
            guard,
            place,
            (os.getpid(), *start.owners),
            reporting,
            os.pipe(),
        )
        self._unread, self._swept = b"", False
        os.set_blocking(launch.orders[1], False)
        scratch.fill(place, flattened.replace(files={**flattened.files, file: made.text.encode()}))
        # goosepen's other processes take no signal but SIGKILL and SIGSTOP.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self.pid = launch.fork(keeper.run)
        except OSError:
            scratch.remove(place)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for fd in {reporting, launch.orders[0], *inherited}:
            os.close(fd)

    def fileno(self) -> int:
        return self._reports

    def reports(self) -> list[tuple[str, str]] | None:
        if not (data := os.read(self._reports, 1 << 16)):
            return None
        *whole, self._unread = (self._unread + data).split(b"\0")
        reports = [report.decode("utf-8", "surrogateescape").partition(" ") for report in whole]
        self._swept |= any(kind == SWEPT for kind, _, _ in reports)
        return [(kind, text) for kind, _, text in reports]

    def send_signal(self, number: int) -> None:
        self._launch.order(number)

    def resume(self, *, foreground: bool) -> None:
        self._launch.order(RESUME_IN_FOREGROUND if foreground else RESUME)

    def close(self) -> list[tuple[str, str]]:
        os.waitpid(self.pid, 0)
        os.close(self._reports)
        os.close(self._launch.orders[1])
        for listener in self._listeners:
            listener.close()
        reports = [] if self._swept else self._launch.clean_up()
        self._launch.guard.close()
        return reports


def _mark() -> str:
    return f"goosepen.backends.{os.urandom(12).hex()}"


def _scratch_for(policy: Policy) -> str:
    place = scratch.name(policy.folders)
    if is_writable(parent(place), policy.rules):
        raise Refused(
            f"a pen's profile would lie in {parent(place)}, which this pen may write. Set "
            "XDG_STATE_HOME to a folder of yours whose path has no space or quote in it"
        )
    return place


def _standard_streams() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The paths of those that are terminals, and of the others."""
    paths = {fd: path for fd in (0, 1, 2) if (path := system.path_of(fd))}
    terminals = tuple(path for fd, path in paths.items() if os.isatty(fd))
    return terminals, tuple(path for path in paths.values() if path not in terminals)


def _pipes_named_in(command: Sequence[str]) -> list[int]:
    """A shell's `<(...)` is an inherited pipe, with an argument that names it."""
    named = {word.rpartition("/dev/fd/")[2] for word in command[1:] if "/dev/fd/" in word}
    found = []
    for fd in map(int, named.intersection(os.listdir("/dev/fd"))):
        try:
            if fd > 2 and os.get_inheritable(fd) and stat.S_ISFIFO(os.fstat(fd).st_mode):
                found.append(fd)
        except OSError:
            pass  # it was the listing's own
    return found
