"""The gate's line to the journal. If that stops reading, connections wait: none goes untold."""

import _socket
import _thread

from goosepen.base import wire as lines
from goosepen.helpers.gate import limits, wire
from goosepen.policy.hosts import HostRule, Target


class Answer:
    """Every connection that waits for the same target shares one."""

    def __init__(self) -> None:
        import threading  # a gate on standby has no use for it

        self.rules: tuple[HostRule, ...] = ()  # that hold for these connections
        self.why_not = "the command ended first"
        self.given = threading.Event()


class Control:
    def __init__(self, host: _socket.socket) -> None:
        self.socket, self._reader = host, lines.Reader()
        self.granted: tuple[HostRule, ...] = ()  # since the pen started
        self._telling = _thread.allocate_lock()
        self._awaited: dict[Target | str, Answer] = {}

    def tell(self, kind: str, target: Target | None = None, **fields: str | int | None) -> None:
        if target:
            fields = {"host": target.host, "port": target.port, **fields}
        line = wire.encode(kind, **fields)
        with self._telling:
            self.socket.sendall(line)

    @property
    def is_asking(self) -> bool:
        return bool(self._awaited)

    def ask(
        self,
        target: Target,
        *,
        name: str = "",
        address: str = "",
        rule: str = "",
        seconds: float | None = None,
    ) -> Answer:
        """Waits for the person, though no longer than `seconds`.

        `name` is the granted name that led to `target`. `address` is where the hosts file puts it.
        With `rule`, the target is granted, but a request to it needs that rule too.
        """
        subject = rule or target
        if len(self._awaited) >= limits.QUESTIONS and subject not in self._awaited:
            (answer := Answer()).why_not = "too many questions are waiting"
            answer.given.set()
            return answer
        answer = self._awaited.setdefault(subject, new := Answer())
        if answer is new:
            self.tell("ask", target, name=name, address=address, rule=rule)
        answer.given.wait(seconds)  # the journal answers each, if only when its time is up
        return answer

    def check(self, target: Target) -> str:
        """Why the flow guard refuses a granted target; empty if it does not."""
        if len(self._awaited) >= limits.QUESTIONS and target not in self._awaited:
            return "too many questions are waiting"
        answer = self._awaited.setdefault(target, new := Answer())
        if answer is new:
            self.tell("check", target)
        answer.given.wait()
        return answer.why_not

    def receive(self) -> bool | None:
        """When the socket is readable. None to go on, else whether to drain before the end."""
        data = self.socket.recv(wire.LONGEST_LINE)
        for kind, values, _ in self._reader.feed(data):
            if kind == wire.DRAIN:
                return True
            if kind == wire.GRANT:
                self.granted += tuple(values[0])
            elif answer := self._awaited.pop(values[0], None):
                answer.rules, answer.why_not = tuple(values[1]), values[2]
                answer.given.set()
        return None if data else False
