"""ssh's agent, and the parts of ~/.ssh that are public."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries
from goosepen.policy.folders import Folders, absolute
from goosepen.policy.model import COPY, READ, SOCKET, Rule
from goosepen.policy.rules import named
from goosepen.policy.sockets import Absent, is_socket

START = 'eval "$(ssh-agent)" && ssh-add'
MAX_BYTES = 4 * 1024 * 1024
MOST_INCLUDED = 64

# Which host, user and key are meant, and how the host is checked. The other settings may hold a
# password, as ProxyCommand and SetEnv do, or need what a pen lacks, as ControlPath does.
_KEPT = """
    host match hostname user port proxyjump identityfile identitiesonly identityagent
    certificatefile preferredauthentications hostkeyalias stricthostkeychecking addressfamily
    hostkeyalgorithms pubkeyacceptedalgorithms pubkeyacceptedkeytypes kexalgorithms ciphers macs
    connecttimeout serveraliveinterval serveralivecountmax"""
_LAST = "Host *\nUpdateHostKeys no\n"  # known_hosts is read-only
_PUBLIC_KEY = re.compile(rb"(^|\s)(ssh|ecdsa|sk)-\S+ AAAA")


def for_logins(origin: str, folders: Folders, environment: Mapping[str, str]) -> list[Rule]:
    agents, rules = [absolute(environment, "SSH_AUTH_SOCK") or ""], []
    for home in folders.homes:  # ssh takes the account's, whatever HOME says
        if not os.path.isdir(folder := f"{home}/.ssh"):
            continue
        settings = list(_settings(f"{folder}/config", home, []))
        text = "".join(f"{key} {value}\n" for key, value in settings) + _LAST
        rules.append(named(COPY, f"{folder}/config", origin).replace(content=os.fsencode(text)))
        files = [entry.path for entry in entries(folder) if entry.name.endswith(".pub")]
        files.append(f"{folder}/known_hosts")
        for key, value in settings:
            if key in ("identityfile", "certificatefile"):
                files.append(_path(value, home))
            elif key == "identityagent":
                agents.append(_path(value, home))
        rules += _public(files, origin)
    return _sockets(agents, origin) + rules


def for_signing(origin: str, environment: Mapping[str, str], files: Iterable[str]) -> list[Rule]:
    return _sockets([absolute(environment, "SSH_AUTH_SOCK") or ""], origin) + _public(files, origin)


def _sockets(paths: Iterable[str], origin: str) -> list[Rule]:
    if found := [named(SOCKET, path, origin) for path in paths if is_socket(path)]:
        return found
    raise Absent(f"{origin}: SSH_AUTH_SOCK names no running ssh-agent. First run: {START}")


def _public(paths: Iterable[str], origin: str) -> list[Rule]:
    """Judged by content. Given a private key that it cannot read, ssh uses the .pub beside it."""
    rules = []
    for path in dict.fromkeys(each + ending for each in paths for ending in ("", ".pub")):
        lines = (read_if_possible(path, MAX_BYTES) or b"").splitlines()
        lines = [line for line in lines if line.strip() and not line.startswith(b"#")]
        # One damaged line must not hide every known host.
        enough = any if path.endswith("/.ssh/known_hosts") else all
        if lines and enough(map(_PUBLIC_KEY.search, lines)):
            rules.append(named(READ, path, origin))
    return rules


def _settings(path: str, home: str, seen: list[str]) -> Iterator[tuple[str, str]]:
    """The kept keywords with their values. What a file includes comes in that line's place."""
    seen.append(path)
    block, skipping = ("host", "*"), False
    for line in os.fsdecode(read_if_possible(path, MAX_BYTES) or b"").splitlines():
        found = re.fullmatch(r"\s*(\w+)[\s=]+(.*?)(\s+#.*)?\s*", line)
        key, value = (found[1].lower(), found[2]) if found else ("", "")
        if key in ("host", "match"):
            block, skipping = (key, value), key == "match" and "exec" in value.lower()
        if skipping:
            continue
        if key == "include":
            for pattern in value.split():
                for each in sorted(glob.glob(_path(pattern, home))):
                    if each not in seen and len(seen) < MOST_INCLUDED:
                        yield from _settings(each, home, seen)
            yield block
        elif key in _KEPT.split():
            yield key, value


def _path(value: str, home: str) -> str:
    value = re.sub(r"^(~|%d|\$\{HOME\})/", lambda _: f"{home}/", value.strip('"'))
    return os.path.join(home, ".ssh", value)
