"""An extension or an agent as it is on disk now, in the terms of a lock."""

import hashlib
import os
from collections.abc import Sequence

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import follow, within
from goosepen.plan.extensions import checkouts, commands, wording
from goosepen.plan.extensions.footprint import Footprint
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import bytecode, store
from goosepen.plan.supply.digests import Digests
from goosepen.plan.supply.lockfile import Locked
from goosepen.plan.supply.trees import Tree, with_mode

PROGRAM = "program"  # an agent's one file
_LARGE = 1 << 20  # bytes: a smaller file outside the store is simply read each time


def extension(
    launch: Launch,
    places: Places,
    known: list[Locked],
    *,
    afresh: bool = False,
    use_pen: bool = True,
) -> Locked:
    """Bytecode that all the `known` locks have is not compared with its source. Without
    `use_pen`, none is, so that which has not been compared before counts as a file.
    """
    launch = checkouts.own_code(launch)
    sources, installed = places.sources, launch.installed
    footprint = Footprint(launch, places)
    digests = Digests(f"extension {launch.name}", sources.folders, afresh=afresh)
    installs = store.root(sources.folders)
    try:
        tree = Tree(
            footprint.roots,
            digests,
            is_safe=lambda path, size: within(path, installs) or _is_safe(path, size, places),
            is_runtime=footprint.is_runtime,
            is_wide=places.is_wide,
        )
    except OSError as error:
        raise Refused(f"cannot read its files: {reason(error)}") from None
    marks = tree.bytecode()
    doubtful = {
        tree.paths[name]: mark
        for name, mark in marks.items()
        if mark not in digests.faithful
        and not (known and all(each.files.get(name) == tree.files[name] for each in known))
    }
    if doubtful and footprint.python and use_pen:
        digests.faithful |= bytecode.faithful(doubtful, footprint.python, sources)
    digests.faithful &= set(marks.values())
    digests.save()
    dependencies = {}
    if installed and afresh:  # a start goes by the files alone
        from goosepen.plan.supply import versions

        dependencies = versions.installed(tree.paths, installed.ecosystem)
        for own in (installed.name, f"node_modules/{installed.name}"):
            dependencies.pop(own, None)
    return Locked(
        files={n: value for n, value in tree.files.items() if marks.get(n) not in digests.faithful},
        starts=f"-m {footprint.module}"
        if footprint.module
        else tree.name_of(footprint.start) or "",
        package=f"{installed.ecosystem}:{installed.name}" if installed else "",
        version=installed.version if installed else "",
        command=_command(launch.command),
        dependencies=dependencies,
    )


def _command(command: Sequence[str]) -> str:
    """Without what differs by machine: secrets, and paths, which give no right by themselves."""
    at = commands.script_at(command)
    family = commands.family(command[0]).replace("nodejs", "node")
    kept = [family] if at or commands.module_of(command) else []
    for number, word in enumerate(wording.command(command, {})[1:], 1):
        flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        if number == at:
            kept.append("the script")
        elif not value.startswith(("/", "~/")):
            kept.append(word)
        elif at and number < at:  # an option of the interpreter's may load this
            kept.append(flag + equals + os.path.basename(value))
        elif flag:
            kept.append(flag)
    return hashlib.sha256("\0".join(kept).encode(errors="backslashreplace")).hexdigest()


def agent(name: str, program: str, places: Places, *, afresh: bool = False) -> Locked:
    digests = Digests(f"agent {name}", places.sources.folders, afresh=afresh)
    path = follow(program)[0]
    try:
        status = os.stat(path)
        digest = digests.of(path, status, safe=_is_safe(path, status.st_size, places))
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None
    digests.save()
    return Locked({PROGRAM: with_mode(digest, status)})


def _is_safe(path: str, size: int, places: Places) -> bool:
    return size >= _LARGE and places.reach_of(path) is None
