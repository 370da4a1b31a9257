"""The process that keeps Goose's folders for one session. At the end, it reads what Goose wrote."""

import os
from collections.abc import Mapping

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.base.record import Record
from goosepen.helpers.goose import brought, hooks, plugins
from goosepen.helpers.goose.config import ConfigCopy
from goosepen.helpers.goose.history import History, wait_for_agent
from goosepen.helpers.goose.plugins import Files
from goosepen.policy.folders import Folders

_MOST_NAMED = 5


class Order(Record):
    folders: Folders
    project: str
    folder: str  # where Goose starts
    config: str  # the user's own folders for Goose
    agents: str
    files: Mapping[str, bytes]  # for the config folder, by their paths in it
    tokens: Mapping[str, bytes]  # the same, for those that may be renewed
    plugins: Mapping[str, Files]  # the project's, by their names
    mounts: bool
    steps: int  # the descriptor on which Goose is to tell of them
    writable: tuple[str, ...]
    with_memory: bool = True  # False if the user has hidden it


class Made(Record):
    config: str
    root: str  # what Goose is told is its root, or else where the plugin is
    plugin: str  # its name
    plugins: Mapping[str, str]  # where the copy of each of the project's is
    history: str
    tmp: str
    last_path: str | None  # of the project, as the saved sessions have it


def main(monitor: wire.Channel, order: Order, fds: list[int]) -> None:
    planner = wire.Channel(fds[0])
    os.dup2(fds[1], 2)
    history, config = History(order.folders, order.project), ConfigCopy(order.folders, order.config)
    known = {*brought.plugin_paths(order.folder)}
    offers = next(iter(planner.receive()[2]), None)
    try:
        try:
            planner.receive()
            planner.send("done", _make(order, history, config))
        except Refused as error:
            planner.send("refused", str(error))
        except OSError as error:
            error.filename = error.filename or order.folders.own_state
            planner.send("refused", f"cannot set up Goose's folders: {reason(error)}")
        caches = [f"{order.config}/{name}" for name in order.tokens]
        confinement.to_files([*caches, order.folder], order.writable)
        wait_for_agent(monitor)
    finally:
        config.close(offers)
        history.close()
        if new := [path for path in brought.plugin_paths(order.folder) if path not in known]:
            names = ", ".join(os.path.basename(path) for path in new[:_MOST_NAMED])
            say(
                f"plugins that came during the session were not loaded ({names});"
                " see `goosepen approve`"
            )


def _make(order: Order, history: History, config: ConfigCopy) -> Made:
    last_path = history.open()
    config.fill(order.files, order.tokens, mounts=order.mounts, with_memory=order.with_memory)
    copies = {n: plugins.store(history.folder, n, files) for n, files in order.plugins.items()}
    if order.mounts:
        plugin = hooks.write(config.root, order.steps)
    else:
        config.make_root(history.folder, order.folders.config)
        plugin = hooks.write(f"{config.root}/.agents/plugins", order.steps)
        for name, copy in copies.items():
            os.symlink(copy, f"{config.root}/.agents/plugins/{name}")
        hooks.link_the_rest(order.agents, f"{config.root}/.agents")
    return Made(config.folder, config.root, plugin, copies, history.folder, history.tmp, last_path)
