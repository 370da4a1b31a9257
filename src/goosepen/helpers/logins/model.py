"""A sign-in, and what its processes tell each other. `store` reads the annotations as types."""

from goosepen.base.record import Record
from goosepen.helpers.gate.upstream import Upstream
from goosepen.policy.hosts import Kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.managed import Ceiling

LONGEST_TOKEN = 16 * 1024
NO_SECRET, BASIC, POST = "none", "client_secret_basic", "client_secret_post"


class Failed(Exception):
    """One sentence, which quotes no token. Trying again may work."""


class Ended(Failed):
    """The server will never take this grant again."""


class Private(Record):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Tokens(Private):
    access: str
    refresh: str = ""
    received: float = 0  # here and below, in seconds since 1970
    expires: float = 0  # 0: the server did not say


class Issuer(Private):
    """Where tokens come from, and who goosepen is there."""

    token_url: str
    client_id: str
    client_secret: str = ""
    method: str = NO_SECRET  # of showing that secret
    resource: str = ""
    revocation_url: str = ""
    hosts: tuple[str, ...] = ()  # that the user has granted, besides public ones
    redirect: str = ""  # only for a client that the user made, which the next sign-in uses too


class Login(Private):
    audience: str  # what the tokens may be sent to, in whichever terms its planner compares
    issuer: Issuer
    tokens: Tokens
    scopes: tuple[str, ...] = ()
    tried: float = 0  # when a renewal was last tried, unless that worked
    trouble: str = ""  # why it did not
    forced: float = 0  # when the tokens were last renewed because a server refused them


class Route(Private):
    """How the client reaches servers."""

    upstream: Upstream = Upstream()
    authority_files: tuple[str, ...] = ()
    ceiling: "Ceiling | None" = None


class Order(Record):
    """The keeper's job."""

    logins: dict[str, Kept]  # by the secret's name
    route: Route


class Answer(Private):
    """The keeper's, to the gate."""

    token: str | None  # None: nobody has signed in or out. Empty: there is none
    renewed: bool = False  # just now
    trouble: str = ""  # why there is no better one for the moment


class Request(Private):
    """For a new sign-in."""

    url: str
    headers: dict[str, str]
    hosts: tuple[str, ...]
    redirect: str = ""
    client_id: str = ""  # if there is none, one is registered
    client_secret: str = ""
    scopes: tuple[str, ...] = ()  # in place of those that the server suggests
    more_scopes: tuple[str, ...] = ()
    earlier: Issuer | None = None  # with the client that the user named last time


def is_token(text: object) -> bool:
    """Whether it can be sent in a header or a form."""
    if not isinstance(text, str):
        return False
    return 0 < len(text) <= LONGEST_TOKEN and text.isascii() and text.isprintable()
