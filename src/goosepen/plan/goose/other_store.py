"""When a sandboxed Goose's command line concerns the sessions in Goose's own store.

SQLite writes even to read, so a planner has `saved` do the work in an errand.
"""

import os

from goosepen.base import errands
from goosepen.plan.goose import trust
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.places import DATABASE, Places
from goosepen.policy.model import Policy
from goosepen.policy.sources import Sources

FILE = "goosepen-session.json"  # in the pen's config folder


def consult(line: CommandLine, sources: Sources, where: Places, policy: Policy) -> dict[str, bytes]:
    """Returns FILE, if the command line imports a session by its id or name."""
    database = f"{where.data}/{DATABASE}"
    if not os.path.exists(database) or trust.in_reach(database, policy):
        return {}
    if line.looks_for_sessions:
        errands.run("other store", sources, line, True)
    elif line.subcommand == "session import" and len(line.goose) == 3 and not line.asks_help:
        named = line.goose[-1]
        if not os.path.lexists(named) and (text := errands.run("export", sources, named)):
            return {FILE: text.encode()}
    return {}


def importing(command: list[str], config: str) -> list[str]:
    return [*command[:-1], f"{config}/{FILE}"]
