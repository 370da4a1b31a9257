"""Who first brought each commit to the tip of a branch, a tag or a stash: the user, or a pen.

The ledger is a text file in the project's state folder, to which lines are only added:

    VERSION TIME user|pen COMMIT,COMMIT,... GIT-FOLDER-IN-HEX .

A tip that appears while a pen may be running is a pen's. So is one that comes to light after a
pen left refs that could not be read, which a file beside the ledger notes. Nothing is read from
the commits here; `history` does that, when a change has to be judged.
"""

from __future__ import annotations

import os
import time

from goosepen.base import projects
from goosepen.base.files import read_if_possible
from goosepen.base.record import Record
from goosepen.helpers.guard import files, refs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

VERSION = "1"
MAX_BYTES = 64 << 20


class Line(Record):
    time: float
    by_user: bool
    commits: tuple[str, ...]
    git_folder: str


class Ledger:
    def __init__(self, project_state: str) -> None:
        self._path = f"{project_state}/commits"
        self._known: set[str] | None = None

    def note(self, git_folder: str, by_user: Callable[[], bool]) -> None:
        """Enter the tips that are new. `by_user` is asked after they are read. Raises OSError."""
        if self._known is None:
            self._known = {commit for line in read(self._path) for commit in line.commits}
        unread: list[str] = []
        new = refs.tips(git_folder, unread) - self._known
        sign = f"{self._path}.unread-{projects.digest(git_folder)}"
        in_doubt = os.path.exists(sign)
        if new:
            self._enter(git_folder, new, by_user=not in_doubt and by_user())
        if in_doubt and not unread:
            files.replace(sign, None)
        elif unread and not in_doubt and not by_user():
            files.replace(sign, files.regular(b""))

    def _enter(self, git_folder: str, new: set[str], *, by_user: bool) -> None:
        who, place = "user" if by_user else "pen", os.fsencode(git_folder).hex()
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with open(os.open(self._path, flags, 0o600), "wb") as file:
            file.write(f"\n{VERSION} {time.time()} {who} {','.join(new)} {place} .".encode())
        self._known = (self._known or set()) | new


def read(path: str) -> list[Line]:
    found = []
    for line in (read_if_possible(path, MAX_BYTES) or b"").decode("latin-1").split("\n"):
        try:
            version, when, who, commits, place, _ = line.split(" ")
            folder = os.fsdecode(bytes.fromhex(place))
            by_user = (version, who) == (VERSION, "user")
            found.append(Line(float(when), by_user, tuple(commits.split(",")), folder))
        except ValueError:
            continue  # a line that a crash cut short
    return found
