"""Hiding the home folder's dot-files and application data, but for what is harmless.

Each dot-entry is hidden first. Then a rule shows each harmless path: what the lists name, what a
shell's start-up files read, and the code of programs that are installed there. Last, `search` looks
for secrets in all that is shown. No method shows a dot-entry that is made while a pen runs.
"""

from __future__ import annotations

import os
import sys

from goosepen.base.paths import entries, follow, parent, within
from goosepen.policy import toolchains
from goosepen.policy.folders import Folders, absolute
from goosepen.policy.home import harmless, ways
from goosepen.policy.home.index import Index
from goosepen.policy.home.search import DEPTH, DEPTH_IN_SETTINGS, Search, of_system
from goosepen.policy.model import (
    CACHE,
    HIDE,
    READ,
    STORE,
    UNLISTED,
    Rule,
    is_writable,
    kind_at,
    rule_for,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from goosepen.policy.sources import Sources

ORIGIN = "a dot-file or application data that is not known to be harmless"
MOST_FOLLOWED = 1000  # files that start-up files read, and links among settings

_ORIGINS = {
    ways.SHELL: "a shell's start-up file",
    ways.SETTINGS: "a tool's settings",
    ways.PROGRAMS: "toolchain, or its settings",
    ways.DOCUMENTS: "source",
}
_INSTALLED = "installed with a program"
_FOLDERS_OF_SCRIPTS = ("bin", ".bin", ".local/bin")
_DEPTHS = {ways.PROGRAMS: 0, ways.DOCUMENTS: DEPTH - 2}
_NAMING_A_PROGRAM = ("_HOME", "_ROOT", "_DIR", "_PREFIX", "_INSTALL")


class Dotfiles:
    """Adds to `rules`. Call `close`, then hide the credential stores, then call `search`."""

    def __init__(
        self, rules: dict[str, Rule], granted: Mapping[str, Rule], sources: Sources
    ) -> None:
        self._rules, self._granted = rules, granted
        self._folders, self._environment = sources.folders, sources.environment
        self._start = sources.folder
        self._homes = [follow(home)[0] for home in sources.folders.homes]
        self._index = Index(sources.folders)
        self._search = Search(rules, granted, self._index)
        self._finder = harmless.Finder()
        self._shared = shared_folders(sources.folders)
        self._adopted: set[str] = set()
        self._followed: dict[str, tuple[str, list[str]]] = {}  # most paths share a few folders
        self._to_search: dict[str, str] = {}  # how, by real path

    def look_ahead(self) -> None:
        """Begin the slow part of `search`, for a pen that will see the home folder."""
        self._index.look_ahead()

    def close(self, command: Sequence[str]) -> None:
        """Hide what is unknown, and show what is harmless."""
        homes = list(filter(self._is_open, self._homes))
        for home in homes:
            for name in self._finder.entries(home):
                if name.startswith(".") or (name == "Library" and sys.platform == "darwin"):
                    self._close(home, name)
        for path in sorted(self._shared):
            self._close(parent(path), os.path.basename(path))
        for path, how in self._harmless():
            self._to_search.setdefault(self._show(path, _ORIGINS[how]), how)
        if homes:
            self._show_programs(command)

    def search(self) -> tuple[list[str], bytes]:
        """Hide or blank the secrets in what is shown. Returns notes, and the index to save."""
        search = self._search
        self._show_tools_of_a_mac()
        for path, how in self._to_search.items():
            self._examine(path, how)
        for path in [rule.path for rule in self._rules.values() if rule.kind == CACHE]:
            if os.path.isdir(path):
                search.folder(path, ways.CACHE, 0)
        for entry in self._own_programs():
            if entry.is_file() and self._index.reading(entry.path, ways.SCRIPT)[2]:
                search.file(follow(entry.path)[0], ways.SCRIPT, trusted=False)
        followed = set(self._to_search)
        while search.leads and len(followed) < MOST_FOLLOWED:
            word, how = search.leads.pop()
            for path in self._expand(word):
                if (real := follow(path)[0]) not in followed and not self._is_code(real):
                    followed.add(real)
                    self._follow(path, real, how)
        self.search_grants()
        for home in filter(self._is_open, self._homes):
            search.top_of_home(home)
        for path, rule in self._rules.items():
            if rule.kind == READ and path not in self._granted:
                self._rules[path] = rule.replace(searched=True)
        return search.notes, self._index.to_save()

    def search_grants(self) -> None:
        """To name a folder of application data is to open it. One of documents is searched."""
        for path in self._granted:
            for home in self._homes:
                if within(path, home) and not path.startswith(f"{home}/.") and path != home:
                    if kind_at(path, self._rules) == READ and os.path.isdir(path):
                        self._search.folder(path, ways.DOCUMENTS, DEPTH - 1)

    def _is_open(self, home: str) -> bool:
        """A service's home may be `/`, or a folder of the system's programs."""
        return kind_at(home, self._rules) == READ and home != "/" and not of_system(home)

    def _close(self, folder: str, name: str) -> None:
        path, links = follow(name, folder)
        if path not in self._rules and kind_at(path, self._rules) == READ:
            if any(within(home, path) for home in self._homes):
                return
            # A link may lead to a folder of the system's, or to where the user keeps projects.
            if links and (of_system(path) or within(self._start, path)):
                return
            above = rule_for(path, self._granted)
            if above is None or any(within(home, above.path) for home in self._homes):
                self._rules[path] = Rule(HIDE, path, ORIGIN, cause=UNLISTED)

    def _harmless(self) -> Iterator[tuple[str, str]]:
        """Each harmless path that exists, and how it is searched. The first word on one counts."""
        folders, environment = self._folders, self._environment
        for home in folders.homes:
            for names, how in (
                (harmless.SHELL, ways.SHELL),
                (harmless.SETTINGS, ways.SETTINGS),
                (harmless.PROGRAMS, ways.PROGRAMS),
                (harmless.SOURCE, ways.DOCUMENTS),
            ):
                yield from ((path, how) for path in self._finder.present(home, names))
        for folder, names, how in (
            (folders.config, harmless.SHELL_IN_CONFIG, ways.SHELL),
            (folders.config, harmless.SETTINGS_IN_CONFIG, ways.SETTINGS),
            (folders.data, harmless.PROGRAMS_IN_DATA, ways.PROGRAMS),
            (f"{folders.home}/Library", harmless.IN_LIBRARY, ways.PROGRAMS),
            (f"{folders.home}/Library/Caches", harmless.IN_CACHE, ways.PROGRAMS),
        ):
            yield from ((path, how) for path in self._finder.present(folder, names))
        for variables, how in (
            (harmless.SHELL_NAMED_BY, ways.SHELL),
            (harmless.SETTINGS_NAMED_BY, ways.SETTINGS),
        ):
            for path in filter(None, (absolute(environment, name) for name in variables.split())):
                if follow(path)[0] not in self._shared:
                    yield path, how
        for path in filter(os.path.exists, toolchains.settings_in_caches(folders, environment)):
            yield path, ways.SETTINGS
        for home in folders.homes:  # a scratch HOME may run the account's own Python
            its = folders if home == folders.home else _usual(folders, home)
            for path in toolchains.of_user(its, environment):
                if os.access(path, os.F_OK):
                    yield path, ways.PROGRAMS if os.path.isdir(path) else ways.SETTINGS
        for path in (*toolchains.of_environment(environment), f"{folders.home}/.gradle"):
            if os.path.isdir(path):
                yield path, ways.PROGRAMS
            else:
                self._show(path, "named in the environment")

    def _show(self, path: str, origin: str) -> str:
        """Take back the hiding of `path`, and of the links to it. Returns where it really is."""
        folder, name = os.path.split(path)
        if folder not in self._followed:
            self._followed[folder] = follow(folder)
        real, links = follow(name, self._followed[folder][0])
        rule = Rule(READ, real, origin, (*self._followed[folder][1], *links))
        if any(is_writable(link, self._rules) for link in rule.links):
            return "/dev/null"  # a pen could have made that link
        if rule.path in self._shared or not os.access(rule.path, os.F_OK):
            return "/dev/null"
        known = self._rules.get(rule.path)
        if self._is_closed(rule.path):
            self._rules[rule.path] = rule
        elif kind_at(rule.path, self._rules) == READ and any(map(self._is_closed, rule.links)):
            self._rules[rule.path] = (
                known.replace(links=known.links + rule.links) if known else rule
            )
        return rule.path

    def _is_closed(self, path: str) -> bool:
        rule = rule_for(path, self._rules)
        return rule is not None and rule.cause == UNLISTED

    def _show_programs(self, command: Sequence[str]) -> None:
        environment, home = self._environment, self._folders.home
        programs = [sys.executable, f"{sys.prefix}/bin", f"{sys.base_prefix}/bin"]
        if command and (program := toolchains.find_program(command[0], environment, self._start)):
            programs.append(program)
        for name in harmless.LIBRARIES_NAMED_BY.split():
            programs += [part for part in environment.get(name, "").split(":") if part[:1] == "/"]
        for path in programs + toolchains.search_path(environment):
            if "/." in path or os.path.islink(path):
                real = self._show(path, _INSTALLED)
                self._adopt(real)
                if os.path.isdir(real) and within(real, home):
                    self._to_search.setdefault(real, ways.PROGRAMS)
        for entry in self._own_programs():
            if entry.is_symlink():
                self._adopt_program(entry.path)
            elif entry.is_file():
                for word in self._index.reading(entry.path, ways.SCRIPT)[3]:
                    for path in self._expand(word):
                        self._adopt_program(path)
        for name, path in environment.items():
            if name.endswith(_NAMING_A_PROGRAM) and "/." in path and os.path.isdir(f"{path}/bin"):
                self._adopt(self._show(f"{path}/bin", _INSTALLED))
        for folder in self._shared:
            for name, entry in self._finder.entries(folder).items():
                if entry.is_dir(follow_symlinks=False) and (name[0] == "." or "/." in folder):
                    if self._is_closed(entry.path) and os.access(f"{entry.path}/bin", os.F_OK):
                        self._adopt(f"{entry.path}/bin")

    def _own_programs(self) -> Iterator[os.DirEntry[str]]:
        for folder in _FOLDERS_OF_SCRIPTS:
            yield from self._finder.entries(f"{self._folders.home}/{folder}").values()

    def _show_tools_of_a_mac(self) -> None:
        """They lie in a credential store, which is hidden by now."""
        folder = f"{self._homes[0]}/Library/Application Support"
        for path in self._finder.present(folder, harmless.IN_APPLICATION_SUPPORT):
            above = rule_for(path, self._rules)
            if above and (above.path, above.cause) == (folder, STORE) and not follow(path)[1]:
                self._rules[path] = Rule(READ, path, _ORIGINS[ways.PROGRAMS])
                self._to_search[path] = ways.PROGRAMS

    def _adopt_program(self, path: str) -> None:
        in_code = any(f"/{name}/" in path for name in ("lib", "libexec", "node_modules"))
        if os.path.isfile(path) and (in_code or os.access(path, os.X_OK)):
            self._adopt(self._show(path, _INSTALLED))

    def _adopt(self, path: str) -> None:
        """Show the code in the folder of the program that `path` is part of, and plain settings."""
        top = path
        while top != "/" and parent(top) not in self._shared:
            top = parent(top)
        if top in self._adopted or top in self._shared or not self._is_closed(top):
            return
        self._adopted.add(top)
        code = harmless.CODE_FOLDERS.split()
        for entry in entries(top):
            place = entry.path
            if entry.is_dir():
                holds_code = any(os.path.isdir(f"{place}/{name}") for name in ("bin", "lib"))
                if entry.name in code or holds_code or within(path, place):
                    self._to_search.setdefault(self._show(place, _INSTALLED), ways.PROGRAMS)
            elif entry.is_file() and not self._index.reading(place, ways.UNKNOWN)[1]:
                self._show(place, _INSTALLED)

    def _examine(self, path: str, how: str) -> None:
        if os.path.isdir(path):
            if path not in self._granted and kind_at(path, self._rules) != HIDE:
                self._search.folder(path, how, _DEPTHS.get(how, DEPTH_IN_SETTINGS))
        elif not of_system(path):
            self._search.file(path, ways.SHELL if how == ways.SHELL else ways.SETTINGS)

    def _is_code(self, path: str) -> bool:
        """Whether it is the system's or a toolchain's, and so holds nothing of the user's."""
        rule = rule_for(path, self._rules)
        listed = rule is not None and self._to_search.get(rule.path) == ways.PROGRAMS
        return listed or of_system(path)

    def _follow(self, path: str, real: str, how: str) -> None:
        """Show what a start-up file reads, or what a link among settings leads to."""
        rule = self._rules.get(real)
        if rule and rule.cause == STORE and how == ways.SHELL and os.path.isfile(real):
            if self._is_open(self._homes[0]) and not is_writable(parent(real), self._rules):
                self._search.blank(real, ways.VALUES)  # such as ~/.secrets
        else:
            self._examine(self._show(path, _ORIGINS[how]), how)

    def _expand(self, word: str) -> list[str]:
        """The paths that exist for one from `scripts`. Only `*` is a pattern."""
        if word.startswith("/") and (os.path.islink(word) or os.path.isfile(word)):
            return [word]
        first, _, rest = word.partition("/")
        start: str | None = ""
        if first:
            known = {"~": self._folders.home, "$HOME": self._folders.home}
            start = known.get(first) or absolute(self._environment, first[1:])
        paths = [] if start is None else [start]
        for name in rest.split("/"):
            before, star, _ = name.partition("*")
            if not star:
                paths = [f"{path}/{name}" for path in paths]
                continue
            after = name.rpartition("*")[2]
            below = [
                entry.path
                for path in paths
                for entry in entries(path or "/")
                if entry.name.startswith(before) and entry.name.endswith(after)
                if before or entry.name[0] != "."
            ]
            paths = (paths + below if name == "**" else below)[:MOST_FOLLOWED]
        return [path for path in paths if os.path.isfile(path)]


def shared_folders(folders: Folders) -> set[str]:
    """The real folders that hold one entry for each program."""
    paths = [folders.config, folders.data, folders.state, *folders.homes]
    for home in folders.homes:
        paths += (f"{home}/{name}" for name in (".config", ".local", ".local/share"))
    return {follow(path)[0] for path in dict.fromkeys(paths)}


def is_listed(path: str, folders: Folders) -> bool:
    """Whether `path` is in an entry of a home folder that would be shown if it existed."""
    names = " ".join((harmless.SHELL, harmless.SETTINGS, harmless.PROGRAMS)).split()
    for home in (follow(home)[0] for home in folders.homes):
        for place in (f"{home}/{name}" for name in names):
            if within(path, place) or (place[-1] == "*" and path.startswith(place[:-1])):
                return True
    return any(within(path, follow(place)[0]) for place in toolchains.of_user(folders, {}))


def _usual(folders: Folders, home: str) -> Folders:
    return folders.replace(home=home, config=f"{home}/.config", data=f"{home}/.local/share")
