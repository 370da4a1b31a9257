"""Giving a command line to the command's own reader of flags, and stopping it there."""

import re
import shlex
from unittest import mock

from goosepen import cli
from goosepen.cli import flags
from goosepen.cli.parser import Parser
from goosepen.monitor import session

_PLACEHOLDERS = {"METHOD": "auto", "IMAGE": "image", "PROFILE": "permissive-open"}
_ENDS = {"|", "||", "&&", ";", "<", ">", ">>", ")"}
_START = re.compile(r"(?:^ *(?:\$ )?|[|;&] +|\$\()(?=goosepen(?: |$))")


class Read(BaseException):
    """The flags that the command would have accepted."""

    def __init__(self, valued, switches):
        self.valued, self.switches = set(valued), set(switches) - {"--help"}


def read(words):
    """None if the line only printed help. Raises Refused, or fails, if it is not accepted."""
    by_hand, by_argparse = flags.read, Parser.read

    def reading(arguments, valued=(), switches=(), policy=True, **more):
        line = by_hand(arguments, valued=valued, switches=switches, policy=policy, **more)
        flags.options(line.values)
        if policy:
            raise Read({*valued, *flags.VALUE_FLAGS}, {*switches, *flags.SWITCHES})
        raise Read(valued, switches)

    def parsing(parser, arguments):
        flags.options(by_argparse(parser, arguments).policy)
        known = {a.option_strings[-1]: a.nargs for a in parser._actions if a.option_strings}
        switches = {flag for flag, count in known.items() if count == 0 or flag == "--sandbox"}
        raise Read(known.keys() - switches, switches)

    with (
        mock.patch.object(flags, "read", reading),
        mock.patch.object(Parser, "read", parsing),
        mock.patch.object(session, "run", _plan_here),
    ):
        try:
            assert cli._dispatch(words) == 0, words
        except Read as stopped:
            return stopped
    return None


def _plan_here(planning, **_):
    """In place of a session, whose planner would read the flags in another process."""
    planning("0" * 12)
    raise session.NoSession


def found_in(text):
    """The arguments of each `goosepen` command in some lines of shell, or in a synopsis."""
    for line in text.replace("\\\n", " ").splitlines():
        for start in _START.finditer(line):
            rest = re.sub(r"\[(--[^\]]*|[A-Z.]+)\]", r"\1", line[start.end() :])
            rest = re.sub("|".join(_PLACEHOLDERS), lambda m: _PLACEHOLDERS[m[0]], rest)
            lexer = shlex.shlex(rest, posix=True, punctuation_chars=True)
            lexer.whitespace_split, words = True, []
            for word in lexer:
                if word in _ENDS:
                    break
                words.append(word)
            yield words[1:]
