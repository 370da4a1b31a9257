"""Finds what a pen refused in the error messages of a command or a tool.

The kernel tells nobody but the program of a refused path, and watching every call would slow all
work down. But programs name the path in their messages. Each such path is then judged by the
policy, so text that only looks like a refusal gives nothing.
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from goosepen.backends import events
from goosepen.base.paths import follow
from goosepen.helpers.denials import Denials, offers
from goosepen.helpers.denials.denial import Denial
from goosepen.policy import allowed, model, verdict
from goosepen.policy.model import Policy
from goosepen.policy.sockets import is_socket

MOST = 5  # refusals of one command
_MOST_PATHS, _LONGEST_LINE = 60, 2000
_ERRORS = {
    errno.EROFS: r"read-only file system|EROFS|not write?able",
    errno.EBUSY: r"resource busy|EBUSY",
    errno.EACCES: r"permission denied|not permitted|access is denied|AccessDenied|EACCES|EPERM",
    errno.ENOENT: r"no such file|directory nonexistent|ENOENT|(?:file|path|directory) not found"
    r"|does(?: not|n't) exist",
}
_ERROR = re.compile("|".join(f"({words})" for words in _ERRORS.values()), re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_WRAPPED = re.compile(r""": ?\r?\n(?=['"]/)""")  # as a message that is fitted to 80 columns
_PATH = re.compile(
    r"""(?<!\w)['"`\u2018]([^'"`\u2019]+)['"`\u2019]          # in quotes
      | (?:^|:\ |\ )((?:/|~/|\.\./)[^:'"]*?)(?=:\ |\ \(|$)    # up to a colon, with its spaces
      | (?<![\w/.:])((?:/|~/|\.\./)[^\s:'",;)]+)
      | :\ ([\w.-][\w./-]*):\                                 # as a shell names a file""",
    re.VERBOSE,
)
_CHANGE_OF_FOLDER = re.compile(r"""(?:^|[;&|(\n]\s*)cd\s+(?:'([^']+)'|"([^"]+)"|([^\s;&|)]+))""")
_MAKES_A_FOLDER = re.compile(r"mkdir|makedirs|(create|make) (\w+ )?(directory|folder)", re.I)
_PATTERN = re.compile(r"/[^/*]*\*.*")
_REMOVES = re.compile(r"\b(remove|unlink|rmdir|rename|move)\b", re.I)
_ONLY_READS = re.compile(
    r"for reading|(cannot|can't) (access|stat|open|read|cd)|\b(stat|lstat|scandir|source|cd)\b"
    r"|^(cat|head|tail|grep|ls|wc|less|find|diff|du|file|rg|awk|sed):",
    re.I,
)


def mentions_an_error(text: str) -> bool:
    return _ERROR.search(text) is not None


def refused(
    text: str,
    policy: Policy,
    command: str = "",
    *,
    failed: bool = True,
    reads: bool = False,
    scratch: str = "",
) -> list[Denial]:
    """Unless the command has `failed`, only writes count: any search meets missing files.

    Where it is known that it `reads`, a file that is simply missing is not taken for a new one.
    `scratch` is how the path of the pen's scratch folder begins, of which the policy says nothing.
    """
    found: dict[str, Denial] = {}
    if not mentions_an_error(text):
        return []
    denials, folder = Denials(policy), _folder_of(command, policy)
    for line, error, word in islice(dict.fromkeys(_candidates(text)), _MOST_PATHS):
        with suppress(OSError, ValueError):  # such as a name that is too long
            path = absolute(word, folder, policy)
            if scratch and path.startswith(scratch):
                continue
            if error == errno.ENOENT and _ONLY_READS.search(line):
                path = _PATTERN.sub("", path) or "/"  # the shell could not list its folder
            denial = _judged(denials, line, error, path)
            if denial and reads and error == errno.ENOENT and denial.what != "read":
                continue
            if denial and (failed or (denial.what != "read" and error != errno.ENOENT)):
                found.setdefault(denial.subject, denial)
    return list(found.values())[-MOST:]


def absolute(word: str, folder: str, policy: Policy) -> str:
    for name in ("~", "$HOME", "${HOME}"):
        if word == name or word.startswith(f"{name}/"):
            return os.path.normpath(policy.folders.home + word[len(name) :])
    return os.path.normpath(os.path.join(folder, word))


def _folder_of(command: str, policy: Policy) -> str:
    folder = policy.folder
    for change in _CHANGE_OF_FOLDER.finditer(command):
        folder = absolute(change[change.lastindex or 0], folder, policy)
    return folder


def _candidates(text: str) -> Iterator[tuple[str, int, str]]:
    for line in reversed(_WRAPPED.sub(": ", _COLOUR.sub("", text)).splitlines()):
        if len(line) <= _LONGEST_LINE and (error := _ERROR.search(line)):
            number = list(_ERRORS)[(error.lastindex or 1) - 1]
            words = [found[found.lastindex or 0] for found in _PATH.finditer(line)]
            # A line may begin with the script that failed.
            for word in words[1:] if words[1:] and line.startswith(words[0]) else words:
                yield line, number, word


def _judged(denials: Denials, line: str, error: int, path: str) -> Denial | None:
    policy = denials.policy
    seen = verdict.on(path, policy)
    kind = model.kind_at(seen.path, policy.rules)
    if kind in (model.HIDE, model.COPY) and seen.rule and not is_socket(path):
        if why := offers.why_not_offered(allowed.READ, follow(path)[0], policy):
            # By the rule alone, so that a pen does not learn which hidden files exist.
            return Denial("read", "path", path, f"{seen.verdict} ({seen.origin}); {why}")
    writing = events.WRITE
    if _MAKES_A_FOLDER.search(line):
        writing = events.MAKE
    elif _REMOVES.search(line) and os.path.lexists(path):
        writing = events.REMOVE
    actions = [events.CONNECT] if is_socket(path) else []
    if not actions and error in (errno.ENOENT, errno.EACCES):
        actions.append(events.READ)
    if events.CONNECT not in actions and (error == errno.EROFS or not _ONLY_READS.search(line)):
        actions.append(writing)
    found = (denials.explain(events.Event(action, error, path)) for action in actions)
    return next(filter(None, found), None)
