"""The manifests that a project carries for its team, in `.goosepen/extensions`.

Nothing starts from those files. An approval copies one to the user's shelf, under its name and a
mark of the project. That keeps its rights, pins and install apart from the user's own extensions
and from those of other projects. A session has the extension only while the project's file, and its
entry in the project's lock, are the ones that were approved. Whoever can change the project's code
in a commit can change its lock too, so the manifest alone would not do.

The mark differs from one clone to the next, so a lock has `project/NAME` in place of that name.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import child, entries, follow, parent, within
from goosepen.plan.extensions import shelf
from goosepen.policy import approvals
from goosepen.policy import manifest as manifests
from goosepen.policy.sources import LOCK_FILE, Sources

FOLDER = ".goosepen/extensions"
IN_LOCK = "project/"
MOST = 100
_LONGEST = shelf.LONGEST_NAME - len(shelf.TEAM_MARK) - shelf.MARK_DIGITS
_GOOSES = "developer"  # Goose's own shell and editor, which the hooks and guards know by this name


@dataclass(frozen=True)
class Member:
    label: str  # as the project and Goose name it
    name: str  # on the shelf
    path: str
    content: bytes = b""
    problem: str = ""  # why it cannot be read
    locked: bytes = b""  # its entry in the project's lock
    is_approved: bool = False

    @property
    def terms(self) -> bytes:
        """What an approval is of."""
        return self.content + b"\0" + self.locked


def members(sources: Sources) -> list[Member]:
    files = sorted(entry.name for entry in entries(child(sources.project, FOLDER)))
    labels = [file.removesuffix(shelf.SUFFIX) for file in files if file.endswith(shelf.SUFFIX)]
    locked = _locked(sources) if labels else {}
    return [_member(label, sources, locked, is_extra=at >= MOST) for at, label in enumerate(labels)]


def member(label: str, sources: Sources) -> Member:
    return _member(label, sources, _locked(sources), is_extra=False)


def check_approved(name: str, sources: Sources) -> str:
    """The copy on the shelf outlasts a change, and can be named from any folder.

    Returns the digest of what is approved.
    """
    found = member(name.removesuffix(shelf.team_of(name)), sources)
    if not (found.is_approved and found.name == name):
        raise Refused(
            "it starts only in the project that carries it, and only as you have approved it. "
            "Run `goosepen approve` there"
        )
    return approvals.digest(found.terms)


def is_still_approved(name: str, sources: Sources, digest: str) -> bool:
    """A newer approval does not count, since a session's rights come from the older manifest."""
    found = member(name.removesuffix(shelf.team_of(name)), sources)
    return found.is_approved and approvals.digest(found.terms) == digest


def _locked(sources: Sources) -> dict[str, bytes]:
    from goosepen.plan.supply import lockfile

    try:
        listed = lockfile.read(child(sources.project, LOCK_FILE)).parts[lockfile.EXTENSIONS]
    except Refused:  # there is none, or it is broken and stops every start
        return {}
    return {key: json.dumps(asdict(each), sort_keys=True).encode() for key, each in listed.items()}


def _member(label: str, sources: Sources, locked: dict[str, bytes], *, is_extra: bool) -> Member:
    name, folders = label + mark(sources.project), sources.folders
    path = child(sources.project, f"{FOLDER}/{label}{shelf.SUFFIX}")
    try:
        if is_extra:
            raise Refused(f"a project may have {MOST} manifests")
        check_place(label, path)
        content = read_bounded(path, manifests.MAX_BYTES)
    except (Refused, OSError) as error:
        return Member(label, name, path, problem=reason(error))
    found = Member(label, name, path, content, locked=locked.get(IN_LOCK + label, b""))
    is_approved = approvals.is_approved(folders, path, found.terms) and shelf.has(name, folders)
    return replace(found, is_approved=is_approved)


def check_place(label: str, path: str) -> None:
    is_key = shelf.is_name(label) and label == label.lower() and "." not in label
    if not is_key or len(label) > _LONGEST or label == _GOOSES:
        raise Refused(
            f"the name of a project's extension is up to {_LONGEST} small letters, digits, dashes "
            f"and underscores, and is not {_GOOSES}"
        )
    if follow(path)[0] != path:
        raise Refused(f"{path} goes through a link; keep the file itself there")


def mark(project: str) -> str:
    return shelf.TEAM_MARK + hashlib.sha256(os.fsencode(project)).hexdigest()[: shelf.MARK_DIGITS]


def shelved(sources: Sources) -> list[str]:
    """The names that approvals in this project have put on the shelf."""
    return [name for name in shelf.names(sources.folders) if name.endswith(mark(sources.project))]


def for_session(sources: Sources, notes: list[str]) -> dict[str, str]:
    """The name on the shelf of each that is to start, by its label."""
    found = members(sources)
    if waiting := [
        each.label
        for each in found
        if not (each.is_approved or approvals.is_declined(sources.folders, each.path, each.terms))
    ]:
        notes.append(
            f"this project has extensions that are new or changed ({', '.join(waiting[:8])}). "
            "They start once you have approved them with `goosepen approve`"
        )
    return {each.label: each.name for each in found if each.is_approved}


def key_in(lock: str, name: str, sources: Sources) -> str:
    """What the lock at that path calls an extension."""
    ending = _mark_for(lock, sources)
    return IN_LOCK + name.removesuffix(ending) if name.endswith(ending) else name


def name_of(lock: str, key: str, sources: Sources) -> str:
    """The reverse of `key_in`."""
    return key.removeprefix(IN_LOCK) + _mark_for(lock, sources) if key.startswith(IN_LOCK) else key


def _mark_for(lock: str, sources: Sources) -> str:
    """A lock in a folder above the project speaks of the manifests in that folder."""
    folder = follow(parent(lock))[0]
    is_above = within(sources.project, folder) and os.path.isdir(child(folder, FOLDER))
    return mark(folder if is_above else sources.project)
