"""Brokers' cores joined to a flow guard's core by their real messages, with no processes."""

from goosepen.base import wire
from goosepen.helpers.flows import holds, messages, readings
from goosepen.helpers.flows.core import Guard
from goosepen.helpers.flows.order import Reach
from support.mcp_link import Link, result

ONLINE = Reach()


class Session:
    def __init__(self, typed="", mode="ask"):
        self.guard, self.mode = Guard(), mode
        self.guard.trust(readings.mentions(typed))

    def extension(self, name, tools, rules="", reach=ONLINE):
        return Extension(self, name, rules, reach).started(*tools)


class Extension(Link):
    def __init__(self, session, name, rules, reach):
        super().__init__(rules, flows=session.mode, reach=reach)
        self._line = messages.Line(session.guard, f"{name}.", may_vouch="trusted" in rules)
        self.to_guard = b""

    def output(self):
        while self.core.to_guard:
            self.to_guard = self.core.to_guard.pop(0)
            [(kind, values, _)] = wire.Reader().feed(self.to_guard)
            if kind == messages.READ:
                self._line.read(values)
            else:
                self.core.from_guard(self._line.judge(values))
        return super().output()

    def use(self, tool, arguments=None, returns="done"):
        """Why the call was held, if it was. The person then allows it once."""
        self.events, why = [], ""
        _, sent = self.client(self.call(1, tool, arguments))
        for held in self.told("held"):
            assert not sent
            why = "; ".join(holds.read(held["text"]).reasons())
            _, sent = self.host("allow", number=held["number"])
        assert len(sent) == 1, self.events
        self.server(result(1, content=[{"type": "text", "text": returns}]))
        for erred in self.told("erred"):
            self.host("explained", number=erred["number"], text="")
        return why
