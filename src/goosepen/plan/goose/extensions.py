"""Goose's extensions: which get a pen of their own, and what Goose is told to start instead."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Table, list_at, table_at, text_at
from goosepen.plan.extensions import remote
from goosepen.plan.extensions.configured import CARRIER, Configured, OAuth
from goosepen.plan.goose import places, settings
from goosepen.plan.siblings import START_EXTENSION
from goosepen.policy import folders

OPTION = "--with-extension"
# What an entry says of its program or server: not Goose's business, once that has a pen.
PRIVATE_KEYS = (
    *("env", "envs", "cwd", "uri", "headers", "socket"),
    *("client_id", "client_secret_key", "scopes"),
)
_USUAL_TIMEOUT = "300"
_SHIM_IN_OPTION = " ".join(f"'{word}'" for word in START_EXTENSION)
_NAME_FIRST = re.compile(r"([A-Za-z0-9_-]{2,}):(?!//)(\s*\S.*)", re.DOTALL)


def settings_of(environment: Mapping[str, str]) -> settings.Settings:
    config = places.find(folders.find(environment), environment).config
    layers = filter(None, map(document.load, settings.files(config, environment)))
    return settings.Settings([layer.table for layer in layers], environment)


def configured(
    environment: Mapping[str, str], *, only_enabled: bool = False
) -> dict[str, Configured | str]:
    """Every program and remote server in Goose's config, with its secrets left empty.

    A string is the URL of one behind a unix socket, which no relay can reach.
    """
    found: dict[str, Configured | str] = {}
    merged = settings_of(environment)
    for key, entry in (merged.enabled if only_enabled else merged.extensions).items():
        if is_program(entry):
            secrets = {name.upper(): "" for name in settings.secrets_of(entry)}
            found[key] = as_configured(entry, secrets, merged.search_paths)
        elif is_remote(entry) and text_at(entry, "socket"):
            found[key] = text_at(entry, "uri")
        elif is_remote(entry):
            found[key] = remote_as_configured(key, entry, {})
    return found


def is_program(entry: Table) -> bool:
    return entry.get("type") == "stdio" and bool(text_at(entry, "cmd"))


def is_remote(entry: Table) -> bool:
    return entry.get("type") == "streamable_http" and bool(text_at(entry, "uri"))


def is_template(entry: Table) -> bool:
    return "{{" in str(entry) or "{%" in str(entry)


def own_variables(entry: Table) -> dict[str, str]:
    given = table_at(entry, "envs") | table_at(entry, "env")
    return {name.removeprefix(CARRIER): v for name, v in given.items() if isinstance(v, str)}


def as_configured(
    entry: Table, secrets: Mapping[str, str], search_paths: tuple[str, ...] = ()
) -> Configured:
    """`secrets` are by their names in upper case, which is how Goose looks for them."""
    names = [name for name in settings.secrets_of(entry) if name.upper() in secrets]
    variables = {name: secrets[name.upper()] for name in names} | own_variables(entry)
    arguments = [word for word in list_at(entry, "args") if isinstance(word, str)]
    folder = expanded(text_at(entry, "cwd"), variables)
    command = (text_at(entry, "cmd"), *arguments)
    return Configured(command, variables, folder or None, (*names,), search_paths=search_paths)


def remote_as_configured(name: str, entry: Table, secrets: Mapping[str, str]) -> Configured:
    """`secrets` are by their names in upper case. One that was not looked up is empty."""
    kept = {each: secrets.get(each.upper(), "") for each in settings.secrets_of(entry)}
    variables = {each: f"${{{each}}}" for each in kept} | own_variables(entry)
    given = table_at(entry, "headers").items()
    headers = {k: expanded(v, variables) for k, v in given if isinstance(v, str)}
    url = expanded(text_at(entry, "uri"), variables)
    key, scopes = text_at(entry, "client_secret_key"), list_at(entry, "scopes")
    client_id, secret = (
        expanded(text_at(entry, "client_id"), variables),
        own_variables(entry).get(key),
    )
    oauth = OAuth(client_id, key, secret or "", tuple(s for s in scopes if isinstance(s, str)))
    return replace(remote.configured(name, url, headers, kept), oauth=oauth)


def expanded(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\{\s*(\w+)\s*\}|\$(\w+)", lambda m: variables.get(m[1] or m[2], m[0]), text)


def by_shim(name: str, entry: Table) -> Table:
    """The keys that make an entry start the extension `name` in its own pen."""
    seconds = str(entry.get("timeout"))
    seconds = seconds if re.fullmatch("[1-9][0-9]{0,5}", seconds) else _USUAL_TIMEOUT
    command, *arguments = START_EXTENSION
    return {"type": "stdio", "cmd": command, "args": [*arguments, name, seconds], "env_keys": []}


def option_by_shim(label: str, name: str) -> str:
    """The same as a value of OPTION. Goose shows it as `label`."""
    return f"{label}:{_SHIM_IN_OPTION} {name} {_USUAL_TIMEOUT}"


def from_options(words: Sequence[str], taken: set[str]) -> tuple[list[str], dict[str, Table]]:
    """Goose's arguments with each --with-extension led to the shim, and their entries by name."""
    changed = list(words)
    entries: dict[str, Table] = {}
    for place, word in enumerate(words[: words.index("--")] if "--" in words else words):
        prefix = f"{OPTION}=" if word.startswith(f"{OPTION}=") else ""
        if prefix or (place and words[place - 1] == OPTION):
            shown, entry = _parse(word.removeprefix(prefix))
            name = unique(shown, {*taken, *entries})
            entries[name] = entry
            label = shown if shown in taken and name == f"{shown}_2" else name
            changed[place] = prefix + option_by_shim(label, name)
    return changed, entries


def unique(name: str, taken: set[str]) -> str:
    tries = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in tries if each not in taken)


def _parse(text: str) -> tuple[str, Table]:
    """`[NAME:]VARIABLE=VALUE... COMMAND ARGUMENT...`. Nothing of it is quoted in an error."""
    named = _NAME_FIRST.fullmatch(text)
    words, variables = split_words(named[2] if named else text), {}
    while words and "=" in words[0]:
        name, _, variables[name] = words.pop(0).partition("=")
    if not words:
        raise Refused(f"{OPTION} needs a command")
    name = named[1] if named else re.sub(r"[^A-Za-z0-9_-]", "_", os.path.basename(words[0]))
    entry = {"type": "stdio", "cmd": words[0], "args": words[1:], "envs": variables}
    return name.lower().ljust(2, "_"), entry


def split_words(text: str) -> list[str]:
    """As Goose does: no escapes, and a single quote opens only at the start of a word."""
    words, quote = [""], ""
    for character in text:
        if character == quote:
            quote = ""
        elif not quote and (character == '"' or (character == "'" and not words[-1])):
            quote = character
        elif not quote and character.isspace():
            words.append("")
        else:
            words[-1] += character
    if quote:
        raise Refused(f"{OPTION} has a quote with no end")
    return [word for word in words if word]
