"""All that an agent's pen can ask of the monitor: a shell command, or one of its extensions.

    agent's pen ── shim ──▶ monitor ──▶ the shell's pen, one for each set of rights
                                    └─▶ an extension's pen, one for each start

A request is one datagram, `VERB TEXT`, with descriptors. The first descriptor is the shim's own
connection. It names no policy: every plan was made before the agent started, or since then at
the person's word. Anything that the table does not allow is an error.
"""

from __future__ import annotations

import _socket
import os
import stat

from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.loop import until
from goosepen.base.record import Record
from goosepen.base.signals import signal
from goosepen.monitor.pens import Pen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from goosepen.monitor.session import Session
    from goosepen.policy.plans import PenPlan, SessionPlan

SHELL, CHECK, ENDED, STOP, EXTENSION = "shell", "check", "ended", "stop", "extension"
MAX_BYTES = 132 * 1024  # a whole command, so that it is masked before it is cut
MAX_RUNNING = 128  # pens at once
MAX_ERRORS = 32  # then the agent's pen is not listened to again


class Form(Record):
    descriptors: int
    listed: bool  # the text must be a name that the plan has; else it is only journaled


FORMS = {
    SHELL: Form(descriptors=1, listed=False),  # the connection is handed to the shell pen
    CHECK: Form(descriptors=1, listed=False),  # or to the journal, which says if it may run
    ENDED: Form(descriptors=1, listed=False),  # or to the journal, which says what was refused
    STOP: Form(descriptors=1, listed=False),  # what commands have left running in earlier pens
    EXTENSION: Form(descriptors=4, listed=True),  # then stdin, stdout and stderr
}


class BadRequest(Exception):
    pass


class NotListed(BadRequest):
    """Well formed, so an honest agent may send it."""


def parse(data: bytes, descriptors: Sequence[int], names: Collection[str]) -> tuple[str, str]:
    """The verb and its text. Raises BadRequest."""
    if len(data) > MAX_BYTES:
        raise BadRequest("too long")
    verb, _, text = data.decode("utf-8", "replace").partition(" ")
    form = FORMS.get(verb)
    if form is None:
        raise BadRequest("no such request")
    if len(descriptors) != form.descriptors:
        raise BadRequest(f"{verb} takes {form.descriptors} descriptors")
    if form.listed and text not in names:
        raise NotListed(f"did not start the {verb} {text[:80]!r}")
    if not stat.S_ISSOCK(os.fstat(descriptors[0]).st_mode):
        raise BadRequest("no connection to answer on")
    return verb, text


class Agent:
    """Answers the requests of the main pen."""

    def __init__(self, session: Session, plan: SessionPlan, fd: int, main: Pen) -> None:
        self._session, self._plan, self._main = session, plan, main
        self._requests = _socket.socket(fileno=fd)
        self._shells: list[tuple[Pen, _socket.socket]] = []  # the last one takes the commands
        self.once: list[_socket.socket] = []  # at most one, which takes only the next command
        self._running: set[Pen] = set()
        self._ending, self._errors = False, 0

    async def start(self) -> None:
        """The agent does not start unless its shell's pen can."""
        try:
            if not self._main.failure:
                await self.add_shell(self._session.plans[SHELL], once=False)
        except Refused as error:
            self._main.failure = self._main.failure or str(error)
        self._session.loop.readers[self._requests.fileno()] = self._answer

    async def add_shell(self, plan: PenPlan, *, once: bool) -> None:
        """For later commands. The earlier pens stay, with whatever runs in them."""
        (pen, line), loop = self._start_shell(plan), self._session.loop
        loop.readers[line.fileno()] = lambda: loop.readers.pop(line.fileno())  # it says "ready"
        await until(lambda: line.fileno() not in loop.readers or pen not in self._running)
        if not wire.receive(line)[0]:
            await until(lambda: pen not in self._running)
            raise Refused(f"shell: {pen.failure or 'its pen ended as it started'}")
        while once and self.once:
            self.once.pop().close()
        self.once.append(line) if once else self._shells.append((pen, line))

    async def end(self) -> None:
        self._stop_listening()
        self._ending = True
        for line in (*self.once, *(line for _, line in self._shells)):
            line.close()
        await until(lambda: not self._running)

    def _answer(self) -> None:
        data, fds = wire.receive(self._requests, MAX_BYTES + 1)
        try:
            if not data and not fds:
                self._stop_listening()
                return
            verb, text = parse(data, fds, self._plan.extensions)
            if len(self._running) >= MAX_RUNNING:
                raise BadRequest(f"{MAX_RUNNING} pens are running already")
            if self._session.journal.backlog > MAX_RUNNING:
                raise BadRequest("they come faster than they can be journaled")
            if verb == SHELL:
                self._session.journal.send("command", 0, text)
                self._hand_to_shell(fds[0])
            elif verb in (CHECK, ENDED):
                self._session.journal.send(verb, 0, text, fds=[os.dup(fds[0])])
            elif verb == STOP:
                for first in filter(None, (pen.first for pen, _ in self._shells[:-1])):
                    first.send("signal_all", signal.SIGTERM)
            else:
                shim, *streams = map(os.dup, fds)
                pen = Pen(self._session, self._session.plans[f"{verb} {text}"], _numbered(streams))
                self._session.loop.start(self._run(pen, _socket.socket(fileno=shim)))
        except NotListed as error:  # such as one that a resumed session had
            self._refuse(error, f"{error}: it is disabled, or was not given to this run")
        except (BadRequest, OSError) as error:
            self._errors += 1
            if self._errors < MAX_ERRORS:
                self._refuse(error)
            else:
                self._refuse(
                    error, f"stopped listening to the agent after {MAX_ERRORS} bad requests"
                )
                self._stop_listening()
        finally:
            for fd in fds:
                os.close(fd)

    def _refuse(self, error: Exception, at_the_end: str = "") -> None:
        self._session.journal.send("request", 0, reason(error), at_the_end)

    def _stop_listening(self) -> None:
        self._session.loop.readers.pop(self._requests.fileno(), None)
        self._requests.close()

    def _hand_to_shell(self, connection: int) -> None:
        if self.once:
            wire.send(line := self.once.pop(), b"!", [connection], _socket.MSG_DONTWAIT)
            line.close()
            return
        try:
            wire.send(self._shells[-1][1], b".", [connection], _socket.MSG_DONTWAIT)
        except ConnectionError:  # a command has killed its pen
            self._shells.append(self._start_shell(self._session.plans[SHELL]))
            wire.send(self._shells[-1][1], b".", [connection], _socket.MSG_DONTWAIT)

    def _start_shell(self, plan: PenPlan) -> tuple[Pen, _socket.socket]:
        line, theirs = _socket.socketpair()
        streams = [theirs.detach(), *(os.open(os.devnull, os.O_RDWR) for _ in (1, 2))]
        earlier = next((pen for pen, _ in self._shells if pen.has_gate and not pen.is_over), None)
        pen = Pen(self._session, plan, _numbered(streams), earlier)
        self._session.loop.start(self._run(pen, None))
        return pen, line

    async def _run(self, pen: Pen, shim: _socket.socket | None) -> None:
        """An extension is ended when its shim has gone, which is when the agent has given up."""
        loop = self._session.loop
        self._running.add(pen)
        if shim:
            loop.readers[shim.fileno()] = lambda: loop.readers.pop(shim.fileno())

        async def stop_when_unwanted() -> None:
            def unwanted() -> bool:
                return self._ending or (shim is not None and shim.fileno() not in loop.readers)

            await until(lambda: unwanted() or pen not in self._running)
            if pen in self._running:
                await pen.stop()

        await pen.start()
        if not self._main.is_over:  # else it was asked for by an agent that has since been killed
            pen.go()
        loop.start(stop_when_unwanted())
        await pen.follow()
        outcome = await pen.report(await pen.end())
        self._running.remove(pen)
        if shim:
            loop.readers.pop(shim.fileno(), None)
            try:
                shim.send(b"%d" % outcome.status, _socket.MSG_DONTWAIT)
            except OSError:
                pass  # it has gone, which is why this pen was ended
            shim.close()


def _numbered(streams: Sequence[int]) -> dict[str, int]:
    return {str(number): fd for number, fd in enumerate(streams)}
