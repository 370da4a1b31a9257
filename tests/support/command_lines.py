"""Giving a command line to the command's own reader of flags, and stopping it there."""

import re
import shlex
from unittest import mock

from goosepen import cli
from goosepen.cli import flags
from goosepen.monitor import session

_PLACEHOLDERS = {"METHOD": "auto", "IMAGE": "image", "PROFILE": "permissive-open"}
_ENDS = {"|", "||", "&&", ";", "<", ">", ">>", ")"}
_START = re.compile(r"(?:^ *(?:\$ )?|[|;&] +|\$\()(?=goosepen(?: |$))")


class Read(BaseException):
    """What the command asked `flags.read` to accept."""

    def __init__(self, valued=(), switches=(), policy=True, command_follows=False):
        self.valued = {*valued, *(flags.VALUE_FLAGS if policy else ())}
        self.switches = {*switches, *(["--sandbox"] if policy else ())}


def read(words):
    """None if the line only printed help. Raises Refused, or fails, if it is not accepted."""
    real = flags.read

    def reading(arguments, **accepted):
        line = real(arguments, **accepted)
        values = dict(line.values)
        if words[:2] == ["ext", "add"]:  # which alone takes a secret with no host
            values["--secret"] = [text for text in values.get("--secret", ()) if "@" in text]
        flags.options(line.replace(values=values))
        raise Read(**accepted)

    with mock.patch.object(flags, "read", reading), mock.patch.object(session, "run", _plan_here):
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
