"""Runs in a pen. Prints a mark for each cached .pyc that is just what its source compiles to.

The Python that runs this is the one that would load them, and may be as old as 3.9.
"""

from __future__ import annotations

import hashlib
import importlib.util
import marshal
import os
import sys
import warnings
from types import CodeType

_UNCOMPARED = "co_stacksize co_varnames co_cellvars co_freevars co_qualname co_exceptiontable"


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        paths = file.read().split(b"\0")
    for path in map(os.fsdecode, paths):
        try:
            with open(path, "rb") as cached, open(source_of(path), "rb") as written:
                bytecode, source = cached.read(), written.read()
        except OSError:
            continue
        if is_faithful(path, bytecode, source):
            print(mark(path, *(hashlib.sha256(data).hexdigest() for data in (bytecode, source))))


def source_of(path: str) -> str:
    """For `__pycache__/NAME.TAG[.opt-N].pyc`."""
    top, _, name = path.rpartition("__pycache__/")
    stem = name.removesuffix(".pyc").removesuffix(".opt-1").removesuffix(".opt-2")
    return f"{top}{stem.rpartition('.')[0]}.py"


def mark(path: str, bytecode: str, source: str) -> str:
    """Of two digests. It names content, so it holds whatever is done to the files later."""
    return hashlib.sha256(f"{bytecode} {source} {_level(path)}".encode()).hexdigest()[:32]


def _level(path: str) -> int:
    """Of optimisation. From 1 on, assertions are left out."""
    return 1 if path.endswith(".opt-1.pyc") else 2 if path.endswith(".opt-2.pyc") else 0


def is_faithful(path: str, bytecode: bytes, source: bytes) -> bool:
    if bytecode[:4] != importlib.util.MAGIC_NUMBER:
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            made = compile(source, path, "exec", dont_inherit=True, optimize=_level(path))
        found = marshal.loads(bytecode[16:])
        return bool(made == found) and _agree(made, found)
    except Exception:
        return False


def _agree(made: CodeType, found: CodeType) -> bool:
    """In what `==` leaves out."""
    pairs = zip(made.co_consts, found.co_consts)  # noqa: B905 - Python 3.9
    return all(
        getattr(made, name, None) == getattr(found, name, None) for name in _UNCOMPARED.split()
    ) and all(_agree(ours, theirs) for ours, theirs in pairs if isinstance(ours, CodeType))


if __name__ == "__main__":
    main()
