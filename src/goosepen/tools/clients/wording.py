"""A change in plain words. No variable's value is among them, nor what looks like a key."""

import re
import shlex
from collections.abc import Iterator

from goosepen.helpers.goose.document import text_at
from goosepen.helpers.journal.masking import Mask
from goosepen.plan.clients import servers
from goosepen.plan.clients.documents import Table
from goosepen.plan.clients.places import CLIENTS, Config
from goosepen.plan.extensions import shelf, wording
from goosepen.plan.extensions.places import Places
from goosepen.policy.manifest import MAX_BYTES
from goosepen.tools.clients.browsers import BROWSERS
from goosepen.tools.clients.changes import Change, Edit
from goosepen.tools.clients.remote import MAY_BE_KEY

TITLES = CLIENTS | {client: browser.title for client, browser in BROWSERS.items()}
_URL = re.compile(r"^(https?://)([^/?#]*@)?([^/?#]*+)(.*)", re.IGNORECASE | re.DOTALL)


def lines(change: Change, here: Places) -> Iterator[str]:
    config = change.config
    fate = ", to be deleted" if change.new is None and change.old is not None else ""
    yield f"{TITLES.get(config.client, config.client)}: {here.short(config.path)}{fate}"
    if not change.edits:
        state = "is not there" if change.old is None else "has none of goosepen's edits"
        kept = change.set_aside and f"kept as {here.short(change.set_aside)}"
        yield f"  {state} any more; its backup is to be {kept or 'deleted'}"
    if config.project and change.receipt:
        yield "  The new entries have paths of this machine in them; keep them out of commits."
    for edit in change.edits:
        yield f"  {edit.label}" + (f", as {edit.name}" if edit.name not in ("", edit.label) else "")
        yield from (f"    {line}" for line in _of_edit(edit, config, here))


def _of_edit(edit: Edit, config: Config, here: Places) -> Iterator[str]:
    environment = here.sources.environment
    both = [servers.of_entry(config, edit.keys, entry) for entry in (edit.before, edit.after)]
    known = {**environment, **both[0].variables, **both[1].variables}
    before, after = (list(_facts(server, server.entry, Mask(known, ()))) for server in both)
    yield from (f"- {fact}" for fact in before if fact not in after)
    yield from (f"+ {fact}" for fact in after if fact not in before)
    yield from edit.notes
    if edit.manifest:
        path = shelf.path_of(edit.name, here.sources.folders)
        yield f"its manifest, {here.short(path)}, lets it:"
        yield from wording.in_full(edit.manifest, known)
    elif edit.has_manifest:
        yield f"it has the rights that you have given {edit.name}: goosepen ext show {edit.name}"


def _facts(server: servers.Server, entry: Table, mask: Mask) -> Iterator[str]:
    if not server.keys:
        yield f"path: {text_at(entry, 'path')}"
    if server.command:
        yield shlex.join(map(_without_keys, mask.words(server.command, MAX_BYTES)))
    if server.url:
        yield _without_keys(mask.text(server.url, MAX_BYTES))
    for label, names in (("variables", server.variables), ("headers", server.headers)):
        if names:
            yield f"{label}: {', '.join(mask.text(name, 200) for name in names)}"
    if server.passed:
        yield f"passed on: {', '.join(mask.text(name, 200) for name in server.passed)}"
    if server.env_file:
        yield f"envFile: {server.env_file}"


def _without_keys(word: str) -> str:
    """A URL's host is always shown."""
    if not (url := _URL.match(word)):
        return word
    return url[1] + ("[secret]@" if url[2] else "") + url[3] + MAY_BE_KEY.sub("[secret]", url[4])
