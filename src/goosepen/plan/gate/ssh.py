"""Settings for ssh, which reads no proxy variable and finds no ~/.ssh in a pen.

Under `linux` they come before the system's, and so overrule those. Otherwise they replace them.
"""

from __future__ import annotations

import binascii
import os
import sys

from goosepen.backends import choice, container
from goosepen.base.files import read_bounded, read_if_possible
from goosepen.base.paths import follow
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import CONTAINERS, COPY, READ, SHOWN, Policy, kind_at
from goosepen.policy.sockets import SSH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_SYSTEM_SETTINGS = "/etc/ssh/ssh_config"
_SSH_PORT = 22
_MAX_BYTES = 4 * 1024 * 1024
_SETTINGS = """\
Host * !localhost !127.* !::1
    ProxyCommand '{python}' -I -S {folder}/connect.py {port} '%h' %p
Host *
    GlobalKnownHostsFile {folder}/known_hosts /etc/ssh/ssh_known_hosts
    CheckHostIP no
    UpdateHostKeys no
"""


def settings(policy: Policy, folder: str, port: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """Files by path, and variables."""
    text = os.fsencode(_SETTINGS.format(python=_python(policy), folder=folder, port=port))
    readable = kind_at(follow(_SYSTEM_SETTINGS)[0], policy.rules) == READ
    system = read_if_possible(_SYSTEM_SETTINGS, _MAX_BYTES) if readable else None
    if system is None or policy.method in CONTAINERS:
        system = b""
    files = {f"{folder}/known_hosts": _known_hosts(policy)}
    if follow(_SYSTEM_SETTINGS)[0] == _SYSTEM_SETTINGS and os.path.isfile(_SYSTEM_SETTINGS):
        if readable and choice.choose(policy.method).mounts:
            return files | {_SYSTEM_SETTINGS: text + system}, {}
    command = policy.environment.get("GIT_SSH_COMMAND", "ssh")
    users = b"".join(rule.content for rule in policy.of_kind(COPY) if rule.purpose == SSH)
    files[f"{folder}/ssh_config"] = users + text
    return files, {"GIT_SSH_COMMAND": f"{command} -F {folder}/ssh_config"}


def _python(policy: Policy) -> str:
    if policy.method in CONTAINERS:
        return container.PYTHON
    for path in (follow(sys.executable)[0], follow("/usr/bin/python3")[0]):
        quotable = path.isprintable() and not any(c in path for c in "'%")
        if quotable and os.path.isfile(path) and kind_at(path, policy.rules) in SHOWN:
            return path
    return "python3"


def _known_hosts(policy: Policy) -> bytes:
    """The user's entries for granted hosts, under those names alone."""
    rules = [rule for rule in policy.hosts or () if rule.port is not None]
    try:
        path = f"{policy.given['HOME']}/.ssh/known_hosts"
        text = read_bounded(path, _MAX_BYTES).decode("ascii", "replace") if rules else ""
    except (KeyError, OSError):
        return b""
    lines = []
    for words in map(str.split, text.splitlines()):
        marker = [words.pop(0)] if words and words[0].startswith("@") else []
        if len(words) < 3 or words[0].startswith("#"):
            continue
        names = ["*"] if marker == ["@revoked"] else list(_granted(words[0], rules))
        if names:
            lines.append(" ".join([*marker, ",".join(names), *words[1:3]]) + "\n")
    return "".join(lines).encode("ascii", "replace")


def _granted(field: str, rules: Sequence[HostRule]) -> Iterator[str]:
    """The granted names that the first field of an entry stands for."""
    exact = [_entry_name(rule) for rule in rules if not rule.host.startswith("*")]
    if field.startswith("|1|"):
        yield from (name for name in exact if _is_hash_of(field, name))
        return
    patterns = field.lower().split(",")
    for name in dict.fromkeys([*exact, *(p for p in patterns if _is_granted(p, rules))]):
        matching = [pattern for pattern in patterns if _matches(name, pattern.removeprefix("!"))]
        if matching and not any(pattern.startswith("!") for pattern in matching):
            yield name


def _entry_name(rule: HostRule) -> str:
    return rule.host if rule.port == _SSH_PORT else f"[{rule.host}]:{rule.port}"


def _is_granted(name: str, rules: Sequence[HostRule]) -> bool:
    try:
        target = hosts.parse_target(name.replace("[", "").replace("]", ""), _SSH_PORT)
    except hosts.BadHost:
        return False
    return hosts.granting(target, rules) is not None


def _matches(name: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return name == pattern
    from fnmatch import fnmatchcase  # a closed pen's start would wait for `re`

    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _is_hash_of(field: str, name: str) -> bool:
    import hmac

    try:
        salt, digest = map(binascii.a2b_base64, field[3:].split("|"))
    except ValueError:
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest
