"""From an MCP server's URL to its authorization server, as MCP's specification has it.

A request with no token should get a 401 that names the server's metadata (RFC 9728); if not, that
is looked for in its usual places. It names the authorization server, whose own metadata (RFC 8414,
or OpenID's) has the endpoints. Each document must be about what it was fetched for, or a server
could have the user sign in to another and then be sent that one's token. A server of 2025-03-26
has no such metadata, and is its own authorization server.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from goosepen.helpers.logins.model import Failed, Request
from goosepen.helpers.logins.urls import target_of
from goosepen.helpers.logins.web import Web

_PROBE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {}}).encode()
_FOR_PROBE = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_PARAMETER = re.compile(r'([\w-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))')
_RESOURCE, _SERVER = "oauth-protected-resource", "oauth-authorization-server"
_OPENID = "openid-configuration"


@dataclass(frozen=True)
class Found:
    resource: str
    scopes: list[str]  # that the server suggests
    server: dict[str, Any]  # the authorization server's metadata


def discover(web: Web, request: Request) -> Found:
    url, hosts = request.url, request.hosts
    probe = web.request(url, hosts, request.headers | _FOR_PROBE, _PROBE, head_only=True)
    challenge = parameters(probe.all("www-authenticate"))
    origin, path = _parts(url)
    places = [f"{origin}/.well-known/{_RESOURCE}{end}" for end in (path, "")]
    named = challenge.get("resource_metadata")
    about = _first(web, [named, *places] if named else places, hosts, "authorization_servers")
    scopes = challenge.get("scope", "").split()
    if about is None:
        if probe.status != 401:
            raise Failed(f"{probe.place} does not ask for one (it answered HTTP {probe.status})")
        return Found(origin + path, scopes, _own_server(web, origin, hosts))
    resource = about.get("resource")
    if not (isinstance(resource, str) and covers(resource, url)):
        raise Failed(f"the metadata of {probe.place} is for another server, or another path")
    if not (issuers := texts(about, "authorization_servers")):
        raise Failed(f"{probe.place} names no authorization server")
    server = _server(web, issuers[0], hosts)
    return Found(resource, scopes or texts(about, "scopes_supported"), server)


def parameters(challenges: Iterable[str]) -> dict[str, str]:
    """Of WWW-Authenticate. Only its Bearer challenge has those that are used here."""
    found = _PARAMETER.findall(", ".join(challenges))
    return {name.lower(): re.sub(r"\\(.)", r"\1", a) or b for name, a, b in reversed(found)}


def covers(resource: str, url: str) -> bool:
    """Whether a token for `resource` is meant for `url`."""
    try:
        same = target_of(resource) == target_of(url) and resource[:5] == url[:5]
    except Failed:
        return False
    return same and f"{_parts(url)[1]}/".startswith(f"{_parts(resource)[1]}/")


def texts(table: dict[str, Any], key: str) -> list[str]:
    found = table.get(key)
    return [each for each in found if isinstance(each, str)] if isinstance(found, list) else []


def _server(web: Web, issuer: str, hosts: tuple[str, ...]) -> dict[str, Any]:
    place = target_of(issuer)
    origin, path = _parts(issuer)
    places = [f"{origin}/.well-known/{name}{path}" for name in (_SERVER, _OPENID)]
    found = _first(web, [*places, f"{origin}{path}/.well-known/{_OPENID}"], hosts, "issuer")
    if found is None:
        raise Failed(f"the authorization server {place} has no metadata")
    if str(found["issuer"]).removesuffix("/") != issuer.removesuffix("/"):
        raise Failed(f"the metadata of the authorization server {place} is for another issuer")
    return found


def _own_server(web: Web, origin: str, hosts: tuple[str, ...]) -> dict[str, Any]:
    places = [f"{origin}/.well-known/{name}" for name in (_SERVER, _OPENID)]
    usual = {
        "issuer": origin,
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],
    }
    found = _first(web, places, hosts, "issuer") or usual
    issuer = str(found["issuer"])
    # Under another's name, it could pair that one's page with a token endpoint of its own.
    return found if _parts(issuer)[0] == origin else _server(web, issuer, hosts)


def _first(web: Web, urls: list[str], hosts: tuple[str, ...], key: str) -> dict[str, Any] | None:
    """The first document that has `key`. A server in trouble is not taken for one with none."""
    trouble = None
    for url in dict.fromkeys(urls):
        response = web.request(url, hosts, {})
        if response.status == 200 and key in response.table:
            return response.table
        if response.status >= 500 or response.status == 429:
            trouble = Failed(f"{response.place} answered HTTP {response.status}; try again later")
    if trouble:
        raise trouble
    return None


def _parts(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
