"""The watchdog: the parent of every helper and pen, which ends them all if the monitor dies.

It is a new program with an empty environment, and it never sees a plan. So its children start with
no secret in their memory. It adopts every orphan below it, and kills those that it did not start.

It stays in the monitor's process group with every signal blocked. A signal that is pending here was
therefore sent to that whole group, as a terminal does, and not to the monitor alone.
"""

from __future__ import annotations

import gc
import os
import select
import sys
import time

import goosepen.policy.folders
import goosepen.policy.model
import goosepen.policy.plans  # noqa: F401 - loaded once, for all of its children
from goosepen.backends import family
from goosepen.base import wire
from goosepen.base.files import close_all_but
from goosepen.base.python import PACKAGE
from goosepen.base.signals import signal
from goosepen.monitor import helpers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFINED_IMPORTS = ("ruamel", "tomlkit", "dulwich")
_COMMON_IMPORTS = "dataclasses email.utils hashlib ipaddress json queue signal socket typing uuid"


class Child:
    def __init__(self, pid: int, name: str) -> None:
        self.pid, self.name = pid, name
        self.seconds = float("inf") if helpers.HELPERS[name][2] and name != "pen" else 0.5
        self.namespaces: list[int] = []  # of a pen, for the mounter
        self.wakes_monitor = name == "guard"  # no pen may outlive its guard, even after Ctrl-Z
        self.method = self.mark = ""


class Watchdog:
    def __init__(self, monitor: wire.Channel) -> None:
        self._monitor, self._monitor_pid = monitor, os.getppid()
        self._children: dict[int, Child] = {}  # by the monitor's number for each
        self._terminal: tuple[int, list[Any]] | None = None
        self._ended = family.child_signals()
        self._successors = family.adopt_orphans()

    def serve(self) -> None:
        monitor = self._monitor
        while True:
            if not monitor.waiting:
                if self._ended in select.select([monitor.fileno(), self._ended], [], [])[0]:
                    self._reap()
                    continue
            kind, values, fds = monitor.receive()
            if not kind:
                return
            getattr(self, f"on_{kind}")(fds, *values)

    def end_everything(self) -> None:
        """Each child has lost its line to the monitor, and so is ending. Late ones are killed."""
        if self._terminal:
            import termios

            try:
                termios.tcsetattr(self._terminal[0], termios.TCSANOW, self._terminal[1])
            except termios.error:
                pass  # hung up
            os.close(self._terminal[0])
        started = time.monotonic()
        while self._children:
            for number, child in self._children.items():
                if time.monotonic() - started > child.seconds:
                    self.on_kill([], number)
            select.select([self._ended], [], [], 0.1)
            self._reap()

    def on_preload(self, fds: list[int]) -> None:
        """Most helpers of an agent or an extension need these, and each would load them anew."""
        for name in _COMMON_IMPORTS.split():
            __import__(name)
        gc.freeze()

    def on_start(self, fds: list[int], number: int, name: str, pen: int | None) -> None:
        held = self._children[pen].namespaces if pen in self._children else []
        try:
            pid = os.fork()
        except OSError as error:
            self._monitor.send("refused", number, f"cannot start a process: {error.strerror}")
            self._monitor.send("gone", number, 1)
        else:
            if pid == 0:
                status = 1
                try:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    close_all_but([fds[0], *held, *family.descriptors(name == "pen")])
                    status = helpers.become(name, fds[0], held)
                finally:
                    os._exit(status)
            self._children[number] = Child(pid, name)
            self._monitor.send("pid", number, pid)
        os.close(fds[0])

    def on_kill(self, fds: list[int], number: int) -> None:
        if number in self._children:
            family.send(self._children[number].pid, signal.SIGKILL)

    def on_pen(
        self, fds: list[int], number: int, method: str, mark: str, seconds: float, is_main: bool
    ) -> None:
        if child := self._children.get(number):
            child.method, child.seconds, child.mark = method, seconds, mark
            child.wakes_monitor = is_main

    def on_hold(self, fds: list[int], number: int) -> None:
        """The last to let go of a mount namespace waits for the kernel to free it."""
        self._find_successors()
        if number in self._children:
            self._children[number].namespaces = fds
            self._monitor.send("held", number, self._children[number].pid)
        else:
            self._monitor.send("refused", number, "the pen's first process was killed")
            for fd in fds:
                os.close(fd)

    def on_pending(self, fds: list[int], signal_number: int) -> None:
        if pending := signal_number in signal.sigpending():
            signal.sigwait([signal_number])
        self._monitor.send("pending", 0, pending)

    def on_terminal(self, fds: list[int], modes: list[Any] | None) -> None:
        """The user's terminal is raw, and these were its modes; or it is as it was."""
        if self._terminal:
            os.close(self._terminal[0])
        self._terminal = (fds[0], modes) if modes else None

    def _find_successors(self) -> None:
        for old, new in family.successors(self._successors):
            for child in self._children.values():
                child.pid = new if child.pid == old else child.pid

    def _own_pids(self) -> list[int]:
        before = [child.pid for child in self._children.values()]
        self._find_successors()
        return before + [child.pid for child in self._children.values()]

    def _reap(self) -> None:
        for pid, code in family.reaped(self._ended, self._own_pids):
            self._find_successors()
            number = next((n for n, child in self._children.items() if child.pid == pid), None)
            if number is None:
                continue
            child = self._children[number]
            if child.name == "pen" and code:  # it was killed before it could empty its pen
                family.end_pen(child.method, child.mark, self._own_pids)
            del self._children[number]
            self._monitor.send("gone", number, code)
            if child.wakes_monitor and os.getppid() == self._monitor_pid:
                family.send(self._monitor_pid, signal.SIGCONT)  # it stops when its command does
            for fd in child.namespaces:
                os.close(fd)


def main() -> None:
    """Its stdin is the monitor."""
    gc.set_threshold(20_000)  # starting makes many objects, and no garbage
    gc.freeze()  # a collection would make each child copy these pages
    monitor = wire.Channel(os.dup(0))
    os.dup2(1, 0)
    close_all_but([monitor.fileno()])
    os.chdir("/")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    family.set_name("goosepen-watch")
    watchdog = Watchdog(monitor)
    try:
        watchdog.serve()
    finally:
        watchdog.end_everything()
    _compile_once()
    os._exit(0)


def _compile_once() -> None:
    """Some installers write no bytecode, and confined processes cannot. No run writes these two."""
    names = ("__pycache__/__main__", "plan/__pycache__/pens")
    samples = (f"{PACKAGE}/{name}.{sys.implementation.cache_tag}.pyc" for name in names)
    if not all(map(os.path.exists, samples)) and os.access(PACKAGE, os.W_OK):
        import compileall

        for folder in (PACKAGE, *(f"{PACKAGE}/../{name}" for name in _CONFINED_IMPORTS)):
            compileall.compile_dir(folder, quiet=2)
