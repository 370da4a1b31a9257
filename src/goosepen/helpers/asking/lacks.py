"""What a failed tool call shows that its extension lacks, where the error names no refused path.

These are guesses from the error's words and the call's own arguments. A wrong one costs a question.
"""

import os
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from goosepen.base.paths import follow
from goosepen.helpers.asking import failures
from goosepen.policy import model
from goosepen.policy.model import Policy

_STRING = re.compile(r'"((?:[^"\\]|\\.){1,1000})"')
_PATH = re.compile(r"(?<![\w/:.])/[\w.@+/-]*\w")
_NO_FORK = re.compile(
    r"spawn(?:Sync)?\b.{0,300}\bEPERM|fork.{0,80}not permitted|\[Errno 1\] Operation not permitted"
    r"(?!: ')"
)
_NOT_LET_IN = re.compile(
    r"(?i)\b40[13]\b|unauthori[sz]ed|forbidden|authenticat|(?:invalid|bad|wrong).{0,20}(?:key|token)"
    r"|(?:key|token).{0,20}(?:invalid|not valid)"
)
_MOST_ARGUMENTS = 20


def unseen_files(arguments: str, error: str, policy: Policy) -> Iterator[str]:
    """The user's files that a call or its error names, and the pen lacks, as a program says it."""
    for text in (_STRING.findall(arguments) + _PATH.findall(error))[:_MOST_ARGUMENTS]:
        word = unquote(text.removeprefix("file://")) if text.startswith("file://") else text
        if ("/" in word or "." in word) and "\0" not in word:
            path = failures.absolute(word, policy.folder, policy)
            is_hidden = model.kind_at(follow(path)[0], policy.rules) == model.HIDE
            if is_hidden and os.path.exists(path):
                yield f"cannot read '{path}': no such file"


def could_not_start_a_program(error: str, policy: Policy) -> bool:
    return not policy.spawn and bool(_NO_FORK.search(error))


def secrets_that_did_not_arrive(error: str, policy: Policy, swapped: Collection[str]) -> list[str]:
    """A login has failed, and the gate has found no header to put these in."""
    names = dict.fromkeys(rule.name for rule in policy.secrets if rule.name not in swapped)
    return list(names) if _NOT_LET_IN.search(error) else []
