"""The manifests that come with goosepen, for the MCP reference servers. None applies unasked."""

import os

from goosepen.base.paths import entries
from goosepen.plan.extensions import commands, shelf
from goosepen.plan.supply import Wanted
from goosepen.policy.manifest import Manifest

_FOLDER = os.path.join(os.path.dirname(__file__), "shipped")


def shipped() -> dict[str, Manifest]:
    """By the server's usual name. Their versions are pinned when they are added."""
    files = sorted(entry.name for entry in entries(_FOLDER) if entry.name.endswith(shelf.SUFFIX))
    return {file.removesuffix(shelf.SUFFIX): shelf.read(f"{_FOLDER}/{file}")[0] for file in files}


def for_package(wanted: Wanted) -> tuple[str, Manifest] | None:
    for name, manifest in shipped().items():
        its = commands.package_of(manifest.command)
        if its and its.identity == wanted.identity:
            return name, manifest
    return None


def package_named(name: str) -> Wanted | None:
    manifest = shipped().get(name)
    return commands.package_of(manifest.command) if manifest else None
