"""Telling which of many paths have changed, with one `lstat` each.

The kernel moves a folder's change time when a name in it comes or goes, and a file's when it is
written, and no program can set that time. A stamp is that time and the inode's number.
"""

from __future__ import annotations

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Stamped = tuple[Sequence[str], Sequence[int]]  # paths, and the stamp that each had

NONE = -1  # matches no file


def of(info: os.stat_result) -> int:
    return info.st_ctime_ns + info.st_ino


def changed(paths: Sequence[str], stamps: Sequence[int]) -> list[str]:
    found, lstat = [], os.lstat
    for path, stamp in zip(paths, stamps, strict=True):
        try:
            info = lstat(path)
            if info.st_ctime_ns + info.st_ino == stamp:  # a call of `of` would add a tenth
                continue
        except OSError:
            pass
        found.append(path)
    return found


class Ahead:
    """`changed` for several lists. A child does the larger part while this process goes on."""

    def __init__(self, lists: Sequence[Stamped]) -> None:
        self._theirs: list[Stamped] = []
        self._ours: list[Stamped] = []
        for paths, stamps in lists:
            cut = len(paths) * 3 // 5
            self._theirs.append((paths[:cut], stamps[:cut]))
            self._ours.append((paths[cut:], stamps[cut:]))
        reading, writing = os.pipe()
        try:
            self._child: int | None = os.fork()
        except OSError:
            self._child = None
        if self._child == 0:
            try:
                os.close(reading)
                with open(writing, "wb") as answer:
                    marshal.dump([changed(*part) for part in self._theirs], answer)
            finally:
                os._exit(0)
        os.close(writing)
        self._answer = reading

    def results(self) -> list[list[str]]:
        """To be called once. If the child gave no whole answer, its part is done here."""
        ours = [changed(*part) for part in self._ours]
        with open(self._answer, "rb") as answer:
            data = answer.read()
        try:
            if self._child:
                os.waitpid(self._child, 0)
        except ChildProcessError:
            pass  # whoever started goosepen ignores SIGCHLD
        try:
            theirs = marshal.loads(data)
        except (EOFError, ValueError, TypeError):
            theirs = [changed(*part) for part in self._theirs]
        return [first + rest for first, rest in zip(theirs, ours, strict=True)]
