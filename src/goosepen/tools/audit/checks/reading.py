"""Going through a target's files as text, and naming places in them."""

import posixpath
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.plan.clients import documents
from goosepen.tools.audit.findings import File, NotExamined, Place, Progress, Result

MAX_BYTES = 64 << 20
CODE = (".py", ".pyw", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
SCRIPTS = (".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd")

_WIDE = (b"\xff\xfe", b"\xfe\xff")
_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|__mocks__|spec|fixtures?|testdata|examples?|samples?)/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py)$|[._-](?:test|spec|stories)\.\w+$"
    r"|\.(?:example|sample|template)(?:\.\w+)?$"
)
_OF_GIT = re.compile(
    r"(?:^|/)\.git/(?:(?:modules|worktrees)/.+/)?(?:config(?:\.worktree)?|hooks/[^/.]+)$"
)
_COMMENT = re.compile(rb"[ \t]*+(?:#|//|/?\*)")
_NEAR = 300  # bytes: a minified line is far too long to be looked at whole


class Text:
    """A file as UTF-8, with LF for CRLF."""

    def __init__(self, path: str, data: bytes) -> None:
        if data[:2] in _WIDE:
            data = data.decode("utf-16", "replace").encode()
        self.path, self.name = path, posixpath.basename(path).lower()
        self.data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        self._last = (0, 1, 1)  # an offset, its line and its column

    @property
    def is_code(self) -> bool:
        return self.name.endswith(CODE + SCRIPTS) or self.data.startswith(b"#!")

    def place(self, at: int, snippet: str = "") -> Place:
        """Counts on from the last place, so asking in order takes linear time."""
        start, line, column = self._last if at >= self._last[0] else (0, 1, 1)
        if breaks := self.data.count(b"\n", start, at):
            start, line, column = self.data.rfind(b"\n", start, at) + 1, line + breaks, 1
        self._last = (at, line, column + len(self.data[start:at].decode(errors="replace")))
        return Place(self.path, *self._last[1:], snippet)

    def place_of(self, *words: str) -> Place:
        """Where the last word is, if each comes after the one before: a key in nested tables."""
        found, start = -1, 0
        for word in words:
            whole = re.compile(rb"(?<![\w-])%b(?![\w-])" % re.escape(word.encode(errors="replace")))
            if match := whole.search(self.data, start):
                found, start = match.span()
        return self.place(found) if found >= 0 else Place(self.path)

    def before(self, at: int) -> bytes:
        """The nearby part of the line, up to `at`."""
        return self.data[max(at - _NEAR, 0) : at].rpartition(b"\n")[2]

    def in_comment(self, at: int) -> bool:
        before = self.before(at)
        return len(before) < _NEAR and bool(_COMMENT.match(before))

    def table(self, syntax: str = "json") -> dict[str, Any]:
        return documents.load(self.data, syntax, self.path)


def each(
    files: Sequence[File],
    deadline: float,
    progress: Progress,
    wanted: Callable[[File], bool],
    examine: Callable[[Text], Iterable[Result]],
) -> Iterator[Result]:
    """Examine the wanted files. One that cannot be read or understood is named."""
    for file in filter(wanted, files):
        if time.monotonic() > deadline:
            yield NotExamined(file.path, "the time ran out")
            continue
        progress(file.path)
        try:
            yield from examine(Text(file.path, file.read(MAX_BYTES)))
        except OSError as error:
            yield NotExamined(file.path, error.strerror or reason(error))
        except Refused as error:
            yield NotExamined(file.path, str(error).removeprefix(file.path).lstrip(":, "))


def name_of(file: File) -> str:
    return posixpath.basename(file.path).lower()


def head(file: File) -> bytes:
    try:
        with open(file.location, "rb") as stream:
            return stream.read(256)
    except OSError:
        return b""


def is_test(path: str) -> bool:
    return bool(_TEST.search(path.lower()))


def is_of_git(path: str) -> bool:
    """Whether it is a repository's own settings, or one of its hooks."""
    return bool(_OF_GIT.search(path))


def is_text(file: File) -> bool:
    """Code is text whatever it holds: an interpreter may pass over a NUL."""
    if name_of(file).endswith(CODE + SCRIPTS):
        return True
    try:
        with open(file.location, "rb") as stream:
            head = stream.read(4096)
    except OSError:
        return True  # so that reading it fails, and says why
    return b"\0" not in head or head.startswith((*_WIDE, b"#!"))


def table_at(table: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def list_at(table: object, key: str) -> list[Any]:
    value = table_at(table).get(key)
    return value if isinstance(value, list) else []


def strings_at(table: object, key: str) -> list[str]:
    return [item for item in list_at(table, key) if isinstance(item, str)]
