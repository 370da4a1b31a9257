"""The files that are an extension's own code: its program, its script, and what those run on.

Much of this is found by following pointers that the code's author wrote: links, a `#!` line,
pyvenv.cfg. One that a pen could have written, in this session or an earlier one, leads only to
what that pen could write too, to a known runtime, or nowhere.
"""

import os

from goosepen.base.files import read_if_possible
from goosepen.base.paths import ancestors, entries, follow, parent, within
from goosepen.plan.extensions import commands, imports
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.policy import toolchains
from goosepen.policy.model import READ, Rule
from goosepen.policy.rules import named

ORIGIN = "the extension's own code"
_MOST_INTERPRETERS = 4  # the kernel's own limit for a script run by a script
_MAX_POINTER_BYTES = 256 * 1024


class Code:
    def __init__(self, launch: Launch, places: Places) -> None:
        self._places = places
        self._runtimes = [follow(path)[0] for path in toolchains.runtimes(places.sources.folders)]
        self.rules: dict[str, Rule] = {}
        self.programs: list[str] = []  # the folders of its interpreters, for its PATH
        self.notes: list[str] = []
        command = launch.command
        if launch.installed:
            for path in (launch.installed.folder, *launch.installed.runtime):
                self._show(path)
            self.programs.append(parent(command[0]))
        elif command[0].startswith("/"):
            self._program(command[0], _MOST_INTERPRETERS)
            if (at := commands.script_at(command)) and command[at].startswith("/"):
                self._script(command[at], command[0])
            elif module := commands.module_of(command):
                self._module(module, command[0], launch.folder)
        for path in launch.sources:
            if os.path.isdir(path):
                self._show(path)
            else:
                self._script(path, "python")
        project = places.sources.project
        has_rights = launch.manifest or launch.variables
        if has_rights and places.has_project and any(within(p, project) for p in self.rules):
            self.notes.append(
                "its code is in the project, so whatever can change the project can gain its "
                "rights; keep it somewhere else"
            )

    def _module(self, name: str, python: str, folder: str | None) -> None:
        if folder:
            self._script(f"{folder}/{name}.py", python)
            self._script(f"{folder}/{name}/__init__.py", python)
        for lib in self._user_sites():
            if any(os.path.exists(f"{lib}/site-packages/{name}{end}") for end in ("", ".py")):
                self._show(lib)

    def _user_sites(self) -> list[str]:
        """Where `pip install --user` puts packages."""
        return _python_folders(f"{self._places.sources.folders.home}/.local/lib")

    def _program(self, path: str, depth: int) -> None:
        if not (depth and os.path.isfile(path) and os.access(path, os.X_OK)):
            return
        self._environment(parent(parent(path)))
        if not self._show(path):
            return
        real = follow(path)[0]
        self._environment(parent(parent(real)))
        if interpreter := self._interpreter(real):
            self._program(interpreter, depth - 1)
            self._script(real, interpreter)
            return
        self.programs.append(parent(path))
        prefix = parent(parent(real))
        if parent(real).endswith("/bin") and not self._places.is_wide(prefix):
            for part in ("lib", "lib64", *toolchains.TLS_OF_PREFIX):
                self._show(f"{prefix}/{part}")

    def _interpreter(self, script: str) -> str | None:
        try:
            with open(script, "rb") as file:
                line = file.readline(256)
        except OSError:
            return None
        words = os.fsdecode(line[2:]).split() if line[:2] == b"#!" and b"\0" not in line else []
        if words and words[0].endswith("/env"):
            name = next((word for word in words[1:] if word[0] != "-" and "=" not in word), "env")
            search_path = self._places.sources.environment.get("PATH", os.defpath)
            search_path = commands.safe_search_path(search_path, self._places)
            words = [name]
            if "/" not in name:
                return toolchains.find_program(name, {"PATH": search_path}, "/")
        absolute = words and words[0].startswith("/")
        return words[0] if absolute and self._may_point(script, words[0]) else None

    def _environment(self, prefix: str) -> None:
        """A virtual environment, the Python that it was made from, and its editable packages."""
        real = follow(prefix)[0]
        if not os.path.isfile(f"{real}/pyvenv.cfg") or real in self.rules:
            return
        if not self._show(prefix):
            return
        for path in toolchains.installed_with(f"{real}/bin"):
            is_python = path.endswith("/lib") and _python_folders(path)
            if is_python and self._may_point(f"{real}/pyvenv.cfg", path):
                self._show(path)
        for lib in _python_folders(f"{real}/lib"):
            for entry in entries(f"{lib}/site-packages"):
                for line in _text(entry.path).splitlines() if entry.name.endswith(".pth") else ():
                    if line.startswith("/") and "\0" not in line:
                        self._editable(follow(line)[0], parent(real))

    def _editable(self, folder: str, checkout: str) -> None:
        if within(folder, checkout) and checkout not in self._places.homes:
            for entry in entries(folder):
                if not entry.is_symlink() and os.path.isfile(f"{entry.path}/__init__.py"):
                    self._show(entry.path)

    def _script(self, path: str, interpreter: str) -> None:
        python = commands.is_python(interpreter)
        if os.path.isdir(path):
            if os.path.isfile(f"{path}/{'__main__.py' if python else 'package.json'}"):
                if self._show(path) and not python:
                    self._node_modules(follow(path)[0] + "/.")
            return
        if not (os.path.isfile(path) and self._show(path)):
            return
        real = follow(path)[0]
        if python:
            self._python_package(real)
        elif commands.family(interpreter) in ("node", "nodejs", "bun", "deno", "tsx"):
            self._node_package(real)

    def _python_package(self, script: str) -> None:
        top = parent(script)
        while os.path.isfile(f"{top}/__init__.py") and self._show(top):
            top = parent(top)
        for path in imports.of(script, top, python=True):
            self._show(path)
        if within(script, f"{self._places.homes[0]}/.local/bin"):
            for lib in self._user_sites():
                self._show(lib)

    def _node_package(self, script: str) -> None:
        self._node_modules(script)
        above = (path for path in ancestors(script) if os.path.isfile(f"{path}/package.json"))
        top = next(above, parent(script))
        # A package.json that does not name the script may be that of a folder it was left in.
        declared = os.path.basename(script) in _text(f"{top}/package.json")
        if not (declared and self._show(top)):
            self._show(f"{top}/package.json")
            for path in imports.of(script, top, python=False):
                # The nearest package.json may lie above the project, even in the home folder.
                if self._places.is_changeable(path) or not self._places.is_changeable(script):
                    self._show(path)

    def _node_modules(self, script: str) -> None:
        """Wherever Node would look for the script's dependencies."""
        for folder in ancestors(script):
            path = f"{folder}/node_modules"
            if os.path.isdir(path) and (not os.path.islink(path) or _is_modules(follow(path)[0])):
                self._show(path)

    def _may_point(self, source: str, target: str) -> bool:
        """Whether the real file or link `source` can be believed about `target`."""
        real, reach = follow(target)[0], self._places.reach_of(source)
        return reach is None or within(real, reach) or self._is_public(real)

    def _may_link(self, link: str, real: str) -> bool:
        # npm links each command of a package into node_modules/.bin.
        if parent(link).endswith("/node_modules/.bin") and within(real, parent(parent(link))):
            return True
        if self._places.is_changeable(link):  # it might lead to a file that no key grants
            return self._is_public(real)
        return self._may_point(link, real)

    def _is_public(self, path: str) -> bool:
        """Whether it is in a runtime, or in what has already been found."""
        folders = (*self.rules, *self._runtimes, "/usr", "/nix", "/gnu")
        return any(within(path, folder) for folder in folders)

    def _show(self, path: str) -> bool:
        rule = named(READ, path, ORIGIN)
        if not os.path.exists(rule.path) or self._places.is_wide(rule.path):
            return False
        for bent in rule.links:
            if not self._may_link(bent, rule.path):
                self.notes.append(
                    f"{bent} is a link that a pen can change, so {rule.path} does not count as "
                    "its code. If you mean that path, name it directly"
                )
                return False
        known = self.rules.get(rule.path)
        links = dict.fromkeys((*(known.links if known else ()), *rule.links))
        self.rules[rule.path] = rule.replace(links=tuple(links))
        return True


def _python_folders(lib: str) -> list[str]:
    return [e.path for e in entries(lib) if e.name.startswith(("python", "pypy")) and e.is_dir()]


def _is_modules(path: str) -> bool:
    return path.endswith("/node_modules")


def _text(path: str) -> str:
    return os.fsdecode(read_if_possible(path, _MAX_POINTER_BYTES) or b"")
