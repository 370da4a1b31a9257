"""The plan of an agent's session: its own pen, with its shell and each MCP server beside it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from string import Template

from goosepen.backends import choice
from goosepen.base import errands, projects, wire
from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries, follow
from goosepen.helpers import agents
from goosepen.helpers.goose import history
from goosepen.helpers.journal.interface import Report
from goosepen.plan import sessions, siblings
from goosepen.plan.agents import mentioned, profiles, project, providers, saved, servers
from goosepen.plan.agents.profiles import Profile
from goosepen.plan.agents.settings import Settings
from goosepen.plan.extensions import Configured
from goosepen.plan.goose import briefing, trust
from goosepen.policy import approvals
from goosepen.policy.folders import account
from goosepen.policy.model import COPY, HIDE, READ, STORE, WRITE, Policy, Rule, kind_at
from goosepen.policy.plans import Job, SessionPlan
from goosepen.policy.resolve import resolve
from goosepen.policy.rules import expand, named
from goosepen.policy.sources import Sources
from goosepen.policy.toolchains import find_program
from goosepen.policy.variables import looks_secret

_BRIEFING = f"{siblings.FOLDER}/briefing.md"
_HOOKS = re.compile(rb'"hooks"|\[hooks\b')  # as a key in JSON or TOML
_USERS = "users-"  # before the name of a copy, so that the agent's own file of that name lasts
_NO_LOCK = {"npm_config_package_lock": "false"}
_NO_INSTALLS = {"npm_config_dry_run": "true", "npm_config_offline": "true"}
_ACCOUNTS, _MAX_BYTES = "/etc/passwd", 1 << 20


def plan(
    session: str,
    profile: Profile,
    arguments: Sequence[str],
    sources: Sources,
    can_ask: Callable[[], bool],
) -> SessionPlan | None:
    """None if the person is first to be asked about an extension, or what the project brings."""
    own = sources.folders
    order = agents.Order(own, sources.project, profile.name, session)
    writable = (f"{own.own_state}/projects/", f"{own.own_data}/goose/")
    helper = errands.start("agent", Job("agent", wire.dumps(order), ("/",), writable))
    agent = _Agent(profile, sources)
    plain = agent.plain.replace(session=session, pen_id=os.urandom(16))
    if ((new := agent.newcomers()) or agent.unasked()) and can_ask():
        return None
    agent.check_covered()
    opened: agents.Opened = errands.ask(helper, "open")

    policy, reach = agent.policy(opened)
    moved = {top: f"{opened.home}/{folder.place.lent}" for top, folder in agent.folders}
    lent = {each.place.lent: (each.programs, each.pages) for each in profile.folders}
    copies = agent.settings.copies(moved, reach.in_files)
    stores = [rule.source for rule in agent.package_stores(opened)]
    if aside := errands.ask(helper, "fill", lent, copies, agent.links, agent.pages, stores):
        note = (
            f"what {profile.name} had added to its sandboxed settings might run a program, so it"
            f" is set aside in {opened.home}: {aside}. To keep it, add it with no sandbox"
        )
        policy = policy.replace(notes=(*policy.notes, note))

    told = briefing.text(plain, agent.method.mounts) + briefing.about_newcomers(new)
    socket = f"{opened.home}/{session}"
    inside: dict[str, object] = {"socket": socket, "briefing": told, "servers": [*agent.programs]}
    inside |= {"tools": profile.tools, "wrapped": profile.wrapped, "skipped": profile.skipped}
    unspoken = [each.variables[name] for each in agent.programs.values() for name in each.secrets]
    policy = sessions.as_agent(policy, session, sources, unspoken).with_rules(
        [Rule(COPY, _BRIEFING, "what the model is told", content=told.encode())]
    )
    policy, launcher = siblings.for_launched(policy, opened.tmp, json.dumps(inside).encode())

    command = (agent.program, *arguments)
    descriptors = siblings.descriptors(command)
    closed = () if plain.shares_network else profile.closed_arguments
    words = (agent.filled(word, opened) for word in (*profile.command[1:], *closed))
    runs = (*launcher, "start", *map(str, descriptors), socket, agent.program, *words, *arguments)
    resumes = any(word.partition("=")[0] in profile.resumes for word in arguments)
    flows = sessions.flow_order(sources, plain, arguments, has_history=resumes)
    private = reach.holders(sources.environment) | {*profile.revealed}
    rules = (*agent.hiding, *agent.scripts(opened))
    return sessions.plan(
        policy,
        Report("", command=command, explains=True, flows=flows),
        sessions.Shell(
            sources, session, agent.shell, opened.tmp, private, reach.values, plain.pen_id, rules
        ),
        plain,
        agent.programs,
        agent.method,
        descriptors,
        other_hooks=agent.has_other_hooks(),
        runs=runs,
    )


def explained(profile: Profile, sources: Sources) -> Policy:
    """The agent's own pen. Changes nothing."""
    home = agents.home_in(history.store(sources.folders, sources.project), profile.name)
    return _Agent(profile, sources).policy(agents.Opened(home, "", b"-"))[0]


def newcomers(profile: Profile, sources: Sources) -> Mapping[str, Configured]:
    """The MCP servers that the person has not been asked about."""
    return _Agent(profile, sources).newcomers()


def unasked(profile: Profile, sources: Sources) -> list[project.Part]:
    """What the project would have it run, and the person has not been asked about."""
    return _Agent(profile, sources).unasked()


class _Agent:
    def __init__(self, profile: Profile, sources: Sources) -> None:
        self._profile, self._sources, self._notes = profile, sources, list[str]()
        self._origin = f"the settings and instructions of {profile.name}"
        shells = (
            find_program(name, sources.environment, sources.folder) for name in ("bash", "sh")
        )
        self.shell = next(filter(None, shells), "/bin/sh")
        self.plain = plain = resolve(sources, [self.shell])  # the user's own policy
        self.method = choice.choose(plain.method)
        self._search_path = trust.search_path(plain.environment, plain)
        self.program = self._find_program()
        self.folders = [
            (folder.place.real(sources.folders, sources.environment), folder)
            for folder in profile.folders
        ]
        self._tops = [top for top, _ in self.folders]
        self.settings = Settings(profile, sources)
        saved.lay_choices(profile, self.settings, sources)
        self._packages = saved.package_folders(profile, sources, plain)
        self.programs = servers.route(profile, self.settings, sources, self._notes)
        self._waiting = [
            part
            for part in project.waiting(profile, sources, mounts=self.method.mounts)
            if part.misleads or trust.is_shown(follow(part.path)[0], plain)
        ]
        self._is_covered = self.method.mounts and not any(part.misleads for part in self._waiting)
        self._covers = project.covers(self._waiting) if self._is_covered else []
        if self._is_covered:
            self._notes += project.notes(self._waiting, profile.name, sources.folder)
        routed = (plain.with_rules(self._covers), self.programs, self._notes)
        self._covers += servers.route_projects(
            profile, self.settings, sources, *routed, mounts=self.method.mounts
        )
        self.hiding = [*self._hiding()]
        used = [each.value for each in self.settings.find(*profile.uses)]
        home = sources.folders.home
        shown = {
            f"{top}/{name.removesuffix('/*')}": (folder, name)
            for top, folder in self.folders
            for name in (*folder.shown, *folder.scripts, *mentioned.names(top, folder, used, home))
        }
        rules = {
            f"{folder.place.lent}/{name}/{_USERS}{entry.name}": entry.path
            for top, folder in self.folders
            for name in folder.rules
            for entry in entries(f"{top}/{name}")
            if os.path.isfile(entry.path)
        }
        holders = (f"{top}/{name}" for top, folder in self.folders for name in folder.rules)
        own = [*self._tops, *self.settings.paths.values(), *holders, *rules.values()]
        self._refuse_changeable([*own, *shown])
        trust.refuse_hiding(filter(os.path.exists, shown), profile.name, sources, plain)
        self._hidden = plain.with_rules(self.hiding)
        self._shown = trust.readable(shown, self._tops, self._hidden, self._origin)
        seen = {rule.path for rule in self._shown}
        self.links: dict[str, str] = {}  # by their paths in the agent's home
        # These are copied, as the agents read no rule and import no page through a link.
        self.pages = {
            lent: path
            for lent, path in rules.items()
            if trust.readable([path], self._tops, self._hidden, self._origin)
        }
        for path, (folder, name) in shown.items():
            if follow(path)[0] not in seen:
                continue
            if name.endswith(mentioned.PAGES) and name not in folder.shown:
                self.pages[f"{folder.place.lent}/{name}"] = path
            else:
                self.links |= _links(path, f"{folder.place.lent}/{name}")

    def policy(self, opened: agents.Opened) -> tuple[Policy, providers.Reach]:
        profile, sources, settings = self._profile, self._sources, self.settings
        reach = providers.work_out(profile, settings, sources.folders, self.program, opened.seed)
        self._refuse_changeable(settings.read)
        self.hiding += [named(HIDE, path, f"a key of {profile.name}") for path in settings.read]
        variables = {n: v for n, v in settings.stored.items() if not looks_secret(n, v)}
        variables = {n: settings.environment[n] for n in variables}
        variables |= {n: f.value for n in profile.revealed for f in settings.texts(f"${n}")}
        variables |= {"PATH": self._search_path, "SHELL": siblings.shell_shim("bash")}
        variables |= {"TMPDIR": siblings.AGENT_TMP, **reach.variables}
        for place in (folder.place for folder in profile.folders):
            variables[place.variable] = f"{opened.home}/{place.variable.lower()}"
        closed = {} if self.plain.shares_network else profile.closed_variables
        variables |= {n: self.filled(v, opened) for n, v in {**profile.variables, **closed}.items()}
        policy = resolve(sources, [self.program], variables=variables | self._installing())
        places = {"start": sources.folder, "home": sources.folders.home, "project": sources.project}
        read = [expand(text, profile.path, **places) for text in profile.read]
        is_own = not profile.path.startswith(f"{profiles.SHIPPED}/")
        # A shipped profile may name a page in another agent's folder, as OpenCode's does.
        stores = [] if is_own else self._stores_around(read)
        wanted = trust.readable(read, [*self._tops, *stores], self._hidden, profile.path)
        # The administrator's policy judges a profile of the user's as it does a flag.
        shown = [rule.replace(asked=is_own) for rule in (*wanted, *self._shown)]
        code = [profiles.SHIPPED, _installed_in(self.program), self.program]
        home = Rule(WRITE, opened.home, f"the folders of {profile.name} for this project")
        policy = policy.with_rules(
            [
                *self.hiding,
                *trust.readable(code, self._tops, self._hidden, profile.path),
                *shown,
                *self._covers,
                *self._account_shell(),
                home.replace(source=home.path),
                *self.package_stores(opened),
            ]
        )
        policy = sessions.without(policy, reach.holders(policy.environment) - variables.keys())
        policy = policy.replace(
            given={**policy.given, **reach.values},
            notes=(*policy.notes, *self._notes, *self._about_packages(), *reach.notes),
        )
        return sessions.reaching(policy, reach.hosts, reach.secrets), reach

    def newcomers(self) -> Mapping[str, Configured]:
        if not self.programs:
            return {}
        from goosepen.plan.extensions import newcomers  # slow

        return newcomers.among(self.programs, self._sources.folders)

    def unasked(self) -> list[project.Part]:
        own = self._sources.folders
        parts = (part for part in self._waiting if not (part.problem or part.mistake))
        return [part for part in parts if not approvals.is_declined(own, part.path, part.content)]

    def check_covered(self) -> None:
        if self._waiting and not self._is_covered:
            raise Refused(project.refusal(self._waiting, self._profile.name, self._sources.folder))

    def filled(self, text: str, opened: agents.Opened) -> str:
        shared = "/tmp" if self.method.mounts else f"{opened.tmp}/shared"
        return Template(text).safe_substitute(
            SHELL=siblings.shell_shim("bash"),
            SHIMS=siblings.FOLDER,
            SHARED=f"{shared}/{agents.SHARED}",
            SHIPPED=profiles.SHIPPED,
            BRIEFING=_BRIEFING,
        )

    def scripts(self, opened: agents.Opened) -> Iterator[Rule]:
        """For the shell, which is told their paths as the agent has them."""
        for top, folder in self.folders:
            for name in (name.removesuffix("/*") for name in folder.scripts):
                rules = trust.readable([f"{top}/{name}"], [top], self._hidden, self._origin)
                yield from rules
                if rules and self.method.mounts and os.path.isdir(rules[0].path):
                    lent = f"{opened.home}/{folder.place.lent}/{name}"
                    yield Rule(READ, lent, self._origin, source=rules[0].path)

    def package_stores(self, opened: agents.Opened) -> list[Rule]:
        """They lie beside its home, where no pen can put a link in their place."""
        origin = f"the packages that {self._profile.name} installs"
        stores = f"{os.path.dirname(opened.home)}/packages"
        return [
            Rule(WRITE, path, origin, source=f"{stores}/{projects.digest(path)}", to_make=True)
            for path in self._packages
            if path not in self._unlent()
        ]

    def _unlent(self) -> list[str]:
        return [path for path, can in self._packages.items() if not (can and self.method.mounts)]

    def _installing(self) -> dict[str, str]:
        return _NO_INSTALLS if self._unlent() else _NO_LOCK if self._packages else {}

    def _about_packages(self) -> Iterator[str]:
        for path in self._unlent()[:1] if self.plain.shares_network else ():
            yield (
                f"{self._profile.name} installs no plugins or other packages here, since all that"
                f" it put in {os.path.relpath(path, self._sources.folder)} would be held. If you"
                " need them, have it fill that folder once, with no sandbox"
            )

    def has_other_hooks(self) -> bool:
        """Such as a formatter, which writes between the calls that goosepen hears of."""
        paths = [*self.settings.paths.values(), *self.links.values()]
        paths += [f"{self.plain.project}/{name}" for name in self._profile.project["settings"]]
        files = (path for path in paths if path.endswith((".json", ".toml")))
        return any(_HOOKS.search(read_if_possible(file, _MAX_BYTES) or b"") for file in files)

    def _find_program(self) -> str:
        name, sources = self._profile.command[0], self._sources
        if name.startswith("~/"):
            name = sources.folders.home + name[1:]
        if path := find_program(name, {"PATH": self._search_path}, sources.folder):
            return path
        raise Refused(
            f"cannot find {name} on PATH, outside the project; install it, or add its folder"
        )

    def _hiding(self) -> Iterator[Rule]:
        """Also where they are links, as into a repository of dot-files."""
        for path in (*self._tops, *self.settings.paths.values()):
            rule = named(HIDE, path, f"the files of {self._profile.name}").replace(cause=STORE)
            if known := self.plain.rules.get(rule.path):
                # The plain files beside a program's `bin` are shown, but these may hold its key.
                if path not in self._tops and known.kind != HIDE and not known.asked:
                    yield rule
            elif kind_at(rule.path, self.plain.rules) != HIDE:
                if not any(rule.path.startswith(f"{follow(top)[0]}/") for top in self._tops):
                    yield rule

    def _stores_around(self, paths: Sequence[str]) -> list[str]:
        rules = (self.plain.rules.get(follow(os.path.dirname(path))[0]) for path in paths)
        return [rule.path for rule in rules if rule and rule.cause == STORE]

    def _refuse_changeable(self, paths: Sequence[str]) -> None:
        for path in paths:
            if trust.in_reach(path, self.plain):
                raise Refused(
                    f"a pen could change {path}, and so what {self._profile.name} runs and where"
                    " it sends your keys. Work in a project that does not hold it, and grant no"
                    " write to it"
                )

    def _account_shell(self) -> list[Rule]:
        """For an agent that starts the shell of the user's account by its whole path."""
        if not self._profile.uses_account_shell or (user := account()) is None:
            return []
        if self.method.mounts:
            fields = (user.pw_name, "x", user.pw_uid, user.pw_gid, user.pw_gecos, user.pw_dir)
            line = ":".join(map(str, (*fields, siblings.shell_shim("bash"))))
            content = os.fsencode(f"{line}\n") + (read_if_possible(_ACCOUNTS, _MAX_BYTES) or b"")
            return [Rule(COPY, follow(_ACCOUNTS)[0], "leads to the shell's pen", content=content)]
        if os.path.basename(user.pw_shell) == "sh":  # it reads neither BASH_ENV nor .zshenv
            raise Refused(
                f"{self._profile.name} runs your account's shell, {user.pw_shell}, which the"
                f" {self.method.name} method cannot lead to a pen of its own; choose bash with chsh"
            )
        return []


def _links(path: str, lent: str) -> dict[str, str]:
    if not lent.endswith("/*"):
        return {lent: path}
    return {lent[:-1] + entry.name: entry.path for entry in entries(path) if entry.name[0] != "."}


def _installed_in(program: str) -> str:
    """A package's program needs the packages beside it."""
    real = follow(program)[0]
    above, modules, _ = real.partition("/node_modules/")
    return above + modules.rstrip("/") if modules else real
