"""The user's word that a project's settings, exactly as they are, may widen a policy."""

import hashlib
import json
import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.policy.folders import Folders

VERSION = 1
_MAX_BYTES = 64 * 1024


def is_approved(folders: Folders, path: str, content: bytes) -> bool:
    try:
        stored = json.loads(read_bounded(_place(folders, path), _MAX_BYTES))
    except (OSError, ValueError, RecursionError):
        return False
    return bool(stored == _record(path, content))


def approve(folders: Folders, path: str, content: bytes) -> None:
    try:
        write_atomically(_place(folders, path), json.dumps(_record(path, content)).encode() + b"\n")
    except OSError as error:
        raise Refused(f"cannot store the approval: {reason(error)}") from None


def revoke(folders: Folders, path: str) -> bool:
    """Returns whether there was an approval."""
    try:
        os.unlink(_place(folders, path))
    except FileNotFoundError:
        return False
    return True


def _record(path: str, content: bytes) -> dict[str, object]:
    return {"version": VERSION, "file": path, "sha256": hashlib.sha256(content).hexdigest()}


def _place(folders: Folders, path: str) -> str:
    return f"{folders.own_state}/approved/{hashlib.sha256(os.fsencode(path)).hexdigest()}.json"
