"""From the bytes of a file to a module."""

import codecs
import io
import re
import tokenize
from functools import cache

import tree_sitter

from goosepen.tools.audit.code.form import Module
from goosepen.tools.audit.code.javascript import JavaScript
from goosepen.tools.audit.code.lowering import GaveUp
from goosepen.tools.audit.code.python import Python

MAX_BYTES = 16 << 20  # a syntax tree takes up to a hundred times the size of minified source

_GRAMMARS = {
    **dict.fromkeys(("py", "pyw"), "python"),
    **dict.fromkeys(("js", "mjs", "cjs", "jsx"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    "tsx": "tsx",
}
_INTERPRETERS = {b"python": "python", b"uv": "python", b"node": "javascript"}
_SHEBANG = re.compile(rb"#![^\n]*?\b(python|uv|node)")


def grammar_of(path: str, start: bytes = b"") -> str | None:
    """None if the file is not source code, by its name and by its first bytes."""
    name = path.rpartition("/")[2].lower()
    if "." in name and (grammar := _GRAMMARS.get(name.rpartition(".")[2])):
        return grammar
    shebang = _SHEBANG.match(start[:200])
    return _INTERPRETERS[shebang[1]] if shebang else None


@cache
def _parser(grammar: str) -> tree_sitter.Parser:
    if grammar == "python":
        from tree_sitter_python import language
    elif grammar == "javascript":
        from tree_sitter_javascript import language
    elif grammar == "typescript":
        from tree_sitter_typescript import language_typescript as language
    else:
        from tree_sitter_typescript import language_tsx as language
    return tree_sitter.Parser(tree_sitter.Language(language()))


def _as_utf8(source: bytes, grammar: str) -> bytes:
    """The text as its interpreter would read it: an encoding can hide code in a comment."""
    try:
        if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            source = source.decode("utf-16").encode()
        elif grammar == "python" and b"coding" in b"".join(source.split(b"\n", 2)[:2]):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
            source = source.decode(encoding).encode()
    except (SyntaxError, UnicodeError, LookupError):
        raise GaveUp("not in the encoding that it declares") from None
    return source.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _first_error(syntax: tree_sitter.Node) -> int:
    while not syntax.is_error and (bad := [part for part in syntax.children if part.has_error]):
        syntax = bad[0]
    return syntax.start_byte


def parse(path: str, source: bytes, grammar: str, deadline: float) -> tuple[Module, int]:
    """The module, and the line of its first syntax error or 0. Raises GaveUp."""
    if len(source) > MAX_BYTES:
        raise GaveUp(f"larger than {MAX_BYTES >> 20} MiB")
    source = _as_utf8(source, grammar)
    root = _parser(grammar).parse(source).root_node
    try:
        if grammar == "python":
            module = Module(path, "python", source, Python(source, deadline).module(root))
        else:
            module = Module(path, "javascript", source, JavaScript(source, deadline).module(root))
    except (IndexError, ValueError):  # a part that the grammar promises is missing
        if not root.has_error:
            raise
        raise GaveUp("syntax errors") from None
    # A file of declarations holds nothing that runs, and the grammar lags behind their syntax.
    broken = root.has_error and not path.endswith((".d.ts", ".d.mts", ".d.cts"))
    return module, module.place(_first_error(root)).line if broken else 0
