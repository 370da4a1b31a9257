"""The administrator's policy: a ceiling over every pen of every user. It grants nothing.

This module only decides. `managed_file` reads the file, and `sources.ceiling` says whether there is
one. `plan.managed` applies it to each pen, and the gate to each connection. The other callers ask
beforehand, so that a flag gets a clear refusal and no question is put in vain.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, follow, within
from goosepen.base.record import Record
from goosepen.policy import allowed, hosts, values
from goosepen.policy.hosts import HostRule, Target
from goosepen.policy.model import FLOWS, OFF, Options, Profile
from goosepen.policy.rules import expand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Protocol

    from goosepen.policy.folders import Folders

    class Where(Protocol):
        """A `Sources` or a `Policy`."""

        @property
        def project(self) -> str: ...
        @property
        def folder(self) -> str: ...
        @property
        def folders(self) -> Folders: ...


_PATH_FLAGS = (allowed.READ, allowed.WRITE, allowed.SOCKET)


class Ceiling(Record):
    """Where a list is None, the file sets no limit. Paths are as it wrote them."""

    path: str
    profile: Profile = values.DEFAULT_PROFILE
    sandbox: bool = True  # `goosepen goose` always has one
    flows: str = OFF
    hide: tuple[str, ...] = ()
    read: tuple[str, ...] | None = None  # what may be granted outside the project
    write: tuple[str, ...] | None = None
    hosts: tuple[HostRule, ...] | None = None
    proxies: tuple[HostRule, ...] = ()  # that a gate may go through, if `hosts` is set
    sockets: tuple[str, ...] | None = None  # paths and presets that may be granted
    extensions: tuple[str, ...] | None = None
    lock: str | None = None

    @property
    def name(self) -> str:
        return f"the administrator's policy ({self.path})"

    @property
    def forbids(self) -> str:
        """The reason in every refusal."""
        return f"{self.name} forbids it"

    def terms(self) -> dict[str, list[str]]:
        """What it sets, by the keys of its file."""
        lists: dict[str, Sequence[object] | None] = {
            "sandbox": [str(self.sandbox).lower()],
            "profile": [self.profile.name],
            "flows": None if self.flows == OFF else [self.flows],
            "files.hide": self.hide or None,
            "files.read": self.read,
            "files.write": self.write,
            "network.hosts": self.hosts,
            "network.proxies": self.proxies or None,
            "network.sockets": self.sockets,
            "extensions.allow": self.extensions,
            "extensions.lock": [self.lock] if self.lock else None,
        }
        return {key: [*map(str, each)] for key, each in lists.items() if each is not None}

    def refusal(self, what: str) -> Refused:
        return Refused(f"{what}: {self.forbids}")

    def profile_for(self, wanted: Profile) -> Profile:
        return values.stricter(wanted, self.profile)

    def flows_for(self, wanted: str) -> str:
        return max(wanted, self.flows, key=FLOWS.index)

    def reaches(self, target: Target) -> bool:
        return self.hosts is None or hosts.granting(target, self.hosts) is not None

    def goes_through(self, proxy: Target) -> bool:
        return self.hosts is None or hosts.granting(proxy, self.proxies) is not None

    def part_of(self, rule: HostRule) -> list[HostRule]:
        """What is left of a rule. One with a `*` stays whole, and the gate judges each host."""
        if self.hosts is None:
            return [rule]
        if rule.host.startswith("*"):
            overlaps = any(_meets(rule, top) or _meets(top, rule) for top in self.hosts)
            return [rule] if overlaps else []
        left = []
        for top in self.hosts:
            ports = [port for port in rule.ports if top.grants(Target(rule.host, port))]
            if len(ports) == len(rule.ports):
                return [rule]
            if ports:
                left.append(rule.replace(port=ports[0], last_port=ports[-1] if ports[1:] else None))
        return left

    def hidden(self, where: Where) -> list[str]:
        """Absolute paths. HOME and --project add to them, and cannot move them away."""
        around = (where.folder, *ancestors(where.folder), *ancestors(where.project))
        projects = [where.project, *(p for p in around if os.path.lexists(f"{p}/.git"))]
        found = (
            expand(text, self.path, start=project, home=home, project=project)
            for text in self.hide
            for home in where.folders.homes
            for project in projects
        )
        return list(dict.fromkeys(found))

    def allows(self, flag: str, value: str, where: Where) -> bool:
        """Whether a right may be granted. A path is a real one."""
        if flag == allowed.HOST and not value.startswith("@"):
            return bool(self.part_of(hosts.parse(value, flag)))
        if flag == allowed.SOCKET and value.startswith("@"):
            return self.sockets is None or value in self.sockets
        if flag not in _PATH_FLAGS or not value.startswith("/"):
            return True
        path = value.rstrip("/") or "/"
        if any(within(path, follow(hidden)[0]) for hidden in self.hidden(where)):
            return False
        if flag == allowed.WRITE and any(within(own, path) for own in self._own_files()):
            return False
        listed = {allowed.READ: self.read, allowed.WRITE: self.write}.get(flag, self.sockets)
        if listed is None:
            return True
        # The account's own home, since HOME is the user's to set. So is a link in a listed path.
        home = follow(where.folders.homes[-1])[0]
        paths = (text for text in listed if not text.startswith("@"))
        tops = [expand(text, self.path, start="/", home=home, project="/") for text in paths]
        has_home = any(within(follow(each)[0], where.project) for each in where.folders.homes)
        if flag != allowed.SOCKET and not has_home:
            tops.append(where.project)
        return any(within(path, os.path.normpath(top)) for top in tops)

    def forbidden(self, options: Options, where: Where, start: str) -> Iterator[tuple[str, str]]:
        """The flags and values that go beyond it. Relative paths begin at `start`."""
        if options.method == OFF and self.sandbox:
            yield "--sandbox", "false"
        if options.profile and self.profile_for(options.profile) != options.profile:
            yield "--sandbox-profile", options.profile.name
        if options.flows and self.flows_for(options.flows) != options.flows:
            yield "--flows", options.flows
        for text in options.secrets:
            if not self.allows(allowed.HOST, text.partition("@")[2], where):
                yield "--secret", text
        places = {"start": start, "home": where.folders.home, "project": where.project}
        for flag, field in allowed.FIELDS.items():
            for text in getattr(options, field) or ():
                is_path = flag in _PATH_FLAGS and not text.startswith(("@", "$SSH_", "$XDG_"))
                value = follow(expand(text, flag, **places))[0] if is_path else text
                if not self.allows(flag, value, where):
                    yield flag, text

    def check(self, options: Options, where: Where) -> None:
        """For what the person has just typed."""
        for flag, value in self.forbidden(options, where, where.folder):
            raise self.refusal(f"{flag} {value}")

    def _own_files(self) -> list[str]:
        """Root's pen could otherwise rewrite them."""
        found = (follow(path) for path in (self.path, self.lock) if path)
        return [place for real, links in found for place in (real, *links)]


def _meets(rule: HostRule, other: HostRule) -> bool:
    """Whether `rule` grants a host that is typical of `other`."""
    return rule.covers(other.replace(host=other.host.replace("*", "any")))
