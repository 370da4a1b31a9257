"""The launcher, which has the engine start a container and outlasts it, to see it removed.

It keeps the user's rights, as the engine's own command does. It passes its line to the monitor on
to the container's first process, which is then the pen's.
"""

import os
import select
import signal
import socket
import stat
import struct
import sys

from goosepen.backends import family, interface
from goosepen.backends.container import OWN, handover, runtime, view
from goosepen.backends.container.engine import Engine
from goosepen.backends.container.handover import Handover
from goosepen.backends.container.layout import Layout
from goosepen.backends.linux import kernel, landlock, plan
from goosepen.backends.linux.plan import Step
from goosepen.backends.linux.streams import Streams
from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.files import to_null
from goosepen.policy.model import SOCKET, Survey

_INPUT = f"{OWN}/input"
_START_SECONDS = 600  # rootless Podman may first copy a whole image, to give it to the user
_END_SECONDS, _GIVE_UP_SECONDS = 30, 2
_MOST_SAID = 2000


class Pen(interface.Pen):
    def enter(self) -> list[int]:
        """It never returns here."""
        launch, self._streams = self.launch, Streams()
        assert isinstance(launch.setup.engine, Engine)
        self._engine = launch.setup.engine
        self._client, self._killed = 0, False  # that, perhaps between making and starting it
        self._inside: wire.Channel | None = None
        family.set_name("goosepen-launch")
        name = f"goosepen-{os.path.basename(launch.scratch).removeprefix('goosepen-')}"
        # It is kept open, since the scratch folder may be gone before the container is.
        self._log = os.open(f"{launch.scratch}/said", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        listener, given = self._prepare()
        try:
            first = [*given.python, *runtime.ARGUMENTS]
            for words in self._engine.run(name, given.mounts, given.limits, first):
                if self._start(words, listener):
                    break
            else:
                raise self._engine.failure(self._said())
            listener.close()
            if self._inside:
                self._follow(self._inside, given)
        finally:
            listener.close()
            self._remove(name)
        os._exit(0)

    def _prepare(self) -> tuple[socket.socket, Handover]:
        launch = self.launch
        policy = view.adapted(launch.policy)
        steps, python = runtime.prepare(policy)
        try:
            listener = _listen(f"{launch.scratch}/launcher")
        except OSError as error:
            raise Refused(f"cannot make the pen's socket: {reason(error)}") from None
        reopened, shown = self._sort_streams()
        steps += [Step(plan.READ, path, source) for source, path in shown.items()]
        steps += [Step(plan.READ, handover.SOCKET, f"{launch.scratch}/launcher")]
        steps += plan.own_copies(launch.sources).values()
        if launch.gate:
            steps.append(plan.name_server_step(plan.NAME_SERVERS))
        mounts = Layout(policy, steps).build(f"{launch.scratch}/root")
        limits = policy.limits
        if os.geteuid():  # a rootless engine may set none
            limits = limits.replace(**dict.fromkeys(policy.default_limits))
        # For the first process, and its thread.
        spare = (
            1 if launch.setup.landlock_abi >= landlock.UNIX_SOCKETS_ABI and not launch.gate else 2
        )
        limits = limits.replace(pids=limits.pids and limits.pids + spare)
        own = (sys.executable, os.path.realpath(sys.executable))
        return listener, Handover(
            tuple(mounts), limits, spare, reopened, tuple(python), own, sys.getfilesystemencoding()
        )

    def _sort_streams(self) -> tuple[dict[str, str], dict[str, str]]:
        """Where the first process opens each stream again, and what must be mounted for that."""
        reopened: dict[str, str] = {}
        shown: dict[str, str] = {}
        for fd, path in self._streams.reopened.items():
            if os.isatty(fd):
                reopened[str(fd)] = shown.setdefault(path, handover.CONSOLE + "2" * len(shown))
            elif stat.S_ISREG(os.fstat(fd).st_mode):
                reopened[str(fd)] = shown[path] = _INPUT
            else:
                reopened[str(fd)] = f"/dev/{os.path.basename(path)}"
        return reopened, shown

    def _start(self, words: list[str], listener: socket.socket) -> bool:
        """Returns False if the user has another id in this engine's containers."""
        monitor, self._client = self.launch.monitor, self._spawn(words)
        limit = min(self.launch.policy.limits.timeout or _START_SECONDS, _START_SECONDS)
        sources = [kernel.pidfd_open(self._client), listener.fileno(), monitor.fileno()]
        ready = select.select(sources, [], [], 0 if monitor.waiting else limit)[0]
        if monitor.waiting or monitor.fileno() in ready:
            return True  # the run was given up
        if listener.fileno() in ready:
            self._inside = wire.Channel(listener.accept()[0].detach())
            return True
        if ready:
            status, self._client = _wait(self._client, 0), 0
            self._killed = status < 0
            if status == handover.SHUT_OUT or "/etc/subuid" in self._said():
                return False
            raise self._engine.failure(self._said())
        if limit == _START_SECONDS:
            raise self._engine.failure(f"it gave no answer in {_START_SECONDS} s")
        monitor.send("out of time")
        return True

    def _follow(self, inside: wire.Channel, given: Handover) -> None:
        launch, streams = self.launch, self._streams
        peer = inside.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", peer)
        if uid != os.geteuid():
            raise Refused(f"{self._engine.name} would run the pen as user {uid}, and not as you")
        fds = {str(fd): streams.piped.get(fd, fd) for fd in (0, 1, 2)} | launch.fds
        sockets = {rule.path: rule for rule in launch.policy.of_kind(SOCKET)}
        policy = launch.policy.replace(rules=sockets, survey=Survey())
        setup = launch.setup.replace(policy=None, engine=None)
        sent = launch.replace(monitor=None, setup=setup, policy=policy, sources={}, fds=None)
        passed = [launch.monitor.fileno(), *fds.values()]
        inside.send("handover", given.encoding, wire.dumps([sent, given, pid, [*fds]]), fds=passed)
        streams.start_copying()
        to_null(0, 1, 2)
        for fd in launch.fds.values():
            os.close(fd)
        if inside.receive()[0] != "taken":
            raise self._engine.failure("its first process ended at once")
        inside.receive()  # until it ends
        for problem in streams.finish():
            raise Refused(problem)

    def _remove(self, name: str) -> None:
        """The engine removes a container that ends. If its command failed, make sure."""
        if self._inside:
            self._inside.socket.close()
        patience = _END_SECONDS if self._inside else _GIVE_UP_SECONDS
        if self._killed or (self._client and _wait(self._client, patience) != 0):
            status = _wait(self._spawn(self._engine.remove(name)), _END_SECONDS)
            if status != 0 and not any(s in self._said() for s in ("No such", "in progress")):
                self.launch.monitor.send(
                    "note", f"cannot remove the container {name}: {self._said()}"
                )

    def _spawn(self, words: list[str]) -> int:
        os.ftruncate(self._log, 0)
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, self._log, 2),
        ]
        environment = self._engine.environment
        return os.posix_spawn(words[0], words, environment, file_actions=streams, setsigmask=())

    def _said(self) -> str:
        start = max(0, os.fstat(self._log).st_size - _MOST_SAID)
        return os.pread(self._log, _MOST_SAID, start).decode(errors="replace").strip()


def _listen(path: str) -> socket.socket:
    """Through a descriptor, since an address is shorter than a path may be."""
    folder, _, name = path.rpartition("/")
    listener, fd = socket.socket(socket.AF_UNIX), os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{fd}/{name}")
        os.chmod(path, 0o600)
        listener.listen(1)
    finally:
        os.close(fd)
    return listener


def _wait(pid: int, seconds: float) -> int:
    """A child's status. It is killed if it takes longer."""
    pidfd = kernel.pidfd_open(pid)
    if not select.select([pidfd], [], [], seconds)[0]:
        os.kill(pid, signal.SIGKILL)
    os.close(pidfd)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
