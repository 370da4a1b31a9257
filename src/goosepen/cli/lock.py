"""`goosepen lock`: record the hashes of Goose, of every extension, and of what Goose loads."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.base.paths import follow
from goosepen.cli import output, verify
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.plan.extensions import census, locks, shelf, team
from goosepen.plan.goose import locking, program
from goosepen.plan.supply import lockfile
from goosepen.plan.supply.lockfile import AGENTS, EXTENSIONS, LOADED, Lock
from goosepen.policy.sources import Sources
from goosepen.tools.audit.following import reached_from

HELP = """\
usage: goosepen lock [NAME...] [--lock FILE]

Records the SHA-256 of Goose, and of each extension's files, dependencies and native libraries.
From then on, one that has changed does not start. With NAME, the rest of the lock is kept; Goose
itself is named goose. A package that is not installed yet is installed first. A goosepen.lock at
the top of a project holds there, as well as yours.

Your hints, skills, recipes and plugins are recorded too, as own-files. Those of this project, with
its editors' and agents' settings, are recorded as project-files, and the hints in its subfolders as
subfolder-hints. The scripts that those call, and other agents' rule files, are project-extras.

{flags}

examples:
  goosepen lock
  goosepen lock git                    accept what git is now
  goosepen lock --lock goosepen.lock   for a team"""
_WORDS = {
    census.ADDED: "locked",
    locking.NOT_LOCKED: "locked",
    census.CHANGED: "locked anew",
    census.REMOVED: "gone, and taken out of the lock",
}


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument("--lock", metavar="FILE", help="write FILE in place of your own lock")
    args = parser.read(arguments)
    places = shared.here()
    sources = places.sources
    path = os.path.abspath(args.lock or locks.users(sources))
    if os.path.islink(path) and path != locks.users(sources):
        raise Refused(f"{path} is a link, which a pen could have made; name the file itself")
    old = _read(path, sources)
    names = census.meant(args.operands, [old], sources)
    goose = program.find(sources.environment)
    client = verify.of_goose(sources)
    with Progress("reading every file") as progress:
        taken = census.take(
            places,
            client,
            goose.path if goose else None,
            [old],
            only=names,
            install=lambda wanted: supply.install(wanted, sources, say=progress.say),
        )
        loaded = locking.take(places, [old], names, reached_from)
        items = verify.all_named([*taken, *loaded], names)
    for item in items:
        if item.state == census.UNREAD or (item.detail and item.name in names):
            raise Refused(f"cannot lock {item.name}, so {path} is as it was: {item.detail}")
    if not names and not any(map(verify.is_worth_a_line, items)):
        raise Refused("there is nothing to lock: no goose on PATH, and no extension")
    with _one_at_a_time(sources.folders.own_config):  # another may have written it since
        parts = {part: dict(entries) for part, entries in _read(path, sources).parts.items()}
        for item in items:
            key = locking.key_in(path, item.name, places) if item.part == LOADED else None
            parts.setdefault(item.part, {}).pop(key or item.name, None)
            if (mark := shelf.team_of(item.name)) and path != locks.required():  # it takes over
                parts[item.part].pop(item.name.removesuffix(mark), None)
            if item.now:
                parts[item.part][key or item.name] = item.now
        parts[EXTENSIONS] = {team.key_in(path, n, sources): e for n, e in parts[EXTENSIONS].items()}
        _write(Lock(path, parts), shared_with_others=path != locks.users(sources))
    verify.show([replace(i, state=census.UNLOCKABLE) if i.detail else i for i in items], _WORDS)
    if goose and goose.variables and any(item.part == AGENTS for item in items):
        output.line(f"{goose.path} is a script; the program that it starts is not locked")
    output.line(f"wrote {path}")
    return 0


def _read(path: str, sources: Sources) -> Lock:
    if os.path.exists(path):
        return census.read_lock(path, sources)
    return Lock(path, {AGENTS: {}, EXTENSIONS: {}})


@contextmanager
def _one_at_a_time(folder: str) -> Iterator[None]:
    """By a folder that no pen can hold, if that can be made and locked."""
    with ExitStack() as held:
        with suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            held.callback(os.close, fd := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield


def _write(lock: Lock, *, shared_with_others: bool) -> None:
    path = follow(lock.path)[0]
    try:
        write_atomically(path, lockfile.render(lock))
        if shared_with_others:
            os.chmod(path, 0o644)
    except OSError as error:
        raise Refused(f"cannot write the lock {path}: {error.strerror or reason(error)}") from None
