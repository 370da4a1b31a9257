"""The arguments of every command but `run`, `goose` and `ext run`, read with `argparse`.

A command's help is one text, in which `{flags}` marks the place for the flags that it declares.
Words that are not flags become the list `operands`, and each command says what it wants of them.
Policy flags are gathered in `policy`, for `flags.options`. Every error is a `Refused`.
"""

import argparse
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from goosepen.base.errors import Refused
from goosepen.cli import flags

_REWORDED = {
    r"argument (\S+): expected one argument": r"\1 needs a value",
    r"argument (\S+): ignored explicit argument .*": r"\1 takes no value",  # it may be a secret
}


class _PolicyFlag(argparse.Action):
    def __call__(
        self, _: object, found: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        found.policy.setdefault(flag, []).append(value or "")


class Parser(argparse.ArgumentParser):
    def __init__(self, text: str, *, command_follows: bool = False) -> None:
        """With `command_follows`, the first operand ends the flags."""
        before, _, after = text.partition("{flags}")
        super().__init__(
            usage=argparse.SUPPRESS,
            description=before,
            epilog=after.strip(),
            formatter_class=partial(
                argparse.RawDescriptionHelpFormatter, max_help_position=30, width=100
            ),
            allow_abbrev=False,
        )
        if command_follows:
            self.add_argument("operands", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    def add_switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)

    def add_repeated(self, flag: str, metavar: str, help: str) -> None:
        self.add_argument(flag, action="append", default=[], metavar=metavar, help=help)

    def add_choice(self, flag: str, choices: Iterable[str], default: str | None, help: str) -> None:
        *others, last = words = list(choices)

        def choice(text: str) -> str:
            if text.lower() not in words:
                raise Refused(f"{flag} takes {', '.join(others)} or {last}, not {text!r}")
            return text.lower()

        self.add_argument(flag, type=choice, default=default, metavar="|".join(words), help=help)

    def add_policy_flag(self, usage: str, help: str = argparse.SUPPRESS) -> None:
        flag, _, metavar = usage.partition(" ")
        count = 0 if flag in flags.SWITCHES - {"--sandbox"} else None
        self.add_argument(flag, action=_PolicyFlag, nargs=count, metavar=metavar, help=help)

    def add_policy_flags(self) -> None:
        """All of them, with the help that `goosepen run` gives."""
        for flag in flags.VALUE_FLAGS | flags.SWITCHES:
            self.add_policy_flag(flag)
        self.epilog = f"{flags.policy_help()}\n\n{self.epilog}"

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """`--` is dealt with here, since each version of argparse has its own way with it."""
        end = words.index("--") if "--" in words else len(words)
        # The value of --sandbox comes only after an equals sign, which argparse cannot express.
        spelled = [f"{word}=true" if word == "--sandbox" else word for word in words[:end]]
        found, rest = self.parse_known_args(spelled, argparse.Namespace(policy={}, operands=[]))
        for word in rest:
            if word.startswith("-") and word != "-":
                raise Refused(flags.unknown(word.partition("=")[0], self.flags()))
        command_began = bool(found.operands) and end == len(words)
        if found.operands:
            found.operands = [*words[end - len(found.operands) :]]
        else:
            found.operands = [*rest, *words[end + 1 :]]
        flags.check_method(found.policy, found.operands, words, command_began=command_began)
        return found

    def flags(self) -> list[str]:
        return [action.option_strings[-1] for action in self._actions if action.option_strings]

    def error(self, message: str) -> NoReturn:
        for pattern, words in _REWORDED.items():
            message = re.sub(pattern, words, message)
        raise Refused(message)
