"""Reading a settings file: the user's config.toml, or a project's .goosepen.toml."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from goosepen.base.errors import Refused
from goosepen.base.files import decode
from goosepen.policy import values
from goosepen.policy.model import Limits, Options

VERSION = 1
MAX_NESTING = 32  # the format needs 2; the parser recurses once for each level

# Key in the file: field of Options, and the reader of one value.
_WORDS = {
    "sandbox": ("method", values.method),
    "profile": ("profile", values.profile),
    "image": ("image", values.image),
    "flows": ("flows", values.flows),
}
_LISTS = {
    "files.read": ("read", values.path),
    "files.write": ("write", values.path),
    "files.hide": ("hide", values.path),
    "network.hosts": ("hosts", values.host),
    "network.publish": ("publish", values.published),
    "network.sockets": ("sockets", values.path),
    "process.env": ("env", values.variable),
}
_LIMITS = {f"process.{name}": (name, reader) for name, reader in values.LIMITS.items()}
RIGHTS = (*_LISTS, *_LIMITS, "secrets")
_SWITCHES = {
    "checkpoint": "checkpoint",
    "ask": "ask",
    "incident.freeze_on_alarm": "freeze_on_alarm",
}
KEYS = ("version", *_WORDS, *RIGHTS, *_SWITCHES)


class Document:
    """A versioned TOML file, by dotted key. What a reader does not take is an unknown key."""

    def __init__(self, data: bytes, path: str, keys: Sequence[str]) -> None:
        self.path, self._keys = path, keys
        self._tables = {key.partition(".")[0] for key in keys if "." in key}
        text, document = _document(data, path)
        self._lines = _keys_by_line(text)
        self.found: dict[str, object] = {}
        for key, value in _flattened(document, self._tables):
            if key in self.found:
                raise Refused(f"{self.place(key)}: {key} is set twice")
            self.found[key] = value
        version = self.found.pop("version", VERSION)
        if isinstance(version, bool) or str(version) not in (f"{VERSION}", f"{VERSION}.0"):
            raise Refused(
                f"{self.place('version')}: version {version!r} is not one that this goosepen "
                f"reads; it reads version {VERSION}"
            )

    def origin(self, key: str) -> str:
        return f"{self.place(key)}: {key}"

    def place(self, key: str) -> str:
        """The file, with the line where `key` or else its table is set, if that can be told."""
        key, around = key.lower(), self.path
        for number, here, is_header in self._lines:
            if here == key or here.startswith(f"{key}."):
                return f"{self.path}:{number}"
            if not is_header and key.startswith(f"{here}."):
                around = f"{self.path}:{number}"
        return around

    def options(self) -> Options:
        """All that is left, in the vocabulary that settings and manifests share."""
        fields: dict[str, Any] = {}
        limits: dict[str, Any] = {}
        secrets: dict[str, object] = {}
        for key, value in self.found.items():
            origin = self.origin(key)
            if key in _WORDS and key in self._keys:
                fields[_WORDS[key][0]] = _WORDS[key][1](word(value, origin), origin)
            elif key in _LISTS:
                fields[_LISTS[key][0]] = strings(value, origin, _LISTS[key][1])
            elif key in _LIMITS:
                limits[_LIMITS[key][0]] = _LIMITS[key][1](word(value, origin), origin)
            elif key in _SWITCHES and key in self._keys:
                if (switch := word(value, origin).lower()) not in ("true", "false"):
                    raise Refused(f"{origin}: must be true or false")
                fields[_SWITCHES[key]] = switch == "true"
            elif key == "secrets" and isinstance(value, dict):
                secrets = value
            else:
                raise Refused(f"{self.place(key)}: {self._unknown(key)}")
        options = Options(self.path, limits=Limits(**limits), **fields)
        for name, table in secrets.items():
            place = self.place(f"secrets.{name}")
            options = _with_secret(options, values.variable(name, place), table, place)
        return options

    def check_keys(self) -> None:
        """For a reader that takes every value by itself."""
        for key in self.found:
            if key not in self._keys:
                raise Refused(f"{self.place(key)}: {self._unknown(key)}")

    def _unknown(self, key: str) -> str:
        from difflib import get_close_matches

        if key in self._tables or (key == "secrets" and key in self._keys):
            return f"{key} must be a table: write [{key}] on a line of its own"
        misplaced = [known for known in self._keys if known.split(".")[-1] == key.split(".")[-1]]
        near = misplaced or get_close_matches(key, self._keys, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(self._keys)}"
        return f"unknown key {key!r}; {hint}"


def parse(data: bytes, path: str) -> Options:
    return Document(data, path, KEYS).options()


def _with_secret(options: Options, name: str, table: object, place: str) -> Options:
    origin = f"{place}: secrets.{name}"
    if not isinstance(table, dict) or [key.lower() for key in table] not in ([], ["hosts"]):
        raise Refused(
            f'{origin}: must be {{ hosts = ["example.com"] }}, or {{}} to let the pen see it. '
            "Its value comes from the variable or secret of that name, never from this file"
        )
    if not table:
        return options.replace(env=(*options.env, name))
    named = strings(next(iter(table.values())), origin, values.path)
    uses = (values.secret(f"{name}@{host}", origin) for host in named)
    return options.replace(secrets=(*options.secrets, *uses))


def _keys_by_line(text: str) -> list[tuple[int, str, bool]]:
    """Each line's number and dotted key, and whether it begins a table."""
    found, table = [], ""
    for number, line in enumerate(text.lower().split("\n"), start=1):
        name = line.partition("=")[0].partition("#")[0].strip().replace('"', "")
        if name.startswith("["):
            found.append((number, table := name.strip("[] "), True))
        elif name:
            found.append((number, f"{table}.{name}" if table else name, False))
    return found


def _document(data: bytes, path: str) -> tuple[str, dict[str, object]]:
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError:
        raise Refused(f"{path}: not UTF-8 text; save it as UTF-8") from None
    too_deep = Refused(f"{path}: nested more than {MAX_NESTING} levels deep")
    # The parser's time grows with the square of a dotted key's length.
    if any(line.partition("=")[0].count(".") > 1000 for line in text.split("\n")):
        raise too_deep
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise Refused(f"{path}: not valid TOML: {error}{_look_alike(text, str(error))}") from None
    except RecursionError:
        raise too_deep from None
    level: list[object] = [document]
    for _ in range(MAX_NESTING + 1):
        level = [inner for outer in level for inner in _inside(outer)]
    if level:
        raise too_deep
    return text, document


def _look_alike(text: str, error: str) -> str:
    """What text copied from a page has in place of a space or a quote, on the error's line."""
    for number, line in enumerate(text.split("\n"), start=1):
        if f"(at line {number}," in error:
            if "\u00a0" in line:
                return "; that line has a no-break space"
            if {*line} & {*"\u2018\u2019\u201c\u201d"}:
                return "; that line has a curly quote"
    return ""


def _inside(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _flattened(document: dict[str, object], tables: set[str]) -> Iterator[tuple[str, object]]:
    for name, value in document.items():
        if isinstance(value, dict) and name.lower() in tables:
            yield from ((f"{name}.{key}".lower(), inner) for key, inner in value.items())
        else:
            yield name.lower(), value


def word(value: object, origin: str) -> str:
    if not isinstance(value, str | int | float):
        raise Refused(f"{origin}: must be a single word or number")
    return str(value)


def strings(value: object, origin: str, reader: Callable[[str, str], str]) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    kinds = (str, int) if reader is values.published else (str,)
    if not all(type(item) in kinds for item in items):
        raise Refused(f'{origin}: must be a list of strings, such as ["a", "b"]')
    return tuple(reader(str(item), origin) for item in items)
