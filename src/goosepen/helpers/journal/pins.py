"""What each extension first told the model, and what it has tried to tell it since.

There is a file for each name and command, in a folder that no pen sees. A change is made under a
lock and to the file as it is then, so that sessions lose nothing of each other's.
"""

import fcntl
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries
from goosepen.helpers.broker import reordering, settings
from goosepen.helpers.journal.lines import sha256
from goosepen.policy.folders import Folders

Key = tuple[str, str]  # a kind, and a name

VERSION = 2
MAX_BYTES = 32 << 20
_SUFFIX = ".json"
_SUBJECTS = {
    settings.TOOL: "the tool {}",
    settings.INSTRUCTIONS: "the text of its instructions",
    settings.APP: "the app {}",
    settings.APP_AS_LISTED: "what the app {} is listed as asking for",
    settings.APP_AS_READ: "what the app {} asks for",
}


@dataclass(frozen=True)
class Seen:
    digest: str
    text: str


@dataclass(frozen=True)
class Pins:
    extension: str
    command: str  # without secrets. Empty under a manifest, whose pins outlast its upgrades
    listed: bool = False  # first use is over
    pinned: Mapping[Key, Seen] = field(default_factory=dict)  # as last approved
    withheld: Mapping[Key, Seen] = field(default_factory=dict)  # as last seen
    flags: tuple[tuple[str, str, str], ...] = ()  # a kind, a name and a reason
    earlier: tuple[tuple[Key, Seen], ...] = ()  # approved before those in `pinned`, and still good
    surveyed: tuple[str, ...] = ()  # the listings whose apps have been pinned

    @property
    def approved(self) -> list[tuple[Key, Seen]]:
        return [*self.earlier, *self.pinned.items()]

    def covers(self, key: Key, seen: Seen) -> bool:
        """Whether that text is approved, in some order of its lists."""
        texts = [old for each, old in self.earlier if each == key]
        texts += [self.pinned[key]] if key in self.pinned else []
        return any(old.digest == seen.digest or _is_shuffled(key[0], old, seen) for old in texts)


def _is_shuffled(kind: str, old: Seen, new: Seen) -> bool:
    one, other = (reordering.value_of(kind, seen.text) for seen in (old, new))
    try:  # equal texts with two digests differ where a secret is masked
        return one != other and reordering.unordered(one) == reordering.unordered(other)
    except RecursionError:
        return False


def subject(kind: str, name: str) -> str:
    return _SUBJECTS.get(kind, "{}").format(name)


def load(extension: str, command: str, folders: Folders) -> Pins:
    """An error is not taken for first use."""
    path = _path(extension, command, folders)
    try:
        return parse(read_bounded(path, MAX_BYTES))
    except FileNotFoundError:
        return Pins(extension, command)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def of_name(extension: str, folders: Folders) -> list[Pins]:
    """For each command that has run under that name."""
    found = []
    for path in _paths(folders, _short(extension)):
        try:
            found.append(parse(read_bounded(path, MAX_BYTES)))
        except (OSError, ValueError) as error:
            raise _unreadable(path, error) from None
    return found


def tools_of_others(extension: str, folders: Folders) -> list[tuple[str, str]]:
    found = []
    for path in sorted({*_paths(folders)} - {*_paths(folders, _short(extension))}):
        try:
            other = parse(read_bounded(path, MAX_BYTES))
        except (OSError, ValueError):
            continue  # that one does not start, so it shadows nothing
        found += [(other.extension, name) for kind, name in other.pinned if kind == "tool"]
    return list(dict.fromkeys(found))


def change(of: Pins, folders: Folders, how: Callable[[Pins], Pins]) -> None:
    try:
        os.makedirs(folders.own_state, mode=0o700, exist_ok=True)
        os.makedirs(_folder(folders), mode=0o700, exist_ok=True)
        lock = os.open(_folder(folders), os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            old = load(of.extension, of.command, folders)
            if (new := how(old)) != old:
                if len(data := _dump(new)) > MAX_BYTES:
                    raise Refused(f"cannot pin more than {MAX_BYTES >> 20} MiB of descriptions")
                write_atomically(_path(of.extension, of.command, folders), data)
        finally:
            os.close(lock)
    except OSError as error:
        raise Refused(f"cannot store its pins: {reason(error)}") from None


def approve(shown: Pins, folders: Folders) -> None:
    """What `shown` withholds, and not what a session has seen since."""

    def how(now: Pins) -> Pins:
        later = {key: seen for key, seen in now.withheld.items() if shown.withheld.get(key) != seen}
        # What is still true of the new text is flagged again at the next start.
        flags = tuple(f for f in now.flags if f[:2] not in shown.withheld or f[:2] in later)
        pinned = {**now.pinned, **shown.withheld}
        earlier = tuple((key, seen) for key, seen in now.approved if pinned[key] != seen)
        return replace(now, pinned=pinned, earlier=earlier, withheld=later, flags=flags)

    change(shown, folders, how)


def forget(extension: str, folders: Folders) -> bool:
    """Returns whether there were any."""
    paths = _paths(folders, _short(extension))
    for path in paths:
        os.unlink(path)
    return bool(paths)


def parse(data: bytes) -> Pins:
    try:
        found = json.loads(data)
        if found["version"] not in (1, VERSION):
            raise ValueError("they are from a later goosepen")
        if found["version"] == 1:
            found |= {"earlier": [], "surveyed": []}
        pinned, withheld, earlier = (
            [
                (_texts(each, "kind", "name"), Seen(*_texts(each, "digest", "text")))
                for each in items
            ]
            for items in (found["pinned"], found["withheld"], found["earlier"])
        )
        flags = tuple(_texts(each, "kind", "name", "reason") for each in found["flags"])
        extension, command = _texts(found, "extension", "command")
        listed = found["listed"] is not False
        surveyed = tuple(map(str, found["surveyed"]))
        pins = Pins(extension, command, listed, dict(pinned), {}, flags, tuple(earlier), surveyed)
        if found["version"] == 1:  # it withheld a tool whose lists were only shuffled
            withheld = [each for each in withheld if not pins.covers(*each)]
        return replace(pins, withheld=dict(withheld))
    except (KeyError, TypeError, RecursionError, json.JSONDecodeError, UnicodeError):
        raise ValueError("the file is damaged") from None


def _texts(table: Mapping[str, object], *names: str) -> Any:
    found = tuple(value for name in names if isinstance(value := table[name], str))
    if len(found) < len(names):
        raise TypeError
    return found


def _dump(pins: Pins) -> bytes:
    pinned, withheld, earlier = (
        [{"kind": kind, "name": name, **vars(seen)} for (kind, name), seen in items]
        for items in (pins.pinned.items(), pins.withheld.items(), pins.earlier)
    )
    flags = [{"kind": kind, "name": name, "reason": why} for kind, name, why in pins.flags]
    lists = {"pinned": pinned, "withheld": withheld, "earlier": earlier, "flags": flags}
    return json.dumps({"version": VERSION, **vars(pins), **lists}).encode() + b"\n"


def _unreadable(path: str, error: Exception) -> Refused:
    why = error.strerror if isinstance(error, OSError) else error
    return Refused(f"cannot read the pins in {path}: {why}. Delete that file to pin it anew")


def _folder(folders: Folders) -> str:
    return f"{folders.own_state}/pins"


def _path(extension: str, command: str, folders: Folders) -> str:
    """A client's name for an extension can be any text."""
    return f"{_folder(folders)}/{_short(extension)}-{_short(command)}{_SUFFIX}"


def _paths(folders: Folders, start: str = "") -> list[str]:
    found = (entry for entry in entries(_folder(folders)) if entry.name.endswith(_SUFFIX))
    return sorted(entry.path for entry in found if entry.name.startswith(start))


def _short(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
