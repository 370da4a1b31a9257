"""Which of the audited files an import names."""

import posixpath
import sys
from collections.abc import Iterable

from goosepen.tools.audit.code.form import Module

_ENDINGS = ("", ".js", ".ts", ".tsx", ".mjs", ".cjs", ".mts", ".cts", ".jsx")


class Imports:
    def __init__(self, modules: Iterable[Module]) -> None:
        self._by_path = {module.path: module for module in modules}
        self._by_tail: dict[str, list[str]] = {}  # "b/c" -> ["a/b/c"], for Python
        for path, module in self._by_path.items():
            steps = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(steps) if module.language == "python" else 0):
                self._by_tail.setdefault("/".join(steps[start:]), []).append("/".join(steps))

    def find(self, name: str, importer: Module) -> Module | None:
        folder = posixpath.dirname(importer.path)
        if importer.language == "python":
            return self._python(name, folder)
        if name.startswith("."):
            stems = [posixpath.normpath(posixpath.join(folder, name))]
        elif name.startswith(("@/", "~/", "#")):  # the usual aliases of a source folder
            stems = [posixpath.join(above, name.lstrip("@~#/")) for above in _upwards(folder)]
        else:
            return None
        return self._first(
            posixpath.normpath(base + ending)
            for stem in stems
            for base in (stem, posixpath.splitext(stem)[0], f"{stem}/index")
            for ending in _ENDINGS
        )

    def _python(self, name: str, folder: str) -> Module | None:
        tail = name.lstrip(".").replace(".", "/")
        if dots := len(name) - len(name.lstrip(".")):
            stems = [posixpath.normpath(posixpath.join(folder, "../" * (dots - 1), tail))]
        elif name.partition(".")[0] in sys.stdlib_module_names:
            return None
        else:  # from any folder that is not itself a package, the nearest first
            stems = [
                stem
                for stem in self._by_tail.get(tail, ())
                if f"{stem.removesuffix(tail)}__init__.py" not in self._by_path
                or stem == posixpath.join(folder, tail)
            ]
            stems.sort(key=lambda stem: -len(posixpath.commonprefix([stem, folder])))
            if not stems and "/" in tail and "__init__.py" in self._by_path:
                stems = [tail.partition("/")[2]]  # the target is the package's own folder
        ends = ".py", "/__init__.py"
        return self._first(posixpath.normpath(stem + end) for stem in stems for end in ends)

    def _first(self, paths: Iterable[str]) -> Module | None:
        return next((self._by_path[path] for path in paths if path in self._by_path), None)


def _upwards(folder: str) -> list[str]:
    steps = folder.split("/")
    return ["/".join(steps[:length]) for length in range(len(steps), -1, -1)]


def submodule(package: str, name: str) -> str:
    return package + name if package.endswith(".") else f"{package}.{name}"


_GLOBALS = ("globalThis.", "global.", "window.", "builtins.", "__builtins__.")
_ALIASES = {
    "fs/promises": "fs",
    "fs.promises": "fs",
    "fs-extra": "fs",
    "graceful-fs": "fs",
    "path/posix": "path",
    "path.posix": "path",
    "posixpath": "os.path",
    "zod/v3": "zod",
    "zod/v4": "zod",
    "zod.z": "zod",
}


def dotted(owner: str, name: str = "") -> str:
    """The one spelling of a library's name, or of a member of it."""
    full = f"{owner}.{name}" if name and name != "default" else owner
    if full.startswith(_GLOBALS):
        return full.partition(".")[2]
    return _ALIASES.get(full, full)
