"""An extension as a client's own config has it."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# Before a variable's name, it keeps that variable from acting on goosepen on its way to the pen.
CARRIER = "GOOSEPEN_ENV_"


class Configured(Record):
    command: tuple[str, ...]
    variables: Mapping[str, str] = {}  # already looked up
    folder: str | None = None
    secrets: tuple[str, ...] = ()  # the variables that the client keeps as secrets
    url: str | None = None  # of a remote one, which has no command
    headers: Mapping[str, str] = {}  # here and in the URL, ${NAME} stands for one of its secrets
    name: str | None = None  # whose manifest it is under, if the client lists it by another name

    def __repr__(self) -> str:  # its arguments and variables may hold secrets
        return f"<Configured {self.command[:1]}>"
