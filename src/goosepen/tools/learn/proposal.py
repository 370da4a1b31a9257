"""The policy that a notebook calls for, and what the user should know before adopting it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goosepen.helpers.denials import places
from goosepen.helpers.denials.denial import Grant
from goosepen.policy import model
from goosepen.policy.model import Options, Policy, Profile, Rule
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, Sources
from goosepen.policy.values import PROFILES
from goosepen.tools.learn.notebook import Notebook
from goosepen.tools.learn.paths import Needs

MAX_READS = 24  # a longer list would not be read, and would not hold for the next run


@dataclass(frozen=True)
class Proposal:
    options: Options  # with absolute paths
    command: tuple[str, ...]
    spawn: bool
    home: str
    project: str
    new: tuple[Grant, ...]  # those that name something which is not there yet
    notes: tuple[str, ...]


def make(notebook: Notebook, sources: Sources, command: Sequence[str], *, alone: bool) -> Proposal:
    """With `alone` it is for a manifest, which has no profile and does not get the project."""
    policy, profile = notebook.policy, PROFILES["restrictive-closed"]
    rules = _without_grants(sources, command, profile)
    if alone:
        rules = {path: rule for path, rule in rules.items() if rule.kind != model.WRITE}
    needs = Needs(notebook.uses, rules, policy)
    if not alone and policy.profile.reads_anywhere and len(_of(needs, places.READ)) > MAX_READS:
        profile = PROFILES["permissive-closed"]
        needs = Needs(notebook.uses, _without_grants(sources, command, profile), policy)
    options = _kept(sources, policy).replace(
        profile=None if alone else profile,
        read=_of(needs, places.READ),
        write=_of(needs, places.WRITE),
        sockets=tuple(sorted(notebook.sockets)),
        hosts=tuple(sorted(notebook.hosts)) or None,
    )
    new = tuple(grant for grant in needs.grants if grant.new)
    home, notes = policy.folders.home, tuple(needs.notes())
    return Proposal(options, tuple(command), notebook.spawned, home, policy.project, new, notes)


def _of(needs: Needs, flag: str) -> tuple[str, ...]:
    return tuple(grant.value for grant in needs.grants if grant.flag == flag)


def _without_grants(
    sources: Sources, command: Sequence[str], profile: Profile
) -> Mapping[str, Rule]:
    layers = tuple(
        layer.replace(options=Options(layer.options.origin, None, profile, hide=layer.options.hide))
        for layer in sources.layers
    )
    return resolve(sources.replace(layers=layers, project_file=None), command).rules


def _kept(sources: Sources, policy: Policy) -> Options:
    """What watching cannot tell is kept as the command line and the project's file had it."""
    file = sources.project_file
    kept = (None, file.path if file else None)
    asked = (rule for rule in policy.of_kind(model.HIDE) if rule.purpose == model.USERS)
    hidden = [rule.path for rule in asked if rule.file in kept]
    return Options(
        FLAGS,
        project=policy.project if sources.options[0].project else None,
        hide=tuple(filter(os.path.exists, hidden)),
        env=tuple(policy.allowed),
        secrets=tuple(map(str, policy.secrets)),
        publish=tuple(map(str, policy.published)),
        limits=policy.limits,
    )
