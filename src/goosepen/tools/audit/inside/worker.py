"""The first process in the audit's pen: it lists the files and runs each check on them."""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.plan.clients.places import MAX_BYTES
from goosepen.tools.audit import code, wire
from goosepen.tools.audit.checks import configs, descriptions, loaded, reading
from goosepen.tools.audit.findings import (
    Check,
    File,
    Finding,
    Handlers,
    NotExamined,
    Progress,
    Result,
    Tool,
    Use,
)
from goosepen.tools.audit.inside import (
    archives,
    comments,
    folders,
    identity,
    isolation,
    languages,
    thin,
)
from goosepen.tools.audit.permissions import uses
from goosepen.tools.clients import Config

_CHECKS = ("installing", "dependencies", "browser", "configs", "text", "native")
_PROTOCOL = re.compile(rb"[Mm][Cc][Pp]|modelcontextprotocol|inputSchema|tools/call|[.@]tool\(")
_METADATA = re.compile(r"(?:node_modules/(?:@[^/]+/)?[^/]+/package\.json|\.dist-info/METADATA)$")


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        job = json.load(file)
    _be_first_to_go()
    isolation.limit_memory()
    bounds = isolation.Bounds(time.monotonic() + job["seconds"], job["seconds"] / 2)
    files: list[File] = []
    for found in _listed(job):
        if isinstance(found, File):
            files.append(found)
        else:
            _send(wire.encode(found))
    if not files:
        _send(wire.encode(NotExamined(".", "it has no file that could be read")))
    every, files = files, [file for file in files if not isinstance(file, folders.OnlyLoaded)]

    def run(stage: str, check: Check, given: list[File]) -> Iterator[bytes]:
        return isolation.run(stage, check, given, bounds, _send) if given else iter(())

    def report(lines: Iterable[bytes]) -> None:
        for line in lines:
            _send(_unless_silenced(line, files) if job["comments"] else line)

    if names := frozenset(job["follow_from"]):
        report(map(_as_a_whole, run("loaded", partial(loaded.reached, names), every)))
        _send(wire.encode(wire.Done(len(files))))
        return
    for stage, check, given in _stages(job, files, every):
        report(run(stage, check, given))
    if not job["configs"]:  # the slowest comes last, so that it cannot take the others' time
        report(_with_its_tools(job, files, lambda given: list(run("code", _of_code, given))))
    _send(wire.encode(wire.Done(len(files))))


def _as_a_whole(line: bytes) -> bytes:
    """A file that broke the check could have led anywhere."""
    if isinstance(found := wire.decode(line), NotExamined) and found.path != ".":
        return wire.encode(NotExamined(".", f"{found.path}: {found.reason}"))
    return line


def _with_its_tools(
    job: dict[str, Any], files: list[File], analyse: Callable[[list[File]], list[bytes]]
) -> Iterator[bytes]:
    """The results for its code. A thin server is followed into the dependencies that it imports."""
    sources = list(filter(languages.is_read, files))
    own = lines = analyse(sources)
    if _has_tools(own) or not (job["is_extension"] or thin.is_a_server(files)):
        yield from own
        return
    installed = {f"{root}/node_modules": "node_modules" for root in job["roots"]} | job["beside"]
    newest, known = sources, {file.location for file in sources}
    for _ in range(thin.MOST_LEVELS):
        imported = thin.imported(newest, installed) if thin.is_thin(newest) else ()
        if _has_tools(lines) or not (newest := [f for f in imported if f.location not in known]):
            break
        known.update(file.location for file in newest)
        lines = analyse(sources := [*sources, *newest])
    if not _has_tools(lines):
        yield from own
        yield wire.encode(NotExamined("its tools", thin.NO_TOOL))
        return
    # A library's code names every right that any of its users could need.
    yield from (line for line in own if isinstance(wire.decode(line), Use))
    yield from (line for line in lines if not isinstance(wire.decode(line), Use))
    yield wire.encode(NotExamined(sources[-1].path.partition("/")[0], thin.FOLLOWED))


def _has_tools(lines: list[bytes]) -> bool:
    """A handler is not enough: it may pass each call on to code that was not followed."""
    return any(isinstance(wire.decode(line), Tool) for line in lines)


def _listed(job: dict[str, Any]) -> Iterator[File | NotExamined | Finding]:
    for location, name in job["roots"].items():
        links = bool(job["follow_from"])
        for found in folders.walk(location, name, dependencies=job["dependencies"], links=links):
            if job["unpack"] and isinstance(found, File) and archives.is_archive(name):
                _send(wire.encode(wire.Working("unpacking", name)))
                into = tempfile.mkdtemp()
                yield from archives.unpack(found, into, dependencies=job["dependencies"])
            else:
                yield found


def _stages(
    job: dict[str, Any], files: list[File], every: list[File]
) -> Iterator[tuple[str, Check, list[File]]]:
    if clients := job["configs"]:
        yield "configs", lambda given, _, progress: _of_configs(given, clients, progress), files
        return
    originals = [root for root in job["roots"] if len(job["roots"]) == 1 and os.path.isfile(root)]
    yield "hashing", lambda given, *_: identity.of(given, originals), files
    installed = list(_installed(job["installed"]))
    for name in _CHECKS:
        check = import_module(f"goosepen.tools.audit.checks.{name}").check
        yield name, check, files + (installed if name == "dependencies" else [])
    yield "languages", languages.check, files
    yield "loaded", loaded.check, every


def _installed(roots: dict[str, str]) -> Iterator[File]:
    """What says the names and versions of dependencies whose code is left out."""
    for location, name in roots.items():
        for found in folders.walk(location, name, dependencies=True):
            if isinstance(found, File) and _METADATA.search(found.path):
                yield found


def _of_code(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    sources = {}
    for file in files:
        try:
            sources[file.path] = file.read(code.MAX_BYTES)
        except OSError as error:
            large = f"larger than the limit of {code.MAX_BYTES >> 20} MiB"
            yield NotExamined(file.path, large if file.size > code.MAX_BYTES else reason(error))
    analysis = code.analyse(sources, deadline, progress)
    is_of_a_server = any(map(_PROTOCOL.search, sources.values()))  # others have handlers too
    yield analysis.handlers if is_of_a_server else Handlers(0)
    yield from analysis.not_examined
    yield from analysis.findings
    yield from analysis.tools if is_of_a_server else ()
    yield from descriptions.in_code(analysis.survey)
    yield from uses.find(analysis.survey, analysis.modules)


def _of_configs(
    files: Sequence[File], clients: dict[str, list[str]], progress: Progress
) -> Iterator[Result]:
    for file in files:
        progress(file.path)
        client, project = clients[file.path]
        config = Config(client, file.path, project)
        try:
            data = file.read(MAX_BYTES[config.syntax])
            yield from configs.examine(config, data)
            yield from loaded.servers(config, reading.Text(file.path, data))
        except (Refused, OSError) as error:
            yield NotExamined(file.path, reason(error))


def _unless_silenced(line: bytes, files: list[File]) -> bytes:
    found = wire.decode(line)
    if isinstance(found, Finding) and comments.silence(found, files):
        return wire.encode(wire.Silenced(found))
    return line


def _send(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _be_first_to_go() -> None:
    """If the machine runs out of memory, the kernel ends this before the user's work."""
    # Only a pen with a /proc of its own can say so.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
