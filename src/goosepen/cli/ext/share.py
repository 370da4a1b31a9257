"""`goosepen ext share`: put one of the user's manifests into the project, and lock it there."""

import os
from dataclasses import replace

from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.base.paths import child, parent
from goosepen.cli import lock, output
from goosepen.cli.ext import changing, joining, offering, shared
from goosepen.cli.parser import Parser
from goosepen.plan.extensions import census, locks, sharing, team
from goosepen.policy.manifest_text import render

HELP = """\
usage: goosepen ext share NAME [--yes]

Copies your manifest of NAME to this project's .goosepen/extensions, in a form that works on any
machine, and records its hashes in the project's goosepen.lock. Commit both. A teammate then runs
`goosepen approve`, and has the same extension in this project.

{flags}

examples:
  goosepen ext share git"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--yes", "share it without asking")
    args = parser.read(arguments)
    label, places = shared.one_name(args, "share"), shared.here()
    sources = places.sources
    if not places.has_project:
        raise Refused("this folder is no project; change to the one that is to have it")
    member = team.member(label, sources)
    team.check_place(label, member.path)
    own, client = changing.approved(label, places), changing.of_clients(label, places)
    new = sharing.portable(own, client[0] if client else None, places)
    sharing.check(new, os.environ)
    new = offering.checked(new, places)
    try:
        old = sharing.read(member, places)
    except Refused:
        old = None
    if not shared.agrees(f"for everyone in this project, {label}", old, new, args):
        return 1
    try:
        os.makedirs(parent(member.path), exist_ok=True)
        write_atomically(member.path, content := render(new))
        os.chmod(member.path, 0o644)
    except OSError as error:
        raise Refused(f"cannot write the manifest: {reason(error)}") from None
    output.line(f"wrote {member.path}")
    if (item := joining.compared(member, places)).state == census.UNLOCKABLE:
        output.line(f"{label} cannot be locked: {item.detail}")
    else:
        lock.main([label, "--lock", child(sources.project, locks.FILE)])
    member = replace(team.member(label, sources), content=content)  # with its entry in the lock
    sharing.check_locked(member, new)
    joining.store(member, new, places)
    joining.tell_what_is_left(member, new, places)
    return 0
