"""What an extension lacks, in plain words, and the key of its manifest that would grant it."""

import os
from collections.abc import Iterator

from goosepen.base.paths import follow
from goosepen.helpers.journal.endings import Advice
from goosepen.plan.extensions import confinement, shelf
from goosepen.plan.extensions.model import Launch
from goosepen.policy import values
from goosepen.policy.model import HIDE, OWN_FOLDER, SHOWN, TEMP, Policy, kind_at, rule_for
from goosepen.policy.variables import looks_secret

_MOST_ARGUMENTS = 5


def before(launch: Launch, policy: Policy) -> tuple[str, ...]:
    """What can be told without running it."""
    lines = [*policy.notes, *_withheld(launch, policy), *_unseen_arguments(launch, policy)]
    if launch.manifest is None and not launch.url:
        which = " for this command" if launch.is_mismatched else ""
        lines.insert(0, f"has no manifest{which}, so it gets only its own code and its variables")
        lines.append(_how_to_grant(launch))
    return (f"extension {launch.name}: {lines[0]}", *lines[1:]) if lines else ()


def after(launch: Launch, policy: Policy, *, traced: bool) -> Advice:
    """For if it fails."""
    lines = [] if launch.url else [*_lacks(launch, policy), _how_to_grant(launch)]
    if lines and launch.manifest and not traced:
        lines.append(f"to see what it is refused: goosepen ext run --trace {launch.name}")
    if_missing = _if_missing(launch.command[0], policy)
    return Advice(launch.name, launch.command[0], if_missing, tuple(lines), _known_as(launch))


def _known_as(launch: Launch) -> str:
    """Its name and the digest of its command, if it has no config and no manifest."""
    is_known = launch.manifest or launch.url or not launch.is_brought
    return "" if is_known else confinement.owner_of(launch).partition(" ")[2]


def _how_to_grant(launch: Launch) -> str:
    name = launch.name if shelf.is_name(launch.name) else "NAME"
    if launch.manifest:
        return f"to grant more, edit {launch.manifest.path}"
    if known_as := _known_as(launch):
        return f"to grant more: {Advice(name, known_as=known_as).granting('--allow-read PATH')}"
    if launch.is_mismatched:
        return f"to give its manifest this command: goosepen ext sync {launch.name}"
    return f"to see what it needs, and grant that: goosepen ext add {name} --inferred"


def _withheld(launch: Launch, policy: Policy) -> Iterator[str]:
    for name in policy.removed if launch.manifest else ():
        secret = looks_secret(name, launch.variables[name])
        fix = f"add {name} = {{}} under [secrets]" if secret else "name it in process.env"
        yield f"does not get {name}, which the client has for it; to pass it on, {fix}"


def _unseen_arguments(launch: Launch, policy: Policy) -> list[str]:
    found = []
    words = () if launch.url else launch.command[1:]
    for word in (word.partition("=")[2] if word[:1] == "-" else word for word in words):
        if "/" in word or word == ".":
            path = follow(word, policy.folder)[0]
            rule = rule_for(path, policy.rules)
            own = rule is not None and rule.cause == OWN_FOLDER
            if kind_at(path, policy.rules) in (HIDE, TEMP) and os.path.exists(path) and not own:
                found.append(f"cannot see its argument {path} (files.read, files.write)")
    return found[:_MOST_ARGUMENTS]


def _lacks(launch: Launch, policy: Policy) -> Iterator[str]:
    manifest = launch.manifest
    paths = (*manifest.options.read, *manifest.options.write) if manifest else ()
    yield f"  files: {', '.join(paths) or 'only its own code'} (files.read, files.write)"
    yield f"  hosts: {', '.join(map(str, policy.hosts or ())) or 'none'} (network.hosts)"
    names = manifest.secret_names if manifest else ()
    if manifest:
        yield f"  secrets: {', '.join(names) or 'none'} ([secrets], process.env)"
    if not policy.spawn:
        yield "  other programs: it cannot start any (process.spawn = true)"
    if policy.limits.memory:
        yield f"  memory: {values.show_size(policy.limits.memory)} (process.memory)"


def _if_missing(program: str, policy: Policy) -> str:
    if not (program.startswith("/") and os.path.exists(program)):
        return f"{program}: command not found"
    if kind_at(follow(program)[0], policy.rules) in SHOWN:
        return f"the interpreter of {program} is missing, or needs to be in files.read"
    return f"{program} is hidden from its pen, or behind a link that a pen can change"
