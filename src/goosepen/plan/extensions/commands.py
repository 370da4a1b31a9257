"""Reading a command line: which program it runs, and which argument is that program's script."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from goosepen.base.paths import follow
from goosepen.plan import supply
from goosepen.plan.extensions import shelf
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import Wanted, uv_run
from goosepen.policy.toolchains import find_program


@dataclass(frozen=True)
class _Syntax:
    inline: str  # the flags after which no script follows
    valued: str  # the flags that take the next word
    skipped: str = ""  # subcommands


_RUNNERS = ("npx", "uvx", "uv", "pipx")
# What these run is not in a file that the command names.
_LAUNCHERS = """
    docker podman nerdctl kubectl ssh env sudo uv uvx pipx poetry pdm hatch pipenv conda npm npx
    pnpm pnpx yarn bunx go cargo dotnet dnx mvn gradle nix mise"""
LAUNCHERS = tuple(_LAUNCHERS.split())
_NODE = _Syntax(
    "-e -p --eval --print",
    "-r -C --require --import --loader --experimental-loader --conditions --env-file --title",
)
_SHELL = _Syntax("-c -s -lc -ec -ic", "-o -O")
_INTERPRETERS = {
    **dict.fromkeys(("python", "pypy"), _Syntax("-c -m", "-W -X --check-hash-based-pycs")),
    **dict.fromkeys(("node", "nodejs", "tsx"), _NODE),
    **dict.fromkeys(("sh", "bash", "dash", "zsh"), _SHELL),
    "bun": replace(_NODE, skipped="run"),
    "deno": _Syntax("eval", "-c --config --import-map", "run"),
    "ruby": _Syntax("-e", "-I -r -C"),
    "perl": _Syntax("-e -E", "-I"),
    "php": _Syntax("-r", "-c -d"),
    "java": _Syntax("-cp -classpath --class-path -m --module", ""),
}


def package_of(command: Sequence[str], name: str = "") -> Wanted | None:
    """What a package runner such as npx would fetch, for the extension `name`."""
    wanted = supply.recognise(command) if is_runner(command[0]) else None
    return wanted and wanted.replace(team=shelf.team_of(name))


def is_runner(program: str) -> bool:
    return os.path.basename(program) in _RUNNERS


def family(program: str) -> str:
    """`python` for /usr/bin/python3.13t."""
    name = os.path.basename(program)
    return "python" if name.startswith("python") else name.rstrip("0123456789.")


def runs_other_code(program: str) -> bool:
    """Whether its arguments say what runs."""
    return family(program) in (*_INTERPRETERS, *LAUNCHERS)


def is_python(program: str) -> bool:
    return family(program) in ("python", "pypy")


def script_at(command: Sequence[str]) -> int | None:
    """Where the script is, if the program is an interpreter. No later word is ever code."""
    at, flag = _first_operand(command)
    return at if at and not flag else None


def module_of(command: Sequence[str]) -> str | None:
    """The top package of `python -m NAME`."""
    at, flag = _first_operand(command)
    if at is None or flag != "-m" or not is_python(command[0]):
        return None
    name = (command[at][2:] or "".join(command[at + 1 : at + 2])).partition(".")[0]
    return name if name.isidentifier() else None


def _first_operand(command: Sequence[str]) -> tuple[int | None, str]:
    """The place of the script, or that of the flag which stands in for one, with that flag."""
    if (syntax := _INTERPRETERS.get(family(command[0]))) is None:
        return None, ""
    words = enumerate(command[1:], start=1)
    for at, word in words:
        for flag in syntax.inline.split():
            joined = len(flag) == 2 and word.startswith(flag)
            if word.partition("=")[0] == flag or joined:
                return at, flag
        if word in syntax.valued.split():
            next(words, None)
        elif word == "-":
            return at, word
        elif not word.startswith("-") and word not in syntax.skipped.split():
            return at, ""
    return None, ""


def located(command: Sequence[str], folder: str, search_path: str) -> tuple[str, ...]:
    """`command` with its program and script as absolute paths, if they are there."""
    words = list(uv_run.anchored(command, folder))
    if program := find_program(words[0], {"PATH": search_path}, folder):
        words[0] = _absolute(program)
    if (at := script_at(words)) and os.path.exists(script := os.path.join(folder, words[at])):
        words[at] = _absolute(script)
    return tuple(words)


def safe_search_path(search_path: str, places: Places) -> str:
    """Without the folders in which a pen could have left a program of the same name."""
    folders = (folder for folder in search_path.split(":") if folder.startswith("/"))
    kept = (f for f in folders if not (places.is_changeable(follow(f)[0]) or places.is_bent(f)))
    return ":".join(kept) or os.defpath


def _absolute(path: str) -> str:
    """Links stay: a virtual environment is found by the name that its Python is run under."""
    if ".." in path.split("/"):
        return os.path.join(follow(os.path.dirname(path))[0], os.path.basename(path))
    return os.path.normpath(path)
