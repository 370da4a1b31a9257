"""The rules and variables by which a sandboxed Goose finds its folders, which a helper makes."""

import os
from collections.abc import Mapping
from dataclasses import astuple

from goosepen.base import errands, wire
from goosepen.base.paths import entries, follow, parent
from goosepen.helpers.goose import tokens
from goosepen.helpers.goose.brought import PLUGINS
from goosepen.helpers.goose.config import XDG_CONFIG
from goosepen.helpers.goose.entry import Made, Order
from goosepen.plan.goose import places, plugins
from goosepen.plan.goose.needs import Needs
from goosepen.policy.model import READ, WRITE, Policy, Rule, is_writable
from goosepen.policy.plans import Job
from goosepen.policy.rules import named
from goosepen.policy.sources import Sources

_HISTORY = "Goose's history for this project"


def make(
    sources: Sources,
    where: places.Places,
    files: Mapping[str, bytes],
    caches: frozenset[str],
    copies: Mapping[str, plugins.Copy],
    steps: int,
    offers: int,
    *,
    mounts: bool,
    with_memory: bool,
) -> Made:
    """`offers` is a pipe for the changes to Goose's settings, or -1 if none may be kept."""
    own = sources.folders
    lent: dict[str, bytes] = {}
    for cache in caches:
        lent |= tokens.read_cache(where.config, cache)
    writable = (
        *(f"{own.own_state}/goose-config/", f"{own.own_state}/projects/", f"{own.own_data}/goose/"),
        *(parent(follow(f"{where.config}/{name}")[0]) for name in lent),
    )
    brought = {
        name: {path: astuple(file) for path, file in copy.files.items()}
        for name, copy in copies.items()
    }
    order = Order(
        own,
        sources.project,
        sources.folder,
        where.config,
        where.agents,
        files,
        lent,
        brought,
        mounts,
        steps,
        writable,
        with_memory,
    )
    helper = errands.start("goose", Job("goose", wire.dumps(order), ("/",), writable))
    helper.send("offers", fds=[offers] if offers >= 0 else [])
    made: Made = errands.ask(helper, "make")
    if made.last_path not in (None, sources.project):
        errands.run("history", sources, made.history, made.last_path)
    return made


def grants(made: Made, where: places.Places) -> list[Rule]:
    config = named(WRITE, where.config, "Goose's config folder, for this session only")
    return [
        named(WRITE, where.data, _HISTORY).replace(source=f"{made.history}/data"),
        named(WRITE, where.state, _HISTORY).replace(source=f"{made.history}/state"),
        config.replace(source=made.config),
    ]


def additions(
    made: Made, where: places.Places, needed: Needs, policy: Policy, *, mounts: bool
) -> tuple[list[Rule], dict[str, str]]:
    """For Goose's root where nothing can be mounted, and for the plugin that tells of steps."""
    rules, variables, agents = [], {}, where.agents
    if not mounts:
        rules.append(named(READ, made.root, "Goose's folders, for this session only"))
        variables[places.ROOT_SETTING], agents = rules[0].path, f"{rules[0].path}/.agents"
        variables["XDG_CONFIG_HOME"] = f"{rules[0].path}/{XDG_CONFIG}"
    ours = [made.plugin, *made.plugins]
    variables[plugins.SETTING] = plugins.switches(
        where, needed.settings, policy.folder, f"{agents}/plugins", ours
    )
    place = f"{follow(f'{agents}/plugins')[0]}/{made.plugin}"
    # In a writable folder, a mount point would have to be made among the user's files.
    if mounts and not is_writable(place, policy.rules):
        source = f"{made.root}/{made.plugin}"
        rules.append(Rule(READ, place, "tells goosepen of each step", source=source))
    return rules + of_plugins(made, where, mounts=mounts), variables


def of_plugins(made: Made, where: places.Places, *, mounts: bool) -> list[Rule]:
    """For the copies of the project's plugins."""
    folder, origin = follow(f"{where.agents}/plugins")[0], "a plugin of the project"
    if mounts:
        return [
            Rule(READ, f"{folder}/{n}", origin, source=copy) for n, copy in made.plugins.items()
        ]
    return [Rule(READ, copy, origin) for copy in made.plugins.values()]


def unlisted(where: places.Places, variables: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Goose is to find no plugins but the user's, in whichever folder a session begins."""
    root = variables.get(places.ROOT_SETTING)
    own = (where.agents, *([f"{root}/.agents"] if root else []))
    return {f"/{PLUGINS}": tuple(f"{agents}/plugins" for agents in own)}


def has_other_hooks(where: places.Places) -> bool:
    others = (entry.path for entry in entries(f"{where.agents}/plugins"))
    return any(os.path.exists(f"{plugin}/hooks") for plugin in others)
