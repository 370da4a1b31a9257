"""The process that talks to authorization servers, and the line by which another uses it.

It has the rights of a gate: the network, and no file or program. Whoever uses it checks what it
says, as with any process that has parsed a stranger's bytes.
"""

import select
import socket
from collections.abc import Callable
from typing import Any

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.base.messages import printable
from goosepen.helpers.logins.model import Ended, Failed, Route

PATIENCE = 120.0  # seconds of silence, after which it is taken to be stuck
_LONGEST_REASON = 600


class Line:
    def __init__(self, fd: int) -> None:
        self.channel = wire.Channel(fd, trusted=False)

    def ask(self, kind: str, *values: object, fds: tuple[int, ...] = ()) -> object:
        self.channel.send(kind, *values, fds=fds)
        return self.answer()

    def answer(self, seconds: float = PATIENCE) -> object:
        channel = self.channel
        try:
            if not (channel.waiting or select.select([channel], [], [], seconds)[0]):
                channel.socket.shutdown(socket.SHUT_RDWR)  # a late answer is for no later question
            kind, (value,), _ = channel.receive()
        except (ValueError, OSError):
            raise Failed("goosepen's process for signing in ended with no answer") from None
        if kind != "done":
            raise (Ended if kind == "ended" else Failed)(printable(str(value)[:_LONGEST_REASON]))
        return value


def main() -> None:
    """As a new program, whose stdin is the line."""
    line = wire.Channel(0)
    serve(line, line.receive()[1][0], later=False)


def serve(line: wire.Channel, route: Route, *, later: bool) -> None:
    """With `later` it loads its libraries at the first request. Most sessions make none."""
    confinement.withdraw("goosepen-login", end_with_parent=True)
    if later:
        confinement.to_standby(route.authority_files)
    work = None if later else _load(line, route)
    while (message := line.receive())[0]:
        kind, values, fds = message
        try:
            work = work or _load(line, route)
            line.send("done", work[kind](*values, *fds))
        except Ended as error:
            line.send("ended", str(error))
        except (Failed, Refused) as error:
            line.send("failed", str(error))
        except Exception as error:  # its text could quote a token
            line.send("failed", f"the server's answer could not be used ({type(error).__name__})")


def _load(line: wire.Channel, route: Route) -> dict[str, Callable[..., Any]]:
    from functools import partial

    try:
        from goosepen.helpers.logins import signing_in, tokens, web
    except ImportError as error:
        raise Failed(f"cannot load {error.name}; install goosepen again") from None
    client = web.Web(route)
    attempt = signing_in.Attempt(client, line)
    confinement.to_network()
    return {
        "refresh": partial(tokens.refresh, client),
        "revoke": partial(tokens.revoke, client),
        "begin": attempt.begin,
        "finish": attempt.finish,
    }
