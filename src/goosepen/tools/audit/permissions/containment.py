"""Whether a manifest keeps a finding from doing harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from goosepen.policy.manifest import Manifest
from goosepen.tools.audit.checks import stores
from goosepen.tools.audit.findings import Finding
from goosepen.tools.audit.permissions.comparison import hosts_of, paths_of

_SSRF = 918
_SHOWN = 3


@dataclass(frozen=True)
class Containment:
    """With "partly", the harm stops at the manifest's rights, but some can be done in them."""

    verdict: Literal["yes", "partly", "no"]
    why: str


def contains(manifest: Manifest, finding: Finding) -> Containment:
    if manifest.url:
        return Containment("no", "it runs on another machine")
    if finding.right == "none":
        return Containment("no", "a pen does not decide this")
    if finding.right == "spawn" and not manifest.spawn:
        return Containment("yes", "it may not start programs")

    options = manifest.options
    readable, writable = paths_of(manifest, False), paths_of(manifest, True)
    network = [*hosts_of(manifest), *options.sockets]
    secrets = list(manifest.revealed)  # also in a file, /proc/self/environ
    if finding.rule == "credential-path":  # a store stays hidden in a wider grant
        named = [path for path in readable if stores.store_at(path)]
        if named:
            return Containment("no", f"it is granted {_listed(named)}")
        return Containment("yes", "credential stores are hidden from it")
    reach, nothing = {
        "write": (writable, "it may write no file of yours"),
        "read": (readable + secrets, "it may read no file of yours"),
        # A forged URL can also be a file: one.
        "network": (
            network + (readable + secrets if finding.cwe == _SSRF else []),
            "it has no network",
        ),
    }.get(finding.right, (readable + network + secrets, "it has no files, network or secrets"))
    if not reach:
        return Containment("yes", nothing)
    if wide := [path for path in reach if path in ("/", "~", "/home", "/Users")]:
        return Containment("no", f"it is granted all of {wide[0]}")
    return Containment("partly", f"it reaches only {_listed(reach)}")


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _SHOWN} more" if len(distinct) > _SHOWN else ""
    return ", ".join(distinct[:_SHOWN]) + more
