"""What a URL or a path in an argument could mean to the program that gets it.

URL parsers disagree. So a value is refused if any of them could take it for a file: URL, and it
passes a rule only in a form that they all read alike.
"""

import posixpath
import re
import unicodedata
from collections.abc import Sequence

from goosepen.base.paths import within
from goosepen.helpers.broker import spelling
from goosepen.policy import hosts

LONGEST = 64 * 1024  # characters of a value that are examined; a longer path or prefix is refused

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_WRAPPERS = r"(?:[a-z0-9.-]++[+:]++)*?"  # as in view-source:, jar: and git+
_FILE = re.compile(rf"{_WRAPPERS}file:[/\\]")
_ANY_FILE = re.compile(rf"^{_WRAPPERS}file:|[ ,;|\"'<]{_WRAPPERS}file:[/\\]|::file:")
_ONLY_WRAPPERS = re.compile(r"[a-z0-9.+%-]*+:[a-z0-9.+:%-]*+")
_URL = re.compile(
    r"[a-z][a-z0-9.+:-]*:[/\\]{2}|(?:https?|wss?|ftp|data|javascript|mailto|blob|view-source):\S"
)
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.+-]*+):")
_AUTHORITY = re.compile(r"//(?:[\w.~%:+=-]*+@)?([\w.:\[\]-]++)(?:[/?#]|\Z)", re.ASCII)
_SEVERAL = re.compile(r"\s|[,;|][A-Za-z][A-Za-z0-9.+-]*+://")
_LOCAL_FILE = re.compile(r"file:(?://(?:localhost)?)?(/(?![/\\]).*)", re.IGNORECASE | re.DOTALL)
_ESCAPE = re.compile(r"%([0-7][0-9A-Fa-f])")
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")


def opening(value: str) -> str:
    """How the value begins, for the most lenient reader."""
    text = spelling.visible(value).lstrip()[:LONGEST]
    for _ in range(3):
        if "%" in text:
            text = spelling.visible(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text))
    return spelling.plain(text).lstrip(" \"'<")


def is_file_url(start: str, *, surely_url: bool) -> bool:
    """`start` is from `opening`. Outside a URL argument, `file:main.py` is a search term."""
    if "file:" in start and (_ANY_FILE.search(start) if surely_url else _FILE.match(start)):
        return True
    return len(start) > LONGEST // 8 and bool(_ONLY_WRAPPERS.fullmatch(start))


def is_url(start: str) -> bool:
    return bool(_URL.match(start))


def scheme_of(url: str) -> str | None:
    found = _SCHEME.match(url)
    return found[1].lower() if found and not _SEVERAL.search(url, 0, LONGEST) else None


def is_on(url: str, rules: Sequence[hosts.HostRule]) -> bool:
    """A value with no scheme is read as HOST[:PORT][/PATH]."""
    scheme = scheme_of(url)
    if scheme and url.startswith("//", len(scheme) + 1):
        rest = url[len(scheme) + 1 :]
    else:
        scheme, rest = None, "//" + url
    found = _AUTHORITY.match(rest)
    if not found or _SEVERAL.search(url) or (scheme is None and "@" in found[0]):
        return False
    try:
        host, port = hosts.split(found[1])
        host, port = hosts.canonical(host), port or _PORTS.get(scheme or "")
    except hosts.BadHost:
        return False
    return any(
        rule.names(host) and (port in rule.ports if port else not rule.port) for rule in rules
    )


def path_of(url: str) -> str | None:
    """None unless it is a plain file: URL of this machine."""
    found = _LOCAL_FILE.fullmatch(url) if len(url) <= LONGEST else None
    return None if not found or "?" in url or "#" in url else _unescaped(found[1])


def is_within(path: str, roots: Sequence[str]) -> bool:
    """By its text alone. A path that climbs passes only if tidying it would change nothing."""
    if len(path) > LONGEST or "\0" in path or not path.startswith("/"):
        return False
    tidied = unicodedata.normalize("NFKC", spelling.visible(_unescaped(path)))
    steps = tidied.replace("\\", "/").strip().split("/")
    if ".." in steps and steps != path.split("/"):
        return False
    return any(within(normal(path), root) for root in roots)


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(
        lambda found: bytes.fromhex(found[0].replace("%", "")).decode(errors="replace"), text
    )
