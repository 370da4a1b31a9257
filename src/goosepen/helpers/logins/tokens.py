"""The token endpoint (RFC 6749), and revocation (RFC 7009). Authlib words the requests."""

import json
import math
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from authlib.oauth2.rfc7009.parameters import prepare_revoke_token_request

from goosepen.helpers.logins.model import Ended, Failed, Issuer, Tokens, is_token
from goosepen.helpers.logins.web import Response, Web

# The last is GitHub's, which it sends with status 200.
_FINAL = ("invalid_grant", "invalid_client", "unauthorized_client", "bad_refresh_token")
_LONGEST_QUOTE = 200
_LONGEST_LIFE = 10 * 365 * 86400


def exchange(web: Web, issuer: Issuer, code: str, verifier: str, redirect: str) -> Tokens:
    more = {"code": code, "code_verifier": verifier, "resource": issuer.resource}
    form = prepare_token_request("authorization_code", "", redirect, **more)
    return _tokens(web, issuer, form, (code, verifier))


def refresh(web: Web, issuer: Issuer, token: str, as_json: bool = False) -> Tokens:
    form = prepare_token_request("refresh_token", refresh_token=token, resource=issuer.resource)
    return _tokens(web, issuer, form, (token,), as_json)


def revoke(web: Web, issuer: Issuer, tokens: Tokens) -> None:
    for kind, token in (("refresh_token", tokens.refresh), ("access_token", tokens.access)):
        if token:
            form = prepare_revoke_token_request(token, kind)[0]
            response = _post(web, issuer, issuer.revocation_url, form)
            # A server has to revoke refresh tokens, and need not know how for others.
            if response.status >= 300 and token == (tokens.refresh or tokens.access):
                raise Failed(complaint(response, (token, issuer.client_secret)))


def complaint(response: Response, secrets: Iterable[str] = ()) -> str:
    said = in_words(response.table, secrets)
    return f"{response.place} answered {said or f'HTTP {response.status}'}"


def in_words(answer: dict[str, Any], secrets: Iterable[str] = ()) -> str:
    """An OAuth error, on one short line."""
    error, about = answer.get("error"), answer.get("error_description")
    if not isinstance(error, str):
        return ""
    text = f"{error} ({about})" if isinstance(about, str) and about else error
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return " ".join(text.split())[:_LONGEST_QUOTE]


def _post(web: Web, issuer: Issuer, url: str, form: str, as_json: bool = False) -> Response:
    client = ClientAuth(issuer.client_id, issuer.client_secret, issuer.method)
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    _, headers, form = client.prepare("POST", url, kind, form)
    if as_json:
        headers, form = {"Content-Type": "application/json"}, json.dumps(dict(parse_qsl(form)))
    return web.request(url, issuer.hosts, headers, form.encode())


def _tokens(
    web: Web, issuer: Issuer, form: str, secrets: tuple[str, ...], as_json: bool = False
) -> Tokens:
    now = time.time()
    response = _post(web, issuer, issuer.token_url, form, as_json)
    answer = response.table
    if response.status != 200 or answer.get("error"):
        is_final = response.status in (200, 400, 401, 403) and answer.get("error") in _FINAL
        why = complaint(response, (*secrets, issuer.client_secret))
        raise Ended(why) if is_final else Failed(why)
    access, later = answer.get("access_token", ""), answer.get("refresh_token") or ""
    if not is_token(access) or (later and not is_token(later)):
        raise Failed(f"{response.place} answered with no usable token")
    if str(answer.get("token_type")).lower() == "dpop":
        raise Failed(f"{response.place} gave a DPoP token, and goosepen sends only bearer tokens")
    life = _seconds(answer.get("expires_in"))
    return Tokens(access, later, now, now + life if life else 0)


def _seconds(value: Any) -> float:
    """Some servers write it as a string, and some write 0 for "never"."""
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0
    return min(seconds, _LONGEST_LIFE) if math.isfinite(seconds) and seconds >= 1 else 0
