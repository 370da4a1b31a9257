"""Works out the one policy that a pen gets from what every source asks for.

The rules are a table by path, which is built in steps, and each step may override those before it.
First come the user's grants and the project, and then what every pen needs. Next the secrets are
hidden: dot-files, credential stores, goosepen's own folders, what the user asked to hide, and what
a search finds. Then the files that must not change are protected. The variables and the network
come last.
"""

from __future__ import annotations

import os
import sys

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import follow, parent, within
from goosepen.policy import grants as user_grants
from goosepen.policy import hidden, mirrors, protected, repositories, sockets, stores
from goosepen.policy import project as projects
from goosepen.policy.baseline import Baseline
from goosepen.policy.home.dotfiles import Dotfiles
from goosepen.policy.model import (
    COPY,
    HIDE,
    OWN,
    READ,
    TEMP,
    USERS,
    WRITE,
    Policy,
    Profile,
    Rule,
    Survey,
    is_writable,
    kind_at,
    rule_for,
)
from goosepen.policy.rules import Namer
from goosepen.policy.sources import Sources, ceiling, limits_of, method_of, profile_of
from goosepen.policy.toolchains import SYSTEM_FOLDERS
from goosepen.policy.variables import withheld

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence


def resolve(
    sources: Sources,
    command: Sequence[str],
    *,
    grants: Iterable[Rule] = (),
    variables: Mapping[str, str] | None = None,
) -> Policy:
    """`grants` and `variables` are what an agent needs beyond what the user asked for."""
    profile, profile_origin = profile_of(sources.options)
    if (limit := ceiling()) and limit.profile_for(profile) != profile:
        profile, profile_origin = limit.profile_for(profile), limit.path
    limits, origins = limits_of(sources.options)
    method, method_origin = method_of(sources.options)
    origins |= {"method": method_origin, "profile": profile_origin}
    origins["project"] = sources.project_origin
    setting = (options.origin for options in sources.options if options.checkpoint is not None)
    origins["checkpoint"] = next(setting, "the default")
    notes = _unapproved(sources, profile) + _left_out(sources)

    # Each step may override those before it.
    asked = user_grants.asked_for(sources)
    granted = {rule.path: rule for rule in grants}
    granted |= {rule.path: rule for rule in asked if rule.kind != HIDE}
    rules = granted | _project_rules(sources, notes)
    for rule in list(rules.values()):  # a read grant takes nothing from a write grant above it
        if rule.kind == READ and is_writable(parent(rule.path), rules):
            del rules[rule.path]
    namer = Namer()
    dotfiles = Dotfiles(rules, granted, sources)
    if profile.reads_anywhere:
        dotfiles.look_ahead()
    Baseline(rules, sources, namer).add(profile, command)
    dotfiles.close(command)
    hide_stores(rules, granted, sources, namer)
    hide_fully(rules, stores.own_folders(sources.folders), granted, sources.project)
    hide_fully(rules, [rule for rule in asked if rule.kind == HIDE], {}, sources.project)
    search_notes, home_index = dotfiles.search()
    notes += search_notes + user_grants.still_hidden(asked, rules)
    folder = sources.folder
    if kind_at(folder, rules) in (HIDE, TEMP):
        notes.append(f"the pen cannot see what is in the current folder, {folder}")
    notes += _loaded_from_project(sources.environment, rules, folder)
    survey = protect(rules, granted, sources, folder, own_git=True)
    notes += hidden.keep_from_git(rules, survey.work_trees)

    allowed = {name: options.origin for options in sources.options for name in options.env}
    environment, removed = _environment(sources, rules, folder, {*allowed, *(variables or ())})
    policy = Policy(
        method,
        profile,
        sources.project,
        folder,
        rules,
        survey,
        environment | dict(variables or {}),
        removed,
        allowed,
        limits,
        origins,
        sources.folders,
        {**sources.environment, **(variables or {})},
        tuple(notes),
        freeze_on_alarm=sources.freeze_on_alarm,
        checkpoints=sources.checkpoints,
        image=sources.image,
        home_index=home_index,
        ceiling=limit,
    )
    named = any(o.hosts is not None or o.secrets or o.publish for o in sources.options)
    if named or sources.asks or not profile.network:
        from goosepen.policy import network

        return network.add_to(policy.replace(asks=sources.asks), sources)
    return policy


def _unapproved(sources: Sources, profile: Profile) -> list[str]:
    file = sources.project_file
    if file is None or file.approved or not file.widenings:
        return []
    from goosepen.policy.network import host_lists

    for layer in host_lists(sources, network=profile.network):
        if layer.file == file.path and len(layer.options.hosts or ()) == len(file.widenings):
            return []  # it asks only for hosts, and those narrow an open network
    return [
        f"{file.path} asks for more rights, which are left out until you have read and approved "
        "them with `goosepen approve`"
    ]


def _left_out(sources: Sources) -> list[str]:
    """Of variables and settings. `plan.managed` tells of the hosts."""
    if (limit := ceiling()) is None:
        return []
    return [
        f"left out {flag} {value} ({layer.options.origin}), since {limit.forbids}"
        for layer in sources.layers
        for flag, value in limit.forbidden(layer.options, sources, layer.start)
        if flag not in ("--allow-host", "--secret")
    ]


def _project_rules(sources: Sources, notes: list[str]) -> dict[str, Rule]:
    project = sources.project
    if not sources.project_is_named:
        projects.check_unnamed(project, sources.folder, sources.folders)
    if within(project, "/proc") or project == "/dev":
        raise Refused(f"{project} cannot be a project; change to another folder")
    rules = {project: Rule(WRITE, project, "the project")}
    repository, note = projects.outside_repository(project)
    if repository:
        rules[repository] = Rule(WRITE, repository, "the project's git repository")
    notes += [note] if note else []
    if os.geteuid() == 0 and (owner := os.stat(project).st_uid) != 0:
        notes.append(
            f"{project} belongs to user {owner}, and in a pen root has no power over other "
            "users' files. Run goosepen as that user"
        )
    return rules


def hide_stores(
    rules: dict[str, Rule], granted: Mapping[str, Rule], sources: Sources, namer: Namer
) -> None:
    """Only a grant that names a store, or something in it, opens it."""
    folders, project = sources.folders, sources.project
    needed = [*(follow(home)[0] for home in folders.homes), *SYSTEM_FOLDERS]
    hiding: dict[str, Rule] = {}
    writable = tuple(path.rstrip("/") + "/" for path, rule in rules.items() if rule.kind == WRITE)
    usual = stores.in_usual_places(folders, sources.environment, namer, rules.values())
    moved = list(stores.named_by_variables(sources.environment))
    anywhere = {store.path for store in moved}
    for store in (*usual, *moved):
        if store.links or store.path in anywhere:
            # A history file linked to /dev/null, or a variable that names the home folder.
            if any(within(path, store.path) for path in needed) or (
                kind_at(store.path, rules) == OWN or within(store.path, "/usr")
            ):
                continue
        if store.path not in hiding:
            made_here = store.path.startswith(writable)  # authorized_keys, or an agent's config
            hiding[store.path] = store.replace(guarded=True) if made_here else store
    around = rule_for(project, hiding)
    if around and not sources.project_is_named:
        raise Refused(
            f"the project would be {project}, in a {around.origin}. Change to another folder, or "
            f"name it with --project {quoted(project)} if you mean it"
        )
    opened = {path: rule for path, rule in granted.items() if rule_for(path, hiding)}
    for path in [p for p, rule in rules.items() if rule.kind != WRITE and rule_for(p, hiding)]:
        del rules[path]
    hiding |= {
        c.path: c for c in mirrors.copies(folders, namer, sources.environment) if c.path in hiding
    }
    rules.update({path: store for path, store in hiding.items() if path not in rules} | opened)


def hide_fully(
    rules: dict[str, Rule], hiding: list[Rule], granted: Mapping[str, Rule], project: str
) -> None:
    """Hide paths whatever was granted in them."""
    for rule in hiding:
        if within(project, rule.path):
            raise Refused(f"the project {project} cannot be in {rule.path} ({rule.origin})")
        guarded = False
        for path in [path for path in rules if path.startswith(rule.path)]:
            # An agent's folder for the session is in the place of the user's, and shows none of it.
            if within(path, rule.path) and not (rules[path].source and rule.purpose == USERS):
                guarded |= rules[path].guarded
                if path in granted:
                    raise Refused(f"{granted[path].origin}: no pen may have {path} ({rule.origin})")
                del rules[path]
        if rule.path not in rules and kind_at(rule.path, rules) != OWN:
            rules[rule.path] = rule.replace(guarded=guarded)


def protect(
    rules: dict[str, Rule],
    granted: Mapping[str, Rule],
    sources: Sources,
    folder: str,
    *,
    own_git: bool = False,
) -> Survey:
    def writable(path: str) -> bool:
        return is_writable(path, rules)

    survey = repositories.survey(rules).replace(own_git=own_git)
    tops = [path for path in rules if writable(path)]
    # To name a dot-folder that is writable anyway can only mean: and what is protected in it.
    lifted = [
        p for p in granted if "/." in p[len(parent(p)) :] and writable(p) and writable(parent(p))
    ]
    for rule in (
        *protected.rules(tops, survey, sources.folders, writable),
        *protected.on_search_path(sources.environment.get("PATH", "/"), folder, writable),
    ):
        known = rule_for(rule.path, rules)
        if any(within(rule.path, path) for path in lifted):
            continue
        if known and known.kind in (HIDE, COPY) and writable(parent(known.path)):
            rules[known.path] = known.replace(guarded=True)
        if rule.path not in rules and writable(rule.path):
            rules[rule.path] = rule
        elif rule.path not in granted:
            # It leads somewhere that is already safe, and must keep leading there.
            for link in filter(writable, rule.links):
                rules.setdefault(link, rule.derived(rule.kind, link))
    return survey


def _loaded_from_project(
    environment: Mapping[str, str], rules: Mapping[str, Rule], folder: str
) -> list[str]:
    """goosepen's own process obeys these before any of its code runs."""
    names = ["LD_LIBRARY_PATH", "LD_PRELOAD"]
    if not sys.flags.ignore_environment:
        names.append("PYTHONPATH")
    return [
        f"{name} leads into the project, so a pen can leave code there that the next goosepen "
        f"runs with all your rights. Set it inside instead: goosepen run -- env {name}=... COMMAND"
        for name in names
        if (value := environment.get(name))
        and any(is_writable(follow(part, folder)[0], rules) for part in value.split(":"))
    ]


def _environment(
    sources: Sources, rules: Mapping[str, Rule], folder: str, allowed: set[str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    given = sources.environment
    removed = withheld(given, allowed)
    environment = {name: value for name, value in given.items() if name not in removed}
    environment |= mirrors.variables(given, removed) | sockets.variables(given, rules)
    for name in {"TMPDIR", "TMP", "TEMP"} & environment.keys():
        place = follow(environment[name], folder)[0]
        rule = rule_for(place, rules)
        if not rule or not (rule.kind == WRITE or (rule.kind == TEMP and rule.path == place)):
            environment[name] = "/tmp"
    return environment, tuple(name for name in removed if name not in environment)
