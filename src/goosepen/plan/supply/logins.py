"""The user's logins for private registries and repositories.

No pen gets one. Its settings name a variable, the variable holds a stand-in, and the gate puts the
login in its place on the way to that one host. A package's code can use the stand-in while it is
installed, so for a registry the gate does that only in requests that read.
"""

import base64
import netrc
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from goosepen.policy.hosts import BadHost, SecretRule
from goosepen.policy.presets.user import User
from goosepen.policy.urls import rule_for_url

_NO_PASSWORD = ("", "x-oauth-basic")  # the user's name is then the token


@dataclass(frozen=True)
class Login:
    rule: SecretRule
    value: str = field(repr=False)


class Logins:
    """Writes settings for one pen, and keeps the logins that they refer to."""

    def __init__(self, user: User, *, reads_only: bool = True) -> None:
        self._user, self._reads_only = user, reads_only
        self.used: tuple[Login, ...] = ()

    def in_url(self, url: str, index_name: str = "") -> str:
        """`url`, with a reference in place of its login if the user has one for it."""
        plain = without_login(url)
        if not plain.startswith(("http://", "https://")):
            return plain
        found = _of_url(url) or self._of_uv(index_name) or self._of_netrc(plain)
        if not found:
            return plain
        name, password = found
        if password in _NO_PASSWORD:
            login = f"{self._reference(name, plain)}:{password}"
        else:
            login = f"{quote(name, safe='')}:{self._reference(password, plain)}"
        return plain.replace("://", f"://{login}@", 1)

    def of_npm(self, url: str, settings: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """npm's keys for the host of the registry at `url`, each with a reference as its value."""
        plain = without_login(url)
        place = "//" + plain.partition("://")[2].rstrip("/") + "/"
        host = "/".join(place.split("/")[:3]) + "/"
        if found := _of_url(url):
            yield f"{place}:_auth", self._reference(_basic(*found), plain)
        for key, value in settings.items():
            where, _, kind = key.rpartition(":")
            if not (f"{where}/".startswith(host) and value):
                continue
            if kind.lower() == "_authtoken":
                yield f"{where}:_authToken", self._reference(value, plain)
            elif kind == "_auth":
                yield key, self._reference(value, plain)
            elif kind == "_password" and (name := settings.get(f"{where}:username")):
                try:
                    password = base64.b64decode(f"{value}==").decode()
                except ValueError:
                    raise self._user.refusal(f"npm's {key} is not in base64") from None
                yield f"{where}:_auth", self._reference(_basic(name, password), plain)

    def _reference(self, value: str, url: str) -> str:
        try:
            host = rule_for_url(url, "a registry's login")
        except BadHost:
            host = None
        if host is None:
            raise self._user.refusal("a registry with a login needs an http or https URL")
        rule = SecretRule(
            f"LOGIN_{len(self.used) + 1}", host, host.origin, reads_only=self._reads_only
        )
        self.used += (Login(rule, value),)
        return f"${{{rule.name}}}"

    def _of_uv(self, index_name: str) -> tuple[str, str] | None:
        start = "UV_INDEX_" + re.sub("[^A-Z0-9]", "_", index_name.upper())
        name, password = (self._user.variable(f"{start}_{e}") for e in ("USERNAME", "PASSWORD"))
        return (name, password) if index_name and (name or password) else None

    def _of_netrc(self, url: str) -> tuple[str, str] | None:
        """Only an entry for that very host counts: `default` would go to any stranger's."""
        text = self._user.text(self._user.variable("NETRC") or "~/.netrc")
        if not text:
            return None
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:  # it parses only files
            copy.write(re.sub(r"(?m)^[ \t]*#.*", "", text))  # it fails at some comments
            copy.flush()
            try:
                entry = netrc.netrc(copy.name).hosts.get(urlsplit(url).hostname or "")
            except netrc.NetrcParseError:  # pip and uv pass over such a file too
                return None
        return (entry[0], entry[2] or "") if entry and (entry[0] or entry[2]) else None


def without_login(url: str) -> str:
    scheme, slashes, rest = url.strip().partition("://")
    if not slashes:
        return url
    authority, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"


def _of_url(url: str) -> tuple[str, str] | None:
    login = url.partition("://")[2].partition("/")[0].rpartition("@")[0]
    name, _, password = login.partition(":")
    return (unquote(name), unquote(password)) if name or password else None


def _basic(name: str, password: str) -> str:
    return base64.b64encode(f"{name}:{password}".encode()).decode()
