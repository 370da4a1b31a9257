"""A config file's bytes as plain data, whichever syntax it has."""

import re
import tomllib
from typing import Any, TypeAlias

from goosepen.base.errors import Refused
from goosepen.base.files import decode
from goosepen.helpers.goose.document import Document, table_at
from goosepen.plan.clients import jsonc

Table: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]


def load(data: bytes, syntax: str, path: str) -> Table:
    if syntax == "yaml":
        return Document(path, data).table
    try:
        text = decode(data)
    except UnicodeError:
        raise Refused(f"{path}: not UTF-8 text") from None
    return jsonc.load(text, path) if syntax == "json" else _toml(text, path)


def entry_at(table: Table, keys: Keys) -> Table:
    """Empty if there is none."""
    for key in keys:
        table = table_at(table, key)
    return table


def _toml(text: str, path: str) -> Table:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise Refused(f"{path}: nested too deeply") from None
    except ValueError as error:  # its message may quote the file
        line = re.search(r"at (line \d+)", str(error))
        raise Refused(f"{path}{f', {line[1]}' if line else ''}: not valid TOML") from None
