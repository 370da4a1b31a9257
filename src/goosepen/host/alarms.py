"""The setting `incident.freeze_on_alarm`: a journal whose alarms freeze its session."""

from __future__ import annotations

import subprocess
import sys

from goosepen.base.errors import reason
from goosepen.base.messages import say
from goosepen.base.paths import ancestors
from goosepen.helpers.journal.writer import Journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.helpers.journal.writer import Fields
    from goosepen.policy.model import Policy

_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from goosepen.cli import main; main()"
_PATIENCE_SECONDS = 30
_MOST_REMEMBERED = 1000


class FreezingJournal(Journal):
    """Every alarm passes through here, whichever pen it is from."""

    def __init__(
        self, policy: Policy, command: Sequence[str], name: str | None, version: str
    ) -> None:
        super().__init__(policy, command, name, version)
        self._environment = {"HOME": policy.folders.home, "XDG_STATE_HOME": policy.folders.state}
        self._heard: set[str] = set()

    def record(self, kind: str, fields: Fields) -> None:
        super().record(kind, fields)
        # The same alarm again would undo the user's `resume`.
        if kind in ("alarm", "stray") and (alarm := repr(fields)) not in self._heard:
            if len(self._heard) < _MOST_REMEMBERED:
                self._heard.add(alarm)
            what = "a stand-in went to the wrong host"
            self._freeze(what if kind == "stray" else f"a {fields.get('what')} has changed")

    def _freeze(self, what: str) -> None:
        """In a new process, which has none of this one's secrets."""
        command = [sys.executable, "-I", "-c", _BOOT, ancestors(__file__)[2]]
        try:
            done = subprocess.run(
                [*command, "incident", "freeze", self.session],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
                start_new_session=True,
            )
            said = (done.stdout + done.stderr).decode(errors="replace").splitlines()
            frozen = bool(done.stdout)
        except (OSError, subprocess.TimeoutExpired) as error:
            said, frozen = [reason(error)], False
        outcome = "froze the session" if frozen else "could NOT freeze the session"
        super().record("note", {"text": f"{outcome} on an alarm"})
        say(f"alarm: {what}; {outcome}" + ". Go on from another terminal:" * frozen, *said)
