"""Which files of a target its commands, hints and settings lead to.

A command is never run, so its variables and its folder are unknown. Each word in it is matched
against the ends of the target's paths, and every file that it may mean is taken to be started.
"""

import posixpath
import re
from collections.abc import Mapping

from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.loaded import kinds, shell
from goosepen.tools.audit.checks.loaded.kinds import Kind, Kinds
from goosepen.tools.audit.findings import File

TASK_FILES = {"make": "Makefile", "just": "justfile"}
TASK_FILES |= dict.fromkeys(("npm", "pnpm", "yarn"), "package.json")

_FIXED_PART = re.compile(r"[\w@+.-]+(?:/[\w@+.-]+)*")


class Trail:
    def __init__(self, files: Mapping[str, File], by_place: Kinds) -> None:
        self._files, self._kinds = files, by_place
        self._known: dict[str, Kind | None] = {}
        self._by_name: dict[str, list[str]] = {}
        for path in files:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        self.started: set[str] = set()  # by a command, which may only name it
        self.run: set[str] = set()  # surely as code, or to build a dev container
        self.imported: set[str] = set()  # by hints
        self.included: set[str] = set()  # by git's settings
        self.disguised: set[str] = set()  # run as code, but not named as code
        self.done: set[str] = set()

    def kind(self, path: str) -> Kind | None:
        if path not in self._known:
            self._known[path] = self._kinds.of(self._files[path])
        return self._known[path]

    def take_waiting(self) -> set[str]:
        waiting = (self.started | self.run | self.imported | self.included) - self.done
        self.done |= waiting
        return {path for path in waiting if reading.is_text(self._files[path])}

    def reached(self) -> set[str]:
        """Without the data that a command names, such as its log."""
        programs = (
            path
            for path in self.started
            if posixpath.basename(path) in TASK_FILES.values()
            or path.lower().endswith(reading.SCRIPTS)
            or kinds.is_shell(self._files[path])
            or kinds.is_code(self._files[path])
        )
        return {*programs, *self.run, *self.imported, *self.included}

    def follow(self, code: str, script: shell.Script) -> bool:
        """Whether it names any file of the target."""
        words = {*_FIXED_PART.findall(code), *map(TASK_FILES.get, script.programs)}
        named = {
            path
            for word in filter(None, words)
            for path in self._meant_by(word)
            if word in TASK_FILES.values() or not path.lower().endswith(kinds.DATA)
        }
        given, interpreted, started = (
            {path for word in each for path in self._meant_by(word)}
            for each in (script.scripts, script.sources, script.paths)
        )
        for path in given | {path for path in started if kinds.runs_as_shell(self._files[path])}:
            self.start_as_shell(path)
            named.add(path)
        self.disguised |= {path for path in interpreted if not kinds.is_code(self._files[path])}
        self.started |= named
        self.run |= given | interpreted | started
        return bool(named)

    def start_as_shell(self, path: str) -> None:
        if self.kind(path) != Kind.SHELL:  # whatever its name says
            self._known[path] = Kind.SHELL
            self.done.discard(path)
        self.started.add(path)

    def lacks_a_script(self, code: str) -> bool:
        names = {posixpath.basename(word) for word in _FIXED_PART.findall(code)}
        scripts = (name for name in names if name.endswith(reading.CODE + reading.SCRIPTS))
        return not all(map(self._by_name.get, scripts))

    def _meant_by(self, word: str) -> list[str]:
        """A path may begin with a variable, so it is matched by its end."""
        named, tail = self._by_name.get(posixpath.basename(word), []), word.split("/")[-2:]
        near = [path for path in named if len(tail) > 1 and path.split("/")[-2:] == tail]
        return near or named
