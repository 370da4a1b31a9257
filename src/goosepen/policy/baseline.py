"""The rules that a profile starts with, before any grant."""

from __future__ import annotations

import os

from goosepen.base.paths import entries, follow, parent, within
from goosepen.policy import toolchains
from goosepen.policy.folders import absolute
from goosepen.policy.home import harmless
from goosepen.policy.model import (
    CACHE,
    CACHES,
    FOR_PROGRAMS,
    HIDE,
    OWN,
    READ,
    SHOWN,
    TEMP,
    TOOL_CACHE,
    WRITE,
    Profile,
    Rule,
    kind_at,
)
from goosepen.policy.rules import Namer, named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.policy.sources import Sources

_CACHE = "tool cache"


class Baseline:
    """Adds to the granted `rules`, and never overrides one."""

    def __init__(self, rules: dict[str, Rule], sources: Sources, namer: Namer) -> None:
        self._rules, self._sources, self._namer = rules, sources, namer
        self._homes = [follow(home)[0] for home in sources.folders.homes]
        self._writable = [rule.path for rule in rules.values() if rule.kind == WRITE]

    def add(self, profile: Profile, command: Sequence[str]) -> None:
        self.add_system(profile)
        if kind_at(home := self._homes[0], self._rules) == TEMP:
            self._put(Rule(HIDE, home, f"the profile {profile.name} does not list it", sealed=True))
        self._add_caches(profile)
        folders, environment = self._sources.folders, self._sources.environment
        if not profile.reads_anywhere:
            for path in toolchains.of_user(folders, environment):
                self._show(path, "toolchain, or its settings")
        for path in toolchains.of_environment(environment):
            self._show(path, "toolchain named in the environment")
        for programs in toolchains.search_path(environment):
            if self._show(programs, "on PATH"):
                self._show_all_with(programs, "installed with a folder on PATH")
        if command and (
            program := toolchains.find_program(command[0], environment, self._sources.folder)
        ):
            shown = self._show(program, "the command itself")
            for path in (program, follow(program)[0]) if shown else ():
                self._show_all_with(parent(path), "installed with the command")

    def add_system(self, profile: Profile) -> None:
        """What every pen has, with nothing of the user's but what the profile reads."""
        origin = f"the profile {profile.name}"
        for path in ("/dev", "/proc"):
            self._rules[path] = Rule(OWN, path, "every pen")
        self._put(Rule(HIDE, "/run", "outside programs' sockets and secrets"))
        runtime = absolute(self._sources.environment, "XDG_RUNTIME_DIR")
        for path in ("/tmp", "/var/tmp", "/dev/shm", *([runtime] if runtime else [])):
            rule = named(TEMP, path, "every pen")
            if path != runtime or self._is_ordinary(rule):
                self._put(rule)
        if profile.reads_anywhere:
            self._put(Rule(READ, "/", origin))
            for path in (self._sources.folders.home, "/run/media"):
                if os.path.isdir(path) and (rule := named(READ, path, origin)):
                    self._put(rule, unless=SHOWN)
        for path in toolchains.IN_RUN + (
            () if profile.reads_anywhere else toolchains.SYSTEM_FOLDERS
        ):
            holds_a_home = any(within(home, path) for home in self._homes)
            for part in [entry.path for entry in entries(path)] if holds_a_home else [path]:
                self._show(part, "system folder", FOR_PROGRAMS)
        if toolchains.name_server_settings() != "/run":
            self._show(toolchains.name_server_settings(), "name server settings", FOR_PROGRAMS)
        self._show("/etc/resolv.conf", "name server settings", FOR_PROGRAMS)

    def _add_caches(self, profile: Profile) -> None:
        folders = self._sources.folders
        # Programs of every kind keep private data in ~/.cache.
        wanted = [self._namer(TEMP, folders.cache, _CACHE, TOOL_CACHE)]
        paths = [*toolchains.caches(folders, self._sources.environment)]
        paths += filter(self._namer.exists, toolchains.caches_if_present(folders))
        if profile.reads_anywhere:
            paths += harmless.Finder().present(folders.cache, harmless.IN_CACHE)
        for rule in wanted + [self._namer(CACHE, path, _CACHE, TOOL_CACHE) for path in paths]:
            is_file = os.path.lexists(rule.path) and not os.path.isdir(rule.path)
            if self._is_ordinary(rule) and (toolchains.is_lock(rule.path) or not is_file):
                self._put(rule.replace(store=CACHES), unless=(CACHE, WRITE, OWN))
        settings = toolchains.settings_in_caches(folders, self._sources.environment)
        for rule in (self._namer(READ, path, "a tool's settings") for path in settings):
            if kind_at(rule.path, self._rules) == CACHE and os.path.exists(rule.path):
                self._put(rule)

    def _show_all_with(self, programs: str, origin: str) -> None:
        if programs.endswith("/bin") and parent(programs) not in self._homes:
            for path in (programs, *toolchains.installed_with(programs)):
                self._show(path, origin)

    def _show(self, path: str, origin: str, purpose: str | None = None) -> bool:
        """Make `path` readable if it exists. Returns whether that took a new rule."""
        if not os.access(path, os.F_OK):
            return False
        rule = named(READ, path, origin, purpose)
        kind = kind_at(rule.path, self._rules)
        if kind == OWN or not self._is_ordinary(rule):
            return False
        if kind in SHOWN:
            for link in rule.links:  # such as /bin, which leads into /usr
                if kind_at(link, self._rules) not in SHOWN:
                    known = self._rules.get(rule.path, rule)
                    self._rules[rule.path] = known.replace(links=(*known.links, link))
            return False
        return self._put(rule)

    def _is_ordinary(self, rule: Rule) -> bool:
        """Not a way to all of a home folder, nor one that a pen could have bent."""
        return not (
            any(within(home, rule.path) for home in self._homes)
            or any(within(link, folder) for link in rule.links for folder in self._writable)
        )

    def _put(self, rule: Rule, unless: tuple[str, ...] = ()) -> bool:
        known = self._rules.get(rule.path)
        if known and known.kind == READ and rule.kind in (TEMP, CACHE):
            # A grant takes nothing away.
            self._rules[rule.path] = known.replace(kind=CACHE, store=rule.store)
        if known or kind_at(rule.path, self._rules) in unless:
            return False
        self._rules[rule.path] = rule
        return True
