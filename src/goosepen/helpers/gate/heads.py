"""The head of an HTTP/1 request: read strictly, checked, and written anew."""

import re

import h11

from goosepen.helpers.gate import addresses, git, limits
from goosepen.helpers.gate.refusal import Malformed, Refusal, RefusedPush, TooLarge
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

Headers = list[tuple[bytes, bytes]]

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

_END = re.compile(rb"\n\r?\n")
# h11 lets these through, and servers disagree on them: a bare LF or CR, a folded line, controls.
_AMBIGUOUS = re.compile(rb"(?<!\r)\n|\r(?!\n)|\n[ \t]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_URL = re.compile(r"(https?|wss?)://([^/?#]*)(.*)", re.IGNORECASE)
_FOR_THIS_HOP = (b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection")
# After one of these the pen could name another host, out of the gate's sight.
_UPGRADES_TO_HTTP = re.compile(rb"h2|http|tls", re.IGNORECASE)


def length(data: bytes) -> int | None:
    """Of the head that `data` starts with. None until all of it is there."""
    if end := _END.search(data, 0, limits.HEAD_BYTES):
        return end.end()
    if len(data) >= limits.HEAD_BYTES:
        raise TooLarge(f"its head is over {limits.HEAD_BYTES // 1024} KiB")
    return None


def request_length(data: bytes) -> int | None:
    if data and not data[:1].isalpha():
        raise Malformed("it is not HTTP/1; ports 80 and 443 carry only that, TLS and SSH")
    return length(data)


class Head:
    """A request's head, and the parser that its body is to follow it into."""

    def __init__(self, data: bytes) -> None:
        if _AMBIGUOUS.search(data):
            raise Malformed("its head has a folded line, a control character or a bare line end")
        if data.count(b"\n") - 2 > limits.HEADERS:
            raise TooLarge(f"it has over {limits.HEADERS} headers")
        self.data = data
        self.parser = h11.Connection(h11.SERVER, limits.HEAD_BYTES)
        self.parser.receive_data(data if data.isascii() else _with_ascii_target(data))
        try:
            request = self.parser.next_event()
        except h11.RemoteProtocolError:  # its message quotes the request
            request = None
        if not isinstance(request, h11.Request) or request.http_version not in (b"1.0", b"1.1"):
            raise Malformed("it is not a well-formed HTTP/1 request")
        self._request, self._fields = request, dict(request.headers)
        if b"transfer-encoding" in self._fields:
            if b"content-length" in self._fields or request.http_version == b"1.0":
                raise Malformed("the length of its body is ambiguous")
        self.method = request.method
        self.wants_tls = False  # by the scheme of its URL
        self.is_connect = self.method.upper() == b"CONNECT"
        try:
            self.target, self.path = self._read_target(request.target.decode())
            if self.target:
                self.target = Target(addresses.meant(self.target.host), self.target.port)
            host = self._fields.get(b"host")
            named = None if host is None else hosts.split(host.decode("latin-1"))
            self._host = None if named is None else (hosts.canonical(named[0]), named[1])
        except hosts.BadHost as error:
            raise Malformed(str(error)) from None

    @property
    def host_name(self) -> str | None:
        """In its Host header."""
        return self._host[0] if self._host else None

    def header(self, name: bytes) -> bytes:
        """Every value that it has for a name in lower case."""
        return b", ".join(value for each, value in self._request.headers if each == name)

    def _read_target(self, text: str) -> tuple[Target | None, bytes]:
        if self.is_connect:
            return hosts.parse_target(text), b""
        if text.startswith("/") or (text == "*" and self.method == b"OPTIONS"):
            return None, text.encode()
        if not (url := _URL.fullmatch(text)):
            raise Malformed("its target is neither a path nor an http:// URL")
        self.wants_tls = url[1].lower() in ("https", "wss")
        target = hosts.parse_target(url[2], 443 if self.wants_tls else 80)
        return target, ("/" + url[3].removeprefix("/")).encode()

    def check_host(self, target: Target) -> None:
        """Refuse unless each host that this request names is `target`."""
        named = [self._host] if self._host else []
        named += [(self.target.host, self.target.port)] if self.target else []
        for host, port in named:
            same = hosts.same_host(addresses.meant(host), target.host)
            if not same or port not in (None, target.port):
                raise Refusal(f"the request names {hosts.join(host, port)}, another host", target)

    def onward(self, target: Target) -> Headers:
        """The headers to send on."""
        upgrade = self._fields.get(b"upgrade")
        upgrading = upgrade is not None and not _UPGRADES_TO_HTTP.search(upgrade)
        dropped = (*_FOR_THIS_HOP, b"upgrade", b"http2-settings")
        headers = [(n, v) for n, v in self._request.headers.raw_items() if n.lower() not in dropped]
        if self._host is None:
            headers.insert(0, (b"Host", authority(target)))
        if upgrade and upgrading:
            headers += [(b"Connection", b"Upgrade"), (b"Upgrade", upgrade)]
        elif self._fields.get(b"connection", b"").lower() == b"close":
            headers.append((b"Connection", b"close"))
        return headers


def _with_ascii_target(head: bytes) -> bytes:
    """curl sends a query's bytes as they were typed, which servers take and h11 does not."""
    line, ending, headers = head.partition(b"\r\n")
    method, space, rest = line.partition(b" ")
    rest = _NOT_ASCII.sub(lambda found: b"%%%02X" % found[0][0], rest)
    return method + space + rest + ending + headers


def authority(target: Target) -> bytes:
    return hosts.join(target.host, None if target.port == 80 else target.port).encode()


def answer(refusal: Refusal) -> bytes:
    """The reason is in the status line too: of a failed CONNECT, clients show no more."""
    text = str(refusal)
    if isinstance(refusal, RefusedPush):
        return git.rejection(refusal.push, text)
    return (
        f"HTTP/1.1 {refusal.status} {text}\r\nContent-Type: text/plain\r\n"
        f"Content-Length: {len(text) + 1}\r\nConnection: close\r\n\r\n{text}\n"
    ).encode()
