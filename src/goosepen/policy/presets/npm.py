"""The registries of npm, pnpm and Yarn, those for scopes included."""

import re
from collections.abc import Iterator

from goosepen.policy.presets.user import Registry, User
from goosepen.policy.tables import table_at, tables_in, texts_at

Settings = dict[str, tuple[str, str]]  # each key's value, and where it is set

_PREFIX = "npm_config_"


def registries(user: User) -> Iterator[Registry]:
    pnpm = (_npmrc(user, f"{user.config}/pnpm/{name}") for name in ("rc", "auth.ini"))
    for settings in (_of_npm(user), *pnpm, _of_yarn_1(user)):
        for key, (url, where) in settings.items():
            if key == "registry" or (key.startswith("@") and key.endswith(":registry")):
                yield Registry(_expanded(url, user), where, key == "registry")
    yield from _of_later_yarn(user)
    yield from _of_later_pnpm(user)


def in_force(user: User) -> dict[str, str]:
    """npm's own settings, with variables filled in."""
    return {key: _expanded(value, user) for key, (value, _) in _of_npm(user).items()}


def _of_npm(user: User) -> Settings:
    settings = {
        name.lower().removeprefix(_PREFIX): (value, name)
        for name, value in user.environment.items()
        if name.lower().startswith(_PREFIX) and value
    }

    def path(key: str) -> str:
        return _expanded(settings[key][0], user) if key in settings else ""

    settings = _npmrc(user, path("userconfig") or f"{user.home}/.npmrc") | settings
    prefix = path("prefix") or user.variable("PREFIX") or user.prefix_of("node")
    usual = [f"{prefix}/etc/npmrc", "/etc/npmrc"]  # distributions move it to the second
    for each in [path("globalconfig")] if "globalconfig" in settings else usual:
        settings = _npmrc(user, each) | settings
    return settings


def _npmrc(user: User, path: str) -> Settings:
    settings = {}
    for line in map(str.strip, user.text(path).split("\n")):
        if line.startswith("["):
            break  # npm takes no setting from a section
        key, _, value = map(_unquoted, line.partition("="))
        if value and not line.startswith(("#", ";")):
            settings[key] = (value, path)
    return settings


def _of_yarn_1(user: User) -> Settings:
    settings, path = {}, f"{user.home}/.yarnrc"
    for words in map(str.split, user.text(path).split("\n")):
        if len(words) > 1:
            settings[_unquoted(words[0])] = (_unquoted(words[1]), path)
    if url := user.variable("YARN_REGISTRY"):
        settings["registry"] = (url, "YARN_REGISTRY")
    return settings


def _of_later_yarn(user: User) -> Iterator[Registry]:
    variable, key, path = "YARN_NPM_REGISTRY_SERVER", "npmRegistryServer", "~/.yarnrc.yml"
    table = user.yaml(path)
    if url := user.variable(variable):
        yield Registry(url, variable, replaces=True)
    else:
        yield from (Registry(_expanded(url, user), path, True) for url in texts_at(table, key))
    for scope in tables_in(table, "npmScopes").values():
        yield from (Registry(_expanded(url, user), path) for url in texts_at(scope, key))


def _of_later_pnpm(user: User) -> Iterator[Registry]:
    table = user.yaml(path := f"{user.config}/pnpm/config.yaml")
    yield from (Registry(_expanded(url, user), path, True) for url in texts_at(table, "registry"))
    for scope in (scopes := table_at(table, "registries")):
        for url in texts_at(scopes, scope):
            yield Registry(_expanded(url, user), path, scope == "default")


def _unquoted(text: str) -> str:
    text = text.strip()
    if text[:1] in ("'", '"'):
        return text[1:].partition(text[0])[0]
    return text.partition(";")[0].partition("#")[0].strip()


def _expanded(text: str, user: User) -> str:
    """With `${NAME}`, `${NAME?}` and Yarn's `${NAME:-DEFAULT}` filled in."""
    if "${" not in text:
        return text
    pattern = r"\$\{(\w+)\??(?::?-([^}]*))?\}"
    return re.sub(pattern, lambda found: user.variable(found[1]) or found[2] or "", text)
