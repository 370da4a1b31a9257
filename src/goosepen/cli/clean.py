"""`goosepen clean`: show and free what goosepen keeps on disk."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from goosepen.base import projects
from goosepen.base.errors import Refused
from goosepen.base.paths import follow
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.helpers.checkpoints import stores
from goosepen.helpers.checkpoints.overview import count
from goosepen.helpers.journal import lines, sessions
from goosepen.helpers.storage import upkeep
from goosepen.plan.extensions import inventory
from goosepen.plan.supply import store as installs
from goosepen.policy.model import AGENT_CACHES
from goosepen.policy.sources import Sources

HELP = """\
usage: goosepen clean [--checkpoints] [--caches] [--installs] [--project FOLDER] [--yes]

Shows what goosepen keeps on disk, and asks whether to free it. What a running session or an
extension uses stays, and so do Goose's history, extensions' homes and unfinished saves. Once
checkpoints are freed, their sessions cannot be undone.

{flags}

examples:
  goosepen clean
  goosepen clean --caches --project . --yes"""
CHECKPOINTS, CACHES, INSTALLS = "--checkpoints", "--caches", "--installs"
KINDS = {
    CHECKPOINTS: "only checkpoints",
    CACHES: "only caches",
    INSTALLS: "only installed packages",
}
_WORDS = {
    upkeep.CACHE: "cache",
    upkeep.TEMPORARY: "Goose's /tmp",
    upkeep.HISTORY: "Goose's history",
    upkeep.UNSAVED: "unfinished saves",
}


@dataclass
class Item:
    kind: str | None  # one of KINDS, or None for what is never freed here
    what: str
    whose: str
    size: int
    last_used: float
    stays: str  # why, if it does
    free: Callable[[], object]


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    for kind, what in KINDS.items():
        parser.add_argument(kind, dest="kinds", action="append_const", const=kind, help=what)
    parser.add_argument("--project", metavar="FOLDER", help="only what belongs to that project")
    parser.add_switch("--yes", "free it without asking")
    args = parser.read(arguments)
    if args.operands:
        raise Refused("clean takes no operand; name a project with --project")
    sources = shared.here().sources
    items = [*_checkpoints(sources), *_stores(sources), *_installs(sources)]
    if args.kinds:
        items = [item for item in items if item.kind in args.kinds]
    if named := args.project:
        whose = _last_seen(follow(os.path.abspath(named))[0], sources)
        items = [item for item in items if item.whose == whose]
    if not items:
        output.line("there is nothing to free")
        return 0
    rows = [[i.what, _size(i.size), _day(i.last_used), i.whose, i.stays] for i in items]
    output.table([["WHAT", "SIZE", "LAST USED", "OF", "STAYS"], *rows], "")
    loose = [item for item in items if not item.stays]
    total = _size(sum(item.size for item in loose))
    if not loose:
        return 0
    if not args.yes and not os.isatty(0):
        output.line(f"{total} can be freed with --yes")
    elif args.yes or output.agrees(f"Free {total}?"):
        freed = [item for item in loose if item.free() is not False]
        output.line(f"freed {_size(sum(item.size for item in freed))}")
    return 0


def _checkpoints(sources: Sources) -> Iterator[Item]:
    for each in stores.listed(sources.folders.own_state):
        what, stays = (
            f"checkpoints of {count(each.sessions, 'session')}",
            "in use" if each.in_use else "",
        )
        free = partial(stores.free, each.folder)
        yield Item(CHECKPOINTS, what, each.project, each.size, each.last_used, stays, free)


def _stores(sources: Sources) -> Iterator[Item]:
    for each in upkeep.listed(sources.folders):
        stays = f"your data, in {each.path}" if each.is_data else "in use" if each.in_use else ""
        kind, what = None if each.is_data else CACHES, _WORDS.get(each.kind, "extension's home")
        if each.kind == upkeep.CACHE and os.path.basename(each.path) == AGENT_CACHES:
            what = "Goose's own cache"
        free = partial(upkeep.free, each.path)
        yield Item(kind, what, each.whose, each.size, each.last_used, stays, free)


def _installs(sources: Sources) -> Iterator[Item]:
    folders = sources.folders
    if not (found := installs.listed(folders)):
        return
    client = shared.of_goose(sources)
    running = any(sessions.listed(lines.folder_of(folders), only_running=True))
    for each in found:
        stays = "a session is running" if running else ""
        if inventory.is_used(each.folder, folders, client):
            stays = "an extension uses it"
        name = " ".join(f"{package.name} {package.version}" for package in each.packages[:1])
        size, free = upkeep.measure(each.folder), partial(installs.remove_folder, each.folder)
        yield Item(INSTALLS, "install", name, size, each.made / 1e9, stays, free)


def _last_seen(project: str, sources: Sources) -> str:
    """Listings name a project as it was when it last had a session."""
    own_state = sources.folders.own_state
    own = projects.find(own_state, project) if os.path.isdir(project) else None
    return projects.listed(own_state).get(own or "", project)


def _size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size >> 10} KiB"


def _day(when: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(when))
