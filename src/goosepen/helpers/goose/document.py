"""Reading Goose's YAML and JSON files within bounds, quoting nothing from them."""

import io
import json
import re
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from goosepen.base import yaml
from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded

Table: TypeAlias = dict[str, Any]

MAX_BYTES = 256 * 1024  # fifty times a large config.yaml, and a few seconds of parsing
MAX_DEPTH = 32  # with aliases expanded, which the reader's own bound does not count
MAX_VALUES = 100_000  # with aliases expanded
_NULL = "tag:yaml.org,2002:null"
_NO_TEXT = re.compile(r"(?ai)true|false|[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?")
_ESCAPED = re.compile(r'[^ -~]|["\\{]')


class Document:
    """A YAML mapping. In `table` each scalar is None or its text, so `007` stays `007`."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data
        self._budget = MAX_VALUES
        self._root = self._compose()
        table = None if self._root is None else self._plain(self._root, 0)
        if not isinstance(table, dict | None):
            raise self._broken("expected lines of the form NAME: VALUE", self._root.start_mark)
        self.table: Table = table or {}

    def edited(self, unwanted: Callable[[tuple[str, ...]], bool], patch: Table) -> bytes:
        """The file with `patch` laid over it, less each entry whose path of keys is `unwanted`.

        A list's items are keyed by their numbers, as text. Comments go.
        """
        from ruamel.yaml.nodes import MappingNode, SequenceNode

        writer = yaml.reader()
        writer.width = MAX_BYTES
        new = yaml.reader().representer.represent_data

        def edit(node: Any, keys: tuple[str, ...], over: Any) -> Any:
            if not isinstance(over, dict) or (over and node.id == "scalar"):
                return new(over)
            if node.id == "sequence":
                items = ((str(number), item) for number, item in enumerate(node.value))
                return SequenceNode(
                    node.tag, [edit(v, (*keys, k), over.get(k, {})) for k, v in items]
                )
            if node.id == "scalar":
                return node
            had = {key.value for key, _ in node.value}
            kept = [
                (key, edit(value, (*keys, key.value), over.get(key.value, {})))
                for key, value in node.value
                if not unwanted((*keys, key.value))
            ]
            added = [(new(key), new(value)) for key, value in over.items() if key not in had]
            return MappingNode(node.tag, kept + added)

        text = io.StringIO()
        writer.serialize(edit(self._root, (), patch) if self.table else new(patch), text)
        return text.getvalue().encode()

    def on_one_line(self) -> str:
        """In a form that each parser reads alike, and in which a template engine finds no tag."""

        def written(node: Any) -> str:
            if node.id == "sequence":
                return f"[{', '.join(map(written, node.value))}]"
            if node.id == "mapping":
                return f"{{ {', '.join(f'{written(k)}: {written(v)}' for k, v in node.value)} }}"
            if node.tag == _NULL:
                return "null"
            if not node.style and _NO_TEXT.fullmatch(node.value):
                return str(node.value)
            return '"' + _ESCAPED.sub(lambda m: f"\\U{ord(m[0]):08x}", node.value) + '"'

        return written(self._root) if self.table else "{}"

    def _compose(self) -> Any:
        from ruamel.yaml.composer import MaxDepthExceededError
        from ruamel.yaml.error import YAMLError

        try:
            with warnings.catch_warnings(action="ignore"):  # they quote the file
                return yaml.reader().compose(decode(self.data))
        except UnicodeError:
            raise self._broken("not UTF-8 text") from None
        except MaxDepthExceededError:
            raise self._broken(f"nested more than {MAX_DEPTH} deep") from None
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            raise self._broken("not valid YAML", getattr(error, "problem_mark", None)) from None

    def _plain(self, node: Any, depth: int) -> Any:
        self._budget -= 1
        if depth > MAX_DEPTH:
            raise self._broken(f"nested more than {MAX_DEPTH} deep", node.start_mark)
        if self._budget < 0:
            raise self._broken(f"more than {MAX_VALUES:,} values once its aliases are expanded")
        if node.id == "scalar":
            return None if node.tag == _NULL else node.value
        if node.id == "sequence":
            return [self._plain(item, depth + 1) for item in node.value]
        table = {}
        for key, value in node.value:
            if key.id != "scalar" or key.tag == _NULL or key.value in table:
                raise self._broken("a name that is repeated or is not text", key.start_mark)
            table[key.value] = self._plain(value, depth + 1)
        return table

    def _broken(self, problem: str, mark: Any = None) -> Refused:
        line = "" if mark is None else f", line {mark.line + 1}"
        return Refused(f"{self.path}{line}: {problem}; correct the file or move it away")


def read(path: str) -> bytes | None:
    """The content of one of Goose's files; None if there is none."""
    try:
        return read_bounded(path, MAX_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None


def load(path: str) -> Document | None:
    data = read(path)
    return None if data is None else Document(path, data)


def json_table(data: str | bytes, origin: str) -> Table:
    try:
        table = json.loads(data)
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        raise Refused(f"{origin}: not a valid JSON object")
    return table


def table_at(table: Table, key: str) -> Table:
    """Like its two neighbours, takes a value of the wrong type as absent, as Goose does."""
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def list_at(table: Table, key: str) -> list[Any]:
    value = table.get(key)
    return value if isinstance(value, list) else []


def text_at(table: Table, key: str) -> str:
    value = table.get(key)
    return value if isinstance(value, str) else ""
