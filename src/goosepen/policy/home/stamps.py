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
WORTH_A_CHILD = 1500  # paths
_MOST_CHILDREN, _PARTS = 5, 64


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
    """`changed` for several lists, begun by child processes while this one goes on.

    The lists are cut into parts, and each part's number is a byte in a pipe. Every process takes
    the next byte until none is left, so all end together however busy the machine is.
    """

    def __init__(self, lists: Sequence[Stamped]) -> None:
        total = sum(len(paths) for paths, _ in lists)
        self._lists = lists
        size = total // _PARTS + 1
        self._parts = [
            (number, slice(start, start + size))
            for number, (paths, _) in enumerate(lists)
            for start in range(0, len(paths), size)
        ]
        self._queue, writing = os.pipe()
        os.write(writing, bytes(range(min(len(self._parts), 256))))  # `results` does any others
        os.close(writing)
        self._children: list[tuple[int, int]] = []  # each with the pipe for its answer
        try:
            for _ in range(min(total // WORTH_A_CHILD, (os.cpu_count() or 1) - 1, _MOST_CHILDREN)):
                self._start_child()
        except OSError:
            pass  # at a limit on processes

    def results(self) -> list[list[str]]:
        """To be called once. A part for which no child gave a whole answer is done here."""
        done = self._take_parts()
        os.close(self._queue)
        for child, pipe in self._children:
            with open(pipe, "rb") as answer:
                data = answer.read()
            try:
                os.waitpid(child, 0)
            except ChildProcessError:
                pass  # whoever started goosepen ignores SIGCHLD
            try:
                done |= marshal.loads(data)
            except (EOFError, ValueError, TypeError):
                pass
        found: list[list[str]] = [[] for _ in self._lists]
        for part, (number, _) in enumerate(self._parts):
            found[number] += done[part] if part in done else self._check(part)
        return found

    def _start_child(self) -> None:
        reading, writing = os.pipe()
        try:
            if (child := os.fork()) == 0:
                try:
                    os.close(reading)
                    with open(writing, "wb") as answer:
                        marshal.dump(self._take_parts(), answer)
                finally:
                    os._exit(0)
        except OSError:
            os.close(reading)
            raise
        finally:
            os.close(writing)
        self._children.append((child, reading))

    def _take_parts(self) -> dict[int, list[str]]:
        done = {}
        while taken := os.read(self._queue, 1):
            done[taken[0]] = self._check(taken[0])
        return done

    def _check(self, part: int) -> list[str]:
        number, span = self._parts[part]
        paths, stamps = self._lists[number]
        return changed(paths[span], stamps[span])
