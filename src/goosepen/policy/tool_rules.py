"""What a manifest says about an extension's messages: its tools, and their arguments."""

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.policy import hosts

_FOR_APPS = ("camera", "microphone", "geolocation", "clipboard")
CLIENT_FEATURES = ("sampling", "elicitation", "roots", *_FOR_APPS)
ARGUMENT_KEYS = ("tools", "names", "schemes", "hosts", "paths", "allow", "deny")
_IN_SCHEME = frozenset("abcdefghijklmnopqrstuvwxyz0123456789+.-")


class Tools(Record):
    """Patterns of tool names."""

    allow: tuple[str, ...] | None = None  # None: all are offered
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    # For the flow guard, whatever the server declares
    reads: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()  # no stranger writes what they return

    @property
    def restricted(self) -> bool:
        return bool(self.deny or self.ask or (self.allow is not None and "*" not in self.allow))


class ArgumentRule(Record):
    """One [[arguments]] table. None is a key left out, which limits nothing."""

    tools: tuple[str, ...] | None = None  # patterns of the tools that it is for
    names: tuple[str, ...] | None = None  # patterns of the arguments that it is for
    schemes: tuple[str, ...] | None = None
    hosts: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    allow: tuple[str, ...] | None = None  # patterns of values
    deny: tuple[str, ...] | None = None


def pattern(text: str, origin: str) -> str:
    if not text:
        raise Refused(f'{origin}: a pattern cannot be empty; write a name, or one like "get_*"')
    return text


def name_pattern(text: str, origin: str) -> str:
    """Taken as written, "a, b" or "a " would match no name, and so would deny nothing."""
    if "," in text or text != text.strip():
        raise Refused(
            f'{origin}: {text[:40]!r} has a comma, or a space at one end; list names as ["a", "b"]'
        )
    return pattern(text, origin)


def argument_rules(found: object, place: str) -> tuple[ArgumentRule, ...]:
    tables = found if isinstance(found, list) else [found]
    return tuple(
        _argument_rule(table, f"{place}: arguments, rule {number}")
        for number, table in enumerate(tables, start=1)
    )


def _argument_rule(table: object, origin: str) -> ArgumentRule:
    from goosepen.policy import settings, values  # the broker needs only the records

    if not isinstance(table, dict):
        raise Refused(f"{origin}: must be a table: write [[arguments]] on a line of its own")
    readers = {"schemes": _scheme, "hosts": _host, "paths": values.path}
    readers |= {"tools": name_pattern, "names": name_pattern}
    fields: dict[str, tuple[str, ...]] = {}
    for written, value in table.items():
        key = written.lower()
        if key not in ARGUMENT_KEYS:
            keys = ", ".join(ARGUMENT_KEYS)
            raise Refused(f"{origin}: unknown key {written!r}; the keys are {keys}")
        if key in fields:
            raise Refused(f"{origin}: {key} is set twice")
        fields[key] = settings.strings(value, f"{origin}: {key}", readers.get(key, pattern))
        if key in ("tools", "names") and not fields[key]:
            raise Refused(f"{origin}: {key} is empty; leave it out to mean all")
    if not fields.keys() - {"tools", "names"}:
        raise Refused(f"{origin}: limits nothing; add one of {', '.join(ARGUMENT_KEYS[2:])}")
    return ArgumentRule(**fields)


def _scheme(text: str, origin: str) -> str:
    scheme = text.lower().removesuffix("//").removesuffix(":")
    if not (scheme[:1].isalpha() and _IN_SCHEME.issuperset(scheme)):
        raise Refused(f'{origin}: {text[:40]!r} is not a scheme, such as "https"')
    return scheme


def _host(text: str, origin: str) -> str:
    return str(hosts.parse(text, origin, whole=True))
