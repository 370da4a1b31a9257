"""Cargo's source replacements and further registries."""

import os
from collections.abc import Iterator

from goosepen.policy.presets.user import Registry, User
from goosepen.policy.tables import tables_in, texts_at

_PUBLIC_SOURCE = "crates-io"


def registries(user: User) -> Iterator[Registry]:
    home = user.variable("CARGO_HOME") or f"{user.home}/.cargo"
    path = f"{home}/config" if os.path.isfile(f"{home}/config") else f"{home}/config.toml"
    table = user.toml(path)

    indexes = {
        f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_INDEX": Registry(url, path)
        for name, registry in tables_in(table, "registries").items()
        for url in texts_at(registry, "index")
    }
    for name, url in user.environment.items():
        if name.startswith("CARGO_REGISTRIES_") and name.endswith("_INDEX"):
            indexes[name] = Registry(url, name)
    yield from indexes.values()

    sources = tables_in(table, "source")
    replacements = {name: to for name, s in sources.items() for to in texts_at(s, "replace-with")}
    if _PUBLIC_SOURCE in replacements:  # by a source below, a registry above, or a folder
        yield Registry("", path, replaces=True)
    for name, source in sources.items():
        if name in replacements.values() and name not in replacements:  # the end of a chain
            urls = texts_at(source, "registry") + texts_at(source, "git")
            yield from (Registry(url, path) for url in urls)
