"""Finding an index that would lead the user's git out of the work tree.

git checks a path when it enters the index, and trusts it from then on. A pen can write the index
itself. With an entry such as `../../.bashrc` or `.git/hooks/pre-commit`, the user's next
`git checkout .` would write that file, and `git status` would enter any repository as a submodule.
No git writes such an index, so one that does name such a path is moved away whole.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries
from goosepen.helpers.guard import files
from goosepen.policy import gitconfig
from goosepen.policy.hidden import MAX_INDEX_BYTES
from goosepen.policy.repositories import pointer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_HEADER, _STATUS = 12, 40  # bytes of the file, and of an entry before its object's name
_EXTENDED, _LONG_PATH = 0x4000, 0xFFF  # in an entry's flags
_MOST_PATH_BYTES = 2 * MAX_INDEX_BYTES  # version 4 can unfold to far more than its size


class Indexes:
    """Those in `git_folders` are taken to be sound for as long as they stay as they are."""

    def __init__(self, git_folders: Iterable[str]) -> None:
        self._first = dict(_stamped(git_folders))
        self._last = dict(self._first)

    def check(self, git_folder: str, at_end: bool) -> Iterator[str]:
        """Yields what to say. A write through a mapping may leave no new time, hence `at_end`."""
        known = self._first if at_end else self._last
        for path, stamp in _stamped([git_folder]):
            if known.get(path) != stamp and not _is_sound(path):
                try:
                    aside = files.set_aside(path)
                except OSError as error:
                    problem = f"{path} could lead git out of the project, and cannot be moved"
                    raise Refused(f"{problem}: {reason(error)}") from None
                yield (
                    f"moved {path} to {aside}: git did not write it, and it could lead git out of "
                    "the project. `git reset` makes a new one"
                )
            self._last[path] = stamp


def _stamped(git_folders: Iterable[str]) -> Iterator[tuple[str, object]]:
    """The config counts too, since it says how long an object's name is."""
    for folder in git_folders:
        config = _stamp(_config_of(folder))
        shared = (each.path for each in entries(folder) if each.name.startswith("sharedindex."))
        for path in (f"{folder}/index", *shared):
            if stamp := _stamp(path):
                yield path, (stamp, config)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return info.st_ino, info.st_ctime_ns


def _config_of(git_folder: str) -> str:
    return f"{pointer(f'{git_folder}/commondir') or git_folder}/config"


def object_format(git_folder: str) -> str | None:
    settings = gitconfig.read_if_possible(_config_of(git_folder))
    formats = [each.value for each in settings if each.name == "extensions.objectformat"]
    return formats[-1] if formats else None


def _is_sound(path: str) -> bool:
    try:
        data = read_bounded(path, MAX_INDEX_BYTES)
    except FileNotFoundError:
        return not os.path.islink(path)
    except OSError:
        return False
    name_size = 32 if object_format(os.path.dirname(path)) == "sha256" else 20
    return not os.path.islink(path) and stays_inside(data, name_size)


def stays_inside(data: bytes, name_size: int) -> bool:
    """Whether every path that git could read from this index is in the work tree.

    One that is cut short, as while it is copied, is judged as far as it goes.
    """
    if data[:4] != b"DIRC":
        return True  # git refuses it
    end, whole = _HEADER, {}  # the places of entries that need no earlier one, and their numbers
    try:
        for number, (at, path, flags, is_whole, following) in enumerate(listed(data, name_size)):
            if _leads_out(path):
                return False
            if following is None:
                return True
            if flags & _LONG_PATH != min(len(path), _LONG_PATH):
                return False
            if is_whole:
                whole[at] = number
            end = following
    except ValueError:
        return False
    return _has_no_other_entries(data, name_size, end, whole, _number(data, 8))


def listed(data: bytes, name_size: int) -> Iterator[tuple[int, bytes, int, bool, int | None]]:
    """Each entry's place, path and flags, whether it needs no earlier one, and where it ends.

    One that is cut short has no end. Raises ValueError if the paths are too long together.
    """
    is_folded, at, path, total = _number(data, 4) == 4, _HEADER, b"", 0
    for _ in range(_number(data, 8)):
        start = at + _STATUS + name_size + 2
        flags, kept = int.from_bytes(data[start - 2 : start]), 0
        start += 2 if flags & _EXTENDED else 0
        if is_folded:
            dropped, start = _folded_number(data, start)
            kept = max(len(path) - dropped, 0)
        end = data.find(0, start)
        path = path[:kept] + data[start : end if end >= 0 else len(data)]
        total += len(path)
        if total > _MOST_PATH_BYTES:
            raise ValueError("an index that unfolds too far")
        if end < 0:
            yield at, path, flags, not kept, None
            return
        following = end + 1 if is_folded else at + (end - at + 8) // 8 * 8
        yield at, path, flags, not kept, following
        at = following


def _leads_out(path: bytes) -> bool:
    enclosed = b"/%b/" % path.lower()
    return path.startswith(b"/") or b"/../" in enclosed or b"/.git/" in enclosed


def _has_no_other_entries(
    data: bytes, name_size: int, end: int, whole: dict[int, int], count: int
) -> bool:
    """With threads, git reads the entries at the places that two of the extensions give."""
    last = len(data) - 2 * name_size - 12
    if last < 0 or data[last : last + 4] != b"EOIE":
        return True
    if _number(data, last + 8) != end:
        return False
    at = end
    while at < last:
        following = at + 8 + _number(data, at + 4)
        if data[at : at + 4] == b"IEOT":
            for block in range(at + 12, min(following, len(data)), 8):
                first = whole.get(_number(data, block))
                if first is None or first + _number(data, block + 4) > count:
                    return False
        at = following
    return True


def _number(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4])


def _folded_number(data: bytes, start: int) -> tuple[int, int]:
    """Seven bits to a byte. Returns it, and where it ends."""
    value, end = -1, start
    for byte in data[start : start + 10]:
        value, end = (value + 1) << 7 | byte & 0x7F, end + 1
        if byte < 0x80:
            break
    return value, end
