"""Keeping the commands of a rebase that a pen began to the pens.

`git rebase --continue` runs each `exec` line that is left. To hold the list would break the pen's
own rebase, so each new line gets a first command that ends its shell unless a variable is set.
Pens have that variable, and the user's shell has not.
"""

from __future__ import annotations

import os

from goosepen.helpers.guard import files
from goosepen.helpers.guard.interface import STEPS_SWITCH

_CHECK = f': "${{{STEPS_SWITCH}:?a pen wrote this step, so it runs only in a pen}}"; '.encode()


def keep_to_pens(
    path: str, old: files.Entry | None, new: files.Entry
) -> tuple[files.Entry, list[str]]:
    """Returns the list to accept, and what to say. Raises OSError."""
    known = set(old.content.split(b"\n")) if old else set()
    lines = (line if line in known else _checked(line) for line in new.content.split(b"\n"))
    checked = files.regular(b"\n".join(lines), new)
    if checked.content == new.content or not _replaced(path, new, checked):
        return checked, []
    return checked, [
        f"the rebase in {os.path.dirname(path)} has commands left to run, which now run only in a "
        f"pen. To let your own git run them, set {STEPS_SWITCH}=1"
    ]


def _checked(line: bytes) -> bytes:
    words = line.split(maxsplit=1)
    if len(words) == 2 and words[0] in (b"exec", b"x") and not words[1].startswith(_CHECK):
        return b"exec " + _CHECK + words[1]
    return line


def _replaced(path: str, expected: files.Entry, new: files.Entry) -> bool:
    """Not if git has gone on meanwhile, since it would then repeat a step."""
    if (now := files.read_at(path)) is None or now.content != expected.content:
        return False
    files.replace(path, new)
    return True
