"""Keeping what a pen changes in a cache that starts with the user's content.

Such a cache is an overlay. From the bottom up it is the user's folder, the changes of the project's
earlier pens, and a top layer of this pen's own, since no two mounts may share one. When the pen has
ended, its layer is moved into those changes, file by file. If goosepen was killed, the next pen
finds the layer unlocked and does that first.

A change may be only a part of something whose rest is the user's, such as a compiled file in a
virtual environment. So once the user has removed a folder at the top of a cache, as each tool's
command to clean does, the changes to that folder are dropped too. A file at the top is often an
index of the rest, as pre-commit's database is, so the pens' version goes once the user's changes.

    changes/KEY/       what the pens changed in one cache, in the kernel's format for a layer
    changes/KEY.over/  for each entry there that lies over one of the user's, a link that names it
    layers/ID/         one pen's: KEY is its top layer, and KEY.path a link to the user's cache
"""

import fcntl
import os
import stat

from goosepen.base import projects
from goosepen.base.beneath import FOLDER
from goosepen.base.erasing import erase, open_unlocked
from goosepen.base.paths import entries, read_link
from goosepen.policy.model import Layer

_DEEPEST = 64  # below this, a folder of the layer takes the place of the one that was kept


class Layers:
    def __init__(self, store: str) -> None:
        self._changes, self._layers = f"{store}/changes", f"{store}/layers"
        self._own, self._held = f"{self._layers}/{os.urandom(8).hex()}", -1

    def make(self, caches: list[str]) -> dict[str, Layer]:
        for folder in (self._changes, self._layers):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        turn = _lock(self._changes, wait=True)
        try:
            self._keep_abandoned()
            os.mkdir(self._own, 0o700)
            self._held = _lock(self._own, wait=True)
            return {path: self._make(path) for path in caches}
        finally:
            os.close(turn)

    def keep(self) -> None:
        if self._held < 0:
            return
        turn = _lock(self._changes, wait=True)
        try:
            self._keep(self._own)
        finally:
            os.close(self._held)
            os.close(turn)

    def _make(self, cache: str) -> Layer:
        key = projects.digest(cache)
        top, kept = f"{self._own}/{key}", f"{self._changes}/{key}"
        for note in entries(f"{kept}.over"):
            if read_link(note.path) != _identity(f"{cache}/{note.name}"):
                erase(f"{kept}/{note.name}")
                os.unlink(note.path)
        os.makedirs(kept, mode=0o700, exist_ok=True)
        os.symlink(cache, f"{top}.path")
        os.mkdir(top, 0o755)
        os.mkdir(f"{top}.work", 0o700)
        return Layer(top, f"{top}.work", kept)

    def _keep_abandoned(self) -> None:
        for entry in entries(self._layers):
            try:
                held = _lock(entry.path, wait=False)
            except BlockingIOError:
                continue  # its pen is running
            try:
                self._keep(entry.path)
            except OSError:
                pass  # its pen may still be dying; the next one tries again
            finally:
                os.close(held)

    def _keep(self, layer: str) -> None:
        for link in entries(layer):
            top = link.path.removesuffix(".path")
            if top != link.path and os.path.isdir(top):
                self._keep_cache(top, read_link(link.path) or "")
        erase(layer)

    def _keep_cache(self, top: str, cache: str) -> None:
        kept, source = f"{self._changes}/{os.path.basename(top)}", open_unlocked(top, None)
        try:
            if names := os.listdir(source):
                os.makedirs(f"{kept}.over", mode=0o700, exist_ok=True)
                for name in names:
                    under = _identity(f"{cache}/{name}")
                    if under and not os.path.lexists(note := f"{kept}.over/{name}"):
                        os.symlink(under, note)
                target = os.open(kept, FOLDER)
                try:
                    _merge(source, target, os.path.dirname(top), _DEEPEST)
                finally:
                    os.close(target)
        finally:
            os.close(source)


def _merge(source: int, target: int, spent: str, depth: int) -> None:
    """Move each entry of `source` into `target`. What that replaces goes to the folder `spent`."""
    for name in os.listdir(source):
        mode, known = _mode(name, source), _mode(name, target)
        if stat.S_ISDIR(mode):
            _merge_folder(name, source, target, spent, depth if stat.S_ISDIR(known) else 0)
        else:
            if stat.S_ISDIR(known):
                _take_out(name, target, spent)
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)


def _merge_folder(name: str, source: int, target: int, spent: str, depth: int) -> None:
    mode = stat.S_IMODE(_mode(name, source))
    folder = open_unlocked(name, source)  # Go's are read-only, and so could not be moved
    try:
        if depth == 0 or _replaces_all_below(folder):
            if _mode(name, target):
                _take_out(name, target, spent)
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
            os.fchmod(folder, mode)
            return
        known = open_unlocked(name, target)
        try:
            _merge(folder, known, spent, depth - 1)
            os.fchmod(known, mode)
        finally:
            os.close(known)
    finally:
        os.close(folder)


def _take_out(name: str, folder: int, spent: str) -> None:
    if stat.S_ISDIR(_mode(name, folder)):
        os.close(open_unlocked(name, folder))
    os.rename(name, f"{spent}/{os.urandom(8).hex()}", src_dir_fd=folder)


def _replaces_all_below(folder: int) -> bool:
    try:
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    except OSError:
        return False


def _mode(name: str, folder: int) -> int:
    try:
        return os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return 0


def _identity(path: str) -> str | None:
    """It lasts as long as a folder does, and as long as a file stays as it is."""
    try:
        if stat.S_ISDIR((info := os.lstat(path)).st_mode):
            return projects.identity(path)
    except OSError:
        return None
    return f"{info.st_ino:x}-{info.st_mtime_ns:x}-{info.st_size:x}"


def _lock(folder: str, *, wait: bool) -> int:
    fd = os.open(folder, FOLDER)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        raise
    return fd
