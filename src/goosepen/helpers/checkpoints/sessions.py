"""Each session's list of checkpoints: the file `sessions/STARTED-ID`.

A line is a check value and then fields, with tabs between them. Text is in hexadecimal.

    cover    the roots, the bounded roots and the paths left out; the command
    start, step, end, late
             the time; the step in which the changes since the line before were made; the hash of
             the checkpoint; the hash of the list of those changes that were made from outside; the
             step's label. `late` is an end that was recorded after goosepen had been killed.

The file only grows, unless a path is added to the cover. A session that ran with
--no-checkpoint has an empty file.
"""

from __future__ import annotations

import fcntl
import os

from goosepen.base.files import write_atomically
from goosepen.base.record import Record
from goosepen.helpers.checkpoints.store import Damaged, Store, digest, remove, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.helpers.checkpoints.messages import Cover

COVER, START, STEP, END, LATE = "cover", "start", "step", "end", "late"
_CHECK = 8  # hexadecimal digits


class Checkpoint(Record):
    kind: str
    time: int  # nanoseconds
    step: int  # goes up as each tool call begins or ends; it stays 0 where there are none
    tree: str
    outside: str = ""
    label: str = ""


class Session(Record):
    name: str
    command: str = ""
    roots: tuple[str, ...] = ()
    bounded: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()

    @property
    def id(self) -> str:
        return id_of(self.name)

    @property
    def started(self) -> int:
        return int(self.name.partition("-")[0])

    @property
    def ended(self) -> bool:
        return bool(self.checkpoints) and self.checkpoints[-1].kind in (END, LATE)

    @property
    def changed(self) -> bool:
        return len({checkpoint.tree for checkpoint in self.checkpoints}) > 1


def id_of(name: str) -> str:
    return name.partition("-")[2]


def names(store: Store) -> list[str]:
    """Latest first."""
    try:
        found = os.listdir(f"{store.folder}/sessions")
    except FileNotFoundError:
        return []
    whole = (name for name in found if not name.endswith(".draft"))
    return sorted((name for name in whole if name.partition("-")[0].isdigit()), reverse=True)


def write_cover(store: Store, name: str, cover: Cover, command: str) -> None:
    _append(store, name, _cover_line(cover, command))


def write_checkpoint(store: Store, name: str, checkpoint: Checkpoint) -> None:
    _append(store, name, _checkpoint_line(checkpoint))


def rewrite(
    store: Store, name: str, cover: Cover, command: str, checkpoints: Sequence[Checkpoint]
) -> None:
    lines = [_cover_line(cover, command), *map(_checkpoint_line, checkpoints)]
    write_atomically(f"{store.folder}/sessions/{name}", b"".join(lines))


def _cover_line(cover: Cover, command: str) -> bytes:
    lists = (cover.roots, cover.bounded, cover.left_out)
    return _line([COVER, *(_hex("\0".join(paths)) for paths in lists), _hex(command)])


def _checkpoint_line(checkpoint: Checkpoint) -> bytes:
    kind, time, step, tree, outside, label = vars(checkpoint).values()
    return _line([kind, str(time), str(step), tree, outside, _hex(label)])


def _line(fields: Sequence[str]) -> bytes:
    line = "\t".join(fields).encode()
    return b"%s\t%s\n" % (digest(line)[:_CHECK].encode(), line)


def _append(store: Store, name: str, line: bytes) -> None:
    """A whole line or none."""
    fd = os.open(f"{store.folder}/sessions/{name}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        size = os.fstat(fd).st_size
        if size and os.pread(fd, 1, size - 1) != b"\n":  # its writer was killed
            os.ftruncate(fd, os.pread(fd, size, 0).rfind(b"\n") + 1)
        write_all(fd, line)
    finally:
        os.close(fd)


def read(store: Store, name: str) -> Session:
    with open(f"{store.folder}/sessions/{name}", "rb") as file:
        lines = file.read().split(b"\n")[:-1]
    session, checkpoints = Session(name), []
    for number, line in enumerate(lines, start=1):
        check, _, rest = line.partition(b"\t")
        if check != digest(rest)[:_CHECK].encode():
            raise Damaged(f"line {number} of the record of session {session.id} is not as written")
        kind, *fields = rest.decode().split("\t")
        if kind == COVER:
            *lists, command = map(_text, fields)
            roots, bounded, left_out = (tuple(filter(None, each.split("\0"))) for each in lists)
            session = Session(name, command, roots, bounded, left_out)
        else:
            time, step, tree, outside, label = fields
            checkpoints.append(Checkpoint(kind, int(time), int(step), tree, outside, _text(label)))
    return session.replace(checkpoints=tuple(checkpoints))


def unfinished(store: Store) -> dict[str, int | None]:
    """Each session with no end, and when its pens last ran. That is None if it still runs."""
    found: dict[str, int | None] = {}
    for name in os.listdir(f"{store.folder}/running"):
        if name.startswith("."):
            continue  # not yet locked
        try:
            with open(f"{store.folder}/running/{name}", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                found[name] = os.fstat(file.fileno()).st_mtime_ns
        except BlockingIOError:
            found[name] = None
        except FileNotFoundError:
            pass  # it has just ended
    return found


def last_ran(store: Store, name: str) -> int | None:
    """Until when the pens of a running session may have run, as far as its helper has seen."""
    try:
        return os.stat(f"{store.folder}/running/{name}").st_mtime_ns
    except FileNotFoundError:
        return None


def note_call(mark: int, step: int, label: str) -> None:
    """In a running session's mark, so that its last changes have a label even if it is killed."""
    try:
        os.pwrite(mark, f"{step} {_hex(label)}\n".encode(), 0)
    except OSError:
        pass  # the disk is full


def call_under_way(store: Store, name: str) -> tuple[int, str]:
    try:
        with open(f"{store.folder}/running/{name}") as file:
            step, label = file.readline().split(" ")
        return int(step), _text(label)
    except (OSError, ValueError):
        return 0, ""


def unmark(store: Store, name: str) -> None:
    remove(f"{store.folder}/running/{name}")


def _hex(text: str) -> str:
    return text.encode(errors="surrogateescape").hex()


def _text(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="surrogateescape")
