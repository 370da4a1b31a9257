"""HTTP for signing in. A server chooses most of these URLs, so each gets the gate's checks.

Any public address may be reached, over TLS. Any other has to be granted by the user, and is judged
after its name has been looked up. Plain HTTP is only for the loopback.
"""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

import h11

from goosepen.base.version import __version__
from goosepen.helpers.gate import addresses, limits, pem
from goosepen.helpers.gate.config import Config
from goosepen.helpers.gate.refusal import Forbidden, Refusal
from goosepen.helpers.gate.shell.control import Control
from goosepen.helpers.gate.shell.links import Links
from goosepen.helpers.gate.shell.lookup import Resolver
from goosepen.helpers.gate.shell.stream import READ, Stream, wait
from goosepen.helpers.gate.shell.tls import Tls
from goosepen.helpers.logins.model import Failed, Route
from goosepen.helpers.logins.urls import target_of
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule, Target

SECONDS = 30.0  # for a request and its whole answer
BODY_BYTES = 256 << 10
REDIRECTS = 3
_ORIGIN = "--allow-host"


@dataclass(frozen=True, repr=False)
class Response:
    place: str  # all of the URL that is ever shown
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    def all(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    @property
    def table(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object."""
        try:
            found = json.loads(self.body.decode().removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}


class _Unheard(Control):
    """The client has no journal, and asks nobody."""

    def __init__(self) -> None:
        self.granted = ()

    def tell(self, kind: str, target: Target | None = None, **fields: str | int | None) -> None:
        pass


class Web:
    def __init__(self, route: Route) -> None:
        trusted = pem.in_files(route.authority_files)
        self._tls = Tls(lambda: trusted, None)
        self._upstream, self._ceiling = route.upstream, route.ceiling

    def check(self, url: str, granted: Iterable[str]) -> None:
        """For a URL that the browser is to open."""
        rules = _rules(target := target_of(url), granted)
        try:
            if self._ceiling and not self._ceiling.reaches(target):
                raise Forbidden(self._ceiling.forbids, target)
            if not hosts.granting(target, rules):
                raise Refusal(hosts.why_not(target, rules), target, target.flag)
            addresses.permitted(target, Resolver().find(target.host), rules)
        except Refusal as refusal:
            raise _failed(target, refusal) from None

    def request(
        self,
        url: str,
        granted: Iterable[str],
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        head_only: bool = False,
    ) -> Response:
        """A GET if there is no body. A POST is never redirected to another server."""
        for _ in range(REDIRECTS + 1):
            response = self._once(url, granted, headers, body, head_only)
            followed = (301, 302, 303, 307, 308) if body is None else (307, 308)
            if response.status not in followed or not response.all("location"):
                return response
            before, url = url, urljoin(url, response.all("location")[0])
            if body is not None and urlsplit(url)[:2] != urlsplit(before)[:2]:
                raise Failed(f"{response.place} redirected the request to another server")
        raise Failed(f"{response.place} redirected more than {REDIRECTS} times")

    def _once(
        self,
        url: str,
        granted: Iterable[str],
        headers: Mapping[str, str],
        body: bytes | None,
        head_only: bool,
    ) -> Response:
        target, parts = target_of(url), urlsplit(url)
        config = Config(_rules(target, granted), 0, upstream=self._upstream, ceiling=self._ceiling)
        links = Links(config, _Unheard(), self._tls)
        sent = {"host": parts.netloc, "user-agent": f"goosepen/{__version__}"}
        sent |= {"accept": "application/json", "connection": "close"}
        sent |= {name.lower(): value for name, value in headers.items()}
        if body is not None:
            sent["content-length"] = str(len(body))
        path = f"{parts.path or '/'}{'?' if parts.query else ''}{parts.query}"
        try:
            link = links.open(target)
            try:
                if parts.scheme == "https":
                    links.secure(link)
                method = "GET" if body is None else "POST"
                request = h11.Request(method=method, target=path, headers=[*sent.items()])
                return _exchange(link.stream, parts.netloc, request, body or b"", head_only)
            finally:
                links.close(link)
        except Refusal as refusal:
            raise _failed(target, refusal) from None
        except (OSError, h11.ProtocolError):
            raise Failed(f"{parts.netloc} broke off its answer, or did not speak HTTP") from None


def _rules(target: Target, granted: Iterable[str]) -> tuple[HostRule, ...]:
    own = [hosts.parse(text, _ORIGIN) for text in granted]
    return (*own, HostRule(hosts.ANY_PUBLIC, target.port, _ORIGIN))


def _failed(target: Target, refusal: Refusal) -> Failed:
    if isinstance(refusal, Forbidden):
        return Failed(f"refused {target}: {refusal.reason}")
    if not refusal.flag:
        return Failed(f"could not reach {target}: {refusal.reason}")
    why = refusal.reason if refusal.reason.startswith("it leads") else "it is not a public address"
    return Failed(f"refused {target}, as {why}; if you trust it, sign in with {refusal.flag}")


def _exchange(
    stream: Stream, place: str, request: h11.Request, body: bytes, head_only: bool
) -> Response:
    deadline, parser = time.monotonic() + SECONDS, h11.Connection(h11.CLIENT, limits.HEAD_BYTES)
    events = (request, h11.Data(body), h11.EndOfMessage())
    stream.write(b"".join(parser.send(event) or b"" for event in events), deadline)
    status, headers, content = 0, [], bytearray()
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if (left := deadline - time.monotonic()) <= 0:
            raise Failed(f"{place} gave no whole answer in {SECONDS:g} s")
        if isinstance(event, h11.Response):
            status = event.status_code
            headers = [(name.decode(), text.decode("latin-1")) for name, text in event.headers]
            if head_only:
                break
        elif isinstance(event, h11.Data):
            content += event.data
            if len(content) > BODY_BYTES:
                raise Failed(f"{place} answered with more than {BODY_BYTES >> 10} KiB")
        elif event is h11.NEED_DATA:
            if (data := stream.receive()) is None:
                wait([(stream.fd, READ)], left)
            else:
                parser.receive_data(data)
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionError
    return Response(place, status, headers, bytes(content))
