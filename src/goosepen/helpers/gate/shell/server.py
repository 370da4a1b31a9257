"""Accepts connections, from the pen and for its published ports, and gives each a thread."""

import _thread
import array  # noqa: F401 - `recv_fds` could not import it later
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from goosepen.helpers.gate import heads, limits
from goosepen.helpers.gate.refusal import Busy
from goosepen.helpers.gate.shell import drain, standby
from goosepen.helpers.gate.shell.direct import Direct
from goosepen.helpers.gate.shell.drain import Passage
from goosepen.helpers.gate.shell.links import Links
from goosepen.helpers.gate.shell.published import Call
from goosepen.helpers.gate.shell.stream import READ, Stream, wait
from goosepen.helpers.gate.shell.visit import Visit
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

_STACK_BYTES = 512 * 1024
_SPARE_DESCRIPTORS = 64
_SPARE_THREADS = 4  # starting one takes as long as the rest of a connection's setup
# How the pen labels what it sends; see `linux.listeners`.
_LISTENER, _LOOPBACK, _DIRECT, _NAME_SERVER = b"L", b"A", b"D", b"N"
_LONGEST_QUEUE = 4097  # of connections that the pen has made and the gate has not accepted

Begin = Callable[[Stream], Passage]
Job = tuple[socket.socket, Passage]


class Server:
    """`descriptors` is how many this process may have open."""

    def __init__(self, links: Links, descriptors: int) -> None:
        self._links, self._control = links, links.control
        self._most = min(limits.CONNECTIONS, (descriptors - _SPARE_DESCRIPTORS) // 2)
        self._passages: set[Passage] = set()
        self._in_pen: list[tuple[socket.socket, Begin]] = []
        self._published: list[socket.socket] = []
        self._idle: list[SimpleQueue[Job]] = []  # the inbox of each thread that has no work
        self._channel = socket.socket(fileno=links.config.channel)
        self._fresh: SimpleQueue[list[int]] = SimpleQueue()
        self._fetching = threading.Lock()
        self._events = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._loopback = list(hosts.LOCALHOST_ADDRESSES)  # where the pen's own servers are
        self._direct = Direct(links)
        self._supervisors: set[socket.socket] = set()  # the lines from `linux.sockets.direct`
        self._watch(self._channel, self._receive_from_pen)
        for fd, port in links.config.published:
            self._published.append(listener := socket.socket(fileno=fd))
            self._listen(
                listener, partial(Call, self._control, self._loopback, port, self._socket_in_pen)
            )

    def run(self, deliveries: list[standby.Delivery]) -> None:
        """Until the journal has no more use for the gate. The pen has sent `deliveries` so far."""
        for delivery in deliveries:
            self._take(*delivery)
        threading.stack_size(_STACK_BYTES)
        self._events.register(self._control.socket, select.POLLIN)
        while True:
            for fd, _ in self._events.poll():
                if fd in self._handlers:
                    self._handlers[fd]()
                elif (patiently := self._control.receive()) is not None:
                    self._end(patiently=patiently)
                    return

    def _end(self, *, patiently: bool) -> None:
        for listener in self._published:
            listener.close()
        reason = "the command was stopped"
        if patiently:
            self._accept_the_last()
            host = [(self._control.socket.fileno(), READ)]
            reason = drain.drain(self._passages, lambda seconds: not wait(host, seconds))
        drain.give_up(self._passages, reason)

    def _accept_the_last(self) -> None:
        """A command can connect, send and end before the gate has had a turn."""
        while wait([(self._channel.fileno(), READ)], 0) and self._receive_from_pen():
            pass
        for line in list(self._supervisors):
            while line in self._supervisors and wait([(line.fileno(), READ)], 0):
                self._hear_supervisor(line)
        for listener, begin in self._in_pen:
            for _ in range(_LONGEST_QUEUE):
                if not self._accept(listener, begin):
                    break

    def _watch(self, watched: socket.socket, handler: Callable[[], object]) -> None:
        self._handlers[watched.fileno()] = handler
        self._events.register(watched, select.POLLIN)

    def _listen(self, listener: socket.socket, begin: Begin) -> None:
        listener.setblocking(False)
        self._watch(listener, partial(self._accept, listener, begin))

    def _receive_from_pen(self) -> bool:
        """Returns whether there may be more to hear."""
        label, fds = standby.receive(self._channel.fileno())
        self._take(label, fds)
        return bool(label)

    def _take(self, label: bytes, fds: list[int]) -> None:
        if not label:
            with suppress(KeyError):
                self._events.unregister(self._channel)
        elif label.startswith(_LOOPBACK):
            self._loopback[:] = label[1:].decode().split()
        elif label == _DIRECT and fds:
            self._supervisors.add(line := socket.socket(fileno=fds[0]))
            self._watch(line, partial(self._hear_supervisor, line))
        elif label == _NAME_SERVER and fds:
            names = socket.socket(fileno=fds[0])
            self._watch(names, partial(self._direct.answer_lookup, names))
        elif not label.startswith(_LISTENER):
            self._fresh.put(fds)
        elif fds:
            listener = socket.socket(fileno=fds[0])
            address, port = label[1:].decode().split() or listener.getsockname()[:2]
            place = Target(address, int(port))
            begin: Begin = partial(self._direct.passage, place)
            if place.port == self._links.config.proxy_port:
                begin = partial(Visit, self._links, None)
            self._in_pen.append((listener, begin))
            self._listen(listener, begin)

    def _hear_supervisor(self, line: socket.socket) -> None:
        """It names an address and a port: first as a question, and then with the connection."""
        try:
            message, fds, flags, _ = socket.recv_fds(line, 128, 1)
        except ConnectionError:
            message, fds, flags = b"", [], 0
        if not message:
            self._events.unregister(line)
            self._supervisors.remove(line)
            return
        address, port = message.decode().split()
        place = Target(address, int(port))
        if fds:
            self._admit(socket.socket(fileno=fds[0]), partial(self._direct.passage, place))
        elif not flags & socket.MSG_CTRUNC:  # else the gate had no descriptor left for it

            def say(takes: bool) -> None:
                with suppress(OSError):  # the pen has ended
                    line.send(message + (b" yes" if takes else b" no"), socket.MSG_DONTWAIT)

            if (takes := self._direct.takes(place)) is None:  # this thread must hear the answer
                _thread.start_new_thread(lambda: say(self._direct.takes_on_asking(place)), ())
            else:
                say(takes)

    def _accept(self, listener: socket.socket, begin: Begin) -> bool:
        """Returns whether one was taken from the queue."""
        try:
            client, _ = listener.accept()
        except BlockingIOError:
            return False
        except ConnectionError:
            return True
        except OSError:  # out of descriptors or memory: the connection waits its turn
            time.sleep(0.05)
            return False
        self._admit(client, begin)
        return True

    def _admit(self, client: socket.socket, begin: Begin) -> None:
        if len(self._passages) >= self._most:
            self._turn_away(client, f"{self._most} connections are open, which is the limit")
            return
        self._passages.add(passage := begin(Stream(client)))
        try:
            if self._idle:
                self._idle.pop().put((client, passage))
            else:
                _thread.start_new_thread(self._work, (client, passage))
        except RuntimeError:
            self._passages.remove(passage)
            self._turn_away(client, "the gate cannot start another thread")

    def _work(self, client: socket.socket, passage: Passage) -> None:
        inbox: SimpleQueue[Job] = SimpleQueue()
        self._attend(client, passage)
        while len(self._idle) < _SPARE_THREADS:
            self._idle.append(inbox)
            self._attend(*inbox.get())

    def _attend(self, client: socket.socket, passage: Passage) -> None:
        try:
            passage.serve()
        except Exception as error:  # its text could quote a request
            self._control.tell("unreached", reason=f"a fault in the gate ({type(error).__name__})")
        finally:
            client.close()
            self._passages.remove(passage)

    def _turn_away(self, client: socket.socket, reason: str) -> None:
        self._control.tell("refusal", reason=reason)
        with client:
            try:
                client.send(heads.answer(Busy(reason)), socket.MSG_DONTWAIT)
            except OSError:
                pass

    def _socket_in_pen(self, family: socket.AddressFamily) -> socket.socket:
        with self._fetching:
            while not self._fresh.empty():  # one that came too late
                for fd in self._fresh.get():
                    os.close(fd)
            self._channel.send(bytes([family]))
            try:
                (fd,) = self._fresh.get(timeout=limits.CONNECT_SECONDS)
            except (Empty, ValueError):
                raise ConnectionError from None
        return socket.socket(fileno=fd)
