"""The lock: JSON with one file a line, in an order that does not change."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded
from goosepen.plan.supply.trees import is_cached

VERSIONS = (1, 2)  # the second has the part LOADED
MAX_BYTES = 64 << 20
AGENTS, EXTENSIONS, LOADED = "agents", "extensions", "loaded"
ADDED, REMOVED, CHANGED = "added", "removed", "changed"

_ABOUT = ("package", "version", "starts", "command")


@dataclass(frozen=True)
class Locked:
    """One agent or extension."""

    files: Mapping[str, str]  # by name: a SHA-256 and the mode, or where a link leads
    starts: str = ""  # which of them is run
    package: str = ""  # as in pypi:NAME
    version: str = ""
    command: str = ""  # a SHA-256 of its interpreter's name, options and arguments
    dependencies: Mapping[str, str] = field(
        default_factory=dict
    )  # versions to install: by name, or by npm's folder


@dataclass(frozen=True)
class Lock:
    path: str
    parts: Mapping[str, Mapping[str, Locked]]  # by AGENTS, EXTENSIONS or LOADED, then by name


@dataclass(frozen=True)
class Change:
    how: str  # ADDED, REMOVED or CHANGED
    what: str  # a file's name, or words

    def __str__(self) -> str:
        return f"{self.how} {self.what}"


def changes(old: Locked, new: Locked) -> list[Change]:
    return list(_changes(old, new))


def _changes(old: Locked, new: Locked) -> Iterator[Change]:
    if old.starts != new.starts:
        yield Change(CHANGED, f"what it starts, from {old.starts} to {new.starts}")
    elif old.command != new.command:
        yield Change(CHANGED, "its command's interpreter, options or arguments")
    if old.files == new.files:
        return
    if old.version and new.version and (old.package, old.version) != (new.package, new.version):
        before, after = (f"{each.package} {each.version}".strip() for each in (old, new))
        yield Change(CHANGED, f"its version, from {before} to {after}")
    for name in sorted(old.dependencies.keys() & new.dependencies.keys()):
        if (before := old.dependencies[name]) != (after := new.dependencies[name]):
            yield Change(CHANGED, f"the version of {name}, from {before} to {after}")
    for name in sorted(old.files.keys() | new.files.keys()):
        if name not in old.files:
            yield Change(ADDED, name)
        elif name not in new.files:
            if not is_cached(name):  # Python then goes by the source
                yield Change(REMOVED, name)
        elif old.files[name] != new.files[name]:
            is_same = old.files[name].split()[:1] == new.files[name].split()[:1] != ["link"]
            yield Change(CHANGED, f"the mode of {name}" if is_same else name)


def _parts(version: object) -> tuple[str, ...]:
    return (AGENTS, EXTENSIONS) if version == 1 else (AGENTS, EXTENSIONS, LOADED)


def render(lock: Lock) -> bytes:
    version = 2 if LOADED in lock.parts else 1
    parts = {
        part: {name: _as_data(locked) for name, locked in sorted(lock.parts.get(part, {}).items())}
        for part in _parts(version)
    }
    data = json.dumps({"version": version, **parts}, indent=2).encode() + b"\n"
    if len(data) > MAX_BYTES:
        raise Refused(f"the lock would be larger than the limit of {MAX_BYTES >> 20} MiB")
    return data


def _as_data(locked: Locked) -> dict[str, object]:
    about = {key: _spelled(text) for key in _ABOUT if (text := getattr(locked, key))}
    versions = dict(sorted(locked.dependencies.items()))
    files = {_spelled(name): _spelled(value) for name, value in sorted(locked.files.items())}
    return {**about, **({"dependencies": versions} if versions else {}), "files": files}


def _spelled(name: str) -> str:
    """JSON is Unicode, and a file's name need not be. No name has a NUL in it."""
    if name.isascii():
        return name
    return "".join(f"\0{ord(c) - 0xDC00:02x}" if "\udc80" <= c <= "\udcff" else c for c in name)


def _unspelled(text: str) -> str:
    if "\0" not in text:
        return text
    first, *more = text.split("\0")
    return first + "".join(chr(0xDC00 + int(part[:2], 16)) + part[2:] for part in more)


def read(path: str) -> Lock:
    from jiter import from_json

    try:
        text = decode(read_bounded(path, MAX_BYTES))
        document = _table(from_json(text.encode(), catch_duplicate_keys=True), "it")
        if (version := document.get("version")) not in VERSIONS or version is True:
            raise ValueError('it lacks "version": 1 or 2; a later goosepen may have written it')
        if unknown := document.keys() - {"version", *_parts(version)}:
            raise ValueError(f"it has the unknown key {min(unknown)[:40]!r}")
        parts = {
            part: {n: _locked(e, n) for n, e in _table(document.get(part, {}), part).items()}
            for part in _parts(version)
        }
    except OSError as error:
        raise Refused(f"cannot read the lock: {reason(error)}") from None
    except ValueError as error:
        raise Refused(
            f"{path} is not a usable lock: {str(error)[:200]}. Restore it, or delete it and run "
            "`goosepen lock`"
        ) from None
    return Lock(path, parts)


def _locked(entry: object, name: str) -> Locked:
    about = dict(_table(entry, name[:60]))
    files = _table(about.pop("files", None), f"files of {name[:60]}")
    versions = _table(about.pop("dependencies", {}), f"dependencies of {name[:60]}")
    if not about.keys() <= {*_ABOUT}:
        raise ValueError(f"{name[:60]} has an unknown key")
    return Locked(_texts(files, name), dependencies=_texts(versions, name), **_texts(about, name))


def _texts(table: dict[str, object], name: str) -> dict[str, str]:
    texts = {_unspelled(k): _unspelled(v) for k, v in table.items() if isinstance(v, str)}
    if len(texts) != len(table):
        raise ValueError(f"{name[:60]} has a value that is not a string")
    return texts


def _table(value: object, name: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError(f"{name} is not an object")
    return value
