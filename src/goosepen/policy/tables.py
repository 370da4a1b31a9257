"""Values in a parsed settings file. One of the wrong type is taken as absent."""

from typing import Any, TypeAlias

Table: TypeAlias = dict[str, Any]


def table_at(table: Table, key: str) -> Table:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def tables_in(table: Table, key: str) -> dict[str, Table]:
    return {name: each for name, each in table_at(table, key).items() if isinstance(each, dict)}


def texts_at(table: Table, key: str) -> list[str]:
    """A text, or those in a list."""
    value = table.get(key)
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str) and each]
