"""A remote extension's OAuth sign-in: where it is kept, which URL it is for, and its state."""

import hashlib
import json
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.base.messages import quoted
from goosepen.base.paths import entries, follow
from goosepen.helpers.logins import store
from goosepen.plan.extensions import shelf
from goosepen.plan.extensions.configured import Configured, OAuth
from goosepen.policy.folders import Folders
from goosepen.policy.hosts import Kept

SECRET = "MCP_SIGN_IN"  # the variable in which the relay has the token's stand-in
SIGNED_IN, EXPIRED, SIGNED_OUT = "signed in", "expired", "signed out"
WANTED, OTHER_URL, UNREADABLE = "wanted", "for another URL", "unreadable"
_LONGEST_NOTE = 64 << 10


def folder_of(name: str, folders: Folders) -> str:
    """A client may know an extension by a name that no file could have."""
    return f"{follow(folders.own_data)[0]}/logins/{name if shelf.is_name(name) else _hashed(name)}"


def names(folders: Folders) -> list[str]:
    return sorted(entry.name for entry in entries(f"{folders.own_data}/logins"))


def audience(url: str) -> str:
    """A query does not count. It is hashed, since the path may hold a key."""
    return _hashed(re.split("[?#]", url.strip())[0].rstrip("/"))


def command(name: str) -> str:
    return f"goosepen ext login {quoted(name)}"


def kept(name: str, url: str, written: str, client: OAuth, folders: Folders) -> Kept:
    """`written` is the URL with ${NAME} for each secret.

    The note is how `ext login` learns of a server that only a recipe or a flag has named. It names
    no secret: the project that wrote the recipe would then choose which one is sent to it.
    """
    note = {"version": 1, "url": written, "client_id": client.client_id, "scopes": client.scopes}
    advice = f"run `{command(name)}` outside the sandbox"
    return Kept(folder_of(name, folders), audience(url), advice, json.dumps(note))


def wanted(name: str, folders: Folders) -> Configured | None:
    """The server that last asked a session for a sign-in under this name."""
    try:
        data = read_if_possible(store.note_path(folder_of(name, folders)), _LONGEST_NOTE)
        note = json.loads(data or b"")
        client = OAuth(str(note["client_id"]), scopes=tuple(map(str, note["scopes"])))
        return Configured((), url=str(note["url"]), oauth=client)
    except (ValueError, LookupError, TypeError):
        return None


@dataclass(frozen=True)
class Status:
    state: str
    detail: str = ""
    issuer: str | None = None  # its host
    scopes: tuple[str, ...] = ()
    renews: bool = False
    expires: str | None = None  # the present access token

    def as_data(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "detail"}

    def __str__(self) -> str:
        return f"sign-in: {self.state}{self.detail}"


def status(name: str, written: str | None, folders: Folders) -> Status | None:
    """None if nothing has been heard of a sign-in. `written` is the extension's URL, if known."""
    folder, again = folder_of(name, folders), f"; run `{command(name)}`"
    try:
        login = store.read(folder)
    except Refused as error:
        return Status(UNREADABLE, f": {error}")
    if login is None:
        if os.path.lexists(store.path(folder)):
            return Status(SIGNED_OUT, again)
        return Status(WANTED, f" by the server{again}") if wanted(name, folders) else None
    if written and "${" not in written.partition("?")[0] and audience(written) != login.audience:
        return Status(OTHER_URL, again)
    tokens, issuer = login.tokens, urlsplit(login.issuer.token_url).netloc
    ends = datetime.fromtimestamp(int(tokens.expires), UTC) if tokens.expires else None
    state, detail = SIGNED_IN, f" at {issuer}"
    if tokens.refresh:
        detail += ", and renewed as needed"
        detail += f"; the last renewal failed: {login.trouble}" if login.trouble else ""
    elif login.trouble:
        state, detail = EXPIRED, f", since {login.trouble}{again}"
    elif ends and tokens.expires < time.time():
        state, detail = EXPIRED, again
    elif ends:
        detail += f" until {ends.astimezone():%Y-%m-%d %H:%M}; the server gave no way to renew it"
    return Status(
        state,
        detail,
        issuer,
        login.scopes,
        bool(tokens.refresh),
        ends.isoformat() if ends else None,
    )


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
