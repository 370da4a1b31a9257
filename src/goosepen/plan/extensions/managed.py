"""Which extensions the administrator's policy allows. It goes by what runs, never by a name."""

import os
import shlex
from collections.abc import Mapping, Sequence

from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.plan import supply
from goosepen.plan.extensions import commands
from goosepen.plan.supply import Wanted
from goosepen.policy import allowed
from goosepen.policy.manifest import Manifest
from goosepen.policy.sources import Sources, ceiling

_INTERPRETERS = ("python", "python3", "node")  # as in `uvx --from NAME python ANY.py`


def check(command: Sequence[str], url: str | None, wanted: Wanted | None = None) -> None:
    """Before anything is installed for it. `wanted` is its package, if it has no command yet."""
    if (limit := ceiling()) is None or (listed := limit.extensions) is None:
        return
    if url:
        is_listed = any(_is_below(url, entry) for entry in listed if entry.startswith("http"))
    elif wanted := wanted or commands.package_of(command):
        is_listed = _allows_package(wanted, listed)
    else:
        starts = (shlex.split(entry) for entry in listed if entry.startswith("/"))
        is_listed = any(list(command[: len(words)]) == words for words in starts)
    if not is_listed:
        raise Refused(f"{limit.name} does not list this extension")


def may_run(name: str, command: Sequence[str]) -> bool:
    """For a client's command, before the person is asked about it. Its start says why not."""
    if (limit := ceiling()) is None:
        return True
    from goosepen.plan.supply import lockfile

    try:
        located = commands.located(command, "/", os.environ.get("PATH", os.defpath))
        check(located, None, commands.package_of(command))
        return not limit.lock or name in lockfile.read(limit.lock).parts[lockfile.EXTENSIONS]
    except Refused:
        return False


def check_variables(loading: Mapping[str, str]) -> None:
    """With one of these variables, a listed or locked command would run some other code."""
    if (limit := ceiling()) and (limit.extensions is not None or limit.lock):
        from goosepen.plan.extensions import catalogue

        usual = {pair for each in catalogue.shipped().values() for pair in each.variables.items()}
        for name, value in loading.items():
            if (name, value) not in usual:
                raise limit.refusal(f"its variable {name} can make it run other code")


def check_unpenned(name: str) -> None:
    """For one that an agent would start or reach by itself, where it cannot be checked."""
    if (limit := ceiling()) and (limit.extensions is not None or limit.lock):
        raise limit.refusal(f"the extension {name} would have no pen of its own")


def _is_below(url: str, entry: str) -> bool:
    from goosepen.policy.narrowing import is_clear

    place = url.strip().partition("?")[0]
    rest = place.removeprefix(entry.rstrip("/"))
    # What a secret's value will add cannot be judged.
    return rest != place and (not rest or (rest[0] == "/" and is_clear(rest) and "$" not in rest))


def _allows_package(wanted: Wanted, listed: Sequence[str]) -> bool:
    """Each that the command names. In a registry of its own, a name may be a stranger's."""
    entries = [supply.parse(e) for e in listed if e.startswith(f"{wanted.ecosystem}:")]
    known = {(entry.name, entry.version) for entry in entries}
    if wanted.registries or wanted.program in _INTERPRETERS:
        return False
    return all(
        {(package.name, None), (package.name, package.version)} & known
        for package in wanted.packages
    )


def offered(manifest: Manifest, sources: Sources) -> Manifest:
    """Less the rights that a yes could not give. The person is told of each."""
    if (limit := ceiling()) is None:
        return manifest
    options = manifest.options
    for flag, value in limit.forbidden(manifest.options, sources, sources.project):
        if field := allowed.FIELDS.get(flag):
            rest = tuple(text for text in getattr(options, field) if text != value)
            options = options.replace(**{field: rest})
            say(f"left out {flag} {value}, since {limit.forbids}")
        else:  # without its secret it would not start
            raise limit.refusal(f"{flag} {value}")
    return manifest.replace(options=options)


def usable(manifest: Manifest, sources: Sources) -> Manifest:
    """`offered`, for a file that stays as it is. Its start can leave out only hosts."""
    if (limit := ceiling()) is None:
        return manifest
    for flag, value in limit.forbidden(manifest.options, sources, sources.project):
        if flag != allowed.HOST:
            raise limit.refusal(f"{manifest.path} would not start, since it has {flag} {value}")
    return offered(manifest, sources)
