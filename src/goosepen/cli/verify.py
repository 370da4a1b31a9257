"""`goosepen verify`: name what was added, removed or changed since the lock."""

import os
from collections.abc import Mapping, Sequence

from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.cli.progress import Progress
from goosepen.plan.extensions import census, locks, restoring
from goosepen.plan.extensions.census import Item
from goosepen.plan.goose import extensions, locking, program
from goosepen.plan.supply import lockfile
from goosepen.policy.sources import Sources
from goosepen.tools.audit.following import reached_from

HELP = """\
usage: goosepen verify [NAME...] [--lock FILE] [--install] [--json]

Reads every file of Goose, of each extension and of what Goose loads, and names what was added,
removed or changed since `goosepen lock`. It goes by your own lock and the project's goosepen.lock.

{flags}

The status is 0 if nothing differs, 1 if something does, and 2 if something could not be read.

examples:
  goosepen verify
  goosepen verify git --lock team.lock --json"""

_MOST_SHOWN = 50  # changes to one extension


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument("--lock", metavar="FILE", help="go by FILE alone")
    parser.add_switch(
        "--install",
        "first install each package that is missing or differs, with the lock's versions of its "
        "dependencies. For an extension of your own, that install serves all your projects",
    )
    parser.add_switch("--json", "print JSON")
    args = parser.read(arguments)
    places, named = shared.here(), args.lock
    sources = places.sources
    paths = [os.path.abspath(named)] if named else locks.in_force(sources)
    if not paths:
        raise Refused(f"there is no lock {locks.users(sources)}; make it with `goosepen lock`")
    against = [census.read_lock(path, sources) for path in paths]
    goose, client = program.find(sources.environment), of_goose(sources)
    names = census.meant(args.operands, against, sources)

    def compared() -> list[Item]:
        path = goose.path if goose else None
        with Progress("reading every file"):
            taken = census.take(places, client, path, against, only=names)
            found = [*taken, *locking.take(places, against, names, reached_from)]
            return list(filter(is_worth_a_line, all_named(found, names)))

    items = compared()
    if args.install and restoring.restore(items, against, client, places, say):
        items = compared()
    states = {item.state for item in items}
    differs = bool(states & {census.ADDED, census.REMOVED, census.CHANGED})
    status = 1 if differs else 2 if census.UNREAD in states else 0
    if args.json:
        output.as_json({"version": 1, "locks": paths, "items": [i.as_data() for i in items]})
    else:
        show(items, {census.ADDED: "added, not locked"})
        verdict = ("nothing differs from", "something differs from", "not all was compared with")
        output.line(f"{verdict[status]} {' and '.join(paths)}")
    return status


def of_goose(sources: Sources) -> census.Client:
    """A config that cannot be read is an error here: its extensions would seem to be gone."""
    return extensions.configured(sources.environment)


def all_named(items: list[Item], names: Sequence[str]) -> list[Item]:
    if missing := set(names) - {item.name for item in items}:
        raise Refused(f"there is no extension {min(missing)}; see `goosepen ext list`")
    return items


def is_worth_a_line(item: Item) -> bool:
    """Most projects have no file that is loaded."""
    return item.part != lockfile.LOADED or not item.now or bool(item.now.files or item.changes)


def show(items: Sequence[Item], words: Mapping[str, str]) -> None:
    for item in filter(is_worth_a_line, items):
        now, label = item.now, item.name + (" (the agent)" if item.part == lockfile.AGENTS else "")
        state = words.get(item.state, item.state)
        about = []
        if now and not item.detail:
            about = [f"{now.package} {now.version}".strip(), _files(len(now.files))]
        output.line(f"{label}: {', '.join(filter(None, (state, *about, item.detail)))}")
        changes = list(dict.fromkeys(change for _, change in item.changes))
        for change in changes[:_MOST_SHOWN]:
            output.line(f"  {change.how:8} {change.what}")
        if len(changes) > _MOST_SHOWN:
            output.line(f"  and {len(changes) - _MOST_SHOWN} more, which `verify --json` lists")


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count} files"
