"""What a project would have an agent run in its own pen, beside the provider's key.

The profile names the project's files that the agent loads. Each one that can run something is an
item, which is approved as a Goose plugin is. Until then the agent's pen finds a cover in its place:
the harmless part of a file of settings, and nothing of any other. For settings, an approval is of
the part that can run something and of the scripts that it names, so it outlasts a change of model.
"""

import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, read_if_possible
from goosepen.base.messages import quoted
from goosepen.base.paths import entries, follow, within
from goosepen.helpers import agent_code, agents
from goosepen.helpers.agent_code import ABSENT
from goosepen.helpers.goose import brought
from goosepen.helpers.goose.brought import File, Item, Program
from goosepen.helpers.goose.document import table_at
from goosepen.plan.agents import mentioned, servers
from goosepen.plan.agents.profiles import ANYWHERE, Profile
from goosepen.plan.clients import documents
from goosepen.policy import approvals, watched
from goosepen.policy.model import COPY, HIDE, Rule
from goosepen.policy.repositories import git_folder_of
from goosepen.policy.sources import Sources

_WHOLE = "whatever it has in it; read it"
_DIFFER_IN_A_PEN = ("/proc", "/dev", "/tmp", "/var/tmp", "/run", "/private/tmp")
_PACKAGES = ("node_modules", "site-packages")
_FROM_A_VARIABLE = re.compile(r"^(?:file://|\$\{?\w+(?::-[^}]*)?\}?)?/*")
_LINK = "it is a link to a place that differs in a pen; remove it"
_MOST_NAMED = 5
_Examine = Callable[[str, str, Profile], "Part | None"]  # a path, and the folder that it serves


@dataclass(frozen=True)
class Part(Item):
    """Its `kind` is the name of the agent."""

    cover: bytes = b""
    only_servers: bool = False  # which get pens of their own, wherever a file can be covered
    misleads: bool = False  # it is a link that leads elsewhere in a pen, so it cannot be covered
    mistake: str = ""  # in its syntax; it can still be approved, as the agent may be more forgiving

    def description(self) -> list[str]:
        if self.problem:
            return super().description()
        return [
            f"{self.path} would have {self.kind} run:",
            *(f"  {each.name}: {each.command}" for each in self.programs),
            "That runs in the agent's own pen, where it can use your provider's key.",
            f"An approval ends when this changes, in any of: {_listed(sorted(self.files))}",
        ]


def waiting(profile: Profile, sources: Sources, *, mounts: bool) -> list[Part]:
    return [
        part
        for part in find(profile, sources)
        if not (mounts and part.only_servers)
        if part.problem or not approvals.is_approved(sources.folders, part.path, part.content)
    ]


def covers(parts: Sequence[Part]) -> list[Rule]:
    origin = "can run a program, and is not approved"
    real = {follow(part.path)[0]: part for part in parts}
    hidden = [path for path in real if os.path.isdir(path)]
    return [
        Rule(HIDE, path, origin) if path in hidden else Rule(COPY, path, origin, content=part.cover)
        for path, part in real.items()
        if not any(path != top and within(path, top) for top in hidden)
    ]


def notes(parts: Sequence[Part], agent: str, folder: str) -> Iterator[str]:
    """About those that are covered."""
    for part in parts:
        if part.mistake:
            yield f"{part.mistake}. That file is kept from {agent} until you mend it"
    if running := [part for part in parts if not part.mistake]:
        yield f"kept from {agent}, since it can run a program: {_advice(running, folder)}"


def refusal(parts: Sequence[Part], agent: str, folder: str) -> str:
    """For those that cannot be covered."""
    return next((part.mistake for part in parts if part.mistake), "") or (
        f"this project would have {agent} run a program, by files that cannot be kept from it"
        f" here: {_advice(parts, folder)}"
    )


def _advice(parts: Sequence[Part], folder: str) -> str:
    """The end of a sentence about them."""
    names = [os.path.relpath(part.path, folder) for part in parts]
    if problem := next((part for part in parts if part.problem), None):
        return f"{_listed(names)}. {problem.path} cannot be approved: {problem.problem}"
    words = (quoted(f"./{name}" if name.startswith("-") else name) for name in names)
    return (
        f"{_listed(names)}. You have not approved that as it is now. To see it and decide, run"
        f" `goosepen approve {' '.join(words)}`"
    )


def find(profile: Profile, sources: Sources) -> list[Part]:
    found: dict[str, Part] = {}
    kinds = {"programs": _program, "settings": _settings, "pages": _page, "variables": _variables}
    around = servers.folders_around(sources)
    patterns = [each for kind in kinds for each in profile.project[kind]]
    marks = {each.split("/")[1] for each in patterns if each.startswith(ANYWHERE)}
    everywhere = [*around, *_holding(marks, sources.project)] if marks else around
    for kind, examine in kinds.items():
        for pattern in profile.project[kind]:
            for folder in everywhere if pattern.startswith(ANYWHERE) else around:
                for path in _matching(folder, pattern.removeprefix(ANYWHERE), sources):
                    if _is_misleading(path, sources):
                        found[path] = Part(profile.name, path, {}, problem=_LINK, misleads=True)
                    elif path not in found and (part := _examined(examine, path, folder, profile)):
                        found[path] = part
    return list(found.values())


def _examined(examine: _Examine, path: str, folder: str, profile: Profile) -> Part | None:
    try:
        return examine(path, folder, profile)
    except (Refused, OSError, RecursionError) as error:
        return Part(profile.name, path, {}, problem=reason(error))


def _holding(names: set[str], project: str) -> Iterator[str]:
    """The folders that have one of `names`. An agent passes over packages that git ignores."""
    index = read_if_possible(f"{git_folder_of(project)}/index", agents.MAX_BYTES)
    skipped = {".git", *(name for name in _PACKAGES if index and name.encode() not in index)}
    for folder, below, files in os.walk(project):
        if not names.isdisjoint(name.lower() for name in (*below, *files) if name[0] == "."):
            yield folder
        below[:] = [name for name in below if name not in skipped]


def _matching(folder: str, pattern: str, sources: Sources) -> Iterator[str]:
    """Also a misleading link on the way to one, whatever it leads to here."""
    start, deep, ending = pattern.partition("/**/")
    level = [folder]
    for name in start.split("/"):
        level = [
            os.path.normpath(path)
            for each in level
            for path in glob.glob(f"{glob.escape(each)}/{name}", include_hidden=True)
        ]
        yield from (path for path in level if _is_misleading(path, sources))
        level = [path for path in level if not _is_misleading(path, sources)]
    if not deep:
        yield from filter(os.path.exists, level)
        return
    seen: set[str] = set()
    while level:
        if (real := follow(each := level.pop())[0]) in seen:
            continue
        if len(seen) >= brought.MAX_FILES:
            raise Refused(f"{folder}/{start} has more than {brought.MAX_FILES:,} folders")
        seen.add(real)
        for entry in entries(each):
            if entry.is_symlink() and _is_misleading(entry.path, sources):
                yield entry.path
            elif os.path.isdir(entry.path):
                level.append(entry.path)
            elif fnmatchcase(entry.name.lower(), ending.lower()) and os.path.exists(entry.path):
                yield entry.path


def _is_misleading(path: str, sources: Sources) -> bool:
    real, links = follow(path)
    others = [each for each in (real, *links) if not within(each, sources.project)]
    tops = (*_DIFFER_IN_A_PEN, sources.folders.own_data, sources.folders.own_state)
    return any(within(each, top) for each in others for top in tops)


def _program(path: str, folder: str, profile: Profile) -> Part | None:
    name = os.path.relpath(path, folder)
    if os.path.isdir(path):
        files = {f"{name}/{key}": file for key, file in brought.tree(follow(path)[0]).items()}
    else:
        files = {name: File(read_bounded(path, brought.MAX_BYTES))}
    if not any(file.content.strip() for file in files.values()):
        return None
    return Part(profile.name, path, files, (Program("", name, _WHOLE),))


def _page(path: str, folder: str, profile: Profile) -> Part | None:
    if not (header := agent_code.running_header(read_bounded(path, brought.MAX_BYTES))):
        return None
    files = {os.path.relpath(path, folder): File(header.encode())}
    programs = tuple(Program("", "header", line) for line in header.splitlines())
    return Part(profile.name, path, files | _scripts([header], path, folder, profile), programs)


def _variables(path: str, folder: str, profile: Profile) -> Part | None:
    if not os.path.isfile(path):  # as for a virtual environment
        return None
    from goosepen.helpers.guard import formats  # slow

    content = read_bounded(path, formats.MAX_BYTES)
    if not (steering := sorted(formats.items(watched.VARIABLES, path, content))):
        return None
    programs = tuple(Program("", keys[0], "a variable that steers it") for keys, _ in steering)
    return Part(profile.name, path, {os.path.relpath(path, folder): File(content)}, programs)


def _settings(path: str, folder: str, profile: Profile) -> Part | None:
    data, name = read_bounded(path, brought.MAX_BYTES), os.path.relpath(path, folder)
    mistake = ""
    try:
        table = documents.load(data, "toml" if path.endswith(".toml") else "json", path)
        is_clear = not agent_code.may_hide_keys(data + json.dumps(table, default=str).encode())
    except Refused as error:
        is_clear, mistake = False, str(error)
    if not is_clear:
        whole = Program("", "settings that cannot be read for sure", _WHOLE)
        files, cover = {name: File(data)}, agents.dumped(path, {})
        return Part(profile.name, path, files, (whole,), cover=cover, mistake=mistake)
    key = servers.key_of(profile)
    listed = table_at(table, key)
    plain = profile.judge.kept({k: v for k, v in table.items() if k != key or not listed}, ABSENT)
    if listed:
        plain[key] = {label: each for label, each in listed.items() if servers.is_idle(each)}
    if not (running := [*agent_code.left_out(table, plain)]):
        return None
    is_led = name in servers.listing(profile) and within(follow(path)[0], folder)
    for label, entry in listed.items():
        if is_led and servers.is_local(profile, path, label, entry):
            plain[key][label] = entry  # `servers` then leads it to a pen
    programs = tuple(each for keys, value in running for each in _lines(".".join(keys), value))
    files = {name: File(json.dumps(running, default=str).encode())}
    files |= _scripts([value for _, value in running], path, folder, profile)
    if plain == table:
        return Part(profile.name, path, files, programs, only_servers=True)
    return Part(profile.name, path, files, programs, cover=agents.dumped(path, plain))


def _lines(name: str, value: object) -> Iterator[Program]:
    """One for each innermost table, such as a hook."""
    pairs = []
    if isinstance(value, dict):
        pairs = [(f"{name}.{key}", each) for key, each in value.items()]
    elif isinstance(value, list):
        pairs = [(name, each) for each in value]
    if any(_has_table(each) for _, each in pairs):
        for pair in pairs:
            yield from _lines(*pair)
    else:
        yield Program("", name, json.dumps(value, default=str))


def _has_table(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_table, value)))


def _scripts(values: list[object], path: str, folder: str, profile: Profile) -> dict[str, File]:
    """Those that `values` name, and those that they could load from the agent's own places."""
    words = {_FROM_A_VARIABLE.sub("", word) for word in mentioned.words(values)}
    starts = (folder, os.path.dirname(path))
    paths = {os.path.normpath(f"{start}/{word}") for word in words for start in starts}
    paths = {each for each in paths if within(each, folder) and mentioned.is_script(each)}
    for top in (f"{folder}/{name}" for name in profile.project["scripts"]):
        if any(within(each, top) for each in paths):
            walked = (f"{above}/{name}" for above, _, names in os.walk(top) for name in names)
            paths.update(filter(mentioned.is_script, walked))
    return {os.path.relpath(each, folder): _digested(each) for each in paths}


def _digested(path: str) -> File:
    with open(path, "rb") as file:  # a program may be large
        return File(hashlib.file_digest(file, "sha256").digest())


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
