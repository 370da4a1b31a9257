"""Precedence: flags, then the environment, then the project's settings, then the user's.

The administrator's policy is no source among these, but a ceiling over all of them.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import ancestors, child, follow, parent
from goosepen.base.record import Record
from goosepen.policy import allowed, values
from goosepen.policy import folders as user_folders
from goosepen.policy import project as projects
from goosepen.policy.folders import Folders
from goosepen.policy.model import FLOWS, METHODS, OFF, Limits, Options, Profile
from goosepen.policy.rules import expand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from goosepen.policy.managed import Ceiling

MANAGED_FILE = "/etc/goosepen/policy.toml"
PROJECT_FILE, LOCK_FILE = ".goosepen.toml", "goosepen.lock"
MAX_SETTINGS_BYTES = 64 * 1024
FLAGS = "the command line"
_ceiling: list[Ceiling | None] = []


class Layer(Record):
    options: Options
    start: str  # what its relative paths start from
    project: str  # what it means by $PROJECT
    only_narrows: bool = False
    file: str | None = None  # the settings file that it is from
    typed: bool = False  # it is from the command line
    only_widens: bool = False  # the person allowed it, so its hosts do not narrow an open network

    def origin(self, flag: str) -> str:
        return flag if self.typed else self.options.origin


class ProjectFile(Record):
    path: str
    content: bytes
    widenings: tuple[str, ...]  # in words; empty if it only narrows
    approved: bool


class Sources(Record):
    layers: tuple[Layer, ...]  # highest first
    environment: Mapping[str, str]
    folder: str
    folders: Folders
    project: str
    project_origin: str
    project_file: ProjectFile | None
    project_is_named: bool = False  # by the user; else it was found from `folder`

    @property
    def method(self) -> str | None:
        return next((o.method for o in self.options if o.method is not None), None)

    @property
    def image(self) -> str | None:
        return next((o.image for o in self.options if o.image), None)

    @property
    def freeze_on_alarm(self) -> bool:
        return any(options.freeze_on_alarm for options in self.options)

    @property
    def checkpoints(self) -> bool:
        return next((o.checkpoint for o in self.options if o.checkpoint is not None), True)

    @property
    def asks(self) -> bool:
        return next((o.ask for o in self.options if o.ask is not None), False)

    def flows(self, default: str) -> str:
        """A project's file can only make it stricter, approved or not."""
        mode = default
        for layer in reversed(self.layers):
            if asked := layer.options.flows:
                is_projects = (layer.file or "").endswith(f"/{PROJECT_FILE}")
                mode = max(mode, asked, key=FLOWS.index) if is_projects else asked
        return limit.flows_for(mode) if (limit := ceiling()) else mode

    def widened(self, options: Options) -> Sources:
        layer = Layer(options, self.project, self.project, only_widens=True)
        return self.replace(layers=(*self.layers, layer))

    @property
    def options(self) -> list[Options]:
        return [layer.options for layer in self.layers]

    def __repr__(self) -> str:  # the environment may hold secrets
        return f"<Sources for {self.project}>"


def ceiling() -> Ceiling | None:
    """The administrator's policy, read once. With none, this costs one failed `lstat`."""
    if not _ceiling:
        try:
            os.lstat(parent(MANAGED_FILE))
        except FileNotFoundError:
            _ceiling.append(None)
            return None
        except OSError:
            pass  # the reader says what is wrong
        from goosepen.policy import managed_file

        _ceiling.append(managed_file.read(MANAGED_FILE))
    return _ceiling[0]


def limits_hosts() -> bool:
    """If so, even a pen with an open profile has a gate."""
    return (limit := ceiling()) is not None and limit.hosts is not None


def gather(flags: Options, environment: Mapping[str, str], folder: str) -> Sources:
    limit = ceiling()
    folder, environment = follow(folder)[0], dict(environment)
    folders = user_folders.find(environment)
    project, project_origin = _project(flags, folder, folders)
    asked = [Layer(flags, folder, project, typed=True)]
    asked += [Layer(options, folder, project) for options in _from_environment(environment)]

    stored: list[Layer] = []
    if found := _read(config := f"{folders.own_config}/config.toml"):
        stored.append(Layer(found[0], project, project, file=config))
    hiding = Options(found[0].origin, hide=found[0].hide) if found and found[0].hide else None
    # What narrows a project further up still does, or a pen could shed it by making a repository.
    for above in reversed(ancestors(project)):
        if hiding and os.path.lexists(child(above, ".git")):
            stored.append(Layer(hiding, above, above, True, config))
        if is_users(path := child(above, PROJECT_FILE)) and (found := _read(path)):
            stored.insert(0, Layer(_narrowing(found[0], stored)[0], above, above, True, path))
    project_file = None
    if found := _read(path := child(project, PROJECT_FILE)):
        options, content = found
        if options.image:  # approved or not: an image's settings reach the engine
            raise Refused(
                f"{path}: a project cannot choose the image. Use --sandbox-image, "
                f"GOOSE_SANDBOX_IMAGE, or `image` in {folders.own_config}/config.toml"
            )
        narrowed, widenings = _narrowing(options, stored)
        approved = False
        if widenings:
            from goosepen.policy.approvals import is_approved

            approved = is_approved(folders, path, content)
        project_file = ProjectFile(path, content, widenings, approved)
        if options.method == "auto":  # no approval has shown that as a change of method
            options = options.replace(method=values.ON)
        in_force = options if approved else narrowed
        stored.insert(0, Layer(in_force, project, project, not approved, path))
    layers, is_named = (*asked, *stored), flags.project is not None
    sources = Sources(
        layers, environment, folder, folders, project, project_origin, project_file, is_named
    )
    if limit:
        limit.check(flags, sources)
        hidden = Options(limit.path, hide=tuple(limit.hidden(sources)))
        sources = sources.replace(
            layers=(*layers, Layer(hidden, project, project, file=limit.path))
        )
    always = allowed.read(folders).get(allowed.project(project))
    return sources.widened(allowed.options(always, allowed.ORIGIN)) if always else sources


def profile_of(options: Iterable[Options]) -> tuple[Profile, str]:
    chosen = ((o.profile, o.origin) for o in options if o.profile)
    return next(chosen, (values.DEFAULT_PROFILE, "the default"))


def method_of(options: Iterable[Options]) -> tuple[str, str]:
    """For a pen that is going to be made, so "on" and "off" do not count."""
    chosen = ((o.method, o.origin) for o in options if o.method in METHODS)
    return next(chosen, ("auto", "the default"))


def limits_of(options: Iterable[Options]) -> tuple[Limits, dict[str, str]]:
    limits, origins = Limits(), {}
    for source in options:
        for name in values.LIMITS:
            if name not in origins and getattr(source.limits, name) is not None:
                limits = limits.replace(**{name: getattr(source.limits, name)})
                origins[name] = source.origin
    return limits, origins


def _project(flags: Options, folder: str, folders: Folders) -> tuple[str, str]:
    if flags.project is None:
        return projects.find(folder)
    path = expand(flags.project, projects.NAMED, start=folder, home=folders.home, project=folder)
    if not os.path.isdir(path):
        problem = "is not a folder" if os.path.exists(path) else "does not exist"
        raise Refused(f"{projects.NAMED}: {flags.project} {problem}")
    return follow(path)[0], projects.NAMED


def _from_environment(environment: Mapping[str, str]) -> list[Options]:
    found = []
    if (word := environment.get("GOOSE_SANDBOX")) is not None:
        found.append(Options("GOOSE_SANDBOX", method=values.method(word, "GOOSE_SANDBOX")))
    if word := environment.get("SEATBELT_PROFILE", "").strip():
        found.append(Options("SEATBELT_PROFILE", profile=values.profile(word, "SEATBELT_PROFILE")))
    if word := environment.get(name := "GOOSE_SANDBOX_IMAGE", "").strip():
        found.append(Options(name, image=values.image(word, name)))
    return found


def is_users(path: str) -> bool:
    try:
        return os.lstat(path).st_uid in (os.geteuid(), os.stat(parent(path)).st_uid)
    except OSError:
        return False


def _read(path: str) -> tuple[Options, bytes] | None:
    try:
        content = read_bounded(path, MAX_SETTINGS_BYTES)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            if not os.path.islink(path):
                return None
        elif not os.access(parent(path), os.X_OK) and _belongs_to_another(parent(path)):
            return None  # such as a HOME left over from `su`
        raise Refused(f"cannot read settings: {reason(error)}") from None
    from goosepen.policy.settings import parse

    return parse(content, path), content


def _belongs_to_another(folder: str) -> bool:
    nearest = next(path for path in (folder, *ancestors(folder)) if os.path.exists(path))
    return os.stat(nearest).st_uid != os.geteuid()


def _narrowing(asked: Options, below: list[Layer]) -> tuple[Options, tuple[str, ...]]:
    """The part of `asked` that only takes rights away, and the rest in words."""
    lower = [layer.options for layer in below]
    widenings = [
        f"{verb} {item}"
        for verb, items in (
            ("read", asked.read),
            ("write", asked.write),
            ("connect to", asked.sockets),
            ("see the variable", asked.env),
            ("reach", asked.hosts or ()),
            ("use the secret", asked.secrets),
            ("publish the port", asked.publish),
        )
        for item in items
    ]
    method = asked.method
    chosen = next((o.method for o in lower if o.method is not None), OFF)
    if method in (values.ON, "auto"):
        method = values.ON if chosen == OFF else None  # already on, perhaps by a stricter method
    elif method not in (None, chosen):
        widenings.append("run Goose with no sandbox" if method == OFF else f"use {method}")
        method = values.ON if chosen == OFF else None

    profile, (current, _) = asked.profile, profile_of(lower)
    if profile is not None:
        profile = values.stricter(profile, current)
        if asked.profile is not None and profile != asked.profile:
            widenings.append(f"use the profile {asked.profile.name} in place of {current.name}")

    limits, (ceilings, _) = asked.limits, limits_of(lower)
    ceilings = ceilings.replace(pids=ceilings.pids or values.default_pids())
    for name in values.LIMITS:
        wanted, ceiling = getattr(limits, name), getattr(ceilings, name)
        if wanted is not None and ceiling is not None and wanted > ceiling:
            widenings.append(f"raise the {name} limit from {ceiling} to {wanted}")
            limits = limits.replace(**{name: None})
    if asked.ask is not None:  # with it a closed network can open; without it an open one does
        widenings.append("ask you for more rights" if asked.ask else "run with no questions")
    if asked.checkpoint is False:
        widenings.append("run with no checkpoints, so that nothing can be undone")
    narrowed = Options(asked.origin, method, profile, hide=asked.hide, limits=limits)
    narrowed = narrowed.replace(checkpoint=asked.checkpoint or None, flows=asked.flows)
    narrowed = narrowed.replace(hosts=asked.hosts)  # policy.network decides whether they narrow
    return narrowed.replace(freeze_on_alarm=asked.freeze_on_alarm), tuple(widenings)
