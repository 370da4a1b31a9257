"""The user's own variables and settings files. No error quotes them: they hold logins."""

import os
import tomllib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goosepen.base import yaml
from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded
from goosepen.base.paths import follow, parent, within
from goosepen.policy.folders import Folders
from goosepen.policy.tables import Table
from goosepen.policy.toolchains import find_program

MAX_BYTES = 256 * 1024


@dataclass(frozen=True)
class Registry:
    url: str  # a path or an empty text leads to no host
    where: str  # the variable or file that names it
    replaces: bool = False  # it is asked in place of the public registry, not beside it
    name: str = ""  # uv finds an index's login by this


class User:
    def __init__(
        self, folders: Folders, environment: Mapping[str, str], writable: Sequence[str], origin: str
    ) -> None:
        self.home, self.config, self.environment = folders.home, folders.config, environment
        self._writable, self._origin = writable, origin
        self.ignored: list[str] = []

    def variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    def system_configs(self) -> list[str]:
        return (self.variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")

    def prefix_of(self, program: str) -> str:
        """The folder above the `bin` that really holds a program; empty if there is none."""
        path = find_program(program, self.environment, "/")
        return parent(parent(follow(path)[0])) if path else ""

    def text(self, path: str) -> str:
        """Empty for a file that the tool would not find, or that is not the user's word."""
        path = self.home + path[1:] if path.startswith("~/") else path
        if not (path.startswith("/") and os.path.isfile(path)):  # a relative one is the project's
            return ""
        real, links = follow(path)
        if any(within(place, top) for place in (real, *links) for top in self._writable):
            self.ignored.append(path)
            return ""
        try:
            return decode(read_bounded(real, MAX_BYTES)).replace("\r\n", "\n").replace("\r", "\n")
        except PermissionError:
            return ""
        except OSError as error:
            raise self.refusal(f"cannot read {reason(error)}") from None
        except UnicodeError:
            raise self.broken(path, "UTF-8 text") from None

    def toml(self, path: str) -> Table:
        if not (text := self.text(path)):
            return {}
        try:
            return tomllib.loads(text)
        except (ValueError, RecursionError):
            raise self.broken(path, "valid TOML") from None

    def yaml(self, path: str) -> Table:
        """Every scalar is text."""
        if not (text := self.text(path)):
            return {}
        from ruamel.yaml.error import YAMLError

        try:
            with warnings.catch_warnings(action="ignore"):  # they quote the file
                table = yaml.reader("base").load(text)
        except (YAMLError, ValueError, AssertionError):
            raise self.broken(path, "valid YAML") from None
        return table if isinstance(table, dict) else {}

    def broken(self, path: str, wanted: str) -> Refused:
        return self.refusal(f"{path} is not {wanted}")

    def refusal(self, problem: str) -> Refused:
        return Refused(f"{self._origin}: {problem}. Correct that, or name the hosts yourself")
