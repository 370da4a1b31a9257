"""An agent's profile: a manifest's keys, and some that say where the agent keeps what."""

import fnmatch
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries
from goosepen.base.record import Record
from goosepen.helpers.agent_code import Judge
from goosepen.policy import hosts, manifest, settings, values
from goosepen.policy.folders import Folders, absolute
from goosepen.policy.urls import is_private

SHIPPED = os.path.join(os.path.dirname(__file__), "shipped")
ANYWHERE = "**/"  # before a project's dot-folder that is also looked for further down
_PLACE = re.compile(
    r"(?:\$\{([A-Za-z_]\w*):-(~?[^}]*)\}|~)((?:/(?!\.\.?(?:/|$))[\w.@-]+)*)", re.ASCII
)
_ENTRY = re.compile(r"(?!\.\.?(?:/|$))\*?[\w.@-]+(?:/\*)?", re.ASCII)
_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)
_SYNTAXES = (".json", ".jsonc", ".toml")
_PROVIDERS = ("url", "key", "variable", "shares", "chosen", "headers", "command")
_TOOLS = ("shell", "write", "edit", "read")
_PROJECT = ("settings", "pages", "programs", "variables", "scripts", "choices", "packages")
_LOGIN = ("refresh", "expires", "token_url", "client_id", "client_secret", "provider")
_KEYS = (
    *("version", "command", "variables", "env_file", "files.read"),
    *("closed.variables", "closed.arguments"),
    *("network.hosts", "process.env", "secrets", "folders", "set", "logins", "servers"),
    *(f"providers.{key}" for key in _PROVIDERS),
    *(f"tools.{key}" for key in _TOOLS),
    *("shell.wrapped", "shell.skipped", "shell.of_account"),
    *("uses", "resumes", "harmless", "runs", "runs_in_state", "servers_are_lists"),
    *(f"project.{key}" for key in _PROJECT),
)


class Place(Record):
    """`${VARIABLE:-USUAL}/BELOW`. In a pen, that variable leads the agent to another folder."""

    variable: str
    usual: str
    below: str

    def real(self, folders: Folders, environment: Mapping[str, str]) -> str:
        usual = folders.home + self.usual[1:] if self.usual.startswith("~") else self.usual
        return (absolute(environment, self.variable) or usual).rstrip("/") + self.below

    @property
    def lent(self) -> str:
        """Below the agent's home in the project's history."""
        return self.variable.lower() + self.below


class Folder(Record):
    place: Place
    files: Mapping[str, Place | None]  # of settings, by name, with their place if it is another
    state: tuple[str, ...]  # those of them that the agent changes all the time
    shown: tuple[str, ...]
    scripts: tuple[str, ...]  # also shown, and to its shell too
    programs: tuple[str, ...] = ()  # where the agent could leave code for its next session
    pages: tuple[str, ...] = ()  # folders of pages whose headers could name such code
    rules: tuple[str, ...] = ()  # folders where it saves files of its own beside the user's


class Secret(Record):
    hosts: tuple[str, ...]
    provider: str


class Login(Record):
    access: str  # a reference; the next two are keys beside it
    hosts: tuple[str, ...]
    refresh: str = ""
    expires: str = ""
    token_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    provider: str = ""
    sends_json: bool = False

    @property
    def access_key(self) -> str:
        return self.access.partition(":")[2].rpartition(".")[2]


class Profile(Record):
    """A reference is `$VARIABLE`, or `FILE:KEY.KEY` with * for any name."""

    name: str
    path: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    closed_variables: Mapping[str, str]  # these two are added if the network is not open
    closed_arguments: tuple[str, ...]
    env_file: Place | None
    read: tuple[str, ...]
    hosts: tuple[str, ...]
    revealed: tuple[str, ...]  # the variables whose real value it gets
    secrets: Mapping[str, Secret]
    folders: tuple[Folder, ...]
    forced: Mapping[str, Any]  # by file: settings that are laid over the user's
    logins: tuple[Login, ...]
    uses: tuple[str, ...]  # the settings that name scripts and pages in its folders
    servers: tuple[str, ...]
    servers_are_lists: bool  # a command is one list, with no `args`
    project: Mapping[str, tuple[str, ...]]  # what it loads from a project, by each of _PROJECT
    judge: Judge  # of its settings
    runs_in_state: tuple[str, ...]  # the keys in its files of state that can run a program
    resumes: tuple[str, ...]  # the arguments that go on with an earlier session
    providers: Mapping[str, tuple[str, ...]]  # references, by each of _PROVIDERS
    tools: Mapping[str, str]  # goosepen's name for each of the agent's tools
    wrapped: str
    skipped: str
    uses_account_shell: bool


def names(folders: Folders) -> list[str]:
    files = (entry.name for top in _shelves(folders) for entry in entries(top))
    found = {file.removesuffix(".toml") for file in files if file.endswith(".toml")}
    return sorted(filter(_NAME.fullmatch, found))


def load(name: str, folders: Folders) -> Profile:
    own, _ = shelves = _shelves(folders)
    if name not in names(folders):
        raise Refused(
            f"there is no agent named {name[:64]!r}. The agents are {', '.join(names(folders))};"
            f" for Goose, run `goosepen goose`. To add one, write its profile in {own}/NAME.toml"
        )
    path = next(filter(os.path.lexists, (f"{top}/{name}.toml" for top in shelves)))
    try:
        return parse(read_bounded(path, manifest.MAX_BYTES), path, name)
    except OSError as error:
        raise Refused(f"cannot read the profile: {reason(error)}") from None


def _shelves(folders: Folders) -> tuple[str, str]:
    return f"{folders.own_config}/agents", SHIPPED


def parse(data: bytes, path: str, name: str) -> Profile:
    document = settings.Document(data, path, _KEYS)
    found, origin = document.found, document.origin
    if others := sorted(found.keys() & {*settings.RIGHTS} - {*_KEYS}):
        raise Refused(f"{origin(others[0])}: a profile cannot have this; use a flag or a setting")
    document.check_keys()

    def take(key: str, usual: object) -> tuple[Any, str]:
        return found.pop(key, usual), origin(key)

    folders = tuple(
        _folder(*each, origin("folders")) for each in _table(*take("folders", {})).items()
    )
    files = [file for folder in folders for file in folder.files]
    if len(files) != len(set(files)):
        raise Refused(f"{origin('folders')}: two files of settings have the same name")

    def references(key: str) -> tuple[str, ...]:
        return tuple(_reference(each, origin(key), files) for each in _texts(*take(key, [])))

    secrets = {
        values.variable(key, origin("secrets")): _secret(table, origin(f"secrets.{key}"))
        for key, table in _table(*take("secrets", {})).items()
    }
    forced = _table(*take("set", {}), files)
    for table in forced.values():
        _table(table, origin("set"))
    logins = found.pop("logins", [])
    if not isinstance(logins, list):
        raise Refused(f"{origin('logins')}: begin each with [[logins]]")
    own: dict[str, Any] = {
        "command": manifest.command_words(*take("command", None)),
        "variables": manifest.variables_in(found.pop("variables", {}), document),
        "closed_variables": manifest.variables_in(found.pop("closed.variables", {}), document),
        "closed_arguments": _texts(*take("closed.arguments", [])),
        "env_file": _place(*take("env_file", "")) if "env_file" in found else None,
        "secrets": {key: secret for key, secret in secrets.items() if secret},
        "logins": tuple(_login(each, origin("logins"), files) for each in logins),
        "uses": references("uses"),
        "servers": references("servers"),
        "servers_are_lists": manifest.true_or_false(*take("servers_are_lists", False)),
        "project": {key: _relative(*take(f"project.{key}", [])) for key in _PROJECT},
        "judge": Judge(_words(*take("harmless", "")), _words(*take("runs", ""))),
        "runs_in_state": _words(*take("runs_in_state", "")),
        "resumes": _texts(*take("resumes", [])),
        "providers": {key: references(f"providers.{key}") for key in _PROVIDERS},
        "tools": {tool: key for key in _TOOLS for tool in _texts(*take(f"tools.{key}", []))},
        "wrapped": _pattern(*take("shell.wrapped", ""), ("command", "quoted")),
        "skipped": _pattern(*take("shell.skipped", "")),
        "uses_account_shell": manifest.true_or_false(*take("shell.of_account", False)),
    }
    options = document.options()
    return Profile(
        name,
        path,
        read=tuple(manifest.anchored(each, origin("files.read")) for each in options.read),
        hosts=_hosts(list(options.hosts or ()), origin("network.hosts")),
        revealed=(*options.env, *(key for key, secret in secrets.items() if not secret)),
        folders=folders,
        forced=forced,
        **own,
    )


def _table(value: object, origin: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Refused(f"{origin}: must be a table")
    if keys is not None and (unknown := [key for key in value if key not in keys]):
        raise Refused(f"{origin}: unknown key {unknown[0]!r}; the keys are {', '.join(keys)}")
    return value


def _texts(value: object, origin: str) -> tuple[str, ...]:
    return settings.strings(value, origin, values.path)


def _words(value: object, origin: str) -> tuple[str, ...]:
    if not isinstance(value, str):
        raise Refused(f"{origin}: must be one text, with spaces between its keys")
    return tuple(value.split())


def _relative(value: object, origin: str, start: str = "") -> tuple[str, ...]:
    """Paths that stay below the folder which holds `start`."""
    texts = _texts(value, origin)
    if any(os.path.normpath(os.path.join(start, t)).startswith(("/", "../")) for t in texts):
        raise Refused(f"{origin}: each path must be relative, and stay inside")
    return texts


def _hosts(value: object, origin: str) -> tuple[str, ...]:
    return tuple(str(hosts.parse(text, origin)) for text in _texts(value, origin))


def _place(text: object, origin: str) -> Place:
    found = _PLACE.fullmatch(text) if isinstance(text, str) else None
    if not found or (found[1] and not found[2].startswith(("~", "/"))) or text == "~":
        raise Refused(
            f"{origin}: write ~/PATH, or ${{VARIABLE:-~/PATH}} if a variable moves that place"
        )
    return Place(found[1] or "HOME", found[2] or "~", found[3])


def _folder(place: str, value: object, origin: str) -> Folder:
    entry_keys = ("settings", "state", "shown", "scripts", "rules")
    table = _table(value, origin, (*entry_keys, "programs", "pages"))
    own, state, shown, scripts, rules = (_texts(table.get(key, []), origin) for key in entry_keys)
    files = {os.path.basename(t): _place(t, origin) if "/" in t else None for t in (*own, *state)}
    if not all(map(_ENTRY.fullmatch, (*files, *shown, *scripts, *rules))):
        raise Refused(f"{origin}: each entry is one name in that folder, or NAME/*")
    if not all(name.endswith(_SYNTAXES) for name in files):
        raise Refused(f"{origin}: a file of settings ends in {', '.join(_SYNTAXES)}")
    where, state = _place(place, origin), tuple(map(os.path.basename, state))
    programs, pages = (
        _relative(table.get(key, []), origin, where.lent) for key in ("programs", "pages")
    )
    return Folder(where, files, state, shown, scripts, programs, pages, rules)


def _reference(text: str, origin: str, files: Collection[str]) -> str:
    file, _, keys = text.partition(":")
    if not (re.fullmatch(r"\$\w+", text) or (fnmatch.filter(files, file) and keys)):
        raise Refused(
            f"{origin}: write $VARIABLE, or FILE:KEY.KEY with a file of settings from [folders]"
        )
    return text


def _secret(value: object, origin: str) -> Secret | None:
    """None is for one whose real value the agent gets."""
    if not (table := _table(value, origin, ("hosts", "provider"))):
        return None
    named = _hosts(table.get("hosts", []), origin)
    for host in named:
        hosts.parse_secret(f"NAME@{host}", origin)
    return Secret(named, settings.word(table.get("provider", ""), origin))


def _login(value: object, origin: str, files: Collection[str]) -> Login:
    table = _table(value, origin, ("access", "hosts", "sends_json", *_LOGIN))
    words = {key: settings.word(table.get(key, ""), origin) for key in ("access", *_LOGIN)}
    if ".json:" not in _reference(words["access"], origin, files):
        raise Refused(f"{origin}: access must name a key in a JSON file")
    try:
        is_whole = words["refresh"] and words["client_id"] and is_private(words["token_url"])
    except hosts.BadHost:
        is_whole = False
    if words["token_url"] and not is_whole:
        raise Refused(f"{origin}: a renewal takes refresh, client_id and an https:// token_url")
    _pattern(words["client_secret"], origin)
    secret = _secret({"hosts": table.get("hosts", [])}, origin)
    sends_json = manifest.true_or_false(table.get("sends_json", False), origin)
    return Login(hosts=secret.hosts if secret else (), sends_json=sends_json, **words)


def _pattern(value: object, origin: str, groups: Collection[str] = ()) -> str:
    try:
        pattern = re.compile(settings.word(value, origin))
    except (re.error, RecursionError, OverflowError) as error:
        raise Refused(f"{origin}: not a regular expression: {error}") from None
    if value and groups and not pattern.groupindex.keys() & groups:
        raise Refused(f"{origin}: needs a group that is named {' or '.join(groups)}")
    return pattern.pattern
