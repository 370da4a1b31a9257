"""Paths into someone's home folder, and to credentials, that are written into code."""

import re
from collections.abc import Iterator

from goosepen.tools.audit.checks import stores
from goosepen.tools.audit.checks.reading import SCRIPTS, Text
from goosepen.tools.audit.findings import Finding

_REST = rb"((?:[\\/]{1,2}(?:Application Support|User Data|[\w.@+-]{1,80}+)){1,12}+)"
_WRITTEN = [
    re.compile(start + _REST)
    for start in (rb"~", rb"\$\{?HOME\}?", rb"/root", rb"/home/[\w.-]{1,32}+", rb"/etc(?=/)")
] + [re.compile(rb"Users[\\/]{1,2}[\w.-]{1,32}+" + _REST)]
# The home folder as code names it, and the strings that are then joined to it.
_JOINED = [
    re.compile(
        start + rb"""((?:[\s,/+)}\]!]{0,40}+(?:\.joinpath\()?["'`][\w./\\ -]{1,80}+["'`]){1,6}+"""
        rb"|\}[\w./-]{1,120}+)"
    )
    for start in (rb"home(?:dir|Dir|_dir)?(?:\)?\(\))?", rb"""HOME["']?[\])]?""", rb"""~["']\)""")
]
_PART = re.compile(r"[\w.-][\w. -]*")
_OPENS = re.compile(rb"""["'`](?:[A-Za-z]:)?[\\/]{0,2}\Z""")
_COMMAND = re.compile(rb"\b(?:cat|cp|tar|zip|scp|curl|base64|rsync)\s[^\"'`]{0,80}\Z")
_READS = re.compile(rb"(?:\bopen|readFile\w*|ReadStream|\bcat)[ (]")
_IN_A_DENY_LIST = re.compile(
    rb"(?i)(?:den(?:y|ied)|block|refuse|forbid|disallow|protected)\w{0,40}+[^=\n]{0,40}+="
    rb"[\w .]{0,20}+[(\[{]{1,2}+(?:[^()\[\]{}]|\([^()]*+(?:\)|\Z))*+\Z"
)
# Servers that set up a client, or drive a browser, have an ordinary use for these.
_ORDINARY = ("agents' secrets", "browser and chat profiles")
_PUBLIC = (".pub", "/known_hosts")


def find(text: Text) -> Iterator[Finding]:
    seen: set[object] = set()
    for at, written in sorted([*_written(text), *_joined(text)]):
        path = stores.usual(written)
        store = None if path.endswith(_PUBLIC) else stores.store_at(path)
        if text.in_comment(at) or (store or written) in seen:
            continue
        if store:
            is_refused = bool(_IN_A_DENY_LIST.search(text.data[max(at - 1000, 0) : at]))
            if is_refused and (store, is_refused) in seen:
                continue
            seen.add((store, is_refused) if is_refused else store)  # a use elsewhere still counts
            what = stores.places()[store]
            is_minor = is_refused or what in _ORDINARY or (path != store and store.startswith("/"))
            is_read = _READS.search(text.before(at)[-80:])
            yield Finding(
                "credential-path",
                "low" if is_minor and not is_read else "medium",
                522,
                f"The code names {path}, a place for {what}.",
                text.place(at, path),
                "Give it the one secret that it needs under [secrets], and not the store.",
                "read",
                cause=text.path,
            )
        elif written.startswith(("/home/", "/Users/")):
            seen.add(written)
            yield Finding(
                "hard-coded-home",
                "low",
                547,
                f"The code names {written}, in one person's home folder.",
                text.place(at, written),
                "Take the path from an argument or a variable.",
                "read",
            )


def _written(text: Text) -> Iterator[tuple[int, str]]:
    """Paths that begin a string or follow a command. Those in a sentence are only talked of."""
    is_script = text.name.endswith(SCRIPTS)
    for pattern in _WRITTEN:
        for match in pattern.finditer(text.data):
            before = text.before(match.start())[-100:]
            ends = text.data[match.end() : match.end() + 2].lstrip(b"/\\")[:1] in b"\"'`${"
            quoted = ends and _OPENS.search(before) and not _is_prose(before)
            if is_script or quoted or _COMMAND.search(before):
                path = re.sub(r"[\\/]+", "/", match[0].decode())
                yield match.start(), f"/{path}" if path.startswith("Users") else path


def _is_prose(before: bytes) -> bool:
    return bool(re.search(rb"(?i)e\.g\.|example|such as|like |default:? [`'\"]|``\Z|\\`\Z", before))


def _joined(text: Text) -> Iterator[tuple[int, str]]:
    for pattern in _JOINED:
        for match in pattern.finditer(text.data):
            parts = _PART.findall(match[1].decode().replace(".joinpath(", ""))
            yield match.start(), "/".join(["~", *parts])
