"""Reading the path and the words that follow the host in a rule."""

import re
import unicodedata
from collections.abc import Collection
from urllib.parse import unquote

WEBSOCKET = "WEBSOCKET"  # counts as a method, since it makes a GET carry data both ways
READING = frozenset(("GET", "HEAD", "OPTIONS"))
METHODS = READING | {"POST", "PUT", "PATCH", "DELETE", WEBSOCKET}
METHODS |= {"PROPFIND", "PROPPATCH", "REPORT", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK"}  # WebDAV

_IN_RULE = re.compile(r"(?:/(?:\*|(?:[\w.~@:+=,!$-]|%[0-9A-Fa-f]{2})+))+", re.ASCII)
BRANCH_PATTERN = re.compile(r"[\w*][\w.*/+@-]*", re.ASCII)
_HOW = "read, methods such as GET,POST, clone, push=BRANCH or any-login"
_MOST_DECODINGS, _LONGEST_RULE = 3, 400


def parse(
    path: str, words: str | None, known: Collection[str]
) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The path, the access and the branches. `known` are the words that are not methods.

    Raises ValueError.
    """
    if len(path) + len(words or "") > _LONGEST_RULE:
        raise ValueError(f"its path and what follows have at most {_LONGEST_RULE} characters")
    if path and not (_IN_RULE.fullmatch(path := path.removesuffix("/")) and is_clear(path)):
        raise ValueError(
            "a path is like /v1/*/issues: it has no query and no dots for a part, * stands for "
            "one whole part, and all that is below it is granted too"
        )
    listed, push, patterns = (words or "").partition("push=")
    access = listed.removesuffix("," if push else "").split(",") if listed else []
    is_garbled = (words is None and ":" in path) or (push and listed and listed[-1] != ",")
    if is_garbled or not {*known, *METHODS}.issuperset(access):
        raise ValueError(f"a port comes before the path, and after the last colon comes {_HOW}")
    branches = patterns.split(",") if push else []
    if not all(BRANCH_PATTERN.fullmatch(each) for each in branches):
        raise ValueError("push= takes branches such as agent/*,fix-*, or tags as refs/tags/v*")
    if branches and not path:
        raise ValueError("push= needs a repository, as in example.com/me/app:push=agent/*")
    return path, tuple(dict.fromkeys(access)), tuple(branches)


def is_clear(path: str) -> bool:
    """Whether servers agree on where it leads, however often they decode it."""
    if not path.startswith("/") or "//" in path or "#" in path:
        return False
    for _ in range(_MOST_DECODINGS):
        try:
            decoded = unicodedata.normalize("NFKC", unquote(path, errors="strict"))
        except UnicodeDecodeError:
            return False
        if not decoded.isprintable() or "\\" in decoded or "%u" in decoded.lower():
            return False
        # Java's servers drop what follows a semicolon, and Windows drops dots and spaces.
        names = (re.split("[;?#]", part)[0] for part in decoded.split("/") if part)
        if not all(name.strip(". ") for name in names):
            return False
        if decoded == path:
            return True
        path = decoded
    return False
