"""What the planner says about a session's flow guard."""

from goosepen.base.record import Record


class Order(Record):
    mode: str  # ASK or STRICT
    typed: tuple[str, ...] = ()  # the person's words on the command line
    known: tuple[str, ...] = ()  # the destinations that they have allowed always, and their remotes
    has_history: bool = False  # the model may have read anything before the session began
    branch: str = ""  # that is checked out in the project
    has_gate: bool = False  # the shell has
