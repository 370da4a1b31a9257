"""The headers that repeat parts of a request, as revision 2026-07-28 requires. No I/O."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from goosepen.helpers.broker.remote import bounds

Message = dict[str, Any]
Path = tuple[str, ...]

VERSION = "MCP-Protocol-Version"
MISMATCH = -32020  # the server's error when the headers and the body disagree
_MARK = "x-mcp-header"
_NAMED_BY = {
    **dict.fromkeys(("tools/call", "prompts/get"), "name"),
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
    "resources/read": "uri",
}
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_PLAIN = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_PRIMITIVE = ("string", "integer", "boolean")
_NO_SCHEMAS = ("const", "default", "enum", "examples")  # keywords whose values are data
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def version_of(message: Message) -> str | None:
    """Only a request of the newer era carries one."""
    version = at(message, "params", "_meta", "io.modelcontextprotocol/protocolVersion")
    return version if isinstance(version, str) else None


def encoded(value: str | float) -> str:
    if not isinstance(value, str):
        whole = isinstance(value, float) and value.is_integer()
        return str(int(value) if whole else value).lower()
    if _PLAIN.fullmatch(value) and not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


class Mirror:
    def __init__(self) -> None:
        self._marked: dict[str, dict[str, Path]] = {}  # by tool, then by header

    def headers(self, message: Message, version: str) -> dict[str, str]:
        method = message.get("method")
        name = at(message, "params", _NAMED_BY[method]) if method in _NAMED_BY else None
        values = {VERSION: version, "Mcp-Method": method, "Mcp-Name": name}
        if method == "tools/call" and isinstance(name, str):
            for header, path in self._marked.get(name, {}).items():
                values[f"Mcp-Param-{header}"] = at(message, "params", "arguments", *path)
        return {k: encoded(v) for k, v in values.items() if isinstance(v, str | int | float)}

    def learn(self, answer: Message) -> list[str]:
        """Read a page of tools, and take out those whose marks are invalid. Says which, and why."""
        tools, kept, complaints = at(answer, "result", "tools"), [], []
        for tool in tools if isinstance(tools, list) else ():
            name = str(at(tool, "name"))
            try:
                marked = _marked(at(tool, "inputSchema"))
            except ValueError as error:
                complaints.append(f"left out the tool {name[:80]}: an {_MARK} {error}")
                continue
            kept.append(tool)
            if not marked:
                self._marked.pop(name, None)
            elif name in self._marked or len(self._marked) < bounds.REMEMBERED:
                self._marked[name] = marked
        if complaints:
            answer["result"]["tools"] = kept
        return complaints


def _marked(schema: Any) -> dict[str, Path]:
    found: dict[str, Path] = {}
    seen = set()
    for part, path in _parts(schema):
        if _MARK not in part:
            continue
        header, kinds = part[_MARK], part.get("type")
        kinds = [kind for kind in kinds if kind != "null"] if isinstance(kinds, list) else [kinds]
        if not (isinstance(header, str) and _TOKEN.fullmatch(header)):
            raise ValueError("is not the name of a header")
        if header.lower() in seen:
            raise ValueError("is used twice")
        if not path:
            raise ValueError("is not on a plain property")
        if not (kinds and all(kind in _PRIMITIVE for kind in kinds)):
            raise ValueError("is not on a string, an integer or a boolean")
        seen.add(header.lower())
        found[header] = path
    return found


def _parts(schema: Any) -> Iterator[tuple[Message, Path | None]]:
    """Each schema in `schema`, with its path if only `properties` lead to it."""
    left: list[tuple[Any, Path | None]] = [(schema, ())]
    while left:
        part, path = left.pop()
        if isinstance(part, list):
            left += [(each, None) for each in part]
        elif isinstance(part, dict):
            yield part, path
            for keyword, value in part.items():
                if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                    above = path if keyword == "properties" else None
                    left += [(v, None if above is None else (*above, k)) for k, v in value.items()]
                elif keyword not in _NO_SCHEMAS:
                    left.append((value, None))
