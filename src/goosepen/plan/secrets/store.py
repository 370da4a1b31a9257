"""Secrets by name. One file lists them all, and holds the value of each that is in no keyring.

So a listing never unlocks the keyring, and a keyring that is out of reach is never mistaken for
one without the secret. Readers take no lock: the file is replaced in one step.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator

from goosepen.base import errands
from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries
from goosepen.plan.secrets import ring
from goosepen.policy.folders import Folders

VERSION = 1
KEYRING, FILE = "keyring", "file"
LONGEST_NAME = 128
LONGEST_VALUE = 64 * 1024  # bytes; the kernel takes no variable over twice that
_MAX_BYTES = 16 << 20

Stored = dict[str, str | None]  # None: the value is in the keyring


def path(folders: Folders) -> str:
    return f"{folders.own_data}/secrets.json"


def get(name: str, folders: Folders) -> str | None:
    """None if it was never set. Raises `Refused` if it was, but cannot be had."""
    stored = _read(folders)
    if name not in stored or stored[name] is not None:
        return stored.get(name)
    value: str | None = errands.run("secret", name)
    return value


def from_keyring(name: str) -> str | None:
    try:
        return ring.get(name)
    except ring.Absent:
        raise Refused(
            f"the secret {name} is in the keyring, and none can be reached from here. Use your "
            f"desktop session, or store it with `goosepen secret set --no-keyring {name}`"
        ) from None


def listed(folders: Folders) -> dict[str, str]:
    """Where each one is."""
    return {name: KEYRING if v is None else FILE for name, v in sorted(_read(folders).items())}


def put(name: str, value: str, folders: Folders, *, in_file: bool = False) -> str:
    """Returns where it went."""
    check_name(name)
    if not value or "\0" in value or len(value.encode()) > LONGEST_VALUE:
        raise Refused(f"a secret is 1 byte to {LONGEST_VALUE // 1024} KiB of text, with no NUL")
    with _changing(folders) as stored:
        stored[name] = value
        if not in_file:
            with contextlib.suppress(ring.Absent):
                ring.put(name, value)
                stored[name] = None
    return KEYRING if stored[name] is None else FILE


def remove(name: str, folders: Folders) -> bool:
    """Returns whether there was one."""
    check_name(name)
    with _changing(folders) as stored:
        if name not in stored:
            return False
        if stored.pop(name) is None:
            try:
                ring.remove(name)
            except ring.Absent:
                raise Refused(
                    f"the secret {name} is in the keyring, and none can be reached from here; "
                    "remove it from your desktop session"
                ) from None
    return True


def check_name(name: str) -> None:
    if not (name.isascii() and name.isidentifier() and len(name) <= LONGEST_NAME):
        # Not quoted: it may be NAME=VALUE.
        raise Refused("a secret is named like a variable: letters, digits and _, as in API_TOKEN")


@contextlib.contextmanager
def _changing(folders: Folders) -> Iterator[Stored]:
    """One writer at a time. Nothing is written if the block raises."""
    file = path(folders)
    try:
        os.makedirs(folders.own_data, mode=0o700, exist_ok=True)
        with open(os.open(f"{file}.lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for entry in entries(folders.own_data):  # a killed writer's draft holds old values
                if entry.path.startswith(file) and entry.name.endswith(".draft"):
                    os.unlink(entry.path)
            stored = _read(folders)
            before = dict(stored)
            yield stored
            if stored != before:
                _write(file, stored)
    except OSError as error:
        raise Refused(f"cannot store secrets: {reason(error)}") from None


def _write(file: str, stored: Stored) -> None:
    secrets = {
        name: {"in": KEYRING} if value is None else {"in": FILE, "value": value}
        for name, value in sorted(stored.items())
    }
    data = json.dumps({"version": VERSION, "secrets": secrets}, indent=2).encode() + b"\n"
    if len(data) > _MAX_BYTES:
        raise Refused(f"{file} would be over {_MAX_BYTES >> 20} MiB; remove some secrets")
    write_atomically(file, data)


def _read(folders: Folders) -> Stored:
    file = path(folders)
    try:
        data, mode = read_bounded(file, _MAX_BYTES), os.stat(file).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise Refused(f"cannot read secrets: {reason(error)}") from None
    if mode & 0o077:
        raise Refused(f"{file} is open to other users; run `chmod 600` on it")
    try:
        document = json.loads(data)
        if document["version"] != VERSION:
            raise Refused(f"{file} is from a later goosepen; upgrade to use it")
        return {name: _value(entry) for name, entry in document["secrets"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refused(f"{file} is damaged; mend it, or delete it and set each again") from None


def _value(entry: dict[str, object]) -> str | None:
    if entry["in"] == KEYRING:
        return None
    if entry["in"] == FILE and isinstance(value := entry["value"], str):
        return value
    raise ValueError
