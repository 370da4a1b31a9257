"""`goosepen completion`: what a shell may complete, read from each command's own help."""

import contextlib
import importlib
import io
import os
import re
import sys

from goosepen.base.errors import Refused
from goosepen.cli import flags
from goosepen.cli.commands import COMMANDS
from goosepen.cli.parser import Parser
from goosepen.plan.agents import profiles
from goosepen.plan.extensions import shelf
from goosepen.policy import folders, values
from goosepen.policy.model import METHODS

HELP = """\
usage: goosepen completion bash|zsh|fish

Prints what makes that shell complete goosepen's commands, flags and extensions.

{flags}

examples:
  eval "$(goosepen completion bash)"         in ~/.bashrc
  eval "$(goosepen completion zsh)"          in ~/.zshrc, after compinit
  goosepen completion fish | source          in ~/.config/fish/config.fish"""

# Each sends the line up to the cursor on stdin, since what was typed may hold a secret.
_SCRIPTS = {
    "bash": """\
_goosepen() {
    local line=${COMP_LINE:0:COMP_POINT}
    mapfile -t COMPREPLY < <(printf %s "$line" | command goosepen completion line 2>/dev/null)
    [[ $COMP_WORDBREAKS != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
}
complete -o default -F _goosepen goosepen""",
    "zsh": """\
_goosepen() {
    local found=($(print -rn -- "${words[1,CURRENT]}" | command goosepen completion line))
    compadd -a found || _files
}
compdef _goosepen goosepen""",
    "fish": "complete -c goosepen -a '(printf %s (commandline -cp) | goosepen completion line)'",
}
_LONGEST_LINE = 1 << 16
_VALUES = {"--sandbox": METHODS, "--sandbox-profile": tuple(values.PROFILES)}
_TAKE_AN_EXTENSION = {
    ("ext", verb) for verb in ("show", "run", "approve", "remove", "login", "logout")
}


def main(arguments: list[str]) -> int:
    operands = Parser(HELP).read(arguments).operands
    if operands == ["line"]:
        typed = os.fsdecode(sys.stdin.buffer.read(_LONGEST_LINE))
        *before, word = re.split(r"\s+", typed.lstrip())
        for candidate in sorted(_candidates(before[1:], word)):
            if candidate.startswith(word):
                print(candidate)
    elif len(operands) == 1 and operands[0] in _SCRIPTS:
        print(_SCRIPTS[operands[0]])
    else:
        raise Refused(HELP.partition("\n")[0])
    return 0


def _candidates(before: list[str], word: str) -> set[str]:
    if not before:
        return {*COMMANDS, "--help", "--version"}
    if before[0] not in COMMANDS or "--" in before:
        return set()
    command, verbs = (before[0],), _verbs(before[0])
    if verbs and len(before) == 1:
        return verbs
    text = _help(*command, *(before[1:2] if before[1:2] and before[1] in verbs else ()))
    flag, equals, _ = word.partition("=")
    if equals:
        return {f"{flag}={value}" for value in _values(flag, text)}
    if word.startswith("-"):
        return {"--help", *re.findall(r"(?<![\w-])--[a-z][a-z-]*", text.partition("\nexample")[0])}
    if before[-1] != "--sandbox" and (found := _values(before[-1], text)):
        return found
    if before == ["agent"] or before[-1] == "--agent":
        return set(profiles.names(folders.find(os.environ)))
    if tuple(before[:2]) in _TAKE_AN_EXTENSION:
        return set(shelf.names(folders.find(os.environ)))
    return set()


def _verbs(command: str) -> set[str]:
    if command == "completion":
        return set(_SCRIPTS)
    return set(getattr(importlib.import_module(f"goosepen.cli.{command}"), "SUBCOMMANDS", ()))


def _values(flag: str, text: str) -> set[str]:
    listed = re.search(rf"{re.escape(flag)} ([a-z]+(?:\|[a-z]+)+)", text)
    return set(_VALUES.get(flag) or (listed[1].split("|") if listed else ()))


def _help(command: str, *verb: str) -> str:
    if command == "goose":  # its help would start Goose
        return flags.policy_help()
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        importlib.import_module(f"goosepen.cli.{command}").main([*verb, "--help"])
    return text.getvalue()
