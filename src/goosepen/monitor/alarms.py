"""The setting `incident.freeze_on_alarm`."""

import os
import subprocess

from goosepen.base import python
from goosepen.base.errors import reason
from goosepen.base.messages import say

_SECONDS = 30


def freeze(session: str, what: str) -> str:
    """Run `goosepen incident freeze`, with none of the user's secrets. Returns what to record."""
    try:
        done = subprocess.run(
            python.command("goosepen.cli:main", "incident", "freeze", session),
            env={n: os.environ[n] for n in ("HOME", "XDG_STATE_HOME") if n in os.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            start_new_session=True,
        )
        said, frozen = (done.stdout + done.stderr).splitlines(), bool(done.stdout)
    except (OSError, subprocess.TimeoutExpired) as error:
        said, frozen = [reason(error)], False
    if not frozen:
        say(f"alarm: {what}; could NOT freeze the session", *said)
        return "could NOT freeze the session on an alarm"
    say(f"alarm: {what}; froze the session. Go on from another terminal:", *said)
    return "froze the session on an alarm"
