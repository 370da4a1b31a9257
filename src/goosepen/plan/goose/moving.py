"""Goose saves each session's working folder, and runs a resumed one's commands there."""

from goosepen.base import projects
from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.plan.supply import reading
from goosepen.policy.model import WRITE, Rule
from goosepen.policy.sources import Sources

_SECONDS_TO_MOVE = 30
# Pens write this database, so only a pen opens it.
_MOVE_SESSIONS = """
import os, sqlite3, sys
data, old, new = sys.argv[1:]
if os.path.exists(path := data + "/sessions/sessions.db"):
    with sqlite3.connect(path, timeout=20) as sessions:
        sessions.execute(
            "UPDATE sessions SET working_dir = :new || substr(working_dir, length(:old) + 1)"
            " WHERE substr(working_dir || '/', 1, length(:old) + 1) = :old || '/'",
            {"old": old, "new": new},
        )
"""


def move_sessions(sources: Sources, history: str, old: str) -> None:
    """The project was at `old`."""
    python, data = reading.own_python(), f"{reading.INSIDE}/data"
    policy = reading.policy(sources, reading.needed_by(python), {}, _SECONDS_TO_MOVE)
    policy = policy.with_rules([Rule(WRITE, data, "Goose's history", source=f"{history}/data")])
    command = [python, "-IS", "-c", _MOVE_SESSIONS, data, old, sources.project]
    try:
        list(reading.lines(policy, command, 0))
    except Refused as error:
        say(f"Goose's saved sessions still name {old} as their folder: {error}")
    else:
        own = projects.claim(sources.folders.own_state, sources.project)
        projects.link(f"{own}/history-path", sources.project)
