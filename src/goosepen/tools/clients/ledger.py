"""What `protect` did to each file, and that file as it was. No pen sees this folder.

The record of a project's file names that project's folder of goosepen's, and so follows a rename.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any

from goosepen.base import projects
from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries, within
from goosepen.plan.clients.documents import Keys, Table
from goosepen.plan.clients.places import MAX_BYTES, Config
from goosepen.policy.folders import Folders

VERSION = 1


@dataclass(frozen=True)
class Receipt:
    config: Config
    original: bytes  # the file without goosepen's edits
    written: str  # the digest of the file with those edits, and no others
    entries: dict[Keys, Table]  # as goosepen left them
    created: bool = False  # there was no such file: `original` is the system's, which it overrides

    def __repr__(self) -> str:  # it may hold secrets
        return f"<Receipt for {self.config.path}>"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def folder_of(folders: Folders) -> str:
    return f"{folders.own_state}/protected"


def backup_of(config: Config, folders: Folders) -> str:
    return f"{_stem(config, folders)}.backup"


def aside_of(receipt: Receipt, folders: Folders) -> str:
    """A name that no later backup takes."""
    return f"{_stem(receipt.config, folders)}-{digest(receipt.original)[:8]}.kept"


def paths(folders: Folders) -> list[str]:
    return sorted(e.path for e in entries(folder_of(folders)) if e.name.endswith(".json"))


def find(config: Config, folders: Folders) -> Receipt | None:
    path = f"{_stem(config, folders)}.json"
    return load(path, folders, config.project) if os.path.lexists(path) else None


def load(path: str, folders: Folders, here: str | None) -> Receipt:
    """`here` is a project that may have been renamed since goosepen last saw it."""
    try:
        stored = json.loads(read_bounded(path, MAX_BYTES["json"]))
        if stored["version"] != VERSION:
            raise Refused(f"{path} is from a later goosepen; upgrade to use it")
        return Receipt(
            _config(stored, folders, here),
            read_bounded(f"{path.removesuffix('.json')}.backup", MAX_BYTES["json"]),
            stored["written"],
            {tuple(each["keys"]): dict(each["entry"]) for each in stored["entries"]},
            stored["created"],
        )
    except OSError as error:
        raise Refused(f"cannot read what was protected: {reason(error)}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Refused(f"{path} is damaged; the file as it was is the .backup beside it") from None


def store(config: Config, receipt: Receipt | None, folders: Folders) -> None:
    """None forgets that file, and deletes its backup."""
    record, backup = f"{_stem(config, folders)}.json", backup_of(config, folders)
    if receipt is None:
        for path in filter(os.path.lexists, (record, backup)):
            os.unlink(path)
        return
    stored: dict[str, Any] = {
        "version": VERSION,
        **vars(config),
        "project_id": _claim(config, folders),
        "created": receipt.created,
        "written": receipt.written,
        "entries": [{"keys": keys, "entry": entry} for keys, entry in receipt.entries.items()],
    }
    write_atomically(backup, receipt.original)
    write_atomically(record, json.dumps(stored, indent=2, default=str).encode() + b"\n")


def _claim(config: Config, folders: Folders) -> str | None:
    if config.project is None:
        return None
    return os.path.basename(projects.claim(folders.own_state, config.project))


def _config(stored: dict[str, Any], folders: Folders, here: str | None) -> Config:
    """Where the file is now."""
    config = Config(stored["client"], stored["path"], stored["project"])
    if config.project is None or not within(config.path, config.project):
        return config
    name, known = config.path[len(config.project) :], stored.get("project_id")
    if known is None:  # only the very bytes that goosepen wrote can tell
        if (
            here
            and not os.path.lexists(config.project)
            and _digest_of(here + name) == stored["written"]
        ):
            return Config(config.client, here + name, here)
        return config
    seen = [p for folder, p in projects.listed(folders.own_state).items() if folder.endswith(known)]
    beside = [entry.path for entry in entries(os.path.dirname(config.project))]
    for project in (*([here] if here else []), *seen, *beside):
        if os.path.isdir(project) and not os.path.islink(project):
            if os.path.basename(projects.find(folders.own_state, project) or "") == known:
                return Config(config.client, project + name, project)
    return config


def _digest_of(path: str) -> str | None:
    try:
        return digest(read_bounded(path, MAX_BYTES["json"]))
    except OSError:
        return None


def _stem(config: Config, folders: Folders) -> str:
    """A record keeps its first name, which another project at that path must then not take."""
    stem = f"{folder_of(folders)}/{config.client}-{digest(os.fsencode(config.path))[:16]}"
    if config.project is None:
        return stem
    others = set()
    for path in paths(folders):
        try:
            if load(path, folders, config.project).config == config:
                return path.removesuffix(".json")
            others.add(path.removesuffix(".json"))
        except Refused:
            pass  # `find` says so, if it is this file's
    while stem in others:
        stem += "+"
    return stem
