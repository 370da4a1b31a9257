"""Getting a plan from a child that can read files, but cannot write, connect or start a program."""

from __future__ import annotations

import gc
import os

from goosepen.base import wire
from goosepen.base.errors import Refused, describe
from goosepen.base.files import private_copy, to_null
from goosepen.base.signals import signal
from goosepen.monitor.peers import Peer
from goosepen.policy.plans import Job, SessionPlan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.base.loop import Loop
    from goosepen.monitor.peers import Watchdog

    # From the session's id to its plan; None if the command line asks for no session after all.
    Planning = Callable[[str], SessionPlan | None]

# Besides its plan, it can ask for an errand, and for the helper that keeps an agent's folders.
_TABLE = {"plan": (object,), "errand": (object,), "goose": (Job,), "agent": (Job,), "preload": ()}


class Planner(Peer):
    def __init__(self, loop: Loop, watchdog: Watchdog, planning: Planning, session: str) -> None:
        ours, theirs = wire.pair()
        if (pid := os.fork()) == 0:
            try:
                os.close(ours)
                os.close(watchdog.fileno())
                _plan(wire.Channel(theirs), planning, session)
            finally:
                os._exit(0)
        os.close(theirs)
        super().__init__(loop, ours, "planner")
        self.pid, self.table, self._watchdog = pid, _TABLE, watchdog
        self.on["errand"] = lambda _: self._start(Job("errand"))
        self.on["goose"] = lambda job: self._start(job.replace(helper="goose"))
        self.on["agent"] = lambda job: self._start(job.replace(helper="agent"))
        self.helpers: list[Peer] = []

    async def plan(self) -> SessionPlan | None:
        """After this nothing can add to the plan, and no process but two has the user's rights."""
        try:
            (plan,) = await self.expect("plan")
        finally:
            self.close()
            for errand in (helper for helper in self.helpers if helper.name == "errand"):
                self._watchdog.kill(errand)
        if not (plan is None or isinstance(plan, SessionPlan)):
            raise Refused("the planner gave no plan")
        return plan

    def end(self) -> None:
        if self.code is None:
            os.kill(self.pid, signal.SIGKILL)
            self.code = os.waitpid(self.pid, 0)[1]

    def _start(self, job: Job) -> None:
        fds, helper = self.take_fds()[:1], self._watchdog.start(job.helper, {})
        if job.helper != "errand":
            fds.append(private_copy(2))  # for its last words, if this process is killed
        self.helpers.append(self._watchdog.give(helper, job, fds=fds))


def preload() -> None:
    """In the planner, once it expects a session of an agent or an extension."""
    from goosepen.base import errands

    if errands.monitor:
        errands.monitor.send("preload")


def _plan(monitor: wire.Channel, planning: Planning, session: str) -> None:
    from goosepen.backends import confinement
    from goosepen.base import errands, messages
    from goosepen.policy.folders import account

    gc.set_threshold(200_000)  # it loads much, and ends soon
    to_null(0, 1, 2)
    errands.monitor, messages.sink = monitor, lambda lines: monitor.send("say", lines)
    try:
        account()  # the name service may need a socket
        confinement.to_reading()
        monitor.send("plan", planning(session))
    except Exception as error:
        monitor.send("failed", describe(error))
