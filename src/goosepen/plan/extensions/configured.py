"""An extension as a client's own config has it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from goosepen.base.record import Record

# Before a variable's name, it keeps that variable from acting on goosepen on its way to the pen.
CARRIER = "GOOSEPEN_ENV_"


class OAuth(Record):
    """What a client's config says of signing in to a remote one."""

    client_id: str = ""
    secret_name: str = ""  # of that client's secret
    secret: str = ""  # its value, if that has been looked up
    scopes: tuple[str, ...] = ()
    token: str = ""  # of the client's own sign-in, which serves until goosepen has one

    def __repr__(self) -> str:
        return f"<OAuth {self.client_id}>"


NO_OAUTH = OAuth()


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
    oauth: OAuth = NO_OAUTH
    code: str | None = None  # a folder of goosepen's own that holds its approved code
    search_paths: tuple[str, ...] = ()  # where the client looks for its program before PATH

    def __repr__(self) -> str:  # its arguments and variables may hold secrets
        return f"<Configured {self.command[:1]}>"
