"""The rights that the code seems to need, from the survey of its calls and constants.

The value of a use is "" if it is chosen at run time. Besides plain names and paths there are:

    secret      NAME@HOST   it goes to that host, in a header
    variable    NAME=FILE   it can move that file, which the code would write beside itself
    read/write  $PROJECT    paths that are tools' arguments; $PROJECT/... for a relative one
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from goosepen.policy.hosts import BadHost
from goosepen.tools.audit.checks.reading import is_test
from goosepen.tools.audit.code.form import HOLE, Module
from goosepen.tools.audit.code.survey import Invocation, Mention, Survey
from goosepen.tools.audit.findings import Use
from goosepen.tools.audit.permissions import environment, files, known, limits, network

_STARTS = re.compile(
    r"subprocess\.(?:run|Popen|call|check_\w+|get\w*output)|asyncio\.create_subprocess_\w+"
    r"|os\.(?:system|popen|posix_spawnp?|fork)|anyio\.(?:run|open)_process|pty\.spawn"
    r"|child_process\.(?:exec|execFile|spawn|fork)(?:Sync)?|Bun\.spawn(?:Sync)?|Deno\.Command"
)
_LOCATION = re.compile(r"\w+_(?:FILE|PATH)")
_FOR_BUILDING = re.compile(
    r"(?:[^/]+/)?(?:setup\.py$|docs/|\.github/|examples?/|evals?/|benchmarks?/)|scripts/"
    r"|(?:.*/)?(?:(?:pre|post)?install|build|gulpfile|[\w-]+\.config)\.[cm]?[jt]s$"
)
_LONGEST_NAME = 200


def find(survey: Survey, modules: Sequence[Module]) -> list[Use]:
    """One use for each kind and value, at its first place."""
    code = [module for module in modules if len(modules) == 1 or not _is_aside(module.path)]
    paths = {module.path for module in code}
    calls = [c for c in survey.calls() if c.module.path in paths and len(c.name) < _LONGEST_NAME]
    takes_paths = files.takes_paths(code)
    found: list[Use] = []
    for call in calls:
        found += _of_library(call)
        found += network.of_call(call)
        found += files.of_call(call, takes_paths)
        if _STARTS.fullmatch(call.name):
            found.append(Use("program", _program(call), call.place))
    found += network.of_settings(survey, any(use.kind == "host" for use in found))
    found = [use for use in found if use.place.path in paths]
    found = [use for use in found if not (use.kind == "host" and network.is_aside(use.value))]

    read = [each for each in environment.mentions(survey, calls) if each.module.path in paths]
    hosts = {use.value for use in found if use.kind == "host" and _is_public(use.value)}
    found += environment.uses(read, hosts, code)
    if any(use.kind == "write" and not use.value for use in found):
        found += _movable_data(calls, read)
    first: dict[tuple[str, str], Use] = {}
    for use in found:
        first.setdefault((use.kind, use.value), use)
    return list(first.values())


def _is_aside(path: str) -> bool:
    """Code that does not run when the extension does."""
    return is_test(path) or bool(_FOR_BUILDING.match(path))


def _of_library(call: Invocation) -> Iterator[Use]:
    library = call.name.partition(".")[0].removesuffix("()")
    if library in known.PROGRAMS:
        yield Use("program", known.PROGRAMS[library], call.place)
    if library in known.HOSTS:
        yield Use("host", known.HOSTS[library], call.place)
        if library in known.SECRETS:
            yield Use("secret", f"{known.SECRETS[library]}@{known.HOSTS[library]}", call.place)


def _program(call: Invocation) -> str:
    first = [*call.arguments, call.keywords.get("args")][0]
    words = first if isinstance(first, list) else str(first or "").split()
    name = posixpath.basename(words[0]) if words and isinstance(words[0], str) else ""
    return "" if HOLE in name else name


def _is_public(host: str) -> bool:
    try:
        return limits.against_host(host) is None
    except BadHost:
        return False


def _movable_data(calls: Sequence[Invocation], read: Sequence[Mention]) -> Iterator[Use]:
    """An extension's own folder is read-only, so what it keeps there has to move."""
    data: dict[Module, str] = {}
    for call in calls:
        if name := files.data_beside_code(call):
            data.setdefault(call.module, name)
    for mention in read:
        name = data.get(mention.module, "")
        stem = name.partition(".")[0].upper()
        if name and _LOCATION.fullmatch(mention.text) and stem in mention.text.split("_"):
            yield Use("variable", f"{mention.text}={name}", mention.place)
