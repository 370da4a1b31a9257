"""A new sign-in: registration if there is no client yet, then the code grant with PKCE."""

import json
import socket
from typing import Any

from authlib.common.security import generate_token
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from goosepen.base import wire
from goosepen.helpers.logins import callback, discovery, tokens
from goosepen.helpers.logins.discovery import texts
from goosepen.helpers.logins.model import (
    BASIC,
    NO_SECRET,
    POST,
    Failed,
    Issuer,
    Login,
    Request,
    is_token,
)
from goosepen.helpers.logins.urls import CALLBACK_PATH, target_of
from goosepen.helpers.logins.web import Web

_OFFLINE = "offline_access"  # without this scope, a server that has it gives no refresh token
_GOOGLE = "https://accounts.google.com"  # which wants a parameter of its own for that
_GRANTS = ("authorization_code", "refresh_token")


class Attempt:
    def __init__(self, web: Web, line: wire.Channel) -> None:
        self._web, self._line = web, line

    def begin(self, request: Request) -> str:
        """Returns the URL for the browser. Every address is judged before anything is made."""
        found = discovery.discover(self._web, request)
        self._request, self._server = request, (server := found.server)
        page, token_url = (self._endpoint(name) for name in ("authorization", "token"))
        if "S256" not in texts(server, "code_challenge_methods_supported"):
            raise Failed(f"{target_of(page)} does not offer PKCE, which MCP requires")
        scopes = [*(request.scopes or found.scopes), *request.more_scopes]
        if scopes and _OFFLINE in texts(server, "scopes_supported"):
            scopes.append(_OFFLINE)
        self._scopes = tuple(dict.fromkeys(scopes))
        revocation = server.get("revocation_endpoint")
        earlier = request.earlier
        if earlier and earlier.token_url == token_url and not request.client_id:
            request = request.replace(client_id=earlier.client_id)
            self._request = request.replace(client_secret=earlier.client_secret)
        self._issuer = Issuer(token_url, *self._client()).replace(
            redirect=request.redirect if request.client_id else "",
            resource=found.resource,
            revocation_url=revocation if isinstance(revocation, str) else "",
            hosts=request.hosts,
        )
        self._state, self._verifier = generate_token(43), generate_token(64)
        is_google = server["issuer"] == _GOOGLE
        return prepare_grant_uri(
            page,
            self._issuer.client_id,
            "code",
            request.redirect,
            self._scopes,
            self._state,
            code_challenge=create_s256_code_challenge(self._verifier),
            code_challenge_method="S256",
            resource=found.resource,
            prompt="consent" if is_google or _OFFLINE in scopes else None,
            access_type="offline" if is_google else None,
        )

    def finish(self, listener: int) -> Login:
        with socket.socket(fileno=listener) as listening:
            answer = callback.wait_for(self._state, listening, self._line)
        # With RFC 9207, one server cannot pass off another's code, or its errors, as its own.
        promised = self._server.get("authorization_response_iss_parameter_supported") is True
        if (promised or "iss" in answer) and answer.get("iss") != self._server["issuer"]:
            raise Failed("the browser came back from another authorization server than it went to")
        if "error" in answer or not answer.get("code"):
            raise Failed(f"the server answered {tokens.in_words(answer) or 'with no code'}")
        given = (answer["code"], self._verifier, self._request.redirect)
        received = tokens.exchange(self._web, self._issuer, *given)
        return Login("", self._issuer, received, self._scopes)

    def _endpoint(self, name: str) -> str:
        if not isinstance(url := self._server.get(f"{name}_endpoint"), str):
            raise Failed(f"the authorization server names no {name} endpoint")
        self._web.check(url, self._request.hosts)
        return url

    def _client(self) -> tuple[str, str, str]:
        """Its id, its secret, and how to show that."""
        request = self._request
        offered = texts(self._server, "token_endpoint_auth_methods_supported")
        with_secret = POST if POST in offered and BASIC not in offered else BASIC
        if request.client_id:
            method = with_secret if request.client_secret else NO_SECRET
            return request.client_id, request.client_secret, method
        if not self._server.get("registration_endpoint"):
            raise Failed(
                "the server registers no clients, so make one there for the redirect URI"
                f" http://127.0.0.1:PORT{CALLBACK_PATH}, and pass --client-id and --port"
            )
        wanted = NO_SECRET if NO_SECRET in offered or not offered else with_secret
        made = self._register(wanted)
        identity, secret = made.get("client_id", ""), made.get("client_secret") or ""
        method = made.get("token_endpoint_auth_method") or wanted
        if not is_token(identity) or (secret and not is_token(secret)):
            raise Failed("the server registered goosepen with no usable client id")
        if secret and method == NO_SECRET and "token_endpoint_auth_method" not in made:
            method = with_secret
        if method not in (NO_SECRET, BASIC, POST):
            raise Failed("the server wants a kind of client login that goosepen does not have")
        return identity, secret, method if secret else NO_SECRET

    def _register(self, method: str) -> dict[str, Any]:
        """RFC 7591. A client that does not ask for the refresh grant may never get it."""
        about = {
            "client_name": "goosepen",
            "application_type": "native",
            "redirect_uris": [self._request.redirect],
            "grant_types": _GRANTS,
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
            **({"scope": " ".join(self._scopes)} if self._scopes else {}),
        }
        url, kind = self._endpoint("registration"), {"Content-Type": "application/json"}
        response = self._web.request(url, self._request.hosts, kind, json.dumps(about).encode())
        offered = texts(self._server, "grant_types_supported")
        if response.status == 400 and offered and _GRANTS[1] not in offered:
            about["grant_types"] = _GRANTS[:1]
            response = self._web.request(url, self._request.hosts, kind, json.dumps(about).encode())
        if response.status not in (200, 201):
            raise Failed(
                f"{tokens.complaint(response)} when asked to register goosepen; if you have a"
                " client there, pass --client-id"
            )
        return response.table
