"""Offering to keep what was changed in Goose's settings, once the sandbox has ended.

A confined helper read the pen's files, and left a short list in a pipe. This program takes the
monitor's place. It has the user's rights, so it checks each entry of that list again.
"""

import json
import os
import sys
from collections.abc import Sequence

from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.base.paths import follow
from goosepen.helpers.asking import screen
from goosepen.helpers.goose import changes
from goosepen.helpers.goose.changes import CONFIG, PERMISSIONS, Change
from goosepen.plan.goose import places
from goosepen.policy import folders
from goosepen.tools.goose import editing

_SECONDS = 120
_KEEP, _EACH, _DROP = {"y": "yes, keep"}, {"o": "one by one"}, {"n": "no"}
_WARNING = (
    "A program in the sandbox could have done that too, so keep only what you chose yourself.",
    "What you keep also holds when Goose runs with no sandbox.",
)
_MEANINGS = {"auto": "Goose uses every tool without asking", "always_allow": "Goose will not ask"}


def main(pipe: str, status: str) -> None:
    """Ends with Goose's own `status`."""
    try:
        offered = _checked(os.read(int(pipe), 1 << 16))
        _offer(offered, places.find(folders.find(os.environ), os.environ).config)
    except (Refused, OSError, ValueError, TypeError) as error:
        say(f"Goose's changes to its settings were not kept: {reason(error)}")
    except KeyboardInterrupt:
        pass
    sys.exit(int(status))


def _checked(data: bytes) -> list[Change]:
    offered = [Change(*map(str, row)) for row in json.loads(data)]
    if len(offered) > changes.MOST or not all(change.is_harmless for change in offered):
        raise Refused("they are not of a kind that can be")
    return offered


def _offer(offered: Sequence[Change], config: str) -> None:
    paths = {name: follow(f"{config}/{name}")[0] for name in (CONFIG, PERMISSIONS)}
    terminal = _terminal()
    agreed = [] if terminal is None else _ask(terminal, offered, paths)
    kept, dropped = [], [_words(change) for change in offered if change not in agreed]
    for change in agreed:
        try:
            editing.apply(change, paths[change.file])
            kept.append(_words(change))
        except (Refused, OSError) as error:
            dropped.append(f"{_words(change)}: {reason(error)}")
    if kept:
        say(f"kept in {config}:", *kept)
    if dropped:
        why = ", since there was nobody to ask" if terminal is None else ""
        say(f"these changes to Goose's settings ended with the sandbox{why}:", *dropped)


def _ask(terminal: int, offered: Sequence[Change], paths: dict[str, str]) -> list[Change]:
    lines = ["Goose's settings were changed in the sandbox."]
    for file, path in paths.items():
        if own := [f"  {_words(change)}" for change in offered if change.file == file]:
            lines += ["", f"In {path}:", *own]
    choices = _KEEP | (_EACH if len(offered) > 1 else {}) | _DROP
    answer = screen.ask(terminal, [*lines, "", *_WARNING], choices, _SECONDS)
    if answer in _EACH:
        return [change for change in offered if _ask(terminal, [change], paths)]
    return list(offered) if answer in _KEEP else []


def _words(change: Change) -> str:
    name = f"the tool {change.name}" if change.file == PERMISSIONS else change.name
    meaning = f" ({_MEANINGS[change.new]})" if change.new in _MEANINGS else ""
    return f"{name}: {f'from {change.old} to ' if change.old else ''}{change.new}{meaning}"


def _terminal() -> int | None:
    """None unless goosepen's messages go there, and it is in the foreground."""
    try:
        terminal = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
        return terminal if os.isatty(2) and os.tcgetpgrp(terminal) == os.getpgrp() else None
    except OSError:
        return None
