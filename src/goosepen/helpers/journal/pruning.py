"""Removing old journals. A running session's is never removed."""

import os
import time

from goosepen.base.errors import Refused
from goosepen.base.paths import entries
from goosepen.helpers.journal import files, lines, names

OLDEST = 90 * 86400  # seconds since the last record
# Large journals have room of their own, so that sessions which flood cannot push out the rest.
ROOM_FOR_LARGE = 256 << 20
ROOM_FOR_SMALL = 128 << 20
MOST_SMALL = 5000
_SETTLED = 3600  # seconds, after which an empty file is not that of a session just starting


def prune(folder: str) -> None:
    """Does what it can, and raises nothing. Several sessions may do this at once."""
    try:
        stamp = os.open(f"{folder}/{lines.STAMP}", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        os.close(stamp)
        os.utime(f"{folder}/{lines.STAMP}")
    except OSError:
        pass  # on a full disk, pruning matters most
    now, journals = time.time(), []
    for entry in entries(folder):
        try:
            facts = entry.stat(follow_symlinks=False)
            age = now - facts.st_mtime
            if entry.name.endswith(names.SUFFIX) and age > _SETTLED:
                names.Claim(folder, entry.name.removesuffix(names.SUFFIX)).release()
            elif files.session_of(entry.name) and (facts.st_size or age > _SETTLED):
                journals.append((age, facts.st_size, entry.path))
        except (OSError, Refused):
            pass
    for path in _surplus(journals):
        try:
            if not files.is_running(path):
                os.unlink(path)
        except OSError:
            pass


def _surplus(journals: list[tuple[float, int, str]]) -> list[str]:
    surplus = []
    large = small = count = 0
    for age, size, path in sorted(journals):
        if size >= lines.LARGE:
            large += size
            fits = large <= ROOM_FOR_LARGE
        else:
            small, count = small + size, count + 1
            fits = small <= ROOM_FOR_SMALL and count <= MOST_SMALL
        if not fits or not size or age > OLDEST:
            surplus.append(path)
    return surplus
