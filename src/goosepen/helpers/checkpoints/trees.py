"""The entries of a folder, their stored form, and the differences between two trees.

A stored tree is `KIND MODE SIZE REF NAME` and a NUL byte for each entry, in the order of the names.
A checkpoint is a tree too. Its names are the covered paths, and the project's is `.`, so that
checkpoints stay true when the project is moved.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.helpers.checkpoints.messages import PROJECT as PROJECT
from goosepen.helpers.checkpoints.messages import real_path as real_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator, Mapping

    Tree = Mapping[str, "Entry"]

FILE, LINK, FIFO = "f", "l", "p"  # `ref` is the hash of the content, or of where the link leads
FOLDER = "d"  # `ref` is the hash of its tree
BUILT = "b"  # the same, for a rebuildable folder that is held because a pen may have made it
SKIPPED = "s"  # a rebuildable folder that is not held; `ref` is its inode
UNHELD = "u"  # too large, unreadable, or there was no room; `ref` is its stamp
FOLDERS = (FOLDER, BUILT)
OPAQUE = (SKIPPED, UNHELD)


class Entry(tuple[str, int, int, str]):
    """A tuple, since a large project has a hundred thousand of them."""

    __slots__ = ()

    @property
    def kind(self) -> str:
        return self[0]

    @property
    def mode(self) -> int:
        return self[1]

    @property
    def size(self) -> int:
        return self[2]

    @property
    def ref(self) -> str:
        return self[3]


DAMAGED = Entry((UNHELD, 0, 0, "damaged"))  # in place of a folder whose tree cannot be read


class Damaged(Refused):
    def __init__(self, what: str) -> None:
        super().__init__(f"the checkpoint store is damaged: {what}")


class Change(Record):
    path: str  # `./name` in the project, and absolute elsewhere
    old: Entry | None
    new: Entry | None


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind in FOLDERS


def is_opaque(entry: Entry | None) -> bool:
    return entry is not None and entry.kind in OPAQUE


def alike(one: Entry | None, other: Entry | None) -> bool:
    """Whether a path is the same in both, leaving aside what is in a folder."""
    if one and other and is_folder(one) and is_folder(other):
        return one.mode == other.mode
    return one == other


def encode(tree: Tree) -> bytes:
    return os.fsencode("".join(f"{encode_entry(tree[name])} {name}\0" for name in sorted(tree)))


def decode(data: bytes) -> dict[str, Entry]:
    rows = (line.split(" ", 4) for line in os.fsdecode(data).split("\0")[:-1])
    return {
        name: Entry((kind, int(mode, 8), int(size), ref)) for kind, mode, size, ref, name in rows
    }


def encode_entry(entry: Entry) -> str:
    return "{} {:o} {} {}".format(*entry)


def compare(
    load: Callable[[str], Tree], path: str, old: Entry | None, new: Entry | None
) -> Iterator[Change]:
    """Each path that differs, a folder before what is in it."""
    if old == new:
        return
    (old, before), (new, after) = _opened(load, old), _opened(load, new)
    if not alike(old, new):
        yield Change(path, old, new)
    if is_opaque(old) or is_opaque(new):
        return  # what is in it is not known on one side, which is not the same as gone
    for name in sorted(before.keys() | after.keys()):
        yield from compare(load, f"{path}/{name}", before.get(name), after.get(name))


def _opened(load: Callable[[str], Tree], entry: Entry | None) -> tuple[Entry | None, Tree]:
    try:
        return entry, load(entry.ref) if entry and is_folder(entry) else {}
    except Damaged:
        return DAMAGED, {}


def compare_checkpoints(
    load: Callable[[str], Tree], old: str, new: str, left_out: Collection[str] = ()
) -> Iterator[Change]:
    """A path in `left_out` is left out of the roots above it, and may still be a root itself."""
    if old != new:
        before, after = load(old), load(new)
        for root in sorted(before.keys() | after.keys()):
            skipped = tuple(f"{path}/" for path in left_out if path.startswith(f"{root}/"))
            for change in compare(load, root, before.get(root), after.get(root)):
                if not f"{change.path}/".startswith(skipped):
                    yield change


def look_up(load: Callable[[str], Tree], checkpoint: str, path: str) -> Entry | None:
    """What is below a folder that is not held counts as that folder."""
    for root, top in sorted(load(checkpoint).items(), reverse=True):
        if path == root or path.startswith(f"{root}/"):
            entry: Entry | None = top
            for name in path[len(root) :].split("/")[1:]:
                entry, inside = _opened(load, entry)
                entry = entry if is_opaque(entry) else inside.get(name)
            return _opened(load, entry)[0]
    return None
