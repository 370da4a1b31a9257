"""Puts the real value of a secret in place of its stand-in, in the headers of one request."""

import binascii
from collections.abc import Sequence
from functools import lru_cache

from goosepen.helpers.gate.config import Secret
from goosepen.helpers.gate.heads import Head, Headers
from goosepen.policy.hosts import Target

USED, UNSWAPPED, STRAY = "secret", "unswapped", "stray"  # kinds of event; see wire.py

_COMPRESSION = (b"accept-encoding", b"te", b"sec-websocket-extensions")
_UNRESERVED = b"-._~"


class Swap:
    """`private`: whether the connection is verified TLS, or stays on the loopback."""

    def __init__(
        self, secrets: Sequence[Secret], head: Head, target: Target, *, private: bool
    ) -> None:
        self._secrets, self._target = secrets, target
        # TRACE and TRACK ask for the request's headers back.
        self._may_swap = private and head.method.upper() not in (b"TRACE", b"TRACK")
        # Some servers let a header, such as X-HTTP-Method-Override, name another method.
        overrides = any(b"method" in name.lower() for name, _ in head.onward(target))
        self._reads = head.method in (b"GET", b"HEAD") and not overrides
        own = [secret for secret in secrets if secret.is_for(target)]
        values = {value for secret in own for value in (secret.value, *secret.earlier)}
        self.echoes = [form for value in values for form in _forms(value)]  # to be masked
        self.used: list[Secret] = []  # also those that have no value yet
        self.notices: set[tuple[str, str]] = set()  # what became of each stand-in, and its name
        self._swapped(head.path, may_swap=False)
        onward = head.onward(target)
        for secret in own if self._may_swap else ():
            if any(secret.stand_in in value for _, value in onward):
                self.used.append(secret)
            if not secret.value:  # nobody has signed in, and the server may not mind
                onward = [(name, value) for name, value in onward if secret.stand_in not in value]
        self.headers: Headers = [(name, self._header(value)) for name, value in onward]
        if own:  # nothing can be masked in a compressed response
            self.headers = [(n, v) for n, v in self.headers if n.lower() not in _COMPRESSION]
            self.headers.append((b"Accept-Encoding", b"identity"))

    def _header(self, value: bytes) -> bytes:
        scheme, _, encoded = value.partition(b" ")
        if scheme.lower() == b"basic" and (login := _decoded(encoded.strip())):
            if (real := self._swapped(login, self._may_swap)) != login:
                self.echoes.append(_encoded(real).rstrip(b"="))
                return scheme + b" " + _encoded(real)
        return self._swapped(value, self._may_swap)

    def _swapped(self, text: bytes, may_swap: bool) -> bytes:
        for secret in self._secrets:
            if secret.stand_in not in text:
                continue
            allowed = may_swap and (self._reads or not secret.reads_only)
            kind = STRAY if not secret.is_for(self._target) else USED if allowed else UNSWAPPED
            self.notices.add((kind, secret.name))
            if kind == USED:
                text = text.replace(secret.stand_in, secret.value)
        return text


def has_stand_in(headers: Headers, secret: Secret) -> bool:
    """Wherever a `Swap` would find it."""
    for _, value in headers:
        login = _decoded(value.partition(b" ")[2].strip()) or b""
        if secret.stand_in in value or secret.stand_in in login:
            return True
    return False


@lru_cache(maxsize=256)
def _forms(value: bytes) -> frozenset[bytes]:
    """Also in base64, since a server may quote the Basic login of an earlier request."""
    return frozenset(form for each in (value, *_in_base64(value)) for form in _quoted(each))


def _in_base64(value: bytes) -> list[bytes]:
    """At each of its three alignments, less the characters that it shares with its neighbours."""
    return [
        _encoded(bytes(shift) + value)[(8 * shift + 5) // 6 : 8 * (shift + len(value)) // 6]
        for shift in range(3)
    ]


def _quoted(value: bytes) -> set[bytes]:
    """As it is, and as servers commonly quote it: in JSON, and in a URL."""
    in_json = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    singly = (bytes([byte]) for byte in value)
    in_url = b"".join(c if c.isalnum() or c in _UNRESERVED else b"%%%02X" % c[0] for c in singly)
    return {value, in_json, in_json.replace(b"/", b"\\/"), in_url}


def _encoded(data: bytes) -> bytes:
    return binascii.b2a_base64(data, newline=False)


def _decoded(text: bytes) -> bytes | None:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except binascii.Error:
        return None
