"""The user's word on a project's settings, plugin or recipe, exactly as it is."""

import hashlib
import json
import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries, within
from goosepen.policy.folders import Folders

VERSION = 1
_MAX_BYTES = 64 * 1024


def is_approved(folders: Folders, path: str, content: bytes) -> bool:
    return _stored(_place(folders, path)) == _record(path, content)


def is_declined(folders: Folders, path: str, content: bytes) -> bool:
    return _stored(_place(folders, path, "declined")) == _record(path, content)


def decline(folders: Folders, path: str, content: bytes) -> None:
    """Only so that the question is not asked again."""
    _store(_place(folders, path, "declined"), path, content)


def below(folders: Folders, folder: str) -> dict[str, str]:
    """The digest of what is approved for each path in `folder`."""
    records = [_stored(entry.path) for entry in entries(f"{folders.own_state}/approved")]
    found = {str(each.get("file")): str(each.get("sha256")) for each in records if each}
    return {path: found[path] for path in sorted(found) if within(path, folder)}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def approve(folders: Folders, path: str, content: bytes) -> None:
    _store(_place(folders, path), path, content)


def revoke(folders: Folders, path: str) -> bool:
    """Returns whether there was an approval."""
    try:
        os.unlink(_place(folders, path))
    except FileNotFoundError:
        return False
    return True


def _record(path: str, content: bytes) -> dict[str, object]:
    return {"version": VERSION, "file": path, "sha256": digest(content)}


def _stored(place: str) -> dict[str, object]:
    try:
        record = json.loads(read_bounded(place, _MAX_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _store(place: str, path: str, content: bytes) -> None:
    try:
        write_atomically(place, json.dumps(_record(path, content)).encode() + b"\n")
    except OSError as error:
        raise Refused(f"cannot store the answer: {reason(error)}") from None


def _place(folders: Folders, path: str, answer: str = "approved") -> str:
    return f"{folders.own_state}/{answer}/{hashlib.sha256(os.fsencode(path)).hexdigest()}.json"
