"""Where the files are that agents, editors and git load by themselves, for the audit and the lock.

The names of a project's files are the guard's (policy/watched.py), and those of the user's are the
ones that a sandboxed Goose is shown (library.py). Nothing here parses a project's file.
"""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import PurePosixPath

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import follow
from goosepen.helpers.goose import brought
from goosepen.policy import watched
from goosepen.policy.folders import Folders

HINTS = (".goosehints", "AGENTS.md", "CLAUDE.md", "GEMINI.md", ".cursorrules")
OTHER_HINTS = (
    *("adversary.md", "copilot-instructions.md", "CLAUDE.local.md", "AGENTS.override.md"),
    *(".windsurfrules", ".clinerules", ".roorules"),
)
RULE_FOLDERS = (".*/rules", ".clinerules", ".github/instructions", ".kiro/steering")
DEPENDENCIES = ("node_modules", "site-packages", "dist-packages", "bower_components")
MAX_ENTRIES = 1_000_000  # in the search for hints


def watch_of(path: str) -> tuple[str, str] | None:
    """Who reads a file at such a path, and its form."""
    return next((found for pattern, found in _patterns() if pattern.search(path)), None)


def of_project(folder: str) -> list[str]:
    """Relative to `folder`. A folder stands for everything in it."""
    found = _matching([*HINTS, *(name for _, _, name in watched.by_reader())], folder)
    for ending in brought.RECIPE_ENDINGS:
        named = glob.glob(f"*{ending}", root_dir=folder)
        found.update(name for name in named if brought.is_titled(f"{folder}/{name}"))
    return sorted(found)


def rules_of_project(folder: str) -> list[str]:
    """Other agents' rule files, at its top or in their own folders there."""
    in_folders = (f".*/{name}" for name in (*HINTS, *OTHER_HINTS))
    return sorted(_matching([*OTHER_HINTS, *in_folders, *RULE_FOLDERS], folder))


def hints_below(project: str) -> list[str]:
    """Those in subfolders. Goose loads them once a tool call names a path there, whatever git
    ignores, and goes by real paths. This walks the project, so no session's start may call it.
    """
    names = {name.lower(): name for name in HINTS}
    found, waiting, count = set(), [""], 0
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(f"{project}/{folder}") as listing:
                for entry in listing:
                    if (count := count + 1) > MAX_ENTRIES:
                        raise Refused(f"the project has more than {MAX_ENTRIES:,} entries")
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name not in (".git", *DEPENDENCIES):
                            waiting.append(f"{folder}{entry.name}/")
                    elif folder and (name := names.get(entry.name.lower())):
                        found.add(folder + name)  # on a Mac, that opens it in any case
        except OSError as error:
            if os.access(f"{project}/{folder}", os.X_OK):  # Goose needs only to enter it
                raise Refused(f"cannot look for hints in {reason(error)}") from None
    return sorted(path for path in found if os.path.isfile(f"{project}/{path}"))


def outermost(paths: Iterable[str]) -> list[str]:
    """Each of these relative paths once, without those that lie in another."""
    known = dict.fromkeys(paths)
    return [p for p in known if not any(str(top) in known for top in PurePosixPath(p).parents)]


def _matching(names: Iterable[str], folder: str) -> set[str]:
    return {path for n in names for path in glob.glob(n, root_dir=folder, include_hidden=True)}


def of_user(folders: Folders, environment: Mapping[str, str]) -> list[str]:
    """Absolute. Goose's settings are left out, since it rewrites them itself."""
    from goosepen.plan.goose import extensions, library, places  # slow, and no use in a pen

    where = places.find(folders, environment)
    paths = library.instructions(where, extensions.settings_of(environment), environment)
    found = {
        follow(path)[0]: path
        for path in reversed(paths)
        if path.startswith("/") and os.path.exists(path) and not path.endswith("/settings.json")
    }
    return sorted(found.values())


@cache
def _patterns() -> list[tuple[re.Pattern[str], tuple[str, str]]]:
    """Case does not count, since it does not on a Mac."""
    found = []
    for reader, form, name in watched.by_reader():
        pattern = re.escape(name).replace(r"\*", "[^/]*")
        found.append((re.compile(f"(?i)(?:^|/){pattern}(?:/|$)"), (reader, form)))
    return found
