"""Cached bytecode that another Python made, which the audit's own cannot compare with its source.

An extension's is compared by the Python that runs it, in a pen, as for a lock. Whatever is left is
listed once, however many files there are.
"""

import hashlib
import posixpath
from collections.abc import Sequence
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import follow, within
from goosepen.plan.supply import bytecode
from goosepen.plan.supply.inside.bytecode import mark, source_of
from goosepen.policy.sources import Sources
from goosepen.tools.audit.findings import NotExamined
from goosepen.tools.audit.inside.folders import FOREIGN
from goosepen.tools.audit.targets import Target

_MAX_BYTES = 16 << 20


def unconfirmed(paths: Sequence[str], target: Target, sources: Sources) -> list[NotExamined]:
    """`paths` come from the audit's pen, and are untrusted."""
    if paths and target.python:
        located = {path: _locate(path, target) for path in paths}
        marks = {location: found for location in located.values() if (found := _mark(location))}
        with suppress(Refused):  # they are then listed
            confirmed = bytecode.faithful(marks, target.python, sources) if marks else set()
            paths = [path for path in paths if marks.get(located[path]) not in confirmed]
    if len(paths) < 2:
        return [NotExamined(path, FOREIGN) for path in paths]
    top = posixpath.commonpath([path.rpartition("__pycache__/")[0].lstrip("/") for path in paths])
    return [NotExamined(posixpath.join(top, "**/__pycache__/*.pyc"), FOREIGN)]


def _locate(path: str, target: Target) -> str:
    for root, name in (*target.roots.items(), *target.installed.items()):
        if not name or path.startswith(f"{name}/"):
            location = follow(f"{root}/{path.removeprefix(name).lstrip('/')}")[0]
            if within(location, root):
                return location
    return ""


def _mark(location: str) -> str:
    try:
        both = [read_bounded(path, _MAX_BYTES) for path in (location, source_of(location))]
    except OSError:
        return ""
    return mark(location, *(hashlib.sha256(data).hexdigest() for data in both))
