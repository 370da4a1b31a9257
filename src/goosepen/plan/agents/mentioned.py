"""The other files in an agent's folder that the user's instructions and settings lead to.

That folder also holds logins and the history of every project, so a pen sees only what a profile
lists. But people keep a hook's script, or a page that their instructions import, under any name
there. So these are shown too: a page that is named as `@PATH` in another, a page that is the whole
value of a setting in the profile's `uses`, and a script that such a setting names. A log that a
hook writes is none of these.
"""

import os
import re
from collections.abc import Iterator

from goosepen.base.files import read_if_possible
from goosepen.base.paths import within
from goosepen.plan.agents.profiles import Folder

PAGES = (".md", ".txt")
_SCRIPTS = (".sh", ".bash", ".py", ".rb", ".js", ".mjs", ".cjs", ".ts")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/)")
_IMPORT = re.compile(r"(?<!\S)@(\S+)")
_WORD = re.compile(r"[^\s;&|()<>=`]+")
_MAX_BYTES, _MOST_PAGES = 1 << 20, 200


def names(top: str, folder: Folder, used: list[object], home: str) -> list[str]:
    """Their paths below `top`. `used` has the values of the settings."""

    def find(text: str, start: str) -> str | None:
        path = os.path.normpath(os.path.join(start, _HOME.sub(lambda _: home, text)))
        return path if within(path, top) and os.path.isfile(path) else None

    found, pages = set(), [f"{top}/{name}" for name in folder.shown if name.endswith(PAGES)]
    for text in _texts(used):
        whole = text.removeprefix("{file:").removesuffix("}")
        if whole.endswith(PAGES) and (path := find(whole, top)):
            found.add(path)
    found.update(path for word in words(used) if (path := find(word, top)) and is_script(path))
    for page in pages:  # which grows
        text = (read_if_possible(page, _MAX_BYTES) or b"").decode(errors="replace")
        for word in _IMPORT.findall(text):
            path = find(word.rstrip(".,;:)"), os.path.dirname(page))
            if path and path.endswith(PAGES) and path not in pages and len(pages) < _MOST_PAGES:
                pages.append(path)
    listed = {name.removesuffix("/*") for name in (*folder.files, *folder.shown, *folder.scripts)}
    below = {os.path.relpath(path, top) for path in (*found, *pages)}
    return sorted(name for name in below if name.partition("/")[0] not in listed)


def words(values: list[object]) -> list[str]:
    """Of each text in them, as a shell would split it."""
    return [word for text in _texts(values) for word in _WORD.findall(re.sub("[\"']", "", text))]


def is_script(path: str) -> bool:
    return os.path.isfile(path) and (path.endswith(_SCRIPTS) or os.access(path, os.X_OK))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
