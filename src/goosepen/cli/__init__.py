"""The command line: one module for each command, each with a `main(arguments) -> status`."""

from __future__ import annotations

import gc
import os
import sys

from goosepen.base.errors import REFUSED, Refused, describe
from goosepen.base.messages import debugging, say

_COULD_NOT_COMPLETE = dict.fromkeys(("doctor", "ps", "audit", "verify"), 2)


def main(*arguments: str) -> None:
    """Never returns. Python's own tidying up would add milliseconds to every command."""
    gc.set_threshold(20_000)  # starting makes many objects, and no garbage
    arguments = arguments or tuple(sys.argv[1:])
    failed = _COULD_NOT_COMPLETE.get(arguments[0] if arguments else "", REFUSED)
    try:
        if sys.platform == "win32" and arguments and arguments[0].isalpha():
            failed = REFUSED
            _refuse_windows([*arguments])
        from goosepen.base import inheritance

        inheritance.restore()
        status = _dispatch([*arguments])
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
    except Refused as error:
        say(str(error))
        status = failed
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except Exception as error:
        if debugging(os.environ.get("RUST_LOG", "")):
            sys.excepthook(type(error), error, error.__traceback__)
        say(describe(error))
        status = failed
    os._exit(status)


def _refuse_windows(arguments: list[str]) -> None:
    """Before any import that needs POSIX."""
    from goosepen.backends import choice

    named = (word.partition("=")[2] for word in arguments if word.startswith("--sandbox="))
    choice.choose(next(named, "auto"))


def _dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name not in ("run", "goose", "agent"):  # those become the monitor, which loads little
        from goosepen.cli import commands

        return commands.dispatch(name, rest)
    status: int = __import__(f"goosepen.cli.{name}", fromlist=["main"]).main(rest)
    return status
