"""What an agent saves in a project by itself, in places where the guard holds a pen's changes.

The guard is right to hold it, since the agent would act on it with no sandbox too. So the
sandboxed agent gets it in another way: a choice such as "always allow" is taken from what is held,
and packages are installed in a folder that only its own pen has.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from goosepen.base import projects
from goosepen.base.paths import entries, follow
from goosepen.plan.agents import servers
from goosepen.plan.agents.profiles import Profile
from goosepen.plan.agents.settings import Settings
from goosepen.policy.model import Policy, is_writable
from goosepen.policy.sources import Sources

_LOCK = "package-lock.json"


def lay_choices(profile: Profile, settings: Settings, sources: Sources) -> None:
    """Into the copy of the agent's first file of settings. Each ends when it is no longer held."""
    for keys, value in _held_choices(profile, sources) if settings.tables else ():
        file = next(iter(settings.tables))
        own = _at(settings.tables[file], keys)
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            own = own if isinstance(own, list) else []
            settings.put(file, keys, [*own, *(each for each in value if each not in own)])
        elif isinstance(value, bool):
            settings.put(file, keys, value)


def package_folders(profile: Profile, sources: Sources, policy: Policy) -> dict[str, bool]:
    """Those that the agent would fill, and whether another folder can stand in for each.

    It installs unless there are both a lock and that folder. So beside a lock, an empty folder
    that a mount has left in the project would keep it from installing with no sandbox too.
    """
    found, is_closed = {}, not policy.shares_network  # then it needs what is there
    for top in servers.folders_around(sources):
        for path in (f"{top}/{name}" for name in profile.project["packages"]):
            above = follow(os.path.dirname(path))[0]
            has_lock = os.path.lexists(f"{above}/{_LOCK}")
            if os.path.isdir(above) and is_writable(above, policy.rules):
                is_plain = follow(path)[0] == path and not os.path.isfile(path)
                is_done = os.path.exists(path) if has_lock else entries(path) and is_closed
                if not is_done:
                    found[path] = is_plain and not has_lock
    return found


def _held_choices(profile: Profile, sources: Sources) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The oldest first. Each held version lacks the choices of those before it."""
    wanted = [reference.partition(":") for reference in profile.project["choices"]]
    state = projects.find(sources.folders.own_state, sources.project) if wanted else None
    if not (state and entries(f"{state}/held")):
        return
    from goosepen.helpers.guard.store import Store  # slow

    store = Store(state, sources.project)
    for top in servers.folders_around(sources):
        for file, _, reference in wanted:
            keys = tuple(reference.split("."))
            for held in store.held(f"{top}/{file}"):
                with contextlib.suppress(OSError, ValueError, RecursionError):
                    if entry := store.entry_of(held):
                        yield keys, _at(json.loads(entry.content), keys)


def _at(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
