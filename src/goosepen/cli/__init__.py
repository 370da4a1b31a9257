"""The command line: one module for each command, each with a `main(arguments) -> status`."""

from __future__ import annotations

import gc
import os
import sys

from goosepen.base.errors import REFUSED, Refused, describe
from goosepen.base.messages import debugging, say

COMMANDS = {
    "run": "run a command in a pen",
    "goose": "run Goose, in a pen if --sandbox is given",
    "diff": "show what a session changed",
    "undo": "take back what a session changed",
    "redo": "reverse the latest undo",
    "clean": "show and free checkpoints, caches and installs",
    "explain": "show the policy, where each part came from, or the verdict on a path",
    "doctor": "show what this machine supports, and test each guarantee",
    "ext": "add, list and run extensions, each in a pen of its own",
    "secret": "keep the secrets that extensions' manifests name",
    "ask": "answer the questions of sessions that have no terminal",
    "allow": "give a running session more rights, or all later ones",
    "audit": "examine an extension's code without running it",
    "lock": "record the hashes of the agent and every extension",
    "verify": "name what has changed since the lock",
    "incident": "freeze a suspect agent, capture evidence, and list what to rotate",
    "learn": "run a command, and print the smallest policy that it needs",
    "ps": "list the running sessions",
    "log": "show what a session did, and what it was refused",
    "approve": "let a project's .goosepen.toml widen the policy",
    "completion": "print a shell's completion script",
}
_GROUPS = ("ext", "incident", "goose")
_COULD_NOT_COMPLETE = dict.fromkeys(("doctor", "ps", "audit", "verify"), 2)


def main(*arguments: str) -> None:
    """Never returns. Python's own tidying up would add milliseconds to every command."""
    gc.set_threshold(20_000)  # starting makes many objects, and no garbage
    arguments = arguments or tuple(sys.argv[1:])
    failed = _COULD_NOT_COMPLETE.get(arguments[0] if arguments else "", REFUSED)
    try:
        if sys.platform == "win32" and arguments and arguments[0] in COMMANDS:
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
    from goosepen import backends as pen

    named = (word.partition("=")[2] for word in arguments if word.startswith("--sandbox="))
    pen.choose(next(named, "auto"))


def _dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name == "help" and rest:  # the word after `run` or `learn` would be a command to run
        name, rest = rest[0], [*(rest[1:2] if rest[0] in _GROUPS else ()), "--help"]
    if name in COMMANDS:
        try:
            status: int = __import__(f"goosepen.cli.{name}", fromlist=["main"]).main(rest)
        except SystemExit:  # argparse has printed the help
            return 0
        return status
    if name in ("--version", "-V"):
        from goosepen.base.version import __version__

        print(f"goosepen {__version__}")
    elif name in ("--help", "-h", "help"):
        print("goosepen confines AI agents and their commands at kernel level.\n")
        print("usage: goosepen COMMAND [ARGUMENTS]\n")
        print("\n".join(f"  {command:10} {what}" for command, what in COMMANDS.items()))
        print("\nStart with `goosepen doctor`, then try `goosepen run -- sh` in a project.")
        print("Each command has --help, with examples. --version prints the version.")
    else:
        raise unknown_command(name, COMMANDS)
    return 0


def unknown_command(name: str, known: dict[str, str], group: str = "") -> Refused:
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), known, n=1)
    hint = f"did you mean {near[0]}?" if near else f"the commands are {', '.join(known)}"
    return Refused(f"unknown command {f'{group} {name}'.strip()!r}; {hint}")
