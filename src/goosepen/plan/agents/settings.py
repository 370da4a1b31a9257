"""The user's settings for an agent, and the copies of them that its pen gets."""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, within
from goosepen.base.record import Record
from goosepen.helpers import agents
from goosepen.helpers.agent_code import ANY, Judge
from goosepen.plan.agents.profiles import Folder, Profile
from goosepen.plan.clients import documents
from goosepen.plan.clients.documents import Keys, Table
from goosepen.plan.extensions import env_files
from goosepen.policy.home import blanking
from goosepen.policy.rules import expand
from goosepen.policy.sources import Sources
from goosepen.policy.variables import looks_secret

WITHHELD = "withheld_by_goosepen"
MAX_DEPTH = 64
_SHORTEST_END = 16  # of a key; a shorter text could match by chance
_LIKE_A_KEY = re.compile(r"(?![A-Z0-9]*_[A-Z0-9_]*$|[/~$]|\{env:)\S{16,}")
_JWT = re.compile(r"(eyJ[\w-]+\.eyJ[\w-]+\.)[\w-]+")
NAMED = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)|\{env:(\w+)\}|\{file:([~/][^}]*)\}")


class Found(Record):
    """A value, and where it is: at `keys` in `file`, or in the variable `keys[0]`."""

    value: Any
    file: str
    keys: Keys
    name: str = ""  # what the reference's * stands for

    def __repr__(self) -> str:  # it may be a secret
        return f"<Found {self.file} {self.keys}>"


class Settings:
    """The tables begin as the user's files, and are changed into their copies."""

    def __init__(self, profile: Profile, sources: Sources) -> None:
        self._profile, self._sources = profile, sources
        self.paths: dict[str, str] = {}  # by name
        self._folders: dict[str, Folder] = {}  # the one that has each copy
        for folder in profile.folders:
            top = folder.place.real(sources.folders, sources.environment)
            present = sorted(entry.name for entry in entries(top))
            for pattern, place in folder.files.items():
                real = place and place.real(sources.folders, sources.environment)
                for name in fnmatch.filter(present, pattern) if "*" in pattern else [pattern]:
                    self.paths[name], self._folders[name] = real or f"{top}/{name}", folder
        self.tables = {name: self._load(path) for name, path in self.paths.items()}
        self.stored: dict[str, str] = {}  # the variables of its env file
        if profile.env_file:
            self.paths[""] = profile.env_file.real(sources.folders, sources.environment)
            text = _read(self.paths[""]).decode(errors="replace").replace("\0", "")
            self.stored = env_files.parse(text)
        self.environment = {**self.stored, **sources.environment}
        self.read: list[str] = []  # the files that `expanded` has filled in
        self._forced: dict[str, list[Keys]] = {name: [] for name in self.tables}

    def find(self, *references: str) -> Iterator[Found]:
        """What is not empty."""
        for reference in references:
            file, _, keys = reference.partition(":")
            if reference.startswith("$"):
                if value := self.environment.get(reference[1:], "").strip():
                    yield Found(value, "", (reference[1:],))
            else:
                for name in fnmatch.filter(self.tables, file):
                    yield from _below(Found(self.tables[name], name, ()), keys.split("."))

    def texts(self, *references: str) -> Iterator[Found]:
        return (found for found in self.find(*references) if isinstance(found.value, str))

    def put(self, file: str, keys: Keys, value: object, *, forced: Keys | None = None) -> None:
        """`forced` is the part of the file that the agent cannot change for later sessions."""
        table = self.tables[file]
        for key in keys[:-1]:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        table[keys[-1]] = value
        if forced is not None:
            self._forced[file].append(forced)

    def replace_ends(self, key: str, stand_in: str) -> None:
        """Claude Code knows by their last characters which keys the user has accepted."""

        def replaced(_: Keys, text: str) -> str:
            is_end = _SHORTEST_END <= len(text) < len(key) and key.endswith(text)
            return stand_in[-len(text) :] if is_end else text

        for name, folder in self._folders.items():
            if name in folder.state:
                self.tables[name] = _mapped(self.tables[name], (), replaced)

    def expanded(self, text: str, only: Mapping[str, str] | None = None) -> str:
        """With the variables and files filled in that it names, in any of the agents' ways.

        A project's text gets `only` those variables, and its other references stay.
        """

        def filled(match: re.Match[str]) -> str:
            name = match[1] or match[3] or match[4]
            if only is not None:
                return only.get(name, match[0] if match[2] is None else match[2])
            if match[5]:
                home, project = self._sources.folders.home, self._sources.project
                self.read.append(expand(match[5], match[0], start=home, home=home, project=project))
                return _read(self.read[-1]).decode(errors="replace").strip()
            unset = match[2] if match[2] is not None else "" if match[4] else match[0]
            return self.environment.get(name, unset)

        return NAMED.sub(filled, text)

    def copies(self, moved: Mapping[str, str], real: set[str]) -> dict[str, agents.Copy]:
        """By their paths in the agent's home. Any secret but those in `real` is withheld.

        `moved` has the path in the pen of each of the user's folders.
        """
        logins = self._profile.logins
        # Another provider's sign-in has its tokens under the same keys.
        tokens = {key for each in logins for key in (each.refresh, each.access_key) if key}

        def for_pen(is_state: bool, keys: Keys, text: str) -> str:
            if text in real or not text:
                return text
            if keys[-1] == "id_token" and (claims := _JWT.fullmatch(text)):
                return claims[1] + WITHHELD  # it says who is signed in, and is of no use unsigned
            if (is_state and keys[-1] in tokens) or _is_secret(keys, text):
                return WITHHELD
            return text if is_state else _blanked(text)

        copies = {}
        for name, folder in self._folders.items():
            table = _mapped(self.tables[name], (), partial(for_pen, name in folder.state))
            table = _renamed(table, moved)
            is_absent = name in folder.state and not table  # and its presence would mislead
            over = {} if is_absent else self._profile.forced.get(name, {})
            forced = [*self._forced[name], *_lay(over, table, ())]
            content = json.dumps(table, default=str).encode()
            judge = self._judge_of_state(name) if name in folder.state else self._profile.judge
            copy = agents.Copy(content, tuple(forced), name in folder.state, judge)
            copies[f"{folder.place.lent}/{name}"] = copy
        return copies

    def _judge_of_state(self, name: str) -> Judge:
        """Its keys are too many to list the harmless ones."""
        places = (reference.partition(":") for reference in self._profile.servers)
        servers = (f"{keys}.*" for file, _, keys in places if fnmatch.fnmatch(name, file))
        return Judge((ANY,), (*self._profile.runs_in_state, *servers))

    def _load(self, path: str) -> Table:
        table = documents.load(_read(path), "toml" if path.endswith(".toml") else "json", path)
        level: list[Any] = [table]
        for _ in range(MAX_DEPTH):
            holders = (each for each in level if isinstance(each, dict | list))
            level = [
                v for each in holders for v in (each.values() if isinstance(each, dict) else each)
            ]
        if level:
            raise Refused(f"{path}: nested more than {MAX_DEPTH} levels deep")
        if isinstance(projects := table.get("projects"), dict):  # the others are not its business
            project = self._sources.project
            table["projects"] = {
                key: value
                for key, value in projects.items()
                if within(project, key) or within(key, project)
            }
        return table


def _read(path: str) -> bytes:
    try:
        return read_bounded(path, agents.MAX_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None


def _below(found: Found, keys: list[str]) -> Iterator[Found]:
    if not keys:
        if found.value:
            yield found
    elif isinstance(found.value, dict):
        for key in found.value if keys[0] == "*" else keys[:1]:
            name = key if keys[0] == "*" else found.name
            inner = Found(found.value.get(key), found.file, (*found.keys, key), name)
            yield from _below(inner, keys[1:])


def _renamed(value: Any, moved: Mapping[str, str]) -> Any:
    """Codex knows by its path which hook the user has trusted."""
    if not isinstance(value, dict):
        return value
    table = {}
    for key, inner in value.items():
        folder = os.path.dirname(key.partition(":")[0])
        name = moved[folder] + key[len(folder) :] if folder in moved and ":" in key else key
        table[name] = _renamed(inner, moved)
    return table


def _mapped(value: Any, keys: Keys, change: Callable[[Keys, str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(inner, (*keys, key), change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, (*keys, ""), change) for inner in value]
    return change(keys, value) if isinstance(value, str) else value


def _is_secret(keys: Keys, text: str) -> bool:
    if any(key.lower().endswith("headers") for key in keys[-2:]):
        return True
    is_variable = keys[-1].isupper() and not text.isdigit() and not NAMED.fullmatch(text)
    may_be_secret = is_variable or (_LIKE_A_KEY.fullmatch(text) and "://" not in text)
    return bool(may_be_secret) and looks_secret(keys[-1], text)


def _blanked(text: str) -> str:
    """For a secret in a longer text, such as a hook's command or a rule that allows a command."""
    if " " not in text and "://" not in text:
        return text
    data = text.encode(errors="surrogatepass")
    for start, end, _ in reversed(blanking.edits(data, blanking.NAMED)):
        is_login = data[start:end].endswith(b"@")  # of a URL
        data = data[:start] + (b"" if is_login else WITHHELD.encode()) + data[end:]
    return data.decode(errors="replace")


def _lay(over: Table, table: Table, keys: Keys) -> Iterator[Keys]:
    """Lays `over` on `table`, and yields what it set. Its lists go after the user's."""
    for key, value in over.items():
        own = table.get(key)
        if isinstance(value, dict):
            table[key] = own if isinstance(own, dict) else {}
            yield from _lay(value, table[key], (*keys, key))
        else:
            both_lists = isinstance(own, list) and isinstance(value, list)
            table[key] = [*table[key], *value] if both_lists else value
            yield (*keys, key)
