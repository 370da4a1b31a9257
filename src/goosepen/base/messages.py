"""goosepen's own words on stderr. Whatever they quote stays text."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

# In a helper, messages go to the monitor, which has the terminal. It returns whether they did.
sink: Callable[[Sequence[str]], bool] | None = None


def printable(text: str) -> str:
    """`text` with controls, direction marks, line breaks and stray bytes written as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(word: str) -> str:
    """One shell word, all of it printable, that stands for exactly `word`."""
    import shlex

    if word.isprintable():
        return shlex.quote(word)
    data = os.fsencode(word)
    plain = (chr(b) if 32 <= b < 127 and b not in b"\\'!" else f"\\{b:03o}" for b in data)
    return f"$'{''.join(plain)}'"


def text_of(first: str, *more: str) -> bytes:
    """One message. Each argument is a line, so quoted text cannot start one of its own."""
    lines = [f"goosepen: {printable(first)}", *(f"  {printable(line)}" for line in more)]
    return "".join(f"{line}\n" for line in lines).encode()


def say(*lines: str) -> None:
    if not (sink and sink(lines)):
        try:
            os.write(2, text_of(*lines))
        except OSError:
            pass  # a closed stderr must not change what happens to the command


def debug(text: str) -> None:
    if debugging(os.environ.get("RUST_LOG", "")):
        say(f"debug: {text}")


def debugging(rust_log: str) -> bool:
    """Whether a RUST_LOG value asks for debug output, from everything or from goosepen."""
    levels = {}
    for directive in rust_log.lower().split(","):
        target, _, level = directive.strip().rpartition("=")
        if target or level in ("off", "error", "warn", "info", "debug", "trace"):
            levels[target] = level
    return levels.get("goosepen", levels.get("")) in ("debug", "trace")
