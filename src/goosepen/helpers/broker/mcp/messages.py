"""JSON-RPC as MCP uses it. A message is built anew from the members that were checked."""

from typing import Any, TypeGuard

from goosepen.helpers.broker import limits
from goosepen.helpers.broker.spelling import Words

Json = dict[str, Any]

Id = int | str

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
REFUSED, UNANSWERED = -31000, -31001  # goosepen's own, outside the range that JSON-RPC keeps
META = "io.modelcontextprotocol/"

_MEMBERS = Words("jsonrpc", "id", "method", "params", "result", "error")
_EXACT_INTEGERS = 2**53  # JavaScript rounds the rest, and would answer to another id


class Invalid(Exception):
    """A message that breaks the protocol. Says how, and never quotes it."""


class Blocked(Exception):
    """A proper message that is not passed on. Says which rule, and how to allow it."""

    def __init__(self, what: str, reason: str, code: int = REFUSED) -> None:
        super().__init__(f"refused {what}: {reason}")
        self.what, self.reason, self.code = what, reason, code


def is_id(value: object) -> TypeGuard[Id]:
    if type(value) is int:
        return -_EXACT_INTEGERS < value < _EXACT_INTEGERS
    return type(value) is str and len(value) <= limits.ID_CHARACTERS


def checked(value: object) -> Json:
    """A request, a notification or a reply. Only a reply that is an error may have no id."""
    if not isinstance(value, dict) or value.get("jsonrpc") != "2.0":
        raise Invalid("it is not JSON-RPC 2.0")
    check_keys(value, _MEMBERS)
    kinds = [key for key in ("method", "result", "error") if value.get(key) is not None]
    if len(kinds) != 1:
        raise Invalid("it must have one of method, result and error")
    kind, body = kinds[0], value[kinds[0]]
    message: Json = {"jsonrpc": "2.0"}
    if is_id(value.get("id")):
        message["id"] = value["id"]
    elif kind == "result" or ("id" in value and (kind == "method" or value["id"] is not None)):
        raise Invalid("an id is a short string, or an integer below 2^53")
    message[kind] = body
    if kind == "method":
        if not (isinstance(body, str) and len(body) <= limits.ID_CHARACTERS):
            raise Invalid("a method is a short string")
        if (params := value.get("params")) is not None:
            if not isinstance(params, dict):
                raise Invalid("params must be an object")
            message["params"] = params
    elif not isinstance(body, dict):
        raise Invalid(f"the {kind} must be an object")
    elif kind == "error":
        if not (type(body.get("code")) is int and isinstance(body.get("message"), str)):
            raise Invalid("an error has a code and a message")
        message[kind] = {key: body[key] for key in ("code", "message", "data") if key in body}
    return message


def check_keys(members: Json, words: Words) -> None:
    if meant := words.misspelled(members):
        raise Invalid(f"it has a key that could be taken for {meant!r}")


def member(value: object, *keys: str) -> Any:
    """What is under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def error(id: object, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": f"goosepen: {text}"}}
