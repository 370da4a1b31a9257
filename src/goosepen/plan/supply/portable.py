"""What an installer writes differently on each machine, and how a lock sees past it."""

import os
from collections.abc import Callable, Iterator

from goosepen.base.paths import follow

LONGEST = 4096  # bytes of a file that an installer wrote

# Nothing that an extension's start loads: notes of where, when and by what it was installed.
_IN_DIST_INFO = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")
_IN_ENVIRONMENT = (
    *(".gitignore", ".lock", "CACHEDIR.TAG", "bin/Activate.ps1", "bin/activate_this.py"),
    *(f"bin/activate{end}" for end in ("", ".bat", ".csh", ".fish", ".nu", ".ps1", ".xsh")),
    *("bin/deactivate.bat", "bin/pydoc.bat"),
)
_OF_NPM = ("package-lock.json", ".package-lock.json")
_AT_TOP = (".git", ".env", "goosepen.lock")  # the hash of a short secret gives it away
_QUOTES = (b"", b"'", b'"')

# The lines that pip and uv put around an entry point. None of them does anything else.
_AROUND_ENTRY_POINT = {
    b"# -*- coding: utf-8 -*-",
    b"import re",
    b"import sys",
    b"if __name__ == '__main__':",
    rb"    sys.argv[0] = re.sub(r'(-script\.pyw|\.exe)?$', '', sys.argv[0])",
    b"    sys.argv[0] = sys.argv[0].removesuffix('.exe')",
    b"    if sys.argv[0].endswith('-script.pyw'):",
    b"        sys.argv[0] = sys.argv[0][:-11]",
    b"    if sys.argv[0].endswith('.exe'):",
    b"    elif sys.argv[0].endswith('.exe'):",
    b"        sys.argv[0] = sys.argv[0][:-4]",
}


def is_left_out(path: str, *, environment: bool) -> bool:
    """`path` is from the top of a folder of code, which may be a virtual environment."""
    folder, _, name = path.rpartition("/")
    if folder.endswith(".dist-info"):
        return name in _IN_DIST_INFO
    return name in _OF_NPM or path in _AT_TOP or (environment and path in _IN_ENVIRONMENT)


def is_rewritten(path: str) -> bool:
    """Whether a file of a virtual environment may have the machine's own paths in it."""
    return path == "pyvenv.cfg" or path.startswith("bin/") or path.endswith(".pth")


def rewritten(path: str, data: bytes, environment: str, is_runtime: Callable[[str], bool]) -> bytes:
    """`environment` is the real path of the virtual environment."""
    if path == "pyvenv.cfg":
        return os.fsencode("\n".join(_settings(os.fsdecode(data), is_runtime)))
    if path.endswith(".pth"):  # an editable package, in the folder that holds the environment
        checkout = os.fsencode(os.path.dirname(environment))
        return b"\n".join(
            b"\0" + line[len(checkout) :] if (line + b"/").startswith(checkout + b"/") else line
            for line in data.split(b"\n")
        )
    body = _after_interpreter(data, os.fsencode(environment))
    if body is None:
        return data
    kept = (
        line for line in body.split(b"\n") if line.replace(b'"', b"'") not in _AROUND_ENTRY_POINT
    )
    return b"\0python\n" + b"\n".join(kept)


def _settings(text: str, is_runtime: Callable[[str], bool]) -> Iterator[str]:
    """Those that decide what is imported. `home` leads to the standard library."""
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition("="))
        if key.lower() == "include-system-site-packages":
            yield value.lower()
        elif key.lower() == "home":
            usual = value.startswith("/") and "\0" not in value
            yield "" if usual and is_runtime(f"{follow(value)[0]}/python3") else value


def _after_interpreter(script: bytes, environment: bytes) -> bytes | None:
    """None unless the script starts the environment's own Python."""
    start = script.partition(environment + b"/bin/python")[2]
    version = start[: len(start) - len(start.lstrip(b"0123456789."))]
    python = environment + b"/bin/python" + version
    # The longer form is for a path that is too long for the kernel, or has a space in it.
    relayed = (b"#!/bin/sh\n'''exec' %s \"$0\" \"$@\"\n' '''\n" % (q + python + q) for q in _QUOTES)
    for head in (b"#!" + python + b"\n", *relayed):
        if script.startswith(head):
            return script[len(head) :]
    return None
