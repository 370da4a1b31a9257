"""The process between the host and the container. It outlasts a killed host, to remove that."""

from __future__ import annotations

import _socket
import os
import select
import struct
import time

from goosepen.backends import scratch as scratches
from goosepen.backends.container import handover
from goosepen.backends.interface import ENDED, FAILED, NOTE, OUT_OF_TIME
from goosepen.backends.linux import covering, kernel, watch
from goosepen.backends.linux.setup import Setup
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.backends.container.engine import Engine
    from goosepen.backends.container.handover import Handover
    from goosepen.helpers.guard.interface import Cover

_START_SECONDS = 600  # rootless Podman may first copy a whole image, to give it to the user
_END_SECONDS, _GIVE_UP_SECONDS = 30, 2
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_MOST_SAID = 2000


class Keeper:
    def __init__(self, setup: Setup, engine: Engine, scratch: str, links: Sequence[str]) -> None:
        self._setup, self._engine, self._scratch, self._links = setup, engine, scratch, links
        self._client = 0  # the engine's command
        self._killed = False  # that, perhaps between making the container and starting it
        self._channel: _socket.socket | None = None
        self._ways_in: list[int] = []  # the pen's user and mount namespaces, and its root

    def run(
        self,
        listener: _socket.socket,
        given: Handover,
        streams: Mapping[int, int],
        first: Sequence[str],
    ) -> None:
        kernel.set_name(b"pen-keeper")
        os.setsid()
        setup = self._setup
        name = f"goosepen-{os.path.basename(self._scratch).removeprefix('goosepen-')}"
        try:
            for words in self._engine.run(name, given.mounts, given.policy.limits, first):
                if self._start(words, listener):
                    break
            else:
                raise self._engine.failure(self._said())
            listener.close()
            if self._channel:
                self._follow(self._channel, given, streams)
        except Refused as error:
            setup.report(FAILED, error)
        finally:
            listener.close()
            self._end(name)
            for note in scratches.remove(self._scratch):
                setup.report(NOTE, note)
            watch.clean_up(setup)

    def _start(self, words: list[str], listener: _socket.socket) -> bool:
        """Returns False if the user has another id in this engine's containers."""
        setup = self._setup
        self._client = self._spawn(words)
        client, events = kernel.pidfd_open(self._client), select.poll()
        for fd in (client, listener.fileno(), setup.orders[0], *setup.owners):
            events.register(fd, select.POLLIN)
        limit = min(setup.policy.limits.timeout or _START_SECONDS, _START_SECONDS)
        deadline = time.monotonic() + limit
        while ready := dict(events.poll(max(0, deadline - time.monotonic()) * 1000)):
            if any(fd in ready for fd in setup.owners):
                return True
            if setup.orders[0] in ready:
                if ending := [n for n in os.read(setup.orders[0], 4096) if n in _ENDING]:
                    setup.report(ENDED, -ending[0])
                    return True
            elif listener.fileno() in ready:
                self._accept(listener)
                return True
            else:
                status, self._client = _wait(self._client, 0), 0
                self._killed = status < 0
                if status == handover.SHUT_OUT or "/etc/subuid" in self._said():
                    return False
                raise self._engine.failure(self._said())
        if limit == _START_SECONDS:
            raise self._engine.failure(f"it gave no answer in {_START_SECONDS} s")
        setup.report(OUT_OF_TIME)
        return True

    def _accept(self, listener: _socket.socket) -> None:
        self._channel = channel = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        peer = channel.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", peer)
        self._setup.guard.started(pid)
        if uid != os.geteuid():
            raise Refused(f"{self._engine.name} would run the pen as user {uid}, and not as you")

    def _follow(self, channel: _socket.socket, given: Handover, streams: Mapping[int, int]) -> None:
        setup = self._setup
        same = [given.reports, given.orders, *given.inherited]
        same += [given.door.channel] if given.door else []
        same += [given.job.terminal] if given.job.terminal is not None else []
        try:
            self._ways_in = handover.receive(channel)[1]
            handover.give(channel, given, {fd: fd for fd in same} | dict(streams))
        except (OSError, EOFError):
            raise self._engine.failure("its first process ended at once") from None
        kept = (2, setup.reports, setup.orders[1], channel.fileno(), *setup.guard.descriptors)
        close_all_but((*kept, *setup.owners, *self._ways_in), first=0)
        for _ in (0, 1):  # so that nothing opened later is taken for a stream
            os.open(os.devnull, os.O_RDWR)
        ends = select.poll()
        for fd in (channel.fileno(), *setup.owners):
            ends.register(fd, select.POLLIN)
        watch.until_the_end(setup, ends, self._cover)
        try:
            if channel.recv(1, _socket.MSG_DONTWAIT) == handover.EMPTY:
                scratches.remove(f"{self._scratch}/root")
        except OSError:
            pass  # it is being ended

    def _cover(self, wanted: Cover) -> bool:
        if wanted.path in self._links:
            return False  # the guard has put it back
        (users, view, root), hide = self._ways_in, wanted.hide
        try:
            target = kernel.open_exactly(wanted.path, root)
        except OSError:
            return True  # it is gone again
        read_only, found = os.fstatvfs(target).f_flag & os.ST_RDONLY, os.fstat(target).st_ino
        os.close(target)
        has_copy = wanted.source is not None and found != wanted.inode
        if has_copy or (read_only and not (hide and found == wanted.inode)):
            return False
        if (pid := os.fork()) == 0:  # there is no way back from the pen's mounts
            status = 1
            try:
                kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
                if os.geteuid():
                    kernel.setns(users, kernel.CLONE_NEWUSER)
                covering.cover(view, wanted)
                status = 0
            except FileNotFoundError:
                status = 0
            finally:
                os._exit(status)
        if _wait(pid, _END_SECONDS) != 0:
            raise Refused(
                f"ended the pen: {wanted.path} was replaced from outside, and cannot "
                f"be covered again in this {self._engine.name} container. Check it, and start again"
            )
        return True

    def _end(self, name: str) -> None:
        """The engine removes a container that ends. If its command failed, make sure."""
        if self._channel:
            self._channel.close()
        patience = _END_SECONDS if self._channel else _GIVE_UP_SECONDS
        if self._killed or (self._client and _wait(self._client, patience) != 0):
            status = _wait(self._spawn(self._engine.remove(name)), _END_SECONDS)
            if status != 0 and not any(s in self._said() for s in ("No such", "in progress")):
                self._setup.report(NOTE, f"cannot remove the container {name}: {self._said()}")

    def _spawn(self, words: list[str]) -> int:
        def become_engine() -> None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            said = os.open(f"{self._scratch}/said", flags, 0o600)
            null = os.open(os.devnull, os.O_RDWR)
            for fd, to in ((null, 0), (null, 1), (said, 2)):
                os.dup2(fd, to)
            os.chdir("/")
            close_all_but([self._setup.reports])
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execve(words[0], words, self._engine.environment)

        return self._setup.fork(become_engine)

    def _said(self) -> str:
        try:
            with open(f"{self._scratch}/said", "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _MOST_SAID))
                return file.read().decode("utf-8", "replace").strip()
        except OSError:
            return ""


def listen(path: str) -> _socket.socket:
    """Through a descriptor, since an address is shorter than a path may be."""
    folder, _, name = path.rpartition("/")
    listener, fd = _socket.socket(_socket.AF_UNIX), os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{fd}/{name}")
        os.chmod(path, 0o600)
        listener.listen(1)
    finally:
        os.close(fd)
    return listener


def _wait(pid: int, seconds: float) -> int:
    """A child's status. It is killed if it takes longer."""
    pidfd, ended = kernel.pidfd_open(pid), select.poll()
    ended.register(pidfd, select.POLLIN)
    if not ended.poll(seconds * 1000):
        os.kill(pid, signal.SIGKILL)
    os.close(pidfd)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
