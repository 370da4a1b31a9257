"""Goose's remote extensions: what their pens need of an entry, and the logins that Goose keeps."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Table, table_at, text_at
from goosepen.plan.extensions import Configured, logins, remote, shelf
from goosepen.plan.goose import credentials, extensions, places, settings, vault
from goosepen.policy import folders

OPTION = "--with-streamable-http-extension"
_STORED_AS = "oauth_creds_{}"  # among Goose's secrets, by the extension's name
_MAY_BE_KEY = re.compile(r"[^/]{16,}")  # in a path
_URL = re.compile(r"\w+://(?:[^/?#]*@)?([^/?#]*)([^?#]*)")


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


def stored_tokens(
    entries: Iterable[Table], own: Iterable[Table], config_folder: str, uses_keyring: bool
) -> dict[tuple[str, str], str]:
    """The access tokens of Goose's own sign-ins, by each entry's name and URL.

    Goose stores them by name alone. So where the user's `own` config has that name, no other URL
    gets its token.
    """
    urls = {text_at(entry, "name"): text_at(entry, "uri") for entry in own}
    wanted = {
        (name, url)
        for entry in entries
        if extensions.is_remote(entry) and not _has_login(table_at(entry, "headers"))
        for name, url in [identity(entry)]
        if urls.get(name, url) == url
    }
    keys = {_STORED_AS.format(name) for name, _ in wanted}
    stored = vault.look_up(keys, config_folder, uses_keyring)
    return {each: _token(stored.get(_STORED_AS.format(each[0]), "")) for each in wanted}


def identity(entry: Table) -> tuple[str, str]:
    return text_at(entry, "name"), text_at(entry, "uri")


def _has_login(headers: Iterable[str]) -> bool:
    return "authorization" in map(str.lower, headers)


def _token(text: str) -> str:
    """Only the access token is taken. Renewing it would retire what Goose has stored."""
    try:
        stored = json.loads(text)
        answer = stored["token_response"]
        token, since = answer["access_token"], stored.get("token_received_at")
        life = answer.get("expires_in")
        ends = None if since is None or life is None else float(since) + float(life)
        usable = re.fullmatch("[!-~]+", token) and not (ends and ends < time.time())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
    return str(token) if usable else ""


def obstacle(entry: Table) -> str | None:
    """Why a pen of its own could not reach it, where Goose might."""
    return "it is behind a unix socket" if text_at(entry, "socket") else None


def configured(name: str, entry: Table, secrets: Mapping[str, str], token: str) -> Configured:
    """What its pen is to start. `name` is whose manifest and sign-in it has."""
    found = extensions.remote_as_configured(name, entry, secrets)
    return replace(found, name=name, oauth=found.oauth.replace(token=token))


def hint(programs: Mapping[str, Configured], own: folders.Folders) -> str:
    """For the model. Goose tells it nothing of an extension whose handshake was refused."""
    lines = []
    for key, each in programs.items():
        name = each.name or key
        if each.url and shelf.is_name(name) and not _has_login(each.headers):
            status = logins.status(name, each.url, own)
            if status.state != logins.SIGNED_IN if status else not each.oauth.token:
                lines.append(
                    f"If you have no tools of the extension {name}, it may need a sign-in. Only the"
                    f" user can make one: ask them to run `{logins.command(name)}` in a terminal of"
                    " their own, and then to start Goose again.\n"
                )
    return "".join(lines)


def with_secrets(client: Configured, environment: Mapping[str, str]) -> Configured:
    """An entry of Goose's config, with the values that signing in needs."""
    config = places.find(folders.find(environment), environment).config
    layers = filter(None, map(document.load, settings.files(config, environment)))
    uses_keyring = settings.Settings([layer.table for layer in layers], environment).uses_keyring
    oauth = client.oauth
    names = [name for name in client.secrets if not client.variables.get(name)]
    more = [*remote.names_in(oauth.client_id), *([] if oauth.secret else [oauth.secret_name])]
    found = credentials.collect([], [*names, *more], environment, config, uses_keyring)
    values = {name: found.get(name.upper(), "") for name in (*names, *more) if name}
    if missing := [name for name in more if name and not values[name]]:
        raise Refused(f"Goose has no value for the secret {missing[0]}, which its client needs")
    secret = oauth.secret or values.get(oauth.secret_name, "")
    oauth = oauth.replace(client_id=extensions.expanded(oauth.client_id, values), secret=secret)
    return replace(
        client, variables={**client.variables, **{n: values[n] for n in names}}, oauth=oauth
    )
