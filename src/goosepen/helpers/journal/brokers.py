"""Starts an extension's broker, hears its events, and ends it. The host trusts none of them."""

from __future__ import annotations

import _socket  # `socket` takes 4 ms to import
import os
import time

from goosepen.base.errors import Refused, reason
from goosepen.base.signals import signal
from goosepen.helpers.asking.questions import Questions
from goosepen.helpers.broker import limits, settings, wire
from goosepen.host.brokers import spawning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence

    from goosepen.helpers.masker.entry import Masker
    from goosepen.helpers.masker.masking import Text
    from goosepen.policy.model import Policy

    Entry = tuple[str, dict[str, str | int]]
    # Takes the broker's events, and yields records for the journal. May raise Refused.
    Listener = Callable[[Sequence[wire.Event]], Iterable[Entry]]

_READ_BYTES = 256 * 1024
_RETRY_SECONDS = 0.05
_MASKER_MEMORY = 16 * limits.MESSAGE_BYTES
# Fresh memory in small pages would take a third of the time of a large result.
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class Broker:
    """Takes this process's stdin and stdout as the client's. The process must have one thread.

    `secrets` are the values to mask. It starts up while the caller makes the pen.
    """

    def __init__(
        self, given: settings.Settings, policy: Policy, secrets: Collection[str], listener: Listener
    ) -> None:
        self.failure: str | None = None  # why the extension must end
        self._listener, self._reader, self._ready = listener, wire.Reader(), False
        self._questions = Questions(given.name, policy)
        self._masker: Masker | None = None
        self._mask: Text | None = None
        self._children: dict[int, tuple[str, int]] = {}  # by a descriptor that ends with it
        self._unsent = b""
        self._control, control = _socket.socketpair()
        (stdin, to_server), (from_server, stdout) = os.pipe(), os.pipe()
        self._streams, self._stderr = {0: stdin, 1: stdout}, os.dup(2)
        try:
            if secrets:
                self._start_masker(secrets, framed=given.protocol != "mcp")
            self._start(control.detach(), from_server, to_server)
            data = settings.dump(given)
            self._control.sendall(len(data).to_bytes(4) + data)
        except (BrokenPipeError, ConnectionResetError):
            pass  # it may have said why
        except OSError as error:
            self.close()
            raise Refused(f"cannot start the broker: {reason(error)}") from None
        self._control.setblocking(False)

    @property
    def passing(self) -> bool:
        """Whether messages can still get through."""
        return self._control.fileno() in self._children

    @property
    def gone(self) -> bool:
        return not self._children

    @property
    def deadline(self) -> float | None:
        """When to call `hear`, though nothing is readable."""
        retry = self._unsent and self.passing
        return time.monotonic() + _RETRY_SECONDS if retry else self._questions.deadline

    def descriptors(self) -> list[int]:
        return [*self._children, *self._questions.descriptors()]

    def hear(self, readable: Collection[int]) -> list[Entry]:
        events: list[wire.Event] = []
        try:
            for fd in [fd for fd in self._children if fd in readable]:
                if fd == self._control.fileno() and (data := self._receive()):
                    events += self._reader.feed(data)
                else:
                    self._reap(fd)
            events = [self._take(*event) for event in events]
        except ValueError as error:
            events = []
            self._fail(f"the broker broke its protocol ({error})")
        events += self._answer(readable)
        entries = []
        try:
            for entry in self._listener(events):
                entries.append(entry)
        except Refused as error:
            self._fail(str(error))
        return entries

    def lend_streams(self) -> None:
        """Make the pen's streams this process's own, until `take_back_streams`."""
        for number, fd in self._streams.items():
            os.dup2(fd, number)
            os.close(fd)

    def take_back_streams(self) -> None:
        null = os.open(os.devnull, os.O_RDWR)
        for number in self._streams:
            os.dup2(self._stderr if number == 2 else null, number)
        os.close(null)
        os.close(self._stderr)

    def close(self) -> None:
        self._questions.close()
        for _, pid in self._children.values():
            spawning.end(pid)
        self._children.clear()

    def _start_masker(self, secrets: Collection[str], *, framed: bool) -> None:
        from goosepen.helpers.masker import entry as masker
        from goosepen.helpers.masker import masking, spellings

        covers = spellings.in_text(secrets)
        self._masker = masker.Masker(covers, _MASKER_MEMORY, framed=framed)
        self._mask = masking.Text(covers | spellings.in_messages(covers))
        self._children[self._masker.ended] = ("masker", self._masker.pid)
        self._streams[2] = self._masker.stderr

    def _start(self, *passed: int) -> None:
        """The client's descriptors are closed here too, once it has them."""
        client = (spawning.private(0), self._masker.stdout if self._masker else spawning.private(1))
        try:
            call = f"main({', '.join(map(str, (os.getpid(), *passed)))})"
            pid = spawning.python("entry", call, _ENVIRONMENT, *client, passed)
            self._children[self._control.fileno()] = ("broker", pid)
        finally:
            for fd in (*client, *passed):
                os.close(fd)

    def _receive(self) -> bytes:
        try:
            return self._control.recv(_READ_BYTES)
        except ConnectionResetError:
            return b""

    def _take(self, kind: str, fields: wire.Fields) -> wire.Event:
        if kind == "failed":
            how = "the broker failed" if self._ready else "cannot start the broker"
            self._fail(f"{how}: {self._masked(fields['reason'])}")
        elif self._ready == (kind == "ready"):
            raise ValueError(f"{kind} came out of turn")
        elif kind == "ask":
            self._questions.add(fields["number"], fields["tool"], fields["arguments"])
        elif kind == "withdrawn":
            self._questions.withdraw(fields["number"])
        self._ready = True
        return kind, {
            k: v if k in ("kind", "digest") else self._masked(v) for k, v in fields.items()
        }

    def _masked(self, text: str) -> str:
        return self._mask.whole(text.encode()).decode(errors="replace") if self._mask else text

    def _answer(self, readable: Collection[int]) -> list[wire.Event]:
        """Never waits for the broker to read: the host has the pen to look after."""
        if not self.passing:
            self._questions.close()
            return []
        events: list[wire.Event] = []
        for number, tool, refusal in self._questions.answers(readable):
            self._unsent += wire.encode(
                "deny" if refusal else "allow", number=number, reason=refusal
            )
            events.append(("answer", {"tool": self._masked(tool), "reason": refusal}))
        try:
            self._unsent = self._unsent and self._unsent[self._control.send(self._unsent) :]
        except OSError:
            if len(self._unsent) > _READ_BYTES:
                self._fail("the broker broke its protocol (it reads no answers)")
        return events

    def _reap(self, fd: int) -> None:
        name, pid = self._children.pop(fd)
        code = spawning.end(pid, exiting=True)
        if code or not (self._ready or name == "masker"):
            how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
            self._fail(f"the {name} ended with {how}")

    def _fail(self, why: str) -> None:
        self.failure = self.failure or why
        if self.passing:
            spawning.end(self._children.pop(self._control.fileno())[1])
