"""A question, and the answers that it can get."""

from __future__ import annotations

from goosepen.base.messages import quoted
from goosepen.base.record import Record
from goosepen.policy import allowed, sockets

SECONDS = 120
REQUEST = "goosepen request"  # the command by which a model asks
ONCE, SESSION, ALWAYS, NO = "once", "session", "always", "no"  # each is typed by its first letter
# What a prompt says in place of those.
OTHER, SILENCE, NOBODY, WITHDRAWN = "other", "silence", "nobody", "withdrawn"
# Past any of these a pen's questions are refused unasked. Calls under `tools.ask` do not count.
MOST_NOES_IN_A_ROW, MOST_IN_A_COMMAND, MOST_NOES = 3, 30, 20

_VERBS = {
    allowed.HOST: "reach",
    allowed.READ: "read",
    allowed.WRITE: "read and write",
    allowed.SOCKET: "connect to the socket",
    allowed.ENV: "see the value of",
    allowed.TOOL: "call",
    allowed.DESTINATION: "use the destination",
    allowed.SPAWN[0]: "start other",
}
_AGENTS = {
    (allowed.SOCKET, sockets.SSH): "log in as you, with every key in your SSH agent (@ssh)",
    (allowed.SOCKET, sockets.SIGNING): "use the keys in the agent that signs for you (@signing)",
}


class Question(Record):
    """What a yes gives is shown from `rights` itself, so the two cannot differ."""

    session: str
    label: str  # of the pen
    project: str
    owner: str  # of what is allowed always
    rights: tuple[tuple[str, str], ...]  # a path that ends in a slash is a folder to be made
    during: str = ""  # the command, or the tool call
    details: tuple[str, ...] = ()
    once: str = "once"  # what that means here; empty if it cannot be had
    held_since: float | None = None  # it is about the changes held since then, and has no rights

    @property
    def who(self) -> str:
        if self.label:
            return f"the {self.label}"
        kind, _, name = self.owner.partition(" ")
        return f"the extension {name.split()[0]}" if kind == "extension" else "the command"

    @property
    def wanted(self) -> str:
        wanted = " and to ".join(
            _AGENTS.get((flag, value)) or f"{_VERBS[flag]} {quoted(value)}"
            for flag, value in self.rights
        )
        return wanted or "go on with this"

    def lines(self) -> list[str]:
        return [
            f"T{self.who[1:]} asks to {self.wanted}.",
            "",
            f"  project:  {self.project}",
            *([f"  during:   {self.during}"] if self.during else []),
            *(f"  {line}" for line in self.details),
        ]

    def choices(self) -> dict[str, str]:
        always = "always, in this project" if self.owner.startswith("project") else "always"
        once = {"o": self.once} if self.once else {}
        lasting = {"s": "this session", "a": always} if self.rights else {}
        return once | lasting | {"n": "no"}


def answer_for(key: str | None) -> str:
    keys = {answer[0]: answer for answer in (ONCE, SESSION, ALWAYS, NO)}
    return SILENCE if key is None else keys.get(key, OTHER)
