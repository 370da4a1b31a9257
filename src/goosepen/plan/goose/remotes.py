"""Goose's remote extensions: what their pens need of an entry, and the logins that Goose keeps."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.helpers.goose.document import Table, table_at, text_at
from goosepen.plan.extensions import shelf
from goosepen.plan.goose import extensions, vault
from goosepen.policy.folders import Folders

OPTION = "--with-streamable-http-extension"
_STORED_AS = "oauth_creds_{}"  # among Goose's secrets, by the extension's name
_LEAST_LIFE = 30  # seconds; with less, Goose renews a token
_MAY_BE_KEY = re.compile(r"[^/]{16,}")  # in a path
_URL = re.compile(r"\w+://(?:[^/?#]*@)?([^/?#]*)([^?#]*)")


@dataclass(frozen=True)
class Login:
    token: str | None = None  # None: it has run out

    def __repr__(self) -> str:
        return "<Login>"


def key_of(name: str) -> str:
    """The key that Goose's config has for an extension of this name."""
    return re.sub(r"[^a-z0-9_-]", "_", "".join(name.split()).lower())


def in_options(words: Sequence[str]) -> list[tuple[slice, str, Table]]:
    """Where each OPTION is among the words, a name for it that holds no key, and its entry."""
    found = []
    for place, word in enumerate(words[: words.index("--")] if "--" in words else words):
        option, equals, value = word.partition("=")
        where = slice(place, place + (1 if equals else 2))
        url = "".join((value if equals else "".join(words[where][1:])).split()[:1])
        if option == OPTION and (parts := _URL.match(url)):
            paths = (parts[2], _MAY_BE_KEY.sub(_hashed, parts[2]))
            own, name = (key_of(parts[1] + path.rstrip("/")) for path in paths)
            entry = {"type": "streamable_http", "name": own, "uri": url}
            found.append((where, name.ljust(2, "_"), entry))
    return found


def _hashed(part: re.Match[str]) -> str:
    return hashlib.sha256(part[0].encode(errors="replace")).hexdigest()[:8]


def logins(entries: Iterable[Table], config_folder: str, uses_keyring: bool) -> dict[str, Login]:
    """What Goose has stored from OAuth for those that have no login in a header, by their names."""
    names = {
        text_at(entry, "name")
        for entry in entries
        if extensions.is_remote(entry) and not _has_login(table_at(entry, "headers"))
    }
    stored = vault.look_up([*map(_STORED_AS.format, names)], config_folder, uses_keyring)
    found = {name: stored.get(_STORED_AS.format(name)) for name in names}
    return {name: _login(text) for name, text in found.items() if text}


def _has_login(headers: Iterable[str]) -> bool:
    return "authorization" in map(str.lower, headers)


def _login(text: str) -> Login:
    """Only the access token is taken. Renewing it retires what Goose has stored."""
    try:
        stored = json.loads(text)
        answer = stored["token_response"]
        token, since = answer["access_token"], stored.get("token_received_at")
        life = answer.get("expires_in")
        ends = None if since is None or life is None else float(since) + float(life)
        usable = re.fullmatch("[!-~]+", token) and not (ends and ends < time.time() + _LEAST_LIFE)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Login()
    return Login(token) if usable else Login()


def obstacle(name: str, entry: Table, login: Login | None, folders: Folders) -> str | None:
    """Why a pen of its own could not reach it, where Goose might."""
    if text_at(entry, "socket"):
        return "it is behind a unix socket"
    if _has_login(table_at(entry, "headers")):
        return None
    if login and not login.token:
        why = "its OAuth sign-in has run out (start Goose once with --sandbox=false to renew it)"
    elif text_at(entry, "client_id") and not login:
        why = "it has no OAuth sign-in yet (start Goose once with --sandbox=false to make one)"
    else:
        return None
    try:
        return None if _has_login(shelf.load(name, folders)[0].headers) else why
    except Refused:
        return why


def signed_in(entry: Table, login: Login | None) -> Table:
    headers = table_at(entry, "headers")
    if not (login and login.token) or _has_login(headers):
        return entry
    return entry | {"headers": headers | {"Authorization": f"Bearer {login.token}"}}
