"""What a tool's input schema says about how the server will read its arguments."""

from goosepen.base.record import Record
from goosepen.helpers.broker import spelling

_URL_FORMATS = ("uri", "url", "iri", "uri-reference", "iri-reference")


class Schema(Record):
    """Names are folded."""

    urls: frozenset[str] = frozenset()  # at any depth
    unpacked: frozenset[str] = frozenset()  # at the top: JSON in a string may be taken for these


UNKNOWN = Schema()


def read(schema: object) -> Schema:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    named = properties.items() if isinstance(properties, dict) else ()
    unpacked = frozenset(spelling.folded(name) for name, part in named if not _is_text(part))
    return Schema(_url_names(schema), unpacked)


def _is_text(schema: object) -> bool:
    if not isinstance(schema, dict):
        return False
    if (kinds := schema.get("type")) is not None:
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return "object" not in kinds and "array" not in kinds
    choices = schema.get("anyOf") or schema.get("oneOf")
    return isinstance(choices, list) and all(map(_is_text, choices))


def _url_names(schema: object) -> frozenset[str]:
    found, stack = set(), [("", schema)]
    while stack:
        name, part = stack.pop()
        if isinstance(part, list):
            stack += ((name, inner) for inner in part)
        elif isinstance(part, dict):
            if part.get("format") in _URL_FORMATS:
                found.add(spelling.folded(name))
            for key, inner in part.items():
                if key == "properties" and isinstance(inner, dict):
                    stack += inner.items()
                else:
                    stack.append((name, inner))
    return frozenset(found - {""})
