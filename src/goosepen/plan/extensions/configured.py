"""An extension as a client's own config has it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Before a variable's name, it keeps that variable from acting on goosepen on its way to the pen.
CARRIER = "GOOSEPEN_ENV_"


@dataclass(frozen=True)
class Configured:
    command: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)  # already looked up
    folder: str | None = None
    secrets: tuple[str, ...] = ()  # the variables that the client keeps as secrets
    url: str | None = None  # of a remote one, which has no command
    headers: Mapping[str, str] = field(
        default_factory=dict
    )  # here and in the URL, ${NAME} stands for one of its secrets
    name: str | None = None  # whose manifest it is under, if the client lists it by another name

    def __repr__(self) -> str:  # its arguments and variables may hold secrets
        return f"<Configured {self.command[:1]}>"
