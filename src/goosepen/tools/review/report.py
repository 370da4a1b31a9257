"""A session's changes as data, in the order in which to read them."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from goosepen.helpers.checkpoints import changes, history, overview, sessions, summary, trees
from goosepen.helpers.checkpoints.changes import Part
from goosepen.helpers.checkpoints.history import History
from goosepen.helpers.checkpoints.overview import count, shown
from goosepen.helpers.checkpoints.trees import Change, Entry
from goosepen.helpers.journal import reader, wording
from goosepen.helpers.journal.masking import Mask
from goosepen.tools.review import patches
from goosepen.tools.review.opening import Opened
from goosepen.tools.review.patches import Patch

RUNS_LATER, DELETED, OTHER = "runs later", "deleted", "other"
GROUPS = (RUNS_LATER, DELETED, OTHER)
BETWEEN_CALLS = "between tool calls"

# This only decides what is shown first. What could run with no command from the user is held.
_RUN_LATER = """
    .git/* *.git/hooks/* *.git/config .husky/* .githooks/* .pre-commit-config.y*ml *lefthook*
    .gitattributes .gitmodules .github/workflows/* .github/actions/* .gitlab-ci.yml .circleci/*
    .ci/* .buildkite/* .travis.yml azure-pipelines.yml Jenkinsfile Makefile makefile GNUmakefile
    *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt *.cmake meson.build configure configure.ac
    BUILD BUILD.bazel *.bzl build.rs Cargo.toml .cargo/* go.mod go.sum go.work package.json .npmrc
    .yarnrc* .pnpmfile.* *.config.js *.config.[cm]js *.config.ts *.config.[cm]ts *.lock *.lockb
    *-lock.json *-lock.yaml npm-shrinkwrap.json setup.py setup.cfg pyproject.toml conftest.py
    noxfile.py tox.ini *.pth sitecustomize.py requirements*.txt Pipfile Gemfile Rakefile *.gemspec
    composer.json pom.xml .mvn/* mvnw gradlew *.gradle *.gradle.kts gradle/wrapper/* *.csproj
    Dockerfile* Containerfile *compose*.y*ml *.nix *.sh .envrc *mise*.toml .vscode/* .idea/* .zed/*
    .devcontainer/* .mcp.json .agents/* .goose/* .claude/* .cursor/* .codex/* .gemini/* AGENTS.md
    CLAUDE.md .goosehints .goosepen.toml"""
_RUNS_LATER = re.compile("|".join(fnmatch.translate(f"*/{each}") for each in _RUN_LATER.split()))
_KINDS = {trees.FILE: "file", trees.LINK: "link", trees.FIFO: "FIFO", trees.UNHELD: "file"}
_MOST_PATCH_BYTES = 64 << 20  # that are compared for one listing
_MOST_EVENTS = 200


@dataclass
class File:
    path: str
    change: str  # added, changed, deleted or moved
    group: str
    detail: str  # such as a change of mode
    patch: Patch


@dataclass
class Listing:
    files: list[File]
    rebuildable: list[str]  # in words
    repositories: list[History]

    def group(self, name: str) -> list[File]:
        return [file for file in self.files if file.group == name]


@dataclass
class Step:
    number: int
    label: str
    time: str
    listing: Listing
    hosts: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


@dataclass
class Report:
    session: str
    command: str
    project: str
    started: str
    state: str  # running, ended or killed
    listing: Listing  # of the session, or of the one step that was asked for
    steps: list[Step]
    outside: list[str]  # changed from outside the pen meanwhile
    notes: list[str]
    hosts: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def of(opened: Opened, step: int | None, *, patches_of_steps: bool = False) -> Report:
    session, mask = opened.session, Mask(os.environ, ())
    events = list(_events(opened))
    steps = []
    for number in [step] if step else range(1, opened.steps + 1):
        parts = [part for part in opened.parts if part.step == number]
        listing = _listing(opened, parts, mask if patches_of_steps or step else None)
        label = parts[0].label or (BETWEEN_CALLS if has_calls(opened) else session.command)
        since, until = _time(parts[0].started), _time(parts[-1].ended)
        during = [event for event in events if since <= event[0] <= until]
        steps.append(Step(number, label, until, listing, *_hosts_and_refusals(during)))
    whole = steps[0].listing if step else _listing(opened, opened.parts, mask)
    if not step:
        whole.rebuildable += _changes_in_skipped(opened)
    outside = [change for part in opened.parts for change in part.outside]
    state = "killed" if session.checkpoints[-1].kind == sessions.LATE else "ended"
    return Report(
        session.id,
        session.command,
        opened.project,
        _time(session.started),
        "running" if opened.running else state,
        whole,
        steps,
        [] if step else _names(opened, outside),
        [*notes(opened), *(text for _, kind, text in events if kind == "note")][:_MOST_EVENTS],
        *_hosts_and_refusals(events),
    )


def has_calls(opened: Opened) -> bool:
    return any(checkpoint.step for checkpoint in opened.session.checkpoints)


def notes(opened: Opened) -> list[str]:
    first, last = opened.session.started, opened.session.checkpoints[-1].time
    return [
        f"session {other.id} ran in this project at the same time, and some changes may be its"
        for other in opened.others()
        if other.started < last and first < other.checkpoints[-1].time
    ][:5]


def _listing(opened: Opened, parts: Sequence[Part], mask: Mask | None) -> Listing:
    """With no `mask`, there are no patches."""
    if not parts:
        return Listing([], [], [])
    store, before, after = opened.store, parts[0].before, parts[-1].after
    found = overview.of(store, changes.net(parts), before, after)
    gone = {c.old: c for c in found.files if c.old and not c.new and c.old.size}
    moves = {c.path: gone.pop(c.new) for c in found.files if not c.old and c.new in gone and c.new}
    moved = {change.path for change in moves.values()}
    files, room = [], _MOST_PATCH_BYTES
    for change in sorted(found.files, key=lambda each: GROUPS.index(_group(each))):
        if change.path in moved:
            continue
        file = File(_name(change), verb(change), _group(change), _detail(change), Patch())
        if source := moves.get(change.path):
            file.change, file.detail = "moved", f"from {shown(source.path)}"
        if mask and (not source or file.group == RUNS_LATER):
            room -= sum(min(e.size, patches.LARGEST) for e in (change.old, change.new) if e)
            file.patch = (
                patches.of(store, change, mask)
                if room > 0
                else Patch(note="too much has changed to show it all")
            )
        files.append(file)
    repositories = [
        history.of(store, folder, records, before, after)
        for folder, records in found.git.items()
        if overview.touches_history(folder, records)
    ]
    return Listing(files, rebuildable(found), repositories)


def rebuildable(found: overview.Overview) -> list[str]:
    lines = []
    for folder, below in found.rebuildable.items():
        own = below[0].path == folder and not (
            trees.is_folder(below[0].old) and trees.is_folder(below[0].new)
        )
        what = verb(below[0]) if own else f"{count(len(below), 'file')} changed"
        lines.append(f"{shown(folder)}/: {what}")
    return lines


def verb(change: Change) -> str:
    return "added" if change.old is None else "deleted" if change.new is None else "changed"


def _name(change: Change) -> str:
    is_folder = trees.is_folder(change.new or change.old)
    return shown(change.path) + ("/" if is_folder else "")


def _names(opened: Opened, found: Sequence[Change]) -> list[str]:
    first, last = opened.session.checkpoints[0].tree, opened.session.checkpoints[-1].tree
    sorted_out = overview.of(opened.store, found, first, last)
    repositories = [f for f, c in sorted_out.git.items() if overview.touches_history(f, c)]
    return sorted({*map(_name, sorted_out.files), *(f"{shown(f)}/" for f in repositories)})


def _group(change: Change) -> str:
    if change.new is None:
        return DELETED
    is_program = change.new.kind == trees.FILE and change.new.mode & 0o111
    return RUNS_LATER if is_program or _RUNS_LATER.match(change.path) else OTHER


def _detail(change: Change) -> str:
    old, new = change.old, change.new
    if old and new and _kind(old) != _kind(new):
        return f"a {_kind(old)}, now a {_kind(new)}"
    if old and new and old.mode != new.mode and not (trees.is_opaque(old) or trees.is_opaque(new)):
        return f"mode {old.mode:o} to {new.mode:o}"
    only = new or old
    return "" if not only or _kind(only) in ("file", "folder") else f"a {_kind(only)}"


def _kind(entry: Entry) -> str:
    return _KINDS.get(entry.kind, "folder")


def _changes_in_skipped(opened: Opened) -> Iterator[str]:
    """No checkpoint looks into these folders, but their files' change times still tell."""
    store, session = opened.store, opened.session
    last = session.checkpoints[-1]
    first = session.checkpoints[0]
    waiting = list(store.tree(last.tree).items())
    while waiting:
        path, entry = waiting.pop()
        if entry.kind == trees.FOLDER and trees.look_up(store.tree, last.tree, path) == entry:
            waiting += [
                (f"{path}/{n}", e)
                for n, e in store.tree(entry.ref).items()
                if e.kind in (trees.FOLDER, trees.SKIPPED)
            ]
        elif entry.kind == trees.SKIPPED and trees.look_up(store.tree, first.tree, path) == entry:
            real = trees.real_path(path, opened.project)
            if names := _changed_between(real, first.time, last.time):
                some = ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")
                changed = f"{count(len(names), 'path')} changed"
                yield f"{shown(path)}/: {changed}, which undo does not cover ({some})"


def _changed_between(folder: str, first: int, last: int) -> list[str]:
    found = []
    try:
        for path, _, files, fd in os.fwalk(folder):
            times = {name: os.lstat(name, dir_fd=fd).st_ctime_ns for name in files}
            changed = [name for name, when in times.items() if first <= when <= last]
            if not changed and first <= os.fstat(fd).st_ctime_ns <= last:
                changed = [""]
            found += [os.path.relpath(f"{path}/{name}", folder) for name in changed]
    except (OSError, RecursionError):
        pass  # it is changing now; what was found is still true
    return sorted(found)


def _events(opened: Opened) -> Iterator[tuple[str, str, str]]:
    """The time, kind and wording of the journal's connections, refusals and notes."""
    if opened.journal is None:
        return
    with reader.Reader(opened.journal) as journal:
        for record in (line.record for line in journal.read() if line.record):
            if record["kind"] == "connection":
                yield record["time"], "host", f"{record.get('host')}:{record.get('port')}"
            elif record["kind"] == "flow":
                yield record["time"], "note", wording.describe(record)[0]
            elif record["kind"] in ("refusal", "note"):
                if not (text := wording.describe(record)[0]).endswith(summary.ENDING):
                    yield record["time"], record["kind"], text


def _hosts_and_refusals(events: Sequence[tuple[str, str, str]]) -> tuple[list[str], list[str]]:
    hosts, refusals = (
        [
            text if times == 1 else f"{text} ({times:,} times)"
            for text, times in Counter(e[2] for e in events if e[1] == kind).most_common(
                _MOST_EVENTS
            )
        ]
        for kind in ("host", "refusal")
    )
    return hosts, refusals


def _time(nanoseconds: int) -> str:
    """As the journal writes it."""
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
