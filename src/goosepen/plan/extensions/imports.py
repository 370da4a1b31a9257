"""The neighbours that a lone script loads, so that it needs none of its folder's other files.

The script is untrusted, so whatever it names, only source files below its own top are found.
"""

import os
import re
import sys
from collections.abc import Iterator

from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries, follow, parent, within

MAX_FILES = 256  # each becomes a mount
MAX_BYTES = 1 << 20  # a larger script is a bundle, which has its imports in it

JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_PYTHON = re.compile(r"^[ \t]{0,80}(?:from +(\w+)|import +([\w., ]{1,400}))", re.MULTILINE)
_RELATIVE = re.compile(r"""(?:from|import|require)[ (]{0,3}["'](\.\.?/[^"'\n\0]{1,400})["']""")


def of(script: str, top: str, *, python: bool) -> list[str]:
    """Real paths of files, and of Python packages."""
    found = {script: None}
    waiting = [script]
    while waiting and len(found) < MAX_FILES:
        source = waiting.pop()
        for path in _python(source, top) if python else _javascript(source):
            real, links = follow(path)
            if real not in found and not links and within(real, top) and len(found) < MAX_FILES:
                found[real] = None
                waiting.append(f"{real}/__init__.py" if os.path.isdir(real) else real)
    return list(found)[1:]


def _python(source: str, top: str) -> Iterator[str]:
    lists = (first or several for first, several in _PYTHON.findall(_text(source)))
    names = (part.strip().replace(".", " ").split(" ")[0] for n in lists for part in n.split(","))
    for name in filter(None, dict.fromkeys(names)):
        if os.path.isfile(f"{top}/{name}/__init__.py"):
            yield f"{top}/{name}"
        elif os.path.isfile(f"{top}/{name}.py"):
            yield f"{top}/{name}.py"
        elif name not in sys.stdlib_module_names:  # a package may have no __init__.py
            yield from (each.path for each in entries(f"{top}/{name}") if each.name.endswith(".py"))


def _javascript(source: str) -> Iterator[str]:
    for name in dict.fromkeys(_RELATIVE.findall(_text(source))):
        tried = (f"{parent(source)}/{name}{end}" for end in ("", *JAVASCRIPT, "/index.js"))
        yield from (path for path in tried if path.endswith(JAVASCRIPT) and os.path.isfile(path))


def _text(path: str) -> str:
    return (read_if_possible(path, MAX_BYTES) or b"").decode(errors="replace")
