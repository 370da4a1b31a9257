"""Which files are code that the analysis reads, and which are code that it cannot."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import MAGIC_NUMBER

from goosepen.plan.supply.inside.bytecode import is_faithful, source_of
from goosepen.tools.audit.checks import dependencies
from goosepen.tools.audit.checks.loaded.kinds import Kinds, is_shell
from goosepen.tools.audit.checks.reading import head
from goosepen.tools.audit.code import MAX_BYTES, grammar_of
from goosepen.tools.audit.findings import File, NotExamined, Progress, Result
from goosepen.tools.audit.inside import archives, folders

_UNREAD = {
    "fish": ".fish",
    "PowerShell or batch": ".ps1 .psm1 .bat .cmd .vbs",
    "Go": ".go",
    "Rust": ".rs",
    "Ruby": ".rb",
    "PHP": ".php",
    "Perl": ".pl .pm",
    "Lua": ".lua",
    "Java, Kotlin or Scala": ".java .kt .kts .scala .groovy .clj .class .jar",
    "C or C++": ".c .cc .cpp .cxx .m .mm",
    "C#": ".cs .fs",
    "Cython": ".pyx",
    "Swift": ".swift",
    "Dart": ".dart",
    "Elixir": ".ex .exs .erl",
    "Zig, Nim or Haskell": ".zig .nim .hs",
    "R or Julia": ".r .jl",
    "AppleScript": ".applescript .scpt",
    "WebAssembly": ".wasm",
    "component": ".vue .svelte .astro .coffee",
    "notebook": ".ipynb",
}
_BY_ENDING = {ending: name for name, endings in _UNREAD.items() for ending in endings.split()}
_NATIVE = (b"\x7fELF", b"MZ", b"\xfe\xed\xfa", b"\xce\xfa\xed", b"\xcf\xfa\xed", b"\xca\xfe\xba")
# Of lists of tools, and of the manifests of browser extensions and their hosts.
_READ_IN_JSON = re.compile(
    rb'"(?:inputSchema|openapi|manifest_version|allowed_(?:origins|extensions))"'
)
_PACKED = (*archives.ZIPS, *archives.TARS, ".asar", ".7z", ".rar", ".crx")


def is_read(file: File) -> bool:
    return bool(grammar_of(file.path, head(file)))


def check(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    """Names the code that no other check reads."""
    by_path = {file.path: file for file in files}
    kinds = Kinds(files)
    if not any(_is_understood(file) or kinds.of(file) for file in files):
        yield NotExamined(".", "it has no code, program or config of a kind that is read")
    for file in files:
        name = file.path.lower()
        if is_read(file) or is_shell(file):
            continue
        if language := _BY_ENDING.get(posixpath.splitext(name)[1]):
            yield NotExamined(file.path, f"{language} code, in which data is not followed")
        elif head(file).startswith(b"#!"):
            yield NotExamined(file.path, "a script in a language in which data is not followed")
        elif name.endswith(_PACKED):
            yield NotExamined(file.path, "an archive inside the target; audit it by itself")
        elif name.endswith((".pyc", ".pyo")):
            progress(file.path)
            if _is_only_a_cache(file, by_path):
                continue
            is_cached = "__pycache__/" in file.path and source_of(file.path) in by_path
            if is_cached and not head(file).startswith(MAGIC_NUMBER):
                yield NotExamined(file.path, folders.FOREIGN)
            else:
                yield NotExamined(file.path, "Python bytecode that is not known to match a source")


def _is_understood(file: File) -> bool:
    if is_read(file) or head(file).startswith(_NATIVE):
        return True
    if file.path.lower().endswith(".json"):
        with suppress(OSError):
            if _READ_IN_JSON.search(file.read(MAX_BYTES)):
                return True
    return file.path.lower().endswith(".pth") or dependencies.is_a_list(file.path)


def _is_only_a_cache(file: File, by_path: dict[str, File]) -> bool:
    source = by_path.get(source_of(file.path)) if "__pycache__/" in file.path else None
    if source is None or max(file.size, source.size) > MAX_BYTES:
        return False
    bytecode = file.read(MAX_BYTES)
    # Python compiles the source afresh if the header has the size of another.
    stale = bytecode[4:8] == bytes(4) and bytecode[12:16] != source.size.to_bytes(4, "little")
    return stale or is_faithful(file.path, bytecode, source.read(MAX_BYTES))
