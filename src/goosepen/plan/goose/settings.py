"""Goose's settings, merged from its config files and the environment as Goose merges them."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping

from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Table, list_at, table_at, text_at
from goosepen.plan.goose.providers import SECRETS

SYSTEM_FILE = "/etc/goose/config.yaml"
PROVIDER_SECRETS = frozenset(name for names in SECRETS.values() for name in names)


def files(config_folder: str, environment: Mapping[str, str]) -> list[str]:
    """The config files, weakest first. The user's own is last."""
    more = environment.get("GOOSE_ADDITIONAL_CONFIG_FILES", "").split(":")
    return [SYSTEM_FILE, *filter(None, more), f"{config_folder}/config.yaml"]


class Settings:
    def __init__(self, layers: Iterable[Table], environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._table: Table = {}
        self.extensions: dict[str, Table] = {}
        for layer in layers:
            self._table |= layer
            extensions = table_at(layer, "extensions")
            for key in extensions:
                self.extensions.setdefault(key, {}).update(table_at(extensions, key))
        if "EXTENSIONS" in environment:
            extensions = document.json_table(environment["EXTENSIONS"], "EXTENSIONS")
            self.extensions = {key: table_at(extensions, key) for key in extensions}

    def get(self, name: str) -> str:
        return self._environment.get(name.upper(), text_at(self._table, name))

    def get_list(self, name: str) -> list[str]:
        table = self._table
        if name in self._environment:
            table = document.json_table(f'{{"{name}": {self._environment[name] or "[]"}}}', name)
        return [item for item in list_at(table, name) if isinstance(item, str)]

    def get_table(self, name: str) -> Table:
        if name in self._environment:
            return document.json_table(self._environment[name], name)
        return table_at(self._table, name.lower())

    def is_variable(self, name: str) -> bool:
        return name in self._environment

    def with_variables(self, variables: Mapping[str, str]) -> Settings:
        layer = {**self._table, "extensions": self.extensions}
        return Settings([layer], {**self._environment, **variables})

    @property
    def provider(self) -> str:
        chosen = self._environment.get("GOOSE_PROVIDER")
        return chosen or self.get("active_provider") or self.get("GOOSE_PROVIDER")

    @property
    def search_paths(self) -> tuple[str, ...]:
        """Where Goose looks for an extension's program before PATH, less any relative folder."""
        usual = ["~/.local/bin", "/usr/local/bin"]
        if sys.platform == "darwin":
            usual += ["/opt/homebrew/bin", "/opt/local/bin"]
        listed = (*self.get_list("GOOSE_SEARCH_PATHS"), *usual, "~/.npm-global/bin")
        home = self._environment.get("HOME", "~")
        paths = (home + path[1:] if path.startswith("~/") else path for path in listed)
        return tuple(path for path in paths if path.startswith("/") and not {":", "\0"} & {*path})

    @property
    def uses_keyring(self) -> bool:
        switch = "GOOSE_DISABLE_KEYRING"
        return switch not in self._environment and self.get(switch).lower() not in ("1", "true")

    @property
    def enabled(self) -> dict[str, Table]:
        return {
            key: extension
            for key, extension in self.extensions.items()
            if extension.get("enabled") in (True, "true", "True", "TRUE")
        }


def secrets_of(extension: Table) -> list[str]:
    """The names that Goose looks up among its secrets when it starts an extension."""
    given = table_at(extension, "envs") | table_at(extension, "env")
    names = [*list_at(extension, "env_keys"), extension.get("client_secret_key")]
    return [name for name in names if isinstance(name, str) and name not in given]
