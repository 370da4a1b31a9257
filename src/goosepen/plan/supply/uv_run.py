"""The command line of `uv run`, read without looking at any file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from goosepen.base.errors import Refused

_IGNORED = """-q -qq --quiet -v --verbose -n --no-cache --isolated --refresh --reinstall -U
    --upgrade --offline --native-tls --system-certs --no-progress --no-config --compile-bytecode
    --no-python-downloads --no-env-file --frozen --locked --no-dev --no-default-groups --exact
    --no-editable --active --no-active --managed-python --no-managed-python"""
_SWITCHES = "--module --script --no-project --no-sync --all-extras"
_VALUED = """--directory --project --with --python --extra --group --package --color --cache-dir
    --link-mode --python-preference"""
_SHORT = {"-m": "--module", "-s": "--script", "-w": "--with", "-p": "--python"}
_RUN_A_FILE = ("mcp", "fastmcp")  # as in `mcp run server.py:app`


@dataclass(frozen=True)
class Run:
    options: tuple[tuple[str, str], ...]  # by their long names
    words: tuple[str, ...]  # what follows the options

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]

    def last(self, option: str) -> str:
        return "".join(self.values(option)[-1:])

    def has(self, *options: str) -> bool:
        return any(name in options for name, _ in self.options)

    @property
    def is_script(self) -> bool:
        return self.has("--script") or (self.words[0].endswith(".py") and not self.has("--module"))

    @property
    def served_file(self) -> str:
        """The script that an MCP framework's own command is told to load."""
        files = (word.partition(":")[0] for word in self.words[1:])
        found = (file for file in files if file.endswith(".py"))
        return next(found, "") if self.words[0] in _RUN_A_FILE else ""

    @property
    def is_of_registry(self) -> bool:
        """Whether it only runs a package that --with names, as `uvx` would."""
        local = self.has("--directory", "--project", "--module") or "/" in self.words[0]
        is_python = self.words[0].startswith("python") and self.words[1:2] != ("-m",)
        return self.has("--with") and not (local or is_python or self.is_script or self.served_file)


def read(command: Sequence[str]) -> Run | None:
    """None for any other command. No error quotes an argument or an option's value."""
    if not command or os.path.basename(command[0]) != "uv":
        return None
    options: list[tuple[str, str]] = []
    remaining, is_run = iter(command[1:]), False
    for word in remaining:
        option, equals, value = word.partition("=")
        option = _SHORT.get(option, option)
        if not is_run and not word.startswith("-"):
            if not (is_run := word == "run"):
                return None
        elif word == "--" or not word.startswith("-"):
            if words := (*remaining,) if word == "--" else (word, *remaining):
                return Run(tuple(options), words)
        elif option in _VALUED.split():
            options.append((option, value if equals else next(remaining, "")))
        elif option in _SWITCHES.split():
            options.append((option, ""))
        elif option not in _IGNORED.split() and "run" in command:
            shown = option if option.startswith("--") else option[:2]
            raise Refused(
                f"cannot pin `uv run {shown}`. Leave that option out, or run `uv sync` yourself "
                "and give the program in .venv/bin as the command"
            )
    if is_run:
        raise Refused("`uv run` needs the name of what it should run")
    return None


def anchored(command: Sequence[str], folder: str) -> tuple[str, ...]:
    """A command that means the same in any folder as `command` does in `folder`."""
    run = read(command)
    if run is None or run.is_of_registry or run.last("--directory").startswith(("/", "$")):
        return tuple(command)
    operand = run.words[1:2] if run.words[0].startswith("python") else run.words[:1]
    path = run.last("--project") or run.served_file or "".join(operand)
    if path.startswith(("/", "$")) and not run.has("--directory"):
        return tuple(command)
    kept = [f"{name}={value}" if value else name for name, value in run.options]
    kept = [word for word in kept if not word.startswith("--directory")]
    start = os.path.normpath(os.path.join(folder, run.last("--directory")))
    return (command[0], "run", "--directory", start, *kept, *run.words)
