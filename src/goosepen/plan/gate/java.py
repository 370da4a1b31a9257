"""Java trusts only a store of its own kind, so a pen's gets one that has the gate's authority."""

import os
import re
from collections.abc import Iterator, Sequence

from goosepen.helpers.gate import keystore
from goosepen.plan.gate import authorities
from goosepen.policy.model import Policy
from goosepen.policy.toolchains import find_program

_EVERY_JAVA, _BUILD_TOOLS = "JAVA_TOOL_OPTIONS", ("MAVEN_OPTS", "GRADLE_OPTS")
_STORE = "-Djavax.net.ssl.trustStore"
PASSWORD_OPTION = f"{_STORE}Password={keystore.PASSWORD}"  # which guards no secret
_NAMED_STORE = re.compile(re.escape(_STORE) + r"""=["']?(/[^\s"']+)""")


def stores(policy: Policy, *, for_the_gate: bool) -> tuple[str, ...]:
    """What the user's Java trusts. A company's authority is often there and nowhere else."""
    paths = filter(os.path.isfile, _stores(policy))
    if for_the_gate:
        paths = filter(lambda path: not authorities.can_be_changed(path, policy), paths)
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def variables(policy: Policy, so_far: dict[str, str], store: str) -> dict[str, str]:
    """Java announces the variable that every Java reads, so that is set only where it is needed."""
    names: Sequence[str] = _BUILD_TOOLS
    if any(rule.is_narrow and rule.preset in ("", "@maven") for rule in policy.hosts or ()):
        names = (*names, _EVERY_JAVA)
    options = f"{_STORE}={store} {_STORE}Type=JKS {PASSWORD_OPTION}"
    before = {**policy.environment, **so_far}
    return {name: f"{before.get(name, '')} {options}".lstrip() for name in names}


def _stores(policy: Policy) -> Iterator[str]:
    given = policy.given
    for name in (_EVERY_JAVA, "JDK_JAVA_OPTIONS", *_BUILD_TOOLS):
        yield from _NAMED_STORE.findall(given.get(name, ""))
    homes = [given["JAVA_HOME"]] if given.get("JAVA_HOME") else []
    if given.get("PATH") and (java := find_program("java", given, "")):
        homes.append(os.path.dirname(os.path.dirname(os.path.realpath(java))))
    for home in homes:
        for folder in ("lib", "jre/lib"):
            yield from (f"{home}/{folder}/security/{name}" for name in ("jssecacerts", "cacerts"))
