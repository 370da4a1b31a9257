"""The monitor's lines to the watchdog, and to the helpers and pens that the watchdog starts.

The monitor never waits for a peer to read, and believes no peer. Each has a table of what it may
say, with the type of every value. A peer that says anything else is killed.
"""

from __future__ import annotations

import _socket
import os
import stat
import sys

from goosepen.base import python, wire
from goosepen.base.errors import Refused
from goosepen.base.files import to_null
from goosepen.base.loop import NEVER, until
from goosepen.base.messages import say
from goosepen.base.signals import signal
from goosepen.monitor.helpers import HELPERS, USER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from goosepen.base.loop import Loop
    from goosepen.policy.plans import Job

    Table = Mapping[str, tuple[type, ...]]

_ALWAYS: Table = {"say": (list,), "failed": (str,)}
_FOR_THE_WATCHDOG = ("LANG", "LC_ALL", "LC_CTYPE", "RUST_LOG")  # paths must decode as they do here


class Peer:
    """The first message of each kind is kept in `heard`, unless `on` has a function for that."""

    def __init__(self, loop: Loop, fd: int, name: str, number: int = 0) -> None:
        self.name, self.number, self.pid = name, number, 0
        self.table: Table = {}
        self.on: dict[str, Callable[..., object]] = {"say": lambda lines: say(*map(str, lines))}
        self.heard: dict[str, list[Any]] = {}
        self.fds: list[int] = []  # that it has sent; whoever wants them takes them
        self.closed = False
        self.code: int | None = None  # once it has ended
        self._loop, self._socket, self._reader = loop, _socket.socket(fileno=fd), wire.Reader()
        self._unsent: list[tuple[bytes, Sequence[int]]] = []
        self._in_flight: list[int] = []
        self._socket.setblocking(False)
        loop.readers[fd] = self.hear

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def failure(self) -> str:
        return str(self.heard.get("failed", [""])[0])

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, kind: str, *values: object, fds: Sequence[int] = ()) -> None:
        """Closes `fds`."""
        self._unsent.append((wire.frame(kind, *values, descriptors=len(fds)), fds))
        self._flush()

    async def expect(self, kind: str, seconds: float = NEVER) -> list[Any]:
        await until(lambda: kind in self.heard or self.failure or self.closed, seconds)
        if self.failure or kind not in self.heard:
            raise Refused(self.failure or f"goosepen's {self.name} process ended with no answer")
        return self.heard[kind]

    def take_fds(self) -> list[int]:
        fds, self.fds = self.fds, []
        return fds

    def hear(self) -> None:
        try:
            data, fds = wire.receive(self._socket)
            _close(self._in_flight)
            for kind, values, taken in self._reader.feed(data, fds):
                self.fds += taken
                self._take(kind, values)
        except BlockingIOError:
            return
        except OSError as error:  # such as having no descriptor left for what it asks
            self.heard.setdefault("failed", [f"cannot answer the {self.name} ({error.strerror})"])
            data = b""
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            self.heard.setdefault("failed", [f"the {self.name} broke its protocol ({error})"])
            data = b""
        if not data:
            self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.readers.pop(self.fileno(), None)
            self._loop.writers.pop(self.fileno(), None)
            self._socket.close()
        self._flush()
        _close(self._in_flight)

    def _take(self, kind: str, values: list[Any]) -> None:
        types = self.table.get(kind, _ALWAYS.get(kind))
        if types is None or not all(isinstance(*pair) for pair in zip(values, types, strict=True)):
            raise ValueError("not in its table")
        if kind in self.on:
            self.on[kind](*values)
        else:
            self.heard.setdefault(kind, values)

    def _flush(self) -> None:
        self._loop.writers.pop(self.fileno(), None)
        while self._unsent:
            data, fds = self._unsent.pop(0)
            try:
                sent = wire.send(self._socket, data, fds)
            except BlockingIOError:
                self._unsent.insert(0, (data, fds))
                self._loop.writers[self.fileno()] = self._flush
                return
            except OSError:
                sent = len(data)  # it has gone, which is heard next
            for fd in fds:
                # macOS may shut a socket that its sender closes while it is still on its way.
                if sys.platform == "darwin" and stat.S_ISSOCK(os.fstat(fd).st_mode):
                    self._in_flight.append(fd)
                else:
                    os.close(fd)
            if sent < len(data):
                self._unsent.insert(0, (data[sent:], ()))


class Watchdog(Peer):
    """Each of its messages names one of its children, and is filed with that child's."""

    def __init__(self, loop: Loop) -> None:
        ours, theirs = wire.pair()
        command = python.command("goosepen.monitor.watchdog:main", bare=True)
        variables = {name: os.environ[name] for name in _FOR_THE_WATCHDOG if name in os.environ}
        if (pid := os.fork()) == 0:  # `posix_spawn` would leave the C library's own signals ignored
            try:
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
                os.dup2(theirs, 0)
                to_null(1, 2)
                os.execve(command[0], command, variables)
            finally:
                os._exit(1)
        os.close(theirs)
        super().__init__(loop, ours, "watchdog")
        self.pid, self._count = pid, 0
        self._children: dict[int, Peer] = {}

    def start(self, name: str, table: Table, beside: Peer | None = None) -> Peer:
        """It loads its code, and waits for `give`. It gets the namespaces of a pen `beside` it."""
        ours, theirs = wire.pair()
        self._count += 1
        self._children = {n: p for n, p in self._children.items() if p.code is None or not p.closed}
        peer = self._children[self._count] = Peer(self._loop, ours, name, self._count)
        peer.table = table
        self.send("start", peer.number, name, beside and beside.number, fds=[theirs])
        if self.closed:
            peer.code = -signal.SIGKILL
        return peer

    def give(self, peer: Peer, job: Job, *more: object, fds: Sequence[int] = ()) -> Peer:
        if HELPERS[peer.name][1] == USER:
            more = (*more, dict(os.environ))
        peer.send("job", job, *more, fds=fds)
        return peer

    def kill(self, peer: Peer) -> None:
        peer.close()
        _close(peer.fds)
        if peer.code is None:
            self.send("kill", peer.number)

    def was_for_the_group(self, number: int) -> bool:
        """Whether a signal that this process got was sent to all of its process group."""
        import select

        self.send("pending", number)
        while "pending" not in self.heard and not self.closed:
            self._flush()
            select.select([self.fileno()], [], [], 0.1)
            self.hear()
        return bool(self.heard.pop("pending", [False])[0])

    def close(self) -> None:
        super().close()
        for peer in self._children.values():
            peer.code = -signal.SIGKILL if peer.code is None else peer.code

    def close_all(self) -> None:
        for peer in (*self._children.values(), self):
            peer.close()

    def _take(self, kind: str, values: list[Any]) -> None:
        number, *values = values
        peer = self._children.get(number, self)
        peer.fds += self.take_fds()
        if kind == "gone":
            peer.code = values[0]
        elif kind == "pid":
            peer.pid = values[0]
        else:
            if kind == "refused" and peer is not self and not peer.closed:
                peer.hear()  # its own last words say more
            peer.heard.setdefault("failed" if kind == "refused" else kind, values)


def _close(fds: list[int]) -> None:
    while fds:
        os.close(fds.pop())
