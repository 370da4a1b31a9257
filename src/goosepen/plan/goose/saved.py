"""Goose's saved sessions lie in two stores: its own, and the sandbox's for each project.

This says when the wanted session is in the other one, and exports one of Goose's own for the
sandbox. Pens write the sandbox's database, so only a pen opens it.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from goosepen.base.errors import Refused
from goosepen.base.messages import debug, quoted, say
from goosepen.base.paths import within
from goosepen.helpers.goose import history
from goosepen.plan.goose import places
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.places import DATABASE
from goosepen.plan.supply import reading
from goosepen.policy.model import WRITE, Rule
from goosepen.policy.sources import Sources

LARGEST = 32 << 20  # bytes of an exported session
_SECONDS, _MOST_BYTES, _MOST_NAMED = 10, 8 << 20, 5
_LIST = """
SELECT id, substr(name, 1, 200), working_dir, updated_at, began FROM (
    SELECT *, (SELECT min(created_timestamp) FROM messages WHERE session_id = sessions.id) AS began
    FROM sessions WHERE session_type = 'user'
) WHERE began IS NOT NULL ORDER BY updated_at DESC LIMIT 5000"""
_LIST_IN_PEN = """
import json, sqlite3, sys
for row in sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True).execute(sys.argv[2]):
    print(json.dumps([str(value) for value in row]))
"""


class Saved(NamedTuple):
    id: str  # each store counts by itself, so both may have it
    name: str
    folder: str
    updated: str
    began: str  # with the name, this tells a session that was brought in


def tell_of_other_store(sources: Sources, line: CommandLine, sandboxed: bool) -> None:
    """Goose runs all the same, so a store that cannot be read is passed over."""
    try:
        if lines := _about_other_store(sources, line, sandboxed):
            say(*lines)
    except (Refused, OSError, ValueError, TypeError, RecursionError) as error:
        debug(f"cannot compare Goose's saved sessions: {error}")


def _about_other_store(sources: Sources, line: CommandLine, sandboxed: bool) -> list[str]:
    other, own = (_outside, _in_sandbox) if sandboxed else (_in_sandbox, _outside)
    if not (there := wanted(line, other(sources), sources.project)):
        return []
    if not (missing := not_here(line, there, here := own(sources), sources.project)):
        return []
    rows = [f"{each.id} - {each.name} - {each.updated} UTC" for each in missing[:_MOST_NAMED]]
    rows += [f"and {len(missing) - _MOST_NAMED} more"] if len(missing) > _MOST_NAMED else []
    if not line.resumes:
        what = "more of this project's sessions are"
    elif not line.session:
        what = "this project's latest session is"
    elif wanted(line, here, sources.project):
        what = f"another session called {line.session} is"
    else:
        what = "that session is"
    if not sandboxed:
        return [f"{what} in the sandbox's store; add --sandbox to use it:", *rows]
    command = f"goosepen goose session import {quoted(missing[0].id)} --sandbox"
    place = "" if within(missing[0].folder, sources.project) else f" in {missing[0].folder}"
    return [
        f"{what} in Goose's own store, which the sandbox does not use:",
        *rows,
        f"To bring {'one' if len(missing) > 1 else 'it'} in, run{place}: {command}",
    ]


def wanted(line: CommandLine, saved: Sequence[Saved], project: str) -> list[Saved]:
    """Those of one store that the command line is about. `saved` has the latest first."""
    if line.resumes and line.session:
        return [each for each in saved if line.session in (each.id, each.name)][:1]
    found = [each for each in saved if within(each.folder, project)]
    return found[:1] if line.resumes else found


def not_here(
    line: CommandLine, there: Sequence[Saved], here: Sequence[Saved], project: str
) -> list[Saved]:
    """Those of the wanted sessions `there` that Goose will not find in its present store."""
    if line.resumes and line.session:
        if not (found := wanted(line, here, project)):
            return list(there)
        here, there = found, [each for each in there if within(each.folder, project)]
    elif line.resumes and here:
        there = [each for each in there if each.updated > here[0].updated]
    known = {(each.name, each.began) for each in here}
    return [each for each in there if (each.name, each.began) not in known]


def export(sources: Sources, name: str) -> str | None:
    """One of Goose's own sessions, as `session import` takes it. None if there is no such one.

    Its extensions and its recipe stay behind. They can hold secrets, and commands that would run
    in Goose's own pen.
    """
    found = next((each for each in _outside(sources) if name in (each.id, each.name)), None)
    if found is None:
        return None
    if not within(found.folder, sources.project):
        raise Refused(f"session {found.id} was in {found.folder}; bring it in from there")
    with _own_database(sources) as database:
        row = database.execute("SELECT * FROM sessions WHERE id = ?", [found.id]).fetchone()
        query = "SELECT * FROM messages WHERE session_id = ? ORDER BY created_timestamp, id"
        conversation = [_message(dict(each)) for each in database.execute(query, [found.id])]
    session = {key: row[key] for key in ("id", "name", "working_dir", "session_type")}
    session |= {key: f"{row[key][:10]}T{row[key][11:19]}Z" for key in ("created_at", "updated_at")}
    session |= {
        "user_set_name": bool(row["user_set_name"]),
        "goose_mode": dict(row).get("goose_mode", "approve"),
        "extension_data": {},
        "conversation": conversation,
        "message_count": len(conversation),
    }
    if len(text := json.dumps(session)) > LARGEST:
        raise Refused(
            f"session {found.id} is larger than {LARGEST >> 20} MiB; save it to a file with `goose"
            " session export --format json`, and import that"
        )
    return text


def _message(row: dict[str, Any]) -> dict[str, Any]:
    shown = {"userVisible": True, "agentVisible": True}
    return {
        "id": row.get("message_id"),
        "role": row["role"],
        "created": row["created_timestamp"],
        "content": json.loads(row["content_json"]),
        "metadata": json.loads(row.get("metadata_json") or "null") or shown,
    }


def _own_path(sources: Sources) -> str:
    return f"{places.find(sources.folders, sources.environment).data}/{DATABASE}"


@contextmanager
def _own_database(sources: Sources) -> Iterator[sqlite3.Connection]:
    path = _own_path(sources)
    try:
        with closing(sqlite3.connect(f"file:{quote(os.fsencode(path))}?mode=ro", uri=True)) as own:
            own.row_factory = sqlite3.Row
            yield own
    except sqlite3.Error as error:
        raise Refused(f"cannot read {path}: {error}") from None


def _outside(sources: Sources) -> list[Saved]:
    if not os.path.exists(_own_path(sources)):
        return []
    with _own_database(sources) as database:
        return [Saved(*map(str, row)) for row in database.execute(_LIST)]


def _in_sandbox(sources: Sources) -> list[Saved]:
    store = f"{history.store(sources.folders, sources.project)}/data"
    if not os.path.lexists(f"{store}/{DATABASE}"):
        return []
    python, data = reading.own_python(), f"{reading.INSIDE}/data"
    policy = reading.policy(sources, reading.needed_by(python), {}, _SECONDS)
    policy = policy.with_rules([Rule(WRITE, data, "Goose's history", source=store)])
    command = [python, "-IS", "-c", _LIST_IN_PEN, f"{data}/{DATABASE}", _LIST]
    rows = reading.lines(policy, command, _MOST_BYTES)
    return [Saved(*map(str, json.loads(row))) for row in rows]
