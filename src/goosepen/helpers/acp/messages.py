"""What becomes of each line. Lines from the agent are parsed, judged and written anew."""

import json
from typing import Any

MAX_LINE = 64 * 1024 * 1024
# What an agent may ask of an editor, by how the method's name starts.
_ALLOWED = (
    *("session/update", "session/request_permission", "session/elicitation", "elicitation/"),
    *("$/cancel_request", "_goose/"),
)
_LENT = ("fs", "terminal")  # the capabilities that lend the editor's rights
_METHOD_NOT_FOUND = -32601


def from_editor(line: bytes) -> bytes:
    """The line for the agent. Told that the editor lends nothing, it uses its own tools."""
    message = _parse(line) if b"clientCapabilities" in line else None
    if message is None or message.get("method") != "initialize":
        return line
    parameters = message.get("params")
    lent = parameters.get("clientCapabilities") if isinstance(parameters, dict) else None
    if isinstance(lent, dict):
        for name in _LENT:
            lent.pop(name, None)
    return _written(message)


def from_agent(line: bytes) -> tuple[bytes, bytes]:
    """What goes on to the editor, and what goes back to the agent."""
    message = _parse(line)
    if message is None:
        return b"", b""
    # Some readers match keys in any letter case.
    methods = [value for key, value in message.items() if key.casefold() == "method"]
    if all(isinstance(method, str) and method.startswith(_ALLOWED) for method in methods):
        return _written(message), b""
    if not isinstance(message.get("id"), str | int):
        return b"", b""
    error = {"code": _METHOD_NOT_FOUND, "message": "goosepen: a pen cannot ask that of the editor"}
    return b"", _written({"jsonrpc": "2.0", "id": message["id"], "error": error})


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line.decode())
        json.dumps(message, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def _written(message: dict[str, Any]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"
