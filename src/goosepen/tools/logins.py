"""Signing in and out, with the user's rights. All that a server says comes through the client.

Nothing is stored until the server has given tokens, so a sign-in that fails leaves the last one.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from goosepen.base import python, wire
from goosepen.base.errors import Refused
from goosepen.helpers.logins import client, store, urls
from goosepen.helpers.logins.model import Failed, Login, Request, Route

_LOOPBACK = "127.0.0.1"


def sign_in(
    folder: str,
    audience: str,
    request: Request,
    route: Route,
    port: int,
    visit: Callable[[str], None],
) -> Login:
    """`visit` sends the user to a URL. With no `port` for the way back, any free one is taken."""
    earlier = _stored(folder)
    if earlier and earlier.audience == audience:
        request = _as_before(request, earlier)
    with _listener(port, request) as listener, _client(route) as line:
        redirect = f"http://{_LOOPBACK}:{listener.getsockname()[1]}{urls.CALLBACK_PATH}"
        page = str(line.ask("begin", request.replace(redirect=redirect)))
        urls.target_of(page)
        line.channel.send("finish", fds=[listener.fileno()])
        visit(page)
        _pass_on_what_is_pasted(line)
        login = store.checked(line.answer(urls.RETURN_SECONDS + client.PATIENCE))
    login = login.replace(audience=audience, issuer=login.issuer.replace(hosts=request.hosts))
    with store.locked(folder):
        store.write(folder, login)
    return login


def sign_out(folder: str) -> Login | None:
    """Returns what was stored."""
    with store.locked(folder):
        login = _stored(folder)
        store.write(folder, None)
    return login


def revoke(login: Login, route: Route) -> None:
    if not login.issuer.revocation_url:
        raise Failed("the server has no way to revoke them")
    with _client(route) as line:
        line.ask("revoke", login.issuer, login.tokens)


def _stored(folder: str) -> Login | None:
    try:
        return store.read(folder)
    except store.Damaged:
        return None


def _as_before(request: Request, earlier: Login) -> Request:
    """So that the command with no flags is enough the second time."""
    scopes = () if request.scopes and not request.more_scopes else earlier.scopes
    return request.replace(
        hosts=tuple(dict.fromkeys((*earlier.issuer.hosts, *request.hosts))),
        more_scopes=(*scopes, *request.more_scopes),
        earlier=earlier.issuer if earlier.issuer.redirect else None,
    )


def _listener(port: int, request: Request) -> socket.socket:
    if request.earlier and not port:
        with contextlib.suppress(OSError, ValueError):
            return socket.create_server((_LOOPBACK, urlsplit(request.earlier.redirect).port or 0))
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise Refused(f"cannot wait for the browser on {_LOOPBACK}:{port}: {why}") from None


def _pass_on_what_is_pasted(line: client.Line) -> None:
    """A browser on another machine cannot come back by itself."""
    channel = line.channel
    watched = [channel.fileno(), *([0] if _is_in_front() else [])]
    while select.select(watched, [], [], urls.RETURN_SECONDS)[0] == [0]:
        typed = sys.stdin.readline()
        if typed.strip():
            channel.send("pasted", typed)
        if typed != "\n":
            return


def _is_in_front() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


@contextlib.contextmanager
def _client(route: Route) -> Iterator[client.Line]:
    ours, theirs = wire.pair()
    process = subprocess.Popen(
        python.command(f"{client.__name__}:main"),
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
    os.close(theirs)
    line = client.Line(ours)
    try:
        line.channel.send("route", route)
        yield line
    finally:
        process.kill()
        process.wait()
        line.channel.socket.close()
