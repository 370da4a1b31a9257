"""A remote server as a manifest, and as an entry that starts a program.

A secret's value stays in the client's config, as a variable, so the client goes on filling in its
own references and prompts.
"""

import re

from goosepen.base.errors import Refused
from goosepen.helpers.goose.document import table_at
from goosepen.plan.clients import servers
from goosepen.plan.clients.documents import Table
from goosepen.plan.clients.servers import Server
from goosepen.plan.extensions import remote
from goosepen.policy import hosts
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.urls import rule_for_url
from goosepen.tools.clients import routes

_SIGNS_IN = (
    *("oauth", "auth", "authProviderType", "scopes", "oauth_resource"),
    *("client_id", "client_secret_key"),
)
_CANNOT_FOLLOW = {
    "headersHelper": "a command makes its headers",
    "http_headers_helper": "a command makes its headers",
    "socket": "it is reached through a socket",
    "envFile": "its variables are in a file",
}
_OF_URL = (*servers.URL_KEYS, "headers")
_OF_CODEX = ("http_headers", "env_http_headers", "bearer_token_env_var")
_SCHEME = re.compile(r"(?:(?:bearer|basic|token) +)?", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{\s*(\w+)\s*\}|\$(\w+)")
_ANY_REFERENCE = re.compile(r"\$\{[^}]*\}?|\$\w+")
_BY_NAME = ("goose", "codex")  # these fill in headers, but not the values of variables
# A long word with a digit in it, or a UUID: a key or just an id, and nothing tells which.
MAY_BE_KEY = re.compile(
    r"(?<![a-z\d])(?:(?=[a-z]*+\d)[a-z\d]{16,}|[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12})",
    re.IGNORECASE | re.ASCII,
)


def converted(server: Server, name: str, *, named: bool) -> tuple[Manifest, Server]:
    """`named`: the user has asked for this very server."""
    _check(server)
    secrets = _Secrets(server, name)
    url = secrets.in_url(server.url or "")
    headers = {header: secrets.in_header(header, value) for header, value in server.headers.items()}
    if secrets.passed and server.config.project:
        raise Refused(f"it asks for your {secrets.passed[0]}; a project gets no manifest for that")
    if not (secrets.variables or secrets.passed or named or _is_local(url)):
        raise Refused(
            "it has no key, so it may sign in with OAuth, and the client's sign-in would not carry "
            "over. Give its name to `goosepen ext protect`, and then to `goosepen ext login`"
        )
    plain = remote.configured(name, url, headers, secrets.variables, _may_be_key)
    options = Options(server.config.path)
    manifest = remote.drafted(Manifest(options, url=plain.url, headers=plain.headers))
    entry = _entry(server, {**secrets.variables, **plain.variables}, secrets.passed)
    return manifest, servers.of_entry(server.config, server.keys, entry)


class _Secrets:
    """Puts ${NAME} in place of each secret, and of each of the client's own references."""

    def __init__(self, server: Server, name: str) -> None:
        self._server, self._name = server, name
        self._by_name = server.config.client in _BY_NAME
        self.variables: dict[str, str] = {}  # for the client to set
        self.passed: list[str] = []  # for it to look up

    def in_header(self, header: str, value: str) -> str:
        is_literal = table_at(self._server.entry, "http_headers").get(header) == value
        if self._by_name and not is_literal and _REFERENCE.search(value):
            return _REFERENCE.sub(self._pass, value)
        if "$" in value or remote.is_key(header, value):
            secret = _SCHEME.sub("", value, count=1)
            return value.removesuffix(secret) + self._set(header, secret)
        return value

    def in_url(self, url: str) -> str:
        if "$" in "/".join(url.split("/")[:3]):
            raise Refused("its host is a variable, and a manifest is for one host")
        if self._server.config.client == "goose":
            url = _REFERENCE.sub(self._pass, url)
        else:
            url = _ANY_REFERENCE.sub(lambda found: self._set("url", found[0]), url)
        lifted = remote.configured(self._name, url, {}, self.variables)
        self.variables |= lifted.variables
        return lifted.url or url

    def _pass(self, reference: re.Match[str]) -> str:
        self.passed.append(reference[1] or reference[2])
        return f"${{{self.passed[-1]}}}"

    def _set(self, label: str, value: str) -> str:
        """Named for this extension alone, so that no secret of the user's can answer to it."""
        variable = re.sub(r"[^A-Z0-9]", "_", f"MCP_{self._name}_{label}".upper())
        while self.variables.setdefault(variable, value) != value:
            variable += "_"
        return f"${{{variable}}}"


def _is_local(url: str) -> bool:
    try:
        rule = rule_for_url(url, "its URL")
    except hosts.BadHost as error:
        raise Refused(f"its URL: {error}") from None
    return rule is not None and hosts.is_loopback(rule.host)


def _may_be_key(label: str, value: str) -> bool:
    """A secret is masked in results, where the model may need an id."""
    return bool(MAY_BE_KEY.search(value)) and not label.lower().endswith(("id", "ref"))


def _check(server: Server) -> None:
    url = server.url or ""
    if server.transport == servers.SSE:
        raise Refused("it uses the old SSE transport; goosepen speaks streamable HTTP")
    if any(server.entry.get(key) or server.entry.get(key) == {} for key in _SIGNS_IN):
        raise Refused(
            "it has settings for OAuth, which goosepen does not read. Take them out, protect it by "
            "name, and pass them to `goosepen ext login`"
        )
    for key, reason in _CANNOT_FOLLOW.items():
        if server.entry.get(key):
            raise Refused(reason)
    if not url.lower().startswith(("https://", "http://")):
        raise Refused("its URL does not begin with http:// or https://")
    if any(not isinstance(server.entry.get(key, {}), dict) for key in ("env", "http_headers")):
        raise Refused("its variables or headers are not a table")


def _entry(server: Server, variables: dict[str, str], passed: list[str]) -> Table:
    """With no command yet, but with the place for one where the URL was."""
    entry: Table = {}
    for key, value in server.entry.items():
        if value == server.url and key in _OF_URL:
            entry[servers.program_key(server.config)] = ""
        elif key not in (*_OF_URL, *_OF_CODEX):
            entry[key] = "stdio" if key == "type" else value
    if variables:
        key = routes.variables_key(server)
        entry[key] = {**(entry.get(key) or {}), **variables}
    if missing := [name for name in passed if name not in (*server.variables, *server.passed)]:
        key = "env_vars" if server.config.client == "codex" else "env_keys"
        entry[key] = [*dict.fromkeys(missing), *(entry.get(key) or ())]
    return entry
