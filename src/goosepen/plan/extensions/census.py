"""The versions and hashes of the agent and of every extension, and how each stands to the locks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from goosepen.base.errors import Refused, reason
from goosepen.plan import supply
from goosepen.plan.extensions import commands, launch, locks, measuring, shelf
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.footprint import Unknown
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import lockfile
from goosepen.plan.supply.lockfile import AGENTS, EXTENSIONS, Change, Lock, Locked
from goosepen.policy.manifest import Manifest
from goosepen.policy.sources import Sources

GOOSE = "goose"
SAME, CHANGED, ADDED, REMOVED = "same", "changed", "added", "removed"
UNLOCKABLE = "cannot be locked"  # and is in no lock
UNREAD = "could not be read"

Client = Mapping[str, Configured | str]
Install = Callable[[supply.Wanted], supply.Installed]


@dataclass(frozen=True)
class Item:
    part: str  # AGENTS or EXTENSIONS
    name: str
    now: Locked | None
    state: str
    detail: str = ""
    changes: tuple[tuple[str, Change], ...] = ()  # each with the lock that it is from

    def as_data(self) -> dict[str, object]:
        return {
            "kind": self.part.removesuffix("s"),
            "name": self.name,
            "state": self.state,
            "detail": self.detail or None,
            "package": (self.now and self.now.package) or None,
            "version": (self.now and self.now.version) or None,
            "changes": [{"lock": path, **vars(change)} for path, change in self.changes],
        }


def snapshot(sources: Sources, client: Client, goose: str | None) -> dict[str, object]:
    """For evidence: plain data, from disk alone. It runs and installs nothing, reads every file
    afresh, and tells of an error in place of raising it. `goose` is the path of that program.
    """
    found, problems = [], []
    for path in locks.in_force(sources):
        try:
            found.append(lockfile.read(path))
        except Refused as error:
            problems.append(str(error))
    items = take(Places(sources), client, goose, found, use_pen=False)
    return {
        "locks": [lock.path for lock in found],
        "problems": problems,
        "items": [{**i.as_data(), "files": dict(i.now.files) if i.now else None} for i in items],
    }


def take(
    places: Places,
    client: Client,
    goose: str | None,
    against: Sequence[Lock],
    *,
    only: Collection[str] = (),
    install: Install | None = None,
    use_pen: bool = True,
) -> Iterator[Item]:
    def of_extension(name: str, known: list[Locked]) -> Locked:
        chosen = launch_of(name, present[name], places, install)
        return measuring.extension(chosen, places, known, afresh=True, use_pen=use_pen)

    def of_goose(path: str, _: list[Locked]) -> Locked:
        return replace(measuring.agent(GOOSE, path, places, afresh=True), version=_version(path))

    present = configured(places, client)
    measures: dict[str, dict[str, Callable[[list[Locked]], Locked]]] = {
        AGENTS: {GOOSE: partial(of_goose, goose)} if goose else {},
        EXTENSIONS: {name: partial(of_extension, name) for name in present},
    }
    for part, measure in measures.items():
        for name in sorted({*measure, *(name for lock in against for name in lock.parts[part])}):
            if not only or name in only:
                known = {k.path: k.parts[part][name] for k in against if name in k.parts[part]}
                yield _judged(Item(part, name, None, REMOVED), measure.get(name), known)


def configured(places: Places, client: Client) -> dict[str, Configured | str | None]:
    """By the name that each runs under. None stands for the command of its manifest."""
    found: dict[str, Configured | str | None] = dict.fromkeys(shelf.names(places.sources.folders))
    for name, entry in client.items():
        inner = launch.wrapped_name(entry.command) if isinstance(entry, Configured) else None
        found[inner or name] = entry
    return found


def launch_of(
    name: str, entry: Configured | str | None, places: Places, install: Install | None = None
) -> Launch:
    """What a start would run. Raises `Unknown` if it has no code here."""
    places = Places(places.as_in_a_project().sources)  # choosing adds to what is writable
    folders = places.sources.folders
    if isinstance(entry, str) or (chosen := launch.choose(name, entry, places)).url:
        raise Unknown("it runs elsewhere")
    if wanted := commands.package_of(chosen.command):
        installed = install(wanted) if install else supply.find(wanted, folders)
        if installed is None:
            raise NotInstalled(wanted, chosen.manifest)
        chosen = chosen.replace(command=tuple(installed.command), installed=installed)
    return chosen


class NotInstalled(Refused):
    def __init__(self, wanted: supply.Wanted, manifest: Manifest | None) -> None:
        super().__init__(f"{wanted} is not installed; its first start installs it")
        self.wanted, self.manifest = wanted, manifest


def _judged(
    item: Item, measure: Callable[[list[Locked]], Locked] | None, known: Mapping[str, Locked]
) -> Item:
    if measure is None:
        return item
    try:
        now = measure(list(known.values()))
    except Unknown as error:
        return replace(item, state=CHANGED if known else UNLOCKABLE, detail=str(error))
    except NotInstalled as error:
        wanted = error.wanted
        named = Locked({}, "", f"{wanted.ecosystem}:{wanted.name}", wanted.version or "")
        return replace(item, now=named, state=UNREAD, detail=str(error))
    except (Refused, OSError) as error:
        return replace(item, state=UNREAD, detail=reason(error))
    changes = [(path, each) for path, old in known.items() for each in lockfile.changes(old, now)]
    state = CHANGED if changes else SAME if known else ADDED
    return replace(item, now=now, state=state, changes=tuple(changes))


def _version(goose: str) -> str:
    """From the User-Agent that is compiled into it."""
    try:
        with open(goose, "rb") as file:
            data = b""
            while more := file.read(1 << 20):
                data = data[-32:] + more
                if found := re.search(rb"goose/(\d{1,4}\.\d{1,4}\.\d{1,4}) ", data):
                    return found[1].decode()
    except OSError:
        pass
    return ""
