"""A request as the rules see it: with every method and path that a server might take it for."""

import re
from dataclasses import replace
from urllib.parse import unquote_plus

import h11

from goosepen.helpers.gate import git, limits
from goosepen.helpers.gate.heads import Head, Headers
from goosepen.helpers.gate.refusal import Malformed
from goosepen.policy import scopes
from goosepen.policy.narrowing import WEBSOCKET
from goosepen.policy.scopes import Request

_METHOD_HEADERS = ("x-http-method-override", "x-http-method", "x-method-override")
_METHOD_PARAMETERS = ("-method", "$httpmethod", *_METHOD_HEADERS)
_PATH_HEADERS = (
    *("x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-path"),
    *("x-forwarded-prefix", "destination"),  # the last is WebDAV's
)


def fields(headers: Headers) -> list[tuple[str, str]]:
    return [(_name(name.decode()), value.decode("latin-1")) for name, value in headers]


def parameters(query: str) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in re.split("[&;]", query) if pair)
    return [(_name(unquote_plus(name)), unquote_plus(value)) for name, _, value in pairs]


def _name(text: str) -> str:
    """CGI reads - and _ alike, and PHP also a dot. It and Rails read `name[]` as `name`."""
    return re.sub("[_. ]", "-", text.strip().lower().partition("[")[0])


def of(head: Head, headers: Headers) -> Request:
    """`headers` are those that go on to the server."""
    path, _, query = head.path.decode().partition("?")
    named = fields(headers)
    others = [value for name, value in named if name in _METHOD_HEADERS]
    others += [value for name, value in parameters(query) if name in _METHOD_PARAMETERS]
    if head.header(b"upgrade") and any(name == "upgrade" for name, _ in named):
        others.append(WEBSOCKET)
    return Request(
        head.method.decode(),
        path,
        query,
        other_methods=frozenset(each.upper() for each in others),
        has_body=bool(
            head.header(b"transfer-encoding") or head.header(b"content-length").strip(b"0")
        ),
        is_json=head.header(b"content-type").partition(b";")[0].strip() == b"application/json",
        rerouted=any(name in _PATH_HEADERS for name, _ in named),
    )


def with_body(request: Request, head: Head, data: bytes) -> tuple[Request, git.Push | None] | None:
    """For a push or a batch of LFS. `data` is what followed the head. None until it is enough."""
    body, is_whole = _body(head, data)
    try:
        body = git.decoded(body, head.header(b"content-encoding").lower())
        if request.git[0] == scopes.LFS_BATCH:
            if is_whole:
                is_all = len(body) < limits.CHECKED_BYTES
                return replace(request, only_downloads=is_all and git.only_downloads(body)), None
        elif push := git.push(body):
            return replace(request, updates=push.updates), push
        if is_whole or len(data) >= limits.CHECKED_BYTES:
            most = limits.CHECKED_BYTES >> 20
            raise git.Unreadable(f"its list of changes is cut short, or is over {most} MiB")
    except git.Unreadable as error:
        return replace(request, unreadable=str(error)), None
    return None


def _body(head: Head, data: bytes) -> tuple[bytes, bool]:
    """By a parser of its own, so that the request can still be passed on from its start."""
    parser, parts = Head(head.data).parser, []
    if data:
        parser.receive_data(data)
    try:
        while isinstance(event := parser.next_event(), h11.Data):
            parts.append(event.data)
    except h11.ProtocolError:
        raise Malformed("its body is not well-formed") from None
    return b"".join(parts), isinstance(event, h11.EndOfMessage)
