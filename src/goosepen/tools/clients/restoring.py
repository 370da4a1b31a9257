"""What `restore` would do. Nothing here writes."""

import os
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.plan.clients import places, servers
from goosepen.plan.extensions import launch
from goosepen.policy.folders import Folders
from goosepen.tools.clients import browsers, changes, editing, ledger, undoing
from goosepen.tools.clients.changes import Change, Choice, Edit, Plan
from goosepen.tools.clients.ledger import Receipt


def plan(choice: Choice, here: str, folders: Folders, *, only_here: bool) -> Plan:
    """`here` is the current project."""
    found = Plan()
    for path in ledger.paths(folders):
        try:
            receipt = ledger.load(path, folders, here)
            config = receipt.config
            if choice.has_client(config.client) and (config.project == here or not only_here):
                if change := _change(receipt, choice, found, folders):
                    found.changes.append(replace(change, undoes=True))
        except Refused as error:
            found.left.append(str(error))
    return found


def _change(receipt: Receipt, choice: Choice, found: Plan, folders: Folders) -> Change | None:
    config = receipt.config
    data = places.read(config) if os.path.exists(config.path) else None
    pairs = {} if data is None else undoing.pairs(receipt, data)
    edits = []
    for keys, (now, undone) in pairs.items():
        label = keys[-1] if keys else browsers.host_name(config)
        command = servers.of_entry(config, keys, now).command
        name = launch.wrapped_name(command) if command else None
        if choice.has_name(label, name):
            found.seen |= {label, name or ""}
            edits.append(Edit(label, keys, now, undone))
    if choice.names and not edits:
        return None
    launchers = {browsers.launcher_of(config, folders): None} if () in receipt.entries else {}
    if data is None or not edits:
        is_spare = launchers or data == receipt.original  # else the file was moved, or wiped
        aside = None if is_spare else ledger.aside_of(receipt, folders)
        return Change(config, data, data, (), None, launchers, set_aside=aside)
    changes.check_writable(config)
    original = undoing.original(receipt, data)
    if len(edits) == len(pairs):
        new = None if receipt.created and original == receipt.original else original
        return Change(config, data, new, tuple(edits), None, launchers)
    undone_now = {edit.keys: edit.after for edit in edits}
    new = editing.edited(config, data, undone_now)
    rest = {keys: now for keys, (now, _) in pairs.items() if keys not in undone_now}
    kept = Receipt(config, original, ledger.digest(new), rest)
    return Change(config, data, new, tuple(edits), kept)
