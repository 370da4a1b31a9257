"""The variables and files that lead a pen's programs to the gate."""

from __future__ import annotations

import os

from goosepen.base.files import read_bounded
from goosepen.helpers.gate.config import Secret
from goosepen.helpers.guard.interface import Authorities
from goosepen.plan.gate import authorities, standins
from goosepen.plan.gate.ports import LOOPBACK
from goosepen.policy.hosts import CLONE, join
from goosepen.policy.model import COPY, Policy, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

FOLDER = "/run/goosepen"

# all_proxy is not socks5h://, at the sight of which httpx and requests demand another package.
_PROXY = ("http_proxy", "https_proxy", "all_proxy")
# These outrank the above for one tool, and so does the same setting in that tool's own file.
_TOOL_PROXY = {
    ".npmrc": ("npm_config_proxy", "npm_config_https_proxy"),
    "pip.conf": ("PIP_PROXY",),
}
_OTHER_PROXY = ("cargo_http_proxy", "yarn_http_proxy", "yarn_https_proxy", "grpc_proxy")
_EXEMPT = ("no_proxy", "npm_config_noproxy", "no_grpc_proxy")
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"  # the pen's own servers, and granted ports
_MAX_SCRIPT = 64 * 1024


def authorities_in_pen(policy: Policy) -> Authorities:
    from goosepen.plan.gate import java

    files, stores = authorities.every_file(policy), java.stores(policy, for_the_gate=False)
    return Authorities(f"{FOLDER}/authorities.pem", f"{FOLDER}/authorities.jks", files, stores)


def prepared(
    policy: Policy, port: str, secrets: Sequence[Secret], trusted: Authorities | None
) -> Policy:
    ours = _proxy_variables(policy, f"http://{LOOPBACK}:{port}")
    files: dict[str, bytes] = {}
    if policy.hosts or policy.asks or policy.method != "linux":  # else it is seldom worth the time
        files, more = _for_those_that_ignore_variables(policy, port)
        ours |= more
    if policy.method == "landlock":  # it has the user's resolv.conf, and no datagram leaves it
        ours |= {"RES_OPTIONS": "use-vc", "LOCALDOMAIN": "."}
    if trusted:
        from goosepen.plan.gate import java

        files |= {trusted.bundle: b"", trusted.java_store: b""}
        ours |= dict.fromkeys(authorities.VARIABLES, trusted.bundle)
        ours |= java.variables(policy, ours, trusted.java_store)
    # Several programs read these names in any case, so no other spelling may stay.
    replaced = {name.lower() for name in ours} | {*_OTHER_PROXY, *_EXEMPT}
    kept = {name: text for name, text in policy.environment.items() if name.lower() not in replaced}
    environment = standins.put_in(kept, secrets) | ours
    environment |= _git_logins(environment, secrets)
    return policy.with_rules(
        Rule(COPY, path, "the gate", content=content) for path, content in files.items()
    ).replace(
        environment=environment,
        removed=tuple(name for name in policy.removed if name not in environment),
    )


def _git_logins(environment: Mapping[str, str], secrets: Sequence[Secret]) -> dict[str, str]:
    """git reads no token from a variable, so it gets a credential helper for each repository."""
    settings = []
    for secret in secrets:
        helper = "!grep -q ^username= || echo username=x-access-token; "
        helper += f"echo password={secret.stand_in.decode()} #"
        for rule in (each for each in secret.hosts if each.branches or CLONE in each.access):
            path = rule.path.partition("/*")[0].removesuffix(".git")
            for end in (path, f"{path}.git") if path else ("",):
                key = f"credential.https://{join(rule.host, rule.port)}{end}.helper"
                settings += [(key, ""), (key, helper)]  # an empty one sets the user's own aside
    if not (settings and (count := environment.get("GIT_CONFIG_COUNT") or "0").isdecimal()):
        return {}
    variables = {"GIT_CONFIG_COUNT": str(int(count) + len(settings))}
    for number, (key, value) in enumerate(settings, int(count)):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _for_those_that_ignore_variables(
    policy: Policy, port: str
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Files by path, and variables. By the proxy, these programs are told why they are refused."""
    from goosepen.plan.gate import ssh

    files, variables = ssh.settings(policy, FOLDER, port)
    files |= {f"{FOLDER}/{name}": _script(name) for name in ("fetch.cjs", "connect.py")}
    options = policy.environment.get("NODE_OPTIONS", "")
    java = (f"-D{s}.proxyHost={LOOPBACK} -D{s}.proxyPort={port}" for s in ("http", "https"))
    return files, variables | {
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": f"--require {FOLDER}/fetch.cjs {options}".strip(),
        "MAVEN_OPTS": " ".join([policy.environment.get("MAVEN_OPTS", ""), *java]).strip(),
    }


def _proxy_variables(policy: Policy, url: str) -> dict[str, str]:
    variables = dict.fromkeys(_PROXY, url) | {"no_proxy": _DIRECT}
    variables |= {name.upper(): value for name, value in variables.items()}
    given = {name.lower() for name in policy.environment}
    copies = [rule for rule in policy.of_kind(COPY) if b"proxy=" in rule.content]
    for file, names in _TOOL_PROXY.items():
        in_file = any(rule.path.endswith(file) for rule in copies)
        if in_file or any(name.lower() in given for name in names):
            variables |= dict.fromkeys(names, url)
    return variables


def _script(name: str) -> bytes:
    return read_bounded(os.path.join(os.path.dirname(__file__), "inside", name), _MAX_SCRIPT)
