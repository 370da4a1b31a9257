"""Hints, skills and other text for a model. What it says is not judged: only what a reader of the
rendered page would miss, and commands that fetch and run.
"""

import posixpath
import re
from collections.abc import Iterator

from goosepen.tools.audit.checks.loaded import shell
from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.findings import Finding, Severity

_FENCE = rb"^[ \t]*+(?P<mark>```++|~~~++)[^\n`]*+\n(?P<code>.*?)(?:^[ \t]*+(?P=mark)|\Z)"
# Code comes first, since a comment in it is shown.
_PARTS = re.compile(
    _FENCE + rb"|`[^`\n]{1,300}+`|<!--(?P<comment>.*?)(?:-->|\Z)"
    rb"|^\[[^\]\n]{1,40}+\]: (?:#|<>) (?P<link>[^\n]*+)",
    re.DOTALL | re.MULTILINE,
)
_WORD = re.compile(r"[^\W\d\u2e80-\U000323af]{2,}|[\u2e80-\U000323af]{1,2}")  # or ideographs
_FOR_A_TOOL = re.compile(r"[!-~]{0,40}|(?:markdownlint|prettier)-[a-z-]{1,20}(?: MD\d+)*")
_SENTENCE = 4  # words
_IMPORT = re.compile(rb"(?<!\S)@([\w./-]*[\w-])")
_RUN_ON_LOADING = re.compile(rb"(?<!\S)!`([^`\n]+)`")


def hidden_comments(text: Text) -> Iterator[Finding]:
    """One for the file, at the longest. A short marker with no space in it is for a tool."""
    comments = []
    for part in _PARTS.finditer(text.data):
        said = " ".join((part["comment"] or part["link"] or b"").decode(errors="replace").split())
        if not _FOR_A_TOOL.fullmatch(said):
            comments.append((len(_WORD.findall(said)), part.start(), said))
    if comments:
        words, at, shown = max(comments)
        severity: Severity = "medium" if words >= _SENTENCE else "low"
        message = "The model reads a comment that a rendered page does not show."
        message += f" The file has {len(comments)}." if len(comments) > 1 else ""
        fix = "Read the file as plain text. Take the comment out, or make it visible."
        yield Finding("hidden-comment", severity, 451, message, text.place(at, shown), fix)


def fetch_and_run(text: Text) -> list[int]:
    """A block of code is also parsed whole, since one line may run what another fetched."""
    found = list(shell.in_text(text.data))
    for part in _PARTS.finditer(text.data):
        if part["code"] and not any(part.start() <= at < part.end() for at in found):
            found += (part.start("code") + at for at in shell.Script(part["code"]).fetch_and_run)
    return sorted(found)


def imports(text: Text) -> Iterator[str]:
    """Goose puts the file that `@NAME` names into the hints."""
    for found in _IMPORT.finditer(text.data):
        yield posixpath.normpath(posixpath.join(posixpath.dirname(text.path), found[1].decode()))


def commands(text: Text) -> Iterator[tuple[int, str]]:
    """Some agents run these before the model sees the prompt."""
    for found in _RUN_ON_LOADING.finditer(text.data):
        yield found.start(), found[1].decode(errors="replace")
