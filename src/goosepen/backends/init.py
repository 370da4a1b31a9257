"""A pen's first process, under every method. Where the pen has a pid namespace, this is pid 1.

It has the backend enter the pen, forks the command's process, and then waits: it reaps orphans,
passes on signals, keeps the time limit, and says when the command stops or ends. It leads a session
of its own, whose terminal is the pen's. When the command has ended, or the monitor has, it empties
the pen.

It takes no signal but SIGKILL and SIGSTOP, and its memory holds no secret: it is a fork of the
watchdog, and the command's variables go straight to the command's process.
"""

from __future__ import annotations

import os
import select
import sys
import time

from goosepen.backends import choice, command, family
from goosepen.backends.interface import Launch
from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.files import to_null
from goosepen.base.signals import signal

if sys.platform == "linux":
    import goosepen.backends.linux.pen  # noqa: F401 - loaded while the planner works

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Pen, Setup

GRACE_SECONDS = 2  # between SIGTERM and SIGKILL at the time limit
_LOOK_SECONDS = 0.5
_THREADS_TOO = 0x40000000 if sys.platform == "linux" else 0  # __WALL, for a tracer
_MAX_AT_ONCE = 256  # so that a busy pen cannot keep its signals waiting
_OWN = ("terminal", "gate")  # the descriptors that are not for the command
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)


def main(monitor: wire.Channel, setup: Setup, fds: list[int], rules: str) -> None:
    pen_class = choice.pen_class(setup.policy.method)
    planned = wire.loads(rules, trusted=True)
    earlier = {f"earlier {number}": fd for number, fd in enumerate(fds)}  # a pen's namespaces
    kind, values, fds = monitor.receive()
    while kind == "resume":  # meant for the pen that this one replaces
        kind, values, fds = monitor.receive()
    if kind != "enter":
        return
    changes, port, mark, in_cgroup, ignored, names = values
    policy = setup.policy.replace(rules=changes.applied_to(planned), folder=changes.folder)
    given = take_streams(dict(zip(names, fds, strict=True))) | earlier
    own = (changes.sources, changes.scratch)
    run(pen_class(Launch(monitor, setup, policy, *own, port, mark, in_cgroup, ignored, given)))


def take_streams(fds: dict[str, int]) -> dict[str, int]:
    for number in (0, 1, 2):
        os.dup2(fd := fds.pop(str(number)), number)
        os.close(fd)
    return fds


def run(pen: Pen, known_as: int = 0) -> None:
    """`known_as` is this process's id outside, if an engine has started it."""
    launch, monitor = pen.launch, pen.launch.monitor
    family.set_name("pen-init")
    try:
        ways_in = pen.enter()
        if os.getsid(0) != os.getpid():
            os.setsid()
        if "terminal" in launch.fds:
            _take_terminal(launch.fds["terminal"])
        if (pid := os.fork()) == 0:
            command.become(pen)
    except OSError as error:
        raise Refused(f"cannot make the pen: {reason(error)}") from None
    try:
        monitor.send("entered", known_as, fds=ways_in)
        waiter = Waiter(pen, pid)
        pen.started(pid)
        # Holding the command's streams would keep their other ends from seeing them closed.
        to_null(0, 1, 2)
        for fd in (*ways_in, *(fd for name, fd in launch.fds.items() if name not in _OWN)):
            os.close(fd)
        monitor.send("ready")
        code = waiter.wait()
    finally:
        notes = pen.end()
    for note in notes:
        monitor.send("note", note)
    monitor.send("ended", code)
    monitor.socket.close()  # the monitor does not wait for the kernel to free the pen's mounts


def _take_terminal(fd: int) -> None:
    import fcntl

    fcntl.ioctl(fd, 0x20007461 if sys.platform == "darwin" else 0x540E, 0)  # TIOCSCTTY


class Waiter:
    def __init__(self, pen: Pen, pid: int) -> None:
        self._pen, self._pid, self._monitor = pen, pid, pen.launch.monitor
        self._terminal = pen.launch.fds.get("terminal")
        self._front = pid  # the group that has the terminal while the user's job is in front
        self._deadline, self._winding_up = float("inf"), False
        self._resumed, self._busy = 0, False
        try:  # as a shell does, on both sides of the fork, so that no signal finds it ungrouped
            os.setpgid(pid, pid)
        except OSError:
            pass  # it got there first
        self._place(in_front=True)

    def wait(self) -> int:
        """Returns the command's status, or minus the signal that killed it."""
        pen, monitor, gate = self._pen, self._monitor, self._pen.launch.fds.get("gate")
        children, events = family.child_signals(), select.poll()
        for fd in (monitor.fileno(), children, *([gate] if gate else [])):
            events.register(fd, select.POLLIN)
        while (code := self._reap()) is None:
            pause = min(_LOOK_SECONDS, self._deadline - time.monotonic())
            ready = dict(events.poll(0 if self._busy or monitor.waiting else max(0, pause) * 1000))
            if children in ready:
                family.read_all(children)
            if gate and gate in ready and not pen.answer_gate():
                events.unregister(gate)
            if monitor.waiting or monitor.fileno() in ready:
                order, values, _ = monitor.receive()
                if order in ("", "end"):
                    return -signal.SIGKILL
                getattr(self, f"on_{order}")(*values)
            if time.monotonic() >= self._deadline:
                if self._winding_up:
                    return -signal.SIGKILL
                self._wind_up()
        return code

    def on_go(self, in_front: bool) -> None:
        self._place(in_front=in_front)
        self._deadline = time.monotonic() + (self._pen.launch.policy.limits.timeout or float("inf"))

    def on_signal(self, number: int, to_group: bool) -> None:
        if not to_group:
            family.send(self._pid, number)
        elif number in _FROM_KEYS and (group := self._front_group()):
            family.send(-group, number)
        else:
            family.send(-self._group(), number)

    def on_signal_all(self, number: int) -> None:
        self._pen.signal_all(number)

    def on_front(self, in_front: bool) -> None:
        self._place(in_front=in_front)

    def on_resume(self, in_front: bool) -> None:
        self._resumed += 1
        self._place(in_front=in_front)
        family.send(-self._group(), signal.SIGCONT)

    def on_reading(self) -> None:
        assert self._terminal is not None
        has_a_line = select.select([self._terminal], [], [], 0)[
            0
        ]  # its reader may not be awake yet
        self._monitor.send("reading", not has_a_line and self._pen.is_reading(self._terminal))

    def on_mounts(self) -> None:
        if (job := self._pen.mounts()) is not None:
            self._monitor.send("mounts", wire.dumps(job))

    def _reap(self) -> int | None:
        for note in self._pen.look():
            self._monitor.send("note", note)
        self._busy = True
        for _ in range(_MAX_AT_ONCE):
            pid, raw = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | _THREADS_TOO)
            if pid == 0:
                self._busy = False
                break
            status = self._pen.status_of(pid, raw)
            if status is None or pid != self._pid:
                continue
            if not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            self._monitor.send("stopped", os.WSTOPSIG(status), self._resumed)
        return None

    def _wind_up(self) -> None:
        self._monitor.send("out of time")
        self._pen.signal_all(signal.SIGTERM)
        self._pen.signal_all(signal.SIGCONT)
        self._deadline, self._winding_up = time.monotonic() + GRACE_SECONDS, True

    def _place(self, *, in_front: bool) -> None:
        """While the user's job is in the background, so is the command on its own terminal."""
        if self._terminal is None:
            return
        self._front = self._front_group() or self._front
        for group in (self._front, self._group()) if in_front else (os.getpgrp(),):
            try:
                os.tcsetpgrp(self._terminal, group)
                return
            except OSError:
                pass  # that group has ended, or the terminal has hung up

    def _front_group(self) -> int:
        """Of the terminal; 0 if that is this process's own, or there is none."""
        try:
            group = 0 if self._terminal is None else os.tcgetpgrp(self._terminal)
        except OSError:
            return 0
        return 0 if group == os.getpgrp() else group

    def _group(self) -> int:
        """A pen can put the command into this process's group, and so have that signalled."""
        try:
            group = os.getpgid(self._pid)
        except ProcessLookupError:
            return self._pid
        return self._pid if group == os.getpgrp() else group
