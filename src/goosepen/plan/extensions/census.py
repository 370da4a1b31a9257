"""The versions and hashes of the agent and of every extension, and how each stands to the locks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from goosepen.base.errors import Refused, reason
from goosepen.plan import supply
from goosepen.plan.extensions import commands, launch, locks, measuring, sharing, shelf, team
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
# None stands for the command of its manifest. A project's that is not approved is only measured.
Entry = Configured | str | team.Member | None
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
            found.append(read_lock(path, sources))
        except Refused as error:
            problems.append(str(error))
    items = take(Places(sources), client, goose, found, use_pen=False, everything=True)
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
    everything: bool = False,
) -> Iterator[Item]:
    """Without `everything`, it leaves out what is no concern of the locks `against`."""

    def of_extension(name: str, known: list[Locked]) -> Locked:
        chosen = launch_of(name, present[name], places, install)
        return measuring.extension(chosen, places, known, afresh=True, use_pen=use_pen)

    def of_goose(path: str, _: list[Locked]) -> Locked:
        return replace(measuring.agent(GOOSE, path, places, afresh=True), version=_version(path))

    present = configured(places, client)
    if not everything:
        concerns = _concerns(places.sources, against, only)
        present = {name: entry for name, entry in present.items() if concerns(EXTENSIONS, name)}
        goose = goose if concerns(AGENTS, GOOSE) else None
    measures: dict[str, dict[str, Callable[[list[Locked]], Locked]]] = {
        AGENTS: {GOOSE: partial(of_goose, goose)} if goose else {},
        EXTENSIONS: {name: partial(of_extension, name) for name in present},
    }
    for part, measure in measures.items():
        for name in sorted({*measure, *(name for lock in against for name in lock.parts[part])}):
            if not only or name in only:
                known = {k.path: k.parts[part][name] for k in against if name in k.parts[part]}
                yield _judged(Item(part, name, None, REMOVED), measure.get(name), known)


def read_lock(path: str, sources: Sources) -> Lock:
    """With a project's extensions under the names that they have on this machine."""
    parts = lockfile.read(path).parts
    named = {team.name_of(path, key, sources): each for key, each in parts[EXTENSIONS].items()}
    return Lock(path, {**parts, EXTENSIONS: named})


def meant(names: Sequence[str], against: Sequence[Lock], sources: Sources) -> list[str]:
    """Where a project's lock is in play, a plain name stands for the project's extension."""
    theirs = [lock for lock in against if lock.path != locks.users(sources)]
    known = {name for lock in theirs for name in lock.parts[EXTENSIONS]}
    known |= {member.name for member in team.members(sources) if theirs}
    mark = team.mark(sources.project)
    return [name + mark if name + mark in known else name for name in names]


def _concerns(
    sources: Sources, against: Sequence[Lock], only: Collection[str]
) -> Callable[[str, str], bool]:
    """A project's extensions are for its lock, and then the user's own are not, unless named."""
    is_users = [lock.path == locks.users(sources) for lock in against]
    carried = {member.name for member in team.members(sources)}

    def concerns(part: str, name: str) -> bool:
        if shelf.team_of(name):
            return name in carried and not all(is_users)
        is_named = name in only or any(name in lock.parts[part] for lock in against)
        return is_named or any(is_users) or not carried

    return concerns


def configured(places: Places, client: Client) -> dict[str, Entry]:
    """By the name that each runs under."""
    found: dict[str, Entry] = dict.fromkeys(shelf.names(places.sources.folders))
    for name, entry in client.items():
        inner = launch.wrapped_name(entry.command) if isinstance(entry, Configured) else None
        found[inner or name] = entry
    return found | {
        each.name: each for each in team.members(places.sources) if not each.is_approved
    }


def choose(name: str, entry: Entry, places: Places) -> Launch:
    """Raises `Unknown` if it has no code here."""
    places = Places(places.as_in_a_project().sources)  # choosing adds to what is writable
    if isinstance(entry, team.Member):
        if (manifest := sharing.read(entry, places)).command:
            return Launch(name, manifest, *launch.of_manifest(manifest, places), {})
    elif not isinstance(entry, str) and not (chosen := launch.choose(name, entry, places)).url:
        return chosen
    raise Unknown("it runs elsewhere")


def launch_of(name: str, entry: Entry, places: Places, install: Install | None = None) -> Launch:
    """What a start would run."""
    chosen = choose(name, entry, places)
    if wanted := commands.package_of(chosen.command, chosen.name):
        installed = install(wanted) if install else supply.find(wanted, places.sources.folders)
        if installed is None:
            raise NotInstalled(wanted, chosen.manifest)
        chosen = chosen.replace(command=tuple(installed.command), installed=installed)
    return chosen


class NotInstalled(Refused):
    def __init__(self, wanted: supply.Wanted, manifest: Manifest | None) -> None:
        who = "`goosepen approve` or `verify --install`" if wanted.team else "its first start"
        super().__init__(f"{wanted} is not installed; {who} installs it")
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
