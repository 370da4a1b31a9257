"""The files in an extension's folders as a lock has them: the same names and hashes anywhere."""

import hashlib
import os
import stat
from collections.abc import Callable, Mapping

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow, parent, within
from goosepen.plan.supply import portable
from goosepen.plan.supply.digests import Digests
from goosepen.plan.supply.inside.bytecode import mark, source_of

MAX_FILES = 200_000
MAX_DEPTH = 100
SPECIAL = "special file"

# The bits that decide what a file does. The others follow each machine's umask.
_MODES = {stat.S_IXUSR: " executable", stat.S_ISUID: " setuid", stat.S_ISGID: " setgid"}
_PYTHONS = ("python", "pypy", "\N{MATHEMATICAL ITALIC SMALL PI}thon")  # as venv names its links


class Tree:
    def __init__(
        self,
        roots: Mapping[str, str],
        digests: Digests,
        *,
        is_safe: Callable[[str, int], bool],
        is_runtime: Callable[[str], bool],
        is_wide: Callable[[str], bool],
    ) -> None:
        """`roots` are the names of real files and folders, none in another. `is_safe` says of a
        path and a size whether a remembered hash will do.
        """
        self.files: dict[str, str] = {}
        self.paths: dict[str, str] = {}  # of the regular files, by name
        self._roots, self._digests = dict(roots), digests
        self._is_safe, self._is_runtime, self._is_wide = is_safe, is_runtime, is_wide
        self._links: list[tuple[str, str]] = []
        for path, name in roots.items():
            self._add_root(path, name)
        while self._links:
            links, self._links = sorted(self._links), []  # a folder's own order must not show
            for name, path in links:
                self._add_link(name, path)

    def bytecode(self) -> dict[str, str]:
        """By name, the mark of each cached .pyc that has a source."""
        return {
            name: mark(name, digest[:64], self.files[source_of(name)][:64])
            for name, digest in self.files.items()
            if is_cached(name) and name in self.paths and source_of(name) in self.paths
        }

    def name_of(self, path: str) -> str | None:
        """Of a real path."""
        for root, name in self._roots.items():
            if within(path, root):
                return _joined(name, _inner_name(root, path[len(root) + 1 :])) or "."
        return None

    def _add_root(self, root: str, name: str) -> None:
        if not os.path.isdir(root):
            self._add(root, name, os.lstat(root))
            return
        environment = os.path.isfile(f"{root}/pyvenv.cfg")
        library = _library(root) if environment else None
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            if folder.count("/") > MAX_DEPTH:
                raise Refused(f"{root} has folders more than {MAX_DEPTH} deep")
            with os.scandir(f"{root}/{folder}") as listing:
                found = [(folder + e.name, e.stat(follow_symlinks=False)) for e in listing]
            for inner, status in found:
                path, is_folder = f"{root}/{inner}", stat.S_ISDIR(status.st_mode)
                if portable.is_left_out(inner, environment=environment):
                    if not is_folder or inner == ".git":
                        continue
                if is_folder:
                    waiting.append(inner + "/")
                    continue
                label = _joined(name, _without(library, inner))
                small = stat.S_ISREG(status.st_mode) and status.st_size <= portable.LONGEST
                if environment and small and portable.is_rewritten(inner):
                    data = read_bounded(path, portable.LONGEST)
                    data = portable.rewritten(inner, data, root, self._is_runtime)
                    self.files[label] = with_mode(hashlib.sha256(data).hexdigest(), status)
                    self.paths[label] = path
                elif not (environment and inner == "lib64" and follow(path)[0] == f"{root}/lib"):
                    self._add(path, label, status)

    def _add(self, path: str, name: str, status: os.stat_result) -> None:
        if len(self.files) + len(self._links) >= MAX_FILES:
            raise Refused(f"it has more than {MAX_FILES} files")
        if stat.S_ISLNK(status.st_mode):
            self._links.append((name, path))
        elif stat.S_ISREG(status.st_mode):
            safe = self._is_safe(path, status.st_size)
            self.files[name] = with_mode(self._digests.of(path, status, safe=safe), status)
            self.paths[name] = path
        else:
            self.files[name] = SPECIAL

    def _add_link(self, name: str, path: str) -> None:
        target = follow(path)[0]
        if known := self.name_of(target):
            self.files[name] = f"link to {known}"
        elif self._is_runtime(target) and _is_environments_python(path, target):
            pass  # an environment's Python, under names that differ by its version
        elif not os.path.exists(target) or self._is_wide(target):
            self.files[name] = f"link to {os.readlink(path)}"
        else:  # as a workspace's packages are linked into node_modules
            self._roots[target] = name
            self._add_root(target, name)


def with_mode(digest: str, status: os.stat_result) -> str:
    return digest + "".join(word for bit, word in _MODES.items() if status.st_mode & bit)


def _is_environments_python(link: str, target: str) -> bool:
    return (
        all(os.path.basename(path).startswith(_PYTHONS) for path in (link, target))
        and parent(link).endswith("/bin")
        and os.path.exists(f"{parent(parent(link))}/pyvenv.cfg")
    )


def is_cached(name: str) -> bool:
    return name.endswith(".pyc") and f"/{name}".rpartition("/")[0].endswith("/__pycache__")


def _library(environment: str) -> str | None:
    """`lib/python3.12/`, if there is just one such folder."""
    found = [e.name for e in entries(f"{environment}/lib") if e.name.startswith(("python", "pypy"))]
    taken = os.path.lexists(f"{environment}/lib/python")
    return f"lib/{found[0]}/" if len(found) == 1 and not taken else None


def _without(library: str | None, inner: str) -> str:
    return "lib/python/" + inner[len(library) :] if library and inner.startswith(library) else inner


def _inner_name(root: str, inner: str) -> str:
    return _without(_library(root) if os.path.isfile(f"{root}/pyvenv.cfg") else None, inner)


def _joined(first: str, second: str) -> str:
    return f"{first}/{second}" if first and second else first or second
