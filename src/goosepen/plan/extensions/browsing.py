"""What `process.browser` gives a pen: the user's browsers, in a form that starts there.

Chromium's own sandbox needs namespaces, and its window needs the desktop. A pen has neither. No
variable tells Chromium so, and each library passes its own flags. So where a method can mount, each
browser's program is covered by a script that adds two flags, and starts the real one from a second
view of its folder. Elsewhere, only the libraries that have a variable for it can be told.
"""

import os
from collections.abc import Iterator, Mapping
from glob import glob

from goosepen.backends import choice
from goosepen.base.messages import quoted
from goosepen.base.paths import follow, parent
from goosepen.plan.extensions.places import Places
from goosepen.policy.model import CONTAINERS, COPY, READ, SHOWN, Limits, Rule, kind_at
from goosepen.policy.rules import named

LIMITS = Limits(memory=8 << 30, pids=2048)
LONGEST_TMPDIR = 58  # Chromium makes a socket there, whose address holds only 107 bytes
VARIABLES = {"PUPPETEER_DANGEROUS_NO_SANDBOX": "true", "PLAYWRIGHT_MCP_SANDBOX": "false"}
_ORIGIN = "a browser (process.browser)"
_VIEWS = "/run/goosepen/browsers"
_DOWNLOADS = ("ms-playwright/*-[0-9]*", "puppeteer/chrome*/*", "selenium/chrome*/*/*")
_IN_A_DOWNLOAD = ("chrome", "*/chrome", "*/chrome-headless-shell", "*/headless_shell")
_INSTALLED = (
    *("/opt/google/chrome*/chrome", "/opt/microsoft/msedge*/msedge", "/opt/brave.com/brave/brave"),
    *("/usr/lib*/chromium*/chromium", "/usr/lib*/chromium*/chromium-browser"),
)


def downloads(places: Places) -> list[Rule]:
    """Not the folders above them, where the same tools keep profiles."""
    folders = places.sources.folders
    caches = dict.fromkeys((folders.cache, f"{folders.home}/Library/Caches"))
    paths = [
        f"{top}/{p}" for top in caches for form in _DOWNLOADS for p in glob(form, root_dir=top)
    ]
    browsers = (path for path in sorted(paths) if not os.path.basename(path).startswith("mcp-"))
    return [named(READ, path, _ORIGIN) for path in browsers if not places.is_bent(path)]


def covers(rules: Mapping[str, Rule], method: str) -> Iterator[Rule]:
    """For the browsers that `rules` show."""
    if method in CONTAINERS or not choice.choose(method).mounts:
        return
    found = [path for form in _INSTALLED for path in glob(form)]
    for top in (rule.path for rule in rules.values() if rule.origin == _ORIGIN):
        found += [f"{top}/{path}" for form in _IN_A_DOWNLOAD for path in glob(form, root_dir=top)]
    for number, program in enumerate(sorted({follow(path)[0] for path in found})):
        if kind_at(program, rules) in SHOWN and _is_native(program):
            view = f"{_VIEWS}/{number}"
            real = quoted(f"{view}/{os.path.basename(program)}")
            script = f'#!/bin/sh\nexec {real} --no-sandbox --headless "$@"\n'
            yield Rule(READ, view, _ORIGIN, source=parent(program))
            yield Rule(COPY, program, _ORIGIN, content=os.fsencode(script))


def _is_native(program: str) -> bool:
    try:
        with open(program, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False
