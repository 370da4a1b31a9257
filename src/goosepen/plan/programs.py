"""What common programs need in order to work in a pen, and a reason where one cannot.

In a user namespace only the user's own ids exist. Root's files show as nobody's, which ssh takes
for tampering, and root cannot give a file away, which tar takes for a failure.
"""

from __future__ import annotations

import os

from goosepen.backends import temporary
from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries, follow, parent
from goosepen.policy.folders import account
from goosepen.policy.model import COPY, READ, Policy, Rule, kind_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


_SSH_SETTINGS, _ACCOUNTS = "/etc/ssh/ssh_config", "/etc/passwd"
_PING_GROUPS = "/proc/sys/net/ipv4/ping_group_range"
_MAX_BYTES, _MAX_INCLUDED = 1 << 20, 64
_PING = ("ping", "ping4", "ping6")
_PRIVILEGED = ("sudo", "su", "doas", "pkexec", "crontab")


def accommodate(policy: Policy) -> Policy:
    """`policy.method` is the one that was chosen."""
    variables, rules = {}, []
    if policy.method == "linux":
        variables = temporary.lead_to("/tmp", policy.environment)
        rules = _account(policy) + _ssh_settings(policy)
    if os.geteuid() == 0 and policy.method != "seatbelt" and "PATH" in policy.environment:
        options = policy.environment.get("TAR_OPTIONS", "")
        variables["TAR_OPTIONS"] = f"--no-same-owner {options}".strip()
    if policy.spawn:  # else it starts none of those programs
        policy = policy.replace(environment={**policy.environment, **variables})
    return policy.with_rules(rules)


def why_it_will_fail(policy: Policy, command: Sequence[str]) -> str | None:
    """For a command, or the first one of a shell's script, whose own message would mislead."""
    is_script = len(command) > 2 and command[0].endswith("sh") and command[1] in ("-c", "-lc")
    words = command[2].split() if is_script else command
    program = os.path.basename(words[0]) if words else ""
    if program in _PRIVILEGED:
        return f"{program} needs privileges, which nothing in a pen can gain; run it outside"
    return _why_not_ping(policy) if program in _PING else None


def _why_not_ping(policy: Policy) -> str | None:
    if not policy.shares_network:
        reach = "only the pen's own loopback" if policy.method == "linux" else "nothing"
        if policy.hosts or policy.any_host:
            return f"ping reaches {reach}, since the gate carries only TCP; try curl"
        return f"ping reaches {reach}, since this pen's network is closed"
    allowed = (read_if_possible(_PING_GROUPS, 256) or b"").split()
    if len(allowed) != 2:
        return None
    low, high = map(int, allowed)
    if any(low <= group <= high for group in (os.getegid(), *os.getgroups())):
        return None
    return (
        "the network is open, but this machine allows ping only with a privilege that no pen has. "
        'Try curl, or `sudo sysctl net.ipv4.ping_group_range="0 2147483647"`'
    )


def _account(policy: Policy) -> list[Rule]:
    """A pen cannot ask sssd or systemd-homed who the user is, and ssh needs to know."""
    uid = os.geteuid()
    known = read_if_possible(_ACCOUNTS, _MAX_BYTES)
    if known is None or any(line.split(b":")[2:3] == [b"%d" % uid] for line in known.split(b"\n")):
        return []
    if (user := account()) is None:
        return []
    fields = (user.pw_name, "x", uid, user.pw_gid, user.pw_gecos, user.pw_dir, user.pw_shell)
    content = os.fsencode(":".join(map(str, fields))) + b"\n" + known
    path = follow(_ACCOUNTS)[0]
    if kind_at(path, policy.rules) != READ:
        return []
    return [Rule(COPY, path, "your account, from the name service", content=content)]


def _ssh_settings(policy: Policy) -> list[Rule]:
    """ssh insists that what its settings include is root's or the user's, as a copy is.

    Only a file that passes that test outside is copied.
    """
    if os.geteuid() == 0:
        return []
    copies: dict[str, Rule] = {}
    waiting = _included(read_if_possible(_SSH_SETTINGS, _MAX_BYTES) or b"")
    while waiting and len(copies) < _MAX_INCLUDED:
        path = follow(waiting.pop())[0]
        if path in copies or kind_at(path, policy.rules) != READ:
            continue
        try:
            info = os.stat(path)
        except OSError:
            continue
        content = read_if_possible(path, _MAX_BYTES)
        if content is not None and info.st_uid == 0 and not info.st_mode & 0o022:
            copies[path] = Rule(COPY, path, "ssh's settings", content=content)
            waiting += _included(content)
    return list(copies.values())


def _included(settings: bytes) -> list[str]:
    paths = []
    for line in os.fsdecode(settings).splitlines():
        keyword, *patterns = line.replace("=", " ", 1).split() or [""]
        for pattern in patterns if keyword.lower() == "include" else ():
            paths += _matching(os.path.join(parent(_SSH_SETTINGS), pattern.strip("\"'")))
    return paths


def _matching(pattern: str) -> list[str]:
    """The usual `folder/*.conf` is matched here, since `glob` is slow to import."""
    start, star, end = pattern.partition("*")
    if "/" in end or any(sign in start + end for sign in "*?["):
        import glob

        return glob.glob(pattern)
    if not star:
        return [pattern]
    listed = (entry.path for entry in entries(parent(start)))
    return [path for path in listed if path.startswith(start) and path.endswith(end)]
