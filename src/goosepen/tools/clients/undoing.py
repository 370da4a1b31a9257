"""Taking goosepen's edits out of a file, and keeping whatever else has changed in it since."""

import copy
from collections.abc import Iterator
from typing import Any

from goosepen.helpers.goose.document import table_at
from goosepen.plan.clients import documents, servers
from goosepen.plan.clients.documents import Keys, Table, entry_at
from goosepen.plan.clients.places import Config
from goosepen.plan.extensions import wrapped
from goosepen.plan.extensions.configured import CARRIER
from goosepen.tools.clients import editing, ledger, routes
from goosepen.tools.clients.ledger import Receipt

Pairs = dict[Keys, tuple[Table, Table]]  # an entry as it is now, and as it would be without them
_ABSENT = object()
_URL_KEYS = ("url", "uri", "httpUrl")


def original(receipt: Receipt, data: bytes) -> bytes:
    if ledger.digest(data) == receipt.written:
        return receipt.original
    undone = {keys: entry for keys, (_, entry) in pairs(receipt, data).items()}
    return editing.edited(receipt.config, data, undone)


def pairs(receipt: Receipt, data: bytes) -> Pairs:
    """For each entry that is still as goosepen routed it, even under another name."""
    config = receipt.config
    was, now = (documents.load(d, config.syntax, config.path) for d in (receipt.original, data))
    if () in receipt.entries:  # a browser's host manifest
        ours = now.get("path") == receipt.entries[()]["path"]
        return {(): (now, now | {"path": was["path"]})} if ours else {}
    by_name = {_name(config, entry): keys for keys, entry in receipt.entries.items()}
    found: Pairs = {}
    for server in servers.parse(config, data):
        name = _name(config, server.entry)
        keys = server.keys if server.keys in receipt.entries else by_name.get(name)
        moved = keys and keys != server.keys
        is_ours = name in by_name or routes.real_command(server)  # else one put there by hand
        if name and keys and is_ours and not (moved and entry_at(was, server.keys)):
            found[server.keys] = (
                server.entry,
                _undone(server, entry_at(was, keys), receipt.entries[keys]),
            )
    return found


def _name(config: Config, entry: Table) -> str | None:
    command = servers.of_entry(config, ("",), entry).command
    return inner.name if command and (inner := wrapped.read(command)) else None


def _undone(server: servers.Server, before: Table, after: Table) -> Table:
    if server.entry == after:
        return before
    now = dict(_leaves(server.entry))
    old, ours = dict(_leaves(before)), dict(_leaves(after))
    entry = copy.deepcopy(server.entry)
    added = [way for way in ours if way not in old]
    for way, value in old.items():
        if way not in ours:
            _put(entry, way, _followed(way, value, added, ours, now))
        elif now.get(way, _ABSENT) == ours[way]:
            _put(entry, way, value)
    for way in (way for way in ours if way not in old):
        _put(entry, way, _ABSENT)
    _unwrap(entry, server, before, after)
    for key in ("env", "envs"):
        if table := table_at(entry, key):
            entry[key] = {name.removeprefix(CARRIER): value for name, value in table.items()}
        elif key in after and key not in before:
            entry.pop(key, None)
    return _ordered(entry, before)


def _followed(way: Keys, value: Any, added: list[Keys], ours: Any, now: Any) -> Any:
    """A value that goosepen moved, as it is now in its new place: a key may have been rotated."""
    for new in added:
        moved = ours[new]
        renamed = new == (*way[:-1], CARRIER + way[-1])
        from_header = "headers" in way[0] and len(new) == 2 and str(value).endswith(str(moved))
        from_url = way[0] in _URL_KEYS and new[-1].startswith("MCP_") and str(moved) in str(value)
        if from_url:
            value = value.replace(str(moved), str(now.get(new, moved)))
        if renamed or from_header:
            added.remove(new)
            if renamed or new not in now:
                return now.get(new, _ABSENT)
            return str(value).removesuffix(str(moved)) + str(now[new])
    return value


def _unwrap(entry: Table, server: servers.Server, before: Table, after: Table) -> None:
    """The command after `--` may have been edited."""
    key = servers.program_key(server.config)
    command = routes.real_command(server)
    if command and command != routes.real_command(servers.of_entry(server.config, ("",), after)):
        entry |= {key: command[0], "args": list(command[1:])}
        return
    for each in (key, "args"):
        _put(entry, (each,), before.get(each, _ABSENT))


def _leaves(entry: Table) -> Iterator[tuple[Keys, Any]]:
    for key, value in entry.items():
        if value and isinstance(value, dict):
            yield from (((key, inner), each) for inner, each in value.items())
        else:
            yield (key,), value


def _put(entry: Table, way: Keys, value: Any) -> None:
    table = entry
    if len(way) == 2:
        table = table_at(entry, way[0])
        if value is not _ABSENT:
            entry[way[0]] = table
    if value is _ABSENT:
        table.pop(way[-1], None)
    elif len(way) == 2 or not table_at(entry, way[0]):
        table[way[-1]] = value


def _ordered(entry: Table, like: Table) -> Table:
    keys = [*(key for key in like if key in entry), *entry]
    return {
        key: _ordered(entry[key], table_at(like, key)) if table_at(entry, key) else entry[key]
        for key in keys
    }
