"""A sign-in that an agent keeps in a JSON file of its own.

The file is read for each request, since the agent may renew the sign-in outside a pen. A renewal
changes only the tokens and their expiry. What else is known of it lasts as long as this process.
"""

import base64
import json
import os
import re
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, read_if_possible, write_atomically
from goosepen.base.paths import entries
from goosepen.helpers.logins.model import Failed, Issuer, Login, Tokens, is_token
from goosepen.policy.hosts import LoginFile

_MAX_BYTES, _MAX_SCRIPT_BYTES = 1 << 20, 64 << 20
_FAR_FUTURE = 1e11  # in seconds
_DAMAGED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class AgentFile:
    def __init__(self, file: LoginFile, audience: str) -> None:
        self._file, self._audience = file, audience
        self._known: tuple[Tokens, Login] | None = None  # as on disk, and all that is known

    def read(self) -> Login | None:
        tokens = self._tokens(self._load()[1])
        if tokens is None:
            return None
        if self._known and self._known[0] == tokens:
            return self._known[1]
        return Login(self._audience, Issuer(self._file.token_url, self._file.client_id), tokens)

    def write(self, login: Login) -> None:
        """A refresh token that has ended stays in the file, for the agent to deal with."""
        file, new = self._file, login.tokens
        document, table = self._load()
        if self._tokens(table) is None:
            return  # the user has signed out
        if new.received:
            table |= {file.access: new.access, file.refresh: new.refresh or table[file.refresh]}
            if file.expires:
                table[file.expires] = int(new.expires * 1000) or None
        try:
            write_atomically(file.path, json.dumps(document, indent=2).encode())
        except OSError as error:
            raise Refused(f"cannot store the sign-in: {reason(error)}") from None
        stored = self._tokens(table)
        self._known = (stored, login) if stored else None

    def _load(self) -> tuple[Any, dict[str, Any]]:
        try:
            document = table = json.loads(read_bounded(self._file.path, _MAX_BYTES))
            for key in self._file.table:
                table = table.get(key) or {}
            return document, table if isinstance(table, dict) else {}
        except FileNotFoundError:
            return {}, {}
        except OSError as error:
            raise Refused(f"cannot read the sign-in: {reason(error)}") from None
        except _DAMAGED:
            raise Refused(f"{self._file.path} is damaged; sign in again") from None

    def _tokens(self, table: dict[str, Any]) -> Tokens | None:
        access, refresh = table.get(self._file.access, ""), table.get(self._file.refresh, "")
        if not is_token(access):
            return None
        try:
            if self._file.expires:
                expires = float(table[self._file.expires] / 1000)
            else:
                claims = base64.urlsafe_b64decode(access.split(".")[1] + "==")
                expires = float(json.loads(claims)["exp"])
        except (*_DAMAGED, OverflowError):
            expires = 0  # it is renewed when a server refuses it
        expires = expires if 0 < expires < _FAR_FUTURE else 0
        return Tokens(access, refresh if is_token(refresh) else "", expires=expires)


def client_secret(file: LoginFile) -> str:
    """That of an installed application, which is the same for all its users."""
    for entry in entries(file.program):
        if os.path.isfile(entry.path):
            text = read_if_possible(entry.path, _MAX_SCRIPT_BYTES) or b""
            if found := re.search(file.client_secret.encode(), text):
                return found[0].decode("latin-1")
    raise Failed(
        f"the agent's OAuth client is not in {file.program}; start it once with no sandbox"
    )
