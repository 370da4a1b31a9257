"""Starting the audit's pen on a target, and receiving what it finds."""

import compileall
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.base.python import IMPORT_ROOT
from goosepen.plan.supply import reading
from goosepen.policy.model import HIDE, Policy
from goosepen.policy.sources import Sources
from goosepen.tools.audit import wire
from goosepen.tools.audit.findings import NotExamined
from goosepen.tools.audit.targets import Target

MAX_BYTES = 128 << 20  # of all that a pen sends
_SPARE = 10  # seconds, after which a pen that has not kept to its own limit is ended
_BOOT = (  # its imports make many objects, and no garbage
    "import gc, sys; sys.path += sys.argv[2:]; gc.set_threshold(100_000); "
    "from goosepen.tools.audit.inside import worker; worker.main()"
)


@dataclass(frozen=True)
class Settings:
    seconds: float = 300  # for each target
    dependencies: bool = False  # examine their code too
    comments: bool = False  # let the code's comments silence findings
    osv: bool = False


def examine(
    target: Target, sources: Sources, settings: Settings, tell: Callable[[wire.Working], None]
) -> Iterator[wire.Message]:
    """All that it yields is untrusted. Raises `Refused` if no pen can be made."""
    _compile_own_code()
    policy = policy_for(target, sources, settings)
    for rule in policy.of_kind(HIDE):
        for root, name in target.roots.items():
            if within(rule.path, root) and os.path.lexists(rule.path):
                yield NotExamined((name + rule.path[len(root) :]).lstrip("/"), rule.origin)
    command = [reading.own_python(), "-I", "-S", "-c", _BOOT, f"{reading.INSIDE}/job"]
    received, failure = False, "its pen ended early"
    try:
        for line in reading.lines(policy, [*command, *_import_paths(sources)], MAX_BYTES):
            received, message = True, wire.decode(line)
            if isinstance(message, wire.Working):
                tell(message)
            else:
                failure = "" if isinstance(message, wire.Done) else failure
                yield message
    except ValueError:
        failure = "its pen sent something that is no result"
    except Refused as error:
        if not received:
            raise Refused(f"cannot audit {target.name}: {error}") from None
        failure = str(error)
    if failure:
        yield NotExamined(".", failure)


def policy_for(target: Target, sources: Sources, settings: Settings) -> Policy:
    roots, installed = dict(target.roots), dict(target.installed)
    if settings.dependencies and target.kind != "folder":  # whose neighbours may be anyone's
        inner = (root for root in roots if any(within(root, folder) for folder in installed))
        roots = {root: roots[root] for root in roots.keys() - inner} | installed
    lists_them = settings.osv and target.kind != "folder"
    job = {
        "roots": dict(sorted(roots.items())),
        "installed": installed if lists_them and not settings.dependencies else {},
        "beside": installed,
        "is_extension": target.kind == "extension",
        "configs": target.configs,
        "follow_from": target.follow_from,
        "unpack": target.is_packed,
        "seconds": settings.seconds,
        "dependencies": settings.dependencies,
        "comments": settings.comments,
    }
    own = [*reading.needed_by(reading.own_python()), *_import_paths(sources)]
    reads = [*own, *roots, *installed]
    files = {"job": json.dumps(job).encode()}
    return reading.policy(sources, reads, files, settings.seconds + _SPARE)


@cache
def _compile_own_code() -> None:
    """The pen cannot keep bytecode, and some installers write none."""
    folder = os.path.dirname(os.path.abspath(__file__))
    if os.access(folder, os.W_OK) and not sys.dont_write_bytecode:
        compileall.compile_dir(folder, quiet=2)


def _import_paths(sources: Sources) -> list[str]:
    """Where goosepen and its libraries are. Python may also have put the current folder first."""
    paths = sys.path[:] if sys.flags.safe_path else sys.path[1:]
    real = dict.fromkeys(follow(path)[0] for path in (IMPORT_ROOT, *paths) if path.startswith("/"))
    homes = [follow(home)[0] for home in sources.folders.homes]
    return [p for p in real if os.path.exists(p) and not any(within(home, p) for home in homes)]
