"""Finds credentials that are not the user's, in a request to a host that has a secret.

With such a login a pen could put data into a stranger's account at a granted host. A credential is
the user's if it is a stand-in, if the user gave it to the pen in a variable, or if the host itself
handed it out, as a cookie or in a redirect, in answer to a request that had the user's secret.
"""

import binascii
import hashlib  # noqa: F401 - for `digest`, since a confined gate can import nothing
import re
import threading
from collections.abc import Collection, Iterable, Iterator

from goosepen.helpers.gate import limits, requests
from goosepen.helpers.gate.config import digest, words_of
from goosepen.helpers.gate.heads import Headers
from goosepen.policy.narrowing import READING
from goosepen.policy.scopes import Request

# Names are in lower case, with - between their words.
_CREDENTIAL = re.compile(
    r"(?:authorization|authentication|(?:api|access|secret|private|subscription|license)-?key"
    r"|(?:access|auth|api|private|oauth|bearer|job|deploy|security|session)-?token"
    r"|secret|password|passwd|credentials?)$"
)
# These name other things too, so only a long value counts.
_PERHAPS = re.compile(r"(?:key|token|auth|jwt|bearer)$")
_SOMETHING_ELSE = re.compile(
    r"idempoten|websocket|[cx]srf|page|next|continu|cursor|sync|cache|partition|routing|public"
    r"|request|client-?token|lock|(?:start|end|sort|row|project|issue|object)-?key"
)
_SIGNATURE = re.compile(r"(?:^sig|signature|^x-(?:amz|goog)-(?:credential|security-token))$")
_LIKE_A_KEY = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20}", re.ASCII)
_IN_SUBPROTOCOL = re.compile(r"key|token|bearer|auth", re.IGNORECASE)
_SCHEMES = frozenset(("bearer", "basic", "token", "bot", "key", "apikey", "api-key"))
_LONG, _LONGEST_WORD = 16, 256


class Credentials:
    """`own` has the digests of the words in the pen's variables."""

    def __init__(self, own: Collection[bytes]) -> None:
        self._own = frozenset(own)
        # By host and digest: whether it came in answer to a request with the user's secret.
        self._issued: dict[tuple[str, bytes], bool] = {}
        self._changing = threading.Lock()

    def foreign(
        self, host: str, request: Request, headers: Headers, stand_ins: Collection[str]
    ) -> str | None:
        """Where the request has someone else's credentials, in words that quote nothing."""
        for name, value in requests.fields(headers):
            if name == "cookie":
                if any(self._is_foreign_cookie(host, c, stand_ins) for c in _cookies(value)):
                    return "a cookie"
            elif name == "sec-websocket-protocol":
                for each in filter(_IN_SUBPROTOCOL.search, value.split(",")):
                    if self._has_key(value if each.isalpha() else each, stand_ins):
                        return "a header"
            elif name == "authorization" and request.git[0] and _is_only_a_name(value):
                continue
            elif _is_credential(name, value) and self._is_foreign(value, stand_ins):
                return "its Authorization header" if name == "authorization" else "a header"
        for name, value in requests.parameters(request.query):
            if _SIGNATURE.search(name):  # hosts hand out signed links for downloads
                counts = not request.methods <= READING
            else:
                counts = _is_credential(name, value)
            if counts and self._is_foreign(value, stand_ins):
                if not self._issued.get((host, digest(value))):
                    return "its query"
        return None

    def without_strange_cookies(self, host: str, headers: Headers) -> Headers:
        """One that the host set for a request without the secret may be a stranger's session."""
        kept = []
        for name, value in headers:
            if name.lower() != b"cookie":
                kept.append((name, value))
                continue
            cookies = _cookies(value.decode("latin-1"))
            if rest := [c for c in cookies if self._issued.get((host, digest(c)), True)]:
                kept.append((name, "; ".join(rest).encode("latin-1")))
        return kept

    def learn(self, host: str, response: Headers, *, had_secret: bool) -> None:
        with self._changing:
            for text in _handed_out(response):
                key = (host, digest(text))
                self._issued[key] = self._issued.pop(key, False) or had_secret
                if len(self._issued) > limits.ISSUED:
                    del self._issued[next(iter(self._issued))]

    def _is_foreign_cookie(self, host: str, cookie: str, stand_ins: Collection[str]) -> bool:
        if (host, digest(cookie)) in self._issued:
            return False
        name, value = requests.parameters(cookie.replace("&", "%26"))[0]
        counts = len(value) >= _LONG or "sess" in name or _is_credential(name, value)
        return counts and self._is_foreign(cookie.partition("=")[2], stand_ins)

    def _is_foreign(self, value: str, stand_ins: Collection[str]) -> bool:
        scheme, _, rest = value.strip().partition(" ")
        if scheme.lower() == "basic" and digest(rest.strip()) not in self._own:
            try:
                value = binascii.a2b_base64(rest.strip(), strict_mode=True).decode("latin-1")
            except ValueError:
                return True
            user, _, password = value.partition(":")
            if digest(password) in self._own and len(password) >= _LONG:
                return self._has_key(user, stand_ins)
        if any(stand_in in value for stand_in in stand_ins):  # beside a user's name, for instance
            return self._has_key(value, stand_ins)
        return any(word.lower() not in _SCHEMES for word in self._unknown(value))

    def _has_key(self, value: str, stand_ins: Iterable[str]) -> bool:
        for stand_in in stand_ins:
            value = value.replace(stand_in, " ")
        return any(len(w) > _LONGEST_WORD or _LIKE_A_KEY.search(w) for w in self._unknown(value))

    def _unknown(self, value: str) -> list[str]:
        return [word for word in words_of(value) if digest(word) not in self._own]


def _is_credential(name: str, value: str) -> bool:
    if _CREDENTIAL.search(name):
        return True
    return len(value) >= _LONG and bool(_PERHAPS.search(name)) and not _SOMETHING_ELSE.search(name)


def _is_only_a_name(header: str) -> bool:
    """git tries the user's name in a remote's URL with no password, before it looks for one."""
    try:
        login = binascii.a2b_base64(header.removeprefix("Basic "), strict_mode=True)
    except ValueError:
        return False
    return len(login) <= _LONG and login.endswith(b":") and login.count(b":") == 1


def _cookies(header: str) -> list[str]:
    return [cookie.strip() for cookie in header.split(";") if cookie.strip()]


def _handed_out(response: Headers) -> Iterator[str]:
    for name, value in requests.fields(response):
        if name == "set-cookie":
            yield value.partition(";")[0].strip()
        elif name == "location":
            yield from (each for _, each in requests.parameters(value.partition("?")[2]))
