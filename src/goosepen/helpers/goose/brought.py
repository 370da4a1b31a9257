"""What a project would have Goose run: its plugins and its recipes, as plain data.

Each item holds the very bytes that were examined. An approval is of those bytes, and Goose is given
those bytes, so a file that changes in between is never used. Nothing here runs or changes anything,
and a file that cannot be examined is a `problem`, never an item with nothing in it.
"""

import hashlib
import json
import os
import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded
from goosepen.base.paths import entries, follow, within
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Document, Table, list_at, table_at, text_at

PLUGIN, RECIPE = "plugin", "recipe"
HOOK, SERVER, CHECK, TEMPLATE = "hook", "server", "check", "template"

PLUGINS = ".agents/plugins"
HOOKS, SERVERS = "hooks/hooks.json", ".mcp.json"
MANIFESTS = (".goose-plugin/plugin.json", ".plugin/plugin.json", "plugin.json")  # the first counts
RECIPE_FOLDERS = (".", ".goose/recipes", ".agents/recipes")
RECIPE_ENDINGS = (".yaml", ".json")
MAX_FILES, MAX_BYTES, MAX_RECIPES = 10_000, 32 << 20, 50
TAG = re.compile(r"\{\{\s*(\w+)\s*\}\}")  # the one part of Goose's templates that is filled in here

_NOT_CONTENT = (".git", "__pycache__")
_TELLING_KEY = re.compile(rb"""(?:(?<![^\r\n]) {0,4}|")(title|instructions|prompt)"?\s*:""")
_OTHER_TAG = re.compile(r"\{[{%#]")
_INCLUDED = re.compile(r"""\{%[-+]?\s*(?:extends|include|import|from)\s+["']([^"'\n]+)["']""")
# Filters that escape a value for a string in double quotes. They are valid in such a string too.
_AS_TEXT = r"replace('\\', '\\\\') | replace('\u0022', '\\\u0022') | replace('\n', '\\n')"
_MOST_NAMED = 12
_UNFILLED = "UNFILLED"
_MAY_RUN = ("extensions", "retry", "sub_recipes")
_ONLY_TEXT = {
    *("version", "title", "description", "instructions", "prompt", "activities", "author"),
    *("settings", "parameters", "response", "context"),
}


@dataclass(frozen=True)
class File:
    content: bytes = b""
    executable: bool = False
    link: str = ""  # a relative path, which stays inside the plugin


@dataclass(frozen=True)
class Program:
    kind: str
    name: str  # for a hook, its event
    command: str  # as a shell would take it, or else a URL or a description
    entry: Table = field(default_factory=dict)  # as the file has it; a server, as config.yaml would


@dataclass(frozen=True)
class Item:
    kind: str
    path: str
    files: Mapping[str, File]  # a plugin's by their paths in it; a recipe's by their real paths
    programs: tuple[Program, ...] = ()
    problem: str = ""  # why it cannot be examined, and so is never loaded

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def content(self) -> bytes:
        """What an approval or a lock is of."""
        rows = [
            (name, hashlib.sha256(file.content).hexdigest(), file.executable, file.link)
            for name, file in sorted(self.files.items())
        ]
        return json.dumps(rows).encode()

    def description(self) -> list[str]:
        """For the person who is to approve it. The lines are untrusted text."""
        if self.problem:
            return [f"{self.path} cannot be loaded in a sandbox: {self.problem}"]
        names = sorted(self.files)
        listed = ", ".join(names[:_MOST_NAMED])
        listed += f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return [
            f"The {self.kind} {self.path} would have Goose run:",
            *(f"  {each.kind} {each.name}: {each.command}" for each in self.programs),
            "Hooks and checks run with the shell's rights, and each server in a pen of its own.",
            f"An approval ends when any of its files changes: {listed}",
        ]


def find(folder: str) -> list[Item]:
    """All that Goose would find by itself if it were started in `folder`."""
    places = (os.path.normpath(f"{folder}/{each}") for each in RECIPE_FOLDERS)
    paths = [
        entry.path
        for place in places
        for entry in entries(place)
        if entry.name.endswith(RECIPE_ENDINGS) and (place != folder or is_titled(entry.path))
    ]
    return [*map(plugin, plugin_paths(folder)), *map(recipe, sorted(paths))]


def plugin_paths(folder: str) -> list[str]:
    """As Goose names them."""
    return sorted(e.path for e in entries(os.path.join(folder, PLUGINS)) if os.path.isdir(e.path))


def plugin(path: str) -> Item:
    try:
        files = tree(follow(path)[0])
        return Item(PLUGIN, path, files, programs_of(files))
    except (Refused, OSError, RecursionError) as error:
        return Item(PLUGIN, path, {}, problem=reason(error))


def programs_of(files: Mapping[str, File]) -> tuple[Program, ...]:
    """Of a plugin."""
    return (*_hooks(files), *_servers(files))


def recipe(path: str) -> Item:
    """With its sub-recipes, and the templates that it includes."""
    real, files = follow(path)[0], dict[str, File]()
    try:
        programs = tuple({repr(each): each for each in _of_recipe(real, files)}.values())
        return Item(RECIPE, real, files, programs)
    except (Refused, OSError, ValueError) as error:
        return Item(RECIPE, real, {}, problem=reason(error))


def json_in(files: Mapping[str, File], name: str) -> Table:
    """One of a plugin's files. Empty if it has none of that name."""
    for part in (name, os.path.dirname(name)):
        if part in files and files[part].link:
            raise Refused(f"{part} is a link")
    return document.json_table(files[name].content, name) if name in files else {}


def body(table: Table) -> Table:
    """Of a recipe. Goose Desktop saves it one level down."""
    return table_at(table, "recipe") or table


def defaults(table: Table) -> dict[str, str]:
    given = (each for each in list_at(body(table), "parameters") if isinstance(each, dict))
    return {text_at(each, "key"): text_at(each, "default") for each in given if "default" in each}


def text_of(path: str, file: File) -> str:
    """A recipe that means the same wherever it is put."""
    here = os.path.dirname(path)
    return TAG.sub(lambda tag: here if tag[1] == "recipe_dir" else tag[0], decode(file.content))


def sealed(path: str, text: str) -> str:
    """A recipe with only plain tags, in which no value that Goose fills in can be more than text.

    Goose fills in first and parses then, so a line of a value could become a key of the recipe.
    """
    mark = f"tag{os.urandom(8).hex()}"
    marked = TAG.sub(lambda tag: f"{mark}_{tag[1].encode().hex()}_", text)
    return re.sub(
        f"{mark}_([0-9a-f]+)_",
        lambda found: f"{{{{ {bytes.fromhex(found[1]).decode()} | {_AS_TEXT} }}}}",
        Document(path, marked.encode()).on_one_line(),
    )


def section(text: str, key: str) -> str:
    """The lines of one top-level key. They are often plain YAML when a whole template is not."""
    found = re.search(rf"(?m)^{key}[ \t]*:.*(?:\n(?:[ \t#-].*|\r?$))*", text)
    return found[0] if found else ""


def plain_part(path: str, text: str, key: str) -> Document:
    """The whole recipe, or else that section of it. Raises Refused if neither is plain YAML."""
    try:
        return Document(path, text.encode())
    except Refused:
        return Document(path, section(text, key).encode())


def tree(top: str) -> dict[str, File]:
    files: dict[str, File] = {}
    count, room = 0, MAX_BYTES

    def fail(error: OSError) -> None:
        raise error

    for folder, below, names, fd in os.fwalk(top, onerror=fail):
        below[:] = [name for name in below if name not in _NOT_CONTENT]
        for name in (*below, *names):
            path, count = f"{folder}/{name}", count + 1
            key = os.path.relpath(path, top)
            if os.path.islink(path):
                if not within(real := follow(path)[0], top):
                    raise Refused(f"{key} is a link that leads out of it")
                files[key] = File(link=os.path.relpath(real, folder))
            elif name in names and os.path.isfile(path):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(name, flags, dir_fd=fd), "rb") as file:
                    mode = os.fstat(file.fileno()).st_mode
                    files[key] = File(file.read(room + 1) or b"", bool(mode & 0o100))
                room -= len(files[key].content)
            if count > MAX_FILES or room < 0:
                raise Refused(f"it has more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB")
    return files


def _tables(table: Table, key: str) -> list[Table]:
    return [each for each in list_at(table, key) if isinstance(each, dict)]


def _hooks(files: Mapping[str, File]) -> Iterator[Program]:
    events = table_at(json_in(files, HOOKS), "hooks")
    for event in events:
        for rule in _tables(events, event):
            for action in _tables(rule, "hooks"):
                if action.get("type") in (None, "command") and text_at(action, "command"):
                    entry = {"matcher": rule.get("matcher"), "hooks": [action]}
                    yield Program(HOOK, event, action["command"], entry)


def _servers(files: Mapping[str, File]) -> Iterator[Program]:
    """A manifest's `mcpServers` names more files, or else holds the servers itself."""
    manifest = next(filter(None, [json_in(files, name) for name in MANIFESTS]), {})
    given = manifest.get("mcpServers")
    said = given if isinstance(given, dict) else {"paths": given}
    inline = {} if said.keys() <= {"paths", "exclusive"} else said
    more = [text_at(said, "paths"), *list_at(said, "paths")]
    names = [] if said.get("exclusive") is True else [SERVERS]
    names += [os.path.normpath(name) for name in more if name and isinstance(name, str)]
    servers: Table = {}
    for name in names:
        servers |= table_at(json_in(files, name), "mcpServers")
    servers |= inline
    for name in sorted(servers):
        server = table_at(servers, name)
        entry = {"type": "stdio", "name": name, "cmd": server.get("command")}
        entry |= {"args": server.get("args"), "envs": server.get("env"), "cwd": server.get("cwd")}
        if text_at(entry, "cmd"):
            yield _server(entry)


def _server(entry: Table) -> Program:
    variables = table_at(entry, "envs") | table_at(entry, "env")
    words = [f"{name}={value}" for name, value in variables.items()]
    words += [text_at(entry, "cmd"), *map(str, list_at(entry, "args"))]
    command = shlex.join(words) if text_at(entry, "cmd") else text_at(entry, "uri")
    if folder := text_at(entry, "cwd"):
        command = f"cd {shlex.quote(folder)} && {command}"
    command = command or f"Goose's own ({entry.get('type')}), which has no pen but Goose's"
    return Program(SERVER, text_at(entry, "name"), command, entry)


def is_titled(path: str) -> bool:
    """The top of a project has many other files of these kinds."""
    try:
        text = read_bounded(path, document.MAX_BYTES)
    except OSError:
        return False
    keys = set(_TELLING_KEY.findall(text.removeprefix(BOM_UTF8)))
    return b"title" in keys and len(keys) > 1


def _of_recipe(path: str, files: dict[str, File]) -> Iterator[Program]:
    if path in files:
        return
    if len(files) >= MAX_RECIPES:
        raise Refused(f"it is made of more than {MAX_RECIPES} files")
    files[path] = File(read_bounded(path, document.MAX_BYTES))
    text, folder = text_of(path, files[path]), os.path.dirname(path)
    forms, is_whole = _forms(path, text)
    if not is_whole:
        yield Program(TEMPLATE, os.path.basename(path), "whatever its template produces; read it")
    named = _INCLUDED.findall(text)
    for table in map(body, forms):
        yield from _in_recipe(table)
        named += [text_at(each, "path") for each in _tables(table, "sub_recipes")]
    for name in named:
        other = follow(os.path.join(folder, name))[0]
        if os.path.isfile(other):
            yield from _of_recipe(other, files)
        else:
            yield Program(TEMPLATE, os.path.basename(path), f"{name}, which is not there")


def _forms(path: str, text: str) -> tuple[list[Table], bool]:
    """The recipe before and after its defaults are filled in, and whether that is all it can be."""

    def parsed(values: Mapping[str, str]) -> Table:
        filled = TAG.sub(lambda tag: values.get(tag[1], f"{_UNFILLED}_{tag[1]}"), text)
        return Document(path, filled.encode()).table

    try:
        before = parsed({})
        after = parsed(defaults(before))
    except Refused:  # a template need not be YAML until Goose fills it in
        parts = []
        for key in _MAY_RUN:
            with suppress(Refused):
                parts.append(Document(path, section(text, key).encode()).table)
        return parts, False
    is_steady = _UNFILLED not in str(body(before).get("parameters"))
    return [after, before], is_steady and not _OTHER_TAG.search(TAG.sub("", text))


def _in_recipe(table: Table) -> Iterator[Program]:
    parts = [*list_at(table, "extensions"), *list_at(table, "sub_recipes"), table.get("retry")]
    if any(isinstance(e, list) for e in (*parts, *list_at(table_at(table, "retry"), "checks"))):
        # Goose would take its items for the values of the keys, in their order.
        raise Refused("an extension, a sub-recipe or a check is a list, and needs its keys")
    for entry in _tables(table, "extensions"):
        if entry.get("type") not in ("builtin", "platform") or entry.get("name") != "developer":
            yield _server(entry)
    retry = table_at(table, "retry")
    for check in _tables(retry, "checks"):
        yield Program(CHECK, "retry", text_at(check, "command"), check)
    if command := text_at(retry, "on_failure"):
        yield Program(CHECK, "on_failure", command)
    for key in table.keys() - _ONLY_TEXT - {*_MAY_RUN}:
        yield Program(TEMPLATE, key, "a key that goosepen does not know")
