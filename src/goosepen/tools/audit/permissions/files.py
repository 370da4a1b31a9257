"""The paths that code reads and writes."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import HOLE, Module
from goosepen.tools.audit.code.survey import Folded, Invocation
from goosepen.tools.audit.findings import Use
from goosepen.tools.audit.permissions.limits import PROJECT

Access = Literal["read", "write"]

# What a function does to its first argument, and to its second.
_FUNCTIONS: tuple[tuple[re.Pattern[str], tuple[Access, ...]], ...] = (
    (
        re.compile(
            r"fs\.(?:readFile|readdir|opendir|createReadStream|readJson|watch)(?:Sync)?"
            r"|os\.(?:listdir|scandir|walk)|glob\.i?glob|pandas\.read_\w+|PIL\.Image\.open"
            r"|openpyxl\.load_workbook"
        ),
        ("read",),
    ),
    (
        re.compile(
            r"fs\.(?:writeFile|appendFile|mkdir|rm|rmdir|unlink|createWriteStream|truncate|chmod"
            r"|writeJson|outputFile|ensureDir|remove)(?:Sync)?|os\.(?:makedirs|mkdir|remove|unlink"
            r"|rmdir|chmod)|shutil\.rmtree|(?:aio)?sqlite3?\.connect|better-sqlite3|duckdb\.connect"
            r"|logging\.(?:handlers\.\w*)?FileHandler|git\.Repo(?:\.init)?|simple-git(?:\.simpleGit)?"
        ),
        ("write",),
    ),
    (re.compile(r"fs\.(?:copyFile|cp|copy)(?:Sync)?|shutil\.copy\w*"), ("read", "write")),
    (re.compile(r"fs\.rename(?:Sync)?|os\.(?:rename|replace)|shutil\.move"), ("write", "write")),
)
_OPEN = re.compile(r"(?:io\.|codecs\.|aiofiles\.|gzip\.)?open|fs\.open(?:Sync)?")
_METHODS: dict[str, Access] = {
    **dict.fromkeys(("read_text", "read_bytes", "iterdir", "rglob"), "read"),
    **dict.fromkeys(("write_text", "write_bytes", "mkdir", "touch", "unlink"), "write"),
}
_PATH = r"(?:path|file|filename|file_name|dir|directory|folder)s?"
_NAMES_A_PATH = re.compile(rf"(?i){_PATH}$")
# A property of a tool's schema, in zod or in JSON Schema.
_PATH_IN_SCHEMA = re.compile(
    rf"""{_PATH}["']?\s?:\s{{0,40}}+(?:[\w$]{{1,30}}\s{{0,40}}+\.(?:string|array)\("""
    r"""|\{\s{0,40}+["']?type["']?\s?:\s?["'](?:string|array))""".encode()
)
_OWN_FOLDER = re.compile(r"__dirname|__file__|import\.meta")
_DATA_FILE = re.compile(r"(?!package\.json)\w[\w.-]{0,60}\.(?:jsonl?|db|sqlite3?)")


def of_call(call: Invocation, takes_paths: bool) -> Iterator[Use]:
    """`takes_paths`: whether a path that is chosen at run time is likely a tool's argument."""
    for access, path in _accesses(call):
        if isinstance(path, str) and path not in ("", ":memory:"):
            place = call.place
            granted = _granted(path)
            if granted is not None:
                yield Use(access, granted, place)
            elif not (_OWN_FOLDER.search(place.snippet) and access == "read"):
                is_given = takes_paths and (path.endswith(HOLE) or access == "write")
                yield Use(access, PROJECT if is_given else "", place)


def takes_paths(modules: Sequence[Module]) -> bool:
    """Whether a tool has an argument that is named like a path."""
    for module in modules:
        if _PATH_IN_SCHEMA.search(module.source.lower()):
            return True
        for node in form.walk(module.top) if module.language == "python" else ():
            names: Sequence[form.Parameter] = ()
            if isinstance(node, form.Function) and node.decorators:
                is_tool = any("tool" in form.last_name(each) for each in node.decorators)
                names = node.parameters if is_tool else ()
            elif isinstance(node, form.Class) and "BaseModel" in map(form.last_name, node.bases):
                names = node.fields
            if any(_NAMES_A_PATH.search(each.name) for each in names):
                return True
    return False


def data_beside_code(call: Invocation) -> str | None:
    """The name of the data file, if the call makes the path of one in the code's own folder."""
    if call.name in ("path.join", "path.resolve", "os.path.join") and call.node.arguments:
        name = call.arguments[-1]
        if isinstance(name, str) and _DATA_FILE.fullmatch(name):
            return name if _OWN_FOLDER.search(call.place.snippet) else None
    return None


def _accesses(call: Invocation) -> Iterator[tuple[Access, Folded]]:
    method = call.name.rpartition(".")[2]
    if _OPEN.fullmatch(call.name):
        path, mode, *_ = *call.arguments, None, None
        yield _of_mode(call.keywords.get("mode", mode)), call.keywords.get("file", path)
    elif call.name == "pathlib.Path().open":
        yield _of_mode(call.keywords.get("mode", [*call.arguments, None][0])), call.receiver
    elif method in _METHODS and call.name.startswith(("pathlib.", "?")):
        if call.module.language == "python":
            yield _METHODS[method], call.receiver
    else:
        for pattern, accesses in _FUNCTIONS:
            if pattern.fullmatch(call.name):
                yield from zip(accesses, call.arguments, strict=False)


def _of_mode(mode: Folded) -> Access:
    return "write" if isinstance(mode, str) and set(mode) & set("wax+") else "read"


def _granted(path: str) -> str | None:
    """The path, or the folder above its first unknown part. None if that says nothing."""
    known, *rest = re.split(f"[{HOLE}*]", path, maxsplit=1)
    if rest:
        known = known.rpartition("/")[0]
    if not known or re.match(r"[A-Za-z]:|\\\\|\w+://", known):
        return None
    return known if known.startswith(("/", "~")) else f"{PROJECT}/{known}"
