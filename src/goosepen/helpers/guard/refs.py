"""Reading a repository's refs, from loose files, `packed-refs` and reftables alike."""

import os

from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries

MAX_REFS = 50_000
_MAX_BYTES = 200 * MAX_REFS
_DIGITS = frozenset(b"0123456789abcdef")


def tips(git_folder: str, unread: list[str] | None = None) -> set[str]:
    """What the branches, tags, stashes and every work tree's HEAD name.

    What is there but cannot be read is added to `unread`.
    """
    unread = [] if unread is None else unread
    words = list(_refs(git_folder, unread).values())
    for tree in entries(f"{git_folder}/worktrees"):
        words.append(_refs(tree.path, unread).get(b"HEAD", b""))
    words += (fields[1] for fields in _lines(f"{git_folder}/logs/refs/stash", unread))
    return {word.decode() for word in words if _is_object_name(word)}


def head(git_folder: str, common: str) -> str | None:
    """The commit that is checked out. `common` is the git folder that the work trees share."""
    word = _refs(git_folder, []).get(b"HEAD", b"")
    if word.startswith(b"ref: "):
        word = _refs(common, []).get(word.removeprefix(b"ref: "), b"")
    return word.decode() if _is_object_name(word) else None


def _refs(git_folder: str, unread: list[str]) -> dict[bytes, bytes]:
    """Nothing if there are too many, so that a flood of refs cannot hide one."""
    paths, waiting = [f"{git_folder}/HEAD"], [f"{git_folder}/refs"]
    while waiting:
        for entry in entries(waiting.pop()):
            (waiting if entry.is_dir(follow_symlinks=False) else paths).append(entry.path)
        if len(paths) + len(waiting) > MAX_REFS:
            unread.append(git_folder)
            return {}
    found = {fields[1]: fields[0] for fields in _lines(f"{git_folder}/packed-refs", unread)}
    for path in paths:
        name = os.fsencode(path[len(git_folder) + 1 :])
        found[name] = _read(path, 4096, unread).strip()
    if tables := _read(f"{git_folder}/reftable/tables.list", 1 << 14, unread):
        from goosepen.helpers import reftable

        for table in tables.split():  # the oldest first
            path = f"{git_folder}/reftable/{os.fsdecode(table)}"
            data = None if "\0" in path else read_if_possible(path, _MAX_BYTES)
            try:
                found.update(reftable.refs(data or b""))
            except ValueError:
                unread.append(path)
                return {}
    return found


def _read(path: str, limit: int, unread: list[str]) -> bytes:
    if (data := read_if_possible(path, limit)) is None and os.path.lexists(path):
        unread.append(path)
    return data or b""


def _lines(path: str, unread: list[str]) -> list[list[bytes]]:
    lines = _read(path, _MAX_BYTES, unread).splitlines()
    return [fields for line in lines if len(fields := line.split(b" ")) > 1]


def _is_object_name(word: bytes) -> bool:
    return len(word) in (40, 64) and _DIGITS.issuperset(word)
