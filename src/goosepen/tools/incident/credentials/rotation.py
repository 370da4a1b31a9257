"""The ledger as a ranked list, without values."""

import hashlib
from collections.abc import Callable
from typing import Any

from goosepen.tools.incident.credentials import kinds, ledger
from goosepen.tools.incident.credentials.ledger import EXPOSURES, Credential
from goosepen.tools.incident.credentials.scanner import SHORTEST
from goosepen.tools.incident.scene import NOT_THEIRS, Scene

_SEARCHES = ("memory", "processes", "policy", "credentials", "working directory")


def make(scene: Scene) -> dict[str, Any]:
    mask, known = scene.ledger.masker(), list(scene.ledger.credentials.values())
    rotate = [_entry(each, mask) for each in known if each.places]
    rotate.sort(key=lambda e: (EXPOSURES.index(e["exposure"]), -len(e["seen"]), e["name"]))
    exposed = {name for each in known if each.places for name in each.names}
    sought = {name for each in known if len(each.value or b"") >= SHORTEST for name in each.names}
    allowed: dict[str, set[str]] = {}
    for secrets in scene.account.gated.values():
        for name, hosts in secrets.items():
            allowed.setdefault(name, set()).update(hosts)
    safe = [
        {
            "name": name,
            "allowed": sorted(allowed[name]),
            "used": sorted(scene.account.used.get(name, ())),
            "strayed": sorted(scene.account.strayed.get(name, ())),
            "sought": name in sought,
        }
        for name in sorted(allowed.keys() - exposed)
    ]
    return {"rotate": rotate, "never_exposed": safe, "doubts": _doubts(scene)}


def _entry(credential: Credential, mask: Callable[[str], str]) -> dict[str, Any]:
    name = ", ".join(credential.names)
    is_path = name.startswith("/")  # whose first folders say nothing of what it holds
    kind = kinds.kind_of(credential.value, name.rpartition("/.")[2] if is_path else name)
    if not name:  # it is known by its shape, so it is too long to guess from its hash
        name = f"{kind.what} {hashlib.sha256(credential.value or b'').hexdigest()[:8]}"
    places = credential.places
    seen = {how: [mask(place) for place in places[how]] for how in EXPOSURES if how in places}
    entry = {"name": mask(name), "kind": kind.what, "exposure": next(iter(seen))}
    return {**entry, "seen": seen, "revoke": kind.revoke}


def _doubts(scene: Scene) -> list[str]:
    doubts = sorted(scene.account.doubts)
    if short := [k for k in _SEARCHES if any(m["collector"] == k for m in _real_gaps(scene))]:
        doubts.append(f"not all could be searched ({', '.join(short)})")
    if scene.ledger.skimmed:
        doubts.append("some stretches had too many look-alikes of tokens to try them all")
    if scene.ledger.overflowed:
        doubts.append(f"there were over {ledger.MOST} credentials; rotate all that you have")
    return doubts


def _real_gaps(scene: Scene) -> list[dict[str, str]]:
    """What was left out on purpose was out of the suspect's sight, or is listed anyway."""
    deliberate = {*scene.off_limits.values(), NOT_THEIRS}
    return [each for each in scene.missing() if each["reason"] not in deliberate]
