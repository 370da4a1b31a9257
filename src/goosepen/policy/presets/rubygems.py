"""The sources of gem, and Bundler's mirrors."""

import os
from collections.abc import Iterator

from goosepen.policy.presets import public
from goosepen.policy.presets.user import Registry, User
from goosepen.policy.tables import texts_at

_MIRROR = "BUNDLE_MIRROR__"


def registries(user: User) -> Iterator[Registry]:
    own = f"{user.home}/.gemrc"
    own = own if os.path.exists(own) else f"{user.config}/gem/gemrc"
    sources: list[Registry] = []
    for path in ("/etc/gemrc", own, *user.variable("GEMRC").split(":")):
        urls = texts_at(user.yaml(path), ":sources")
        sources = [Registry(url, path, replaces=True) for url in urls] or sources
    yield from sources

    folder = user.variable("BUNDLE_USER_HOME") or f"{user.home}/.bundle"
    path = user.variable("BUNDLE_USER_CONFIG") or f"{folder}/config"
    table = user.yaml(path)
    settings = {str(key): (url, path) for key in table for url in texts_at(table, key)}
    settings |= {name: (url, "Bundler's variables") for name, url in user.environment.items()}
    for key, (url, where) in settings.items():
        if key.startswith(_MIRROR) and not key.endswith("FALLBACK_TIMEOUT"):
            # The rest of the key is a URL, a host or ALL, in capitals and with __ for each dot.
            of = key.removeprefix(_MIRROR).lower().replace("__", ".").split("://")[-1].strip("/")
            yield Registry(url, where, of == "all" or of in public.HOSTS["rubygems"])
