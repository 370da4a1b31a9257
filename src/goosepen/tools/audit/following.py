"""The scripts and texts that a project's hooks, tasks and hints lead to.

The lock records them, and an audit with no target reads them. To find them is to parse the
project's files, so it is done in the audit's pen.
"""

from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.policy.sources import Sources
from goosepen.tools.audit import examining
from goosepen.tools.audit.findings import NotExamined, Reached
from goosepen.tools.audit.targets import Target


def reached_from(names: Sequence[str], sources: Sources) -> list[str]:
    """All paths are relative to the project. Raises `Refused` if some may be missing."""
    if not names:
        return []
    target = Target("the project", "loaded", {sources.project: ""}, follow_from=tuple(names))
    found = set()
    for each in examining.examine(target, sources, examining.Settings(), lambda _: None):
        if isinstance(each, Reached):
            found.add(each.path)
        elif isinstance(each, NotExamined) and each.path == ".":
            raise Refused(f"cannot find the scripts that the project's files call: {each.reason}")
    return sorted(found)
