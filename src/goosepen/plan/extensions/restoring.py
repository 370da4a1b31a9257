"""Installing extensions at the versions that a lock has.

A project's lock could name old and faulty ones, and an install serves every project. So no start
does this: only the user asks for it.
"""

from collections.abc import Callable, Iterable, Sequence

from goosepen.base.errors import Refused
from goosepen.plan import supply
from goosepen.plan.extensions import census, commands
from goosepen.plan.extensions.census import Client, Entry, Item
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import versions
from goosepen.plan.supply.lockfile import EXTENSIONS, Lock, Locked


def restore(
    items: Iterable[Item],
    against: Sequence[Lock],
    client: Client,
    places: Places,
    say: Callable[[str], None],
) -> bool:
    """Those that differ or are missing, each by the first lock that has it. True if any did."""
    present, done = census.configured(places, client), False
    for item in items:
        entries = (lock.parts[EXTENSIONS].get(item.name) for lock in against)
        locked = next(filter(None, entries), None)
        if locked and item.part == EXTENSIONS and item.state in (census.CHANGED, census.UNREAD):
            try:
                if wanted := _as_locked(item.name, present[item.name], locked, places):
                    supply.install(wanted, places.sources, say=say)
                    done = True
            except Refused as error:
                say(f"{item.name} is left as it was: {error}")
    return done


def _as_locked(name: str, entry: Entry, locked: Locked, places: Places) -> supply.Wanted | None:
    if isinstance(entry, str) or not locked.package:
        return None
    wanted = commands.package_of(census.choose(name, entry, places).command, name)
    if wanted is None or f"{wanted.ecosystem}:{wanted.name}" != locked.package:
        raise Refused(f"its command is not for {locked.package}")
    found = supply.find(wanted, places.sources.folders)
    exact = supply.parse(f"{locked.package}@{locked.version}")
    if exact.version is None:
        raise Refused("the lock has no exact version of it")
    if (version := found.version if found else wanted.version) not in (None, exact.version):
        mend = f"its manifest must name {exact}" if wanted.team else f"add {exact}"
        raise Refused(f"its version is {version}; for the lock's, {mend}")
    first, *others = wanted.packages
    if not first.range:
        first = first.replace(version=exact.version)
    pins = versions.checked(locked.dependencies, wanted.ecosystem)
    for at, other in enumerate(others):
        pin = dict(pins).get(other.name) or dict(pins).get(f"node_modules/{other.name}")
        if not (found or other.version or other.range):
            others[at] = other.replace(version=pin)
    return wanted.replace(packages=(first, *others), locked=pins)
