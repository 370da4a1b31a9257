"""What the planner says about a session's flow guard, and about each extension's pen."""

from goosepen.base.record import Record


class Order(Record):
    mode: str  # ASK or STRICT
    typed: tuple[str, ...] = ()  # the person's words on the command line
    known: tuple[str, ...] = ()  # the destinations that they have allowed always, and their remotes
    has_history: bool = False  # the model may have read anything before the session began
    branch: str = ""  # that is checked out in the project
    has_gate: bool = False  # the shell has


class Reach(Record):
    """What an extension's pen lets it do."""

    is_offline: bool = False  # it has no host and no socket
    folders: tuple[str, ...] = ()  # that the person granted it
    can_undo: bool = False  # checkpoints cover what it writes there
