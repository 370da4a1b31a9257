"""An extension's home folder: read-only and empty, but for dot-folders that are its own and last.

A user would look for `~/notes` or `~/memory.jsonl` in the real home folder, so a write there must
fail unless it is granted. A mount cannot let only some names be made. So the dot-folders are made
beforehand: the usual ones, and those named after the extension.
"""

import os

from goosepen.base import projects
from goosepen.base.paths import entries, follow, within
from goosepen.helpers.storage import VERSION
from goosepen.plan.extensions import commands, shelf
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.policy.folders import Folders
from goosepen.policy.model import HIDE, OWN, READ, SHOWN, TEMP, Rule, kind_at

ORIGIN = "the extension's own home"
_NOT_GRANTED = "not granted to this extension"
_USUAL = (".cache", ".config", ".local/share", ".local/state", ".npm")
_OF_LIBRARIES = (".duckdb", ".fastmcp", ".matplotlib", ".mcp", ".mcp-auth", ".pki")
_SAY_NOTHING = ("mcp", "server")  # words in a name that its folder often lacks


def folder_of(name: str, folders: Folders) -> str:
    """The store of the extension that has a manifest of this name."""
    return f"{follow(folders.own_data)[0]}/homes/{name}"


def add(rules: dict[str, Rule], launch: Launch, places: Places) -> None:
    home, links = follow(places.sources.folders.home)
    if home == "/" or kind_at(home, rules) in (*SHOWN, OWN):
        return
    store = _store(launch, places)
    rules[home] = Rule(HIDE, home, _NOT_GRANTED, sealed=True, store=store)
    # Below a private folder a read grant is seen through an overlay, which misses later edits.
    read = [path for path, rule in rules.items() if rule.kind == READ]
    for name in _names(launch, store):
        folder = f"{home}/{name}"
        if kind_at(folder, rules) == HIDE and not any(within(path, folder) for path in read):
            rules[folder] = Rule(TEMP, folder, ORIGIN, tuple(links), store=store)


def _store(launch: Launch, places: Places) -> str | None:
    """A project can give any name to any command, so without a manifest the code counts too."""
    if launch.is_relay:
        return None
    name = launch.name if shelf.is_name(launch.name) else "extension"
    if launch.manifest is None:
        name += "+" + projects.digest(launch.package or _code(launch, places))[:16]
    return folder_of(name, places.sources.folders)


def _code(launch: Launch, places: Places) -> str:
    command, start = launch.command, launch.folder or places.sources.folder
    if at := commands.script_at(command):
        return follow(command[at], start)[0]
    return "\0".join((places.sources.project, *command))


def _names(launch: Launch, store: str | None) -> list[str]:
    package = launch.package.partition(":")[2]
    names = [*_USUAL, *_OF_LIBRARIES]
    for title in (launch.name, *package.lstrip("@").split("/")):
        words = title.lower().replace("_", "-").split("-")
        short = [word for word in words if word not in _SAY_NOTHING]
        names += [f".{joint.join(each)}" for each in (words, short) for joint in "-_" if each]
    # No pen can write at the top of the store, so any other folder there is the user's doing.
    for entry in entries(f"{store}/{VERSION}/files/home") if store else ():
        if entry.name.startswith(".") and entry.is_dir(follow_symlinks=False):
            names.append(entry.name)
    own = [n for n in names if n[1:2].isalnum() and n == os.path.basename(n) and n != ".local"]
    return list(dict.fromkeys((*_USUAL, *own)))
