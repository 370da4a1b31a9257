"""The indexes of pip and uv."""

import configparser
import os
from collections.abc import Iterator

from goosepen.policy.presets.user import Registry, User
from goosepen.policy.tables import Table, table_at, texts_at

_MAIN, _FURTHER = "index-url", ("extra-index-url", "find-links")
_PIP_COMMANDS = ("install", "download", "wheel")


def registries(user: User) -> Iterator[Registry]:
    yield from _of_pip(user)
    found = [*_uv_variables(user)]
    for path in _uv_files(user):
        found += _uv_settings(user.toml(path), path)
    yield from [registry for registry in found if registry.replaces][:1]
    yield from (registry for registry in found if not registry.replaces)


def _of_pip(user: User) -> Iterator[Registry]:
    settings: dict[tuple[str, str], tuple[str, str]] = {}  # by section and key
    for path in _pip_files(user):
        settings |= {place: (value, path) for place, value in _pip_settings(user, path)}
    for key in (_MAIN, *_FURTHER):
        variable = f"PIP_{key.upper().replace('-', '_')}"
        for command in _PIP_COMMANDS:
            stored = [settings.get((section, key), ("", "")) for section in (command, "global")]
            for value, where in [(user.variable(variable), variable), *stored]:
                if urls := value.split():
                    urls = urls[:1] if key == _MAIN else urls
                    yield from (Registry(url, where, key == _MAIN) for url in urls)
                    break


def _pip_files(user: User) -> list[str]:
    """Weakest first."""
    named = user.variable("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    system = [*(f"{folder}/pip/pip.conf" for folder in user.system_configs()), "/etc/pip.conf"]
    own = [f"{user.home}/.pip/pip.conf", f"{user.config}/pip/pip.conf"]
    return [*system, *([named] if os.path.exists(named) else own)]


def _pip_settings(user: User, path: str) -> Iterator[tuple[tuple[str, str], str]]:
    if not (text := user.text(path)):
        return
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        raise user.broken(path, "a valid INI file") from None
    for section in parser.sections():
        for key, value in parser.items(section):
            yield (section, key.replace("_", "-").removeprefix("--")), value


def _uv_variables(user: User) -> Iterator[Registry]:
    mains = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
    for name in (*mains, "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
        for word in user.variable(name).split("," if name == "UV_FIND_LINKS" else None):
            label, _, url = word.partition("=")  # an index may be given as NAME=URL
            label, url = ("", word) if ":" in label else (label, url)
            yield Registry(url, name, name in mains, label)


def _uv_files(user: User) -> list[str]:
    """Strongest first."""
    if named := user.variable("UV_CONFIG_FILE"):
        return [named]
    if user.variable("UV_NO_CONFIG").lower() in ("1", "true", "yes", "on"):
        return []
    system = [f"{folder}/uv/uv.toml" for folder in (*user.system_configs(), "/etc")]
    return [f"{user.config}/uv/uv.toml", *[path for path in system if os.path.isfile(path)][:1]]


def _uv_settings(table: Table, path: str) -> Iterator[Registry]:
    indexes = table.get("index")
    for index in indexes if isinstance(indexes, list) else ():
        for url in texts_at(index, "url") if isinstance(index, dict) else ():
            yield Registry(url, path, index.get("default") is True, str(index.get("name", "")))
    for part in (table_at(table, "pip"), table):
        for key in (_MAIN, *_FURTHER):
            yield from (Registry(url, path, key == _MAIN) for url in texts_at(part, key))
