"""`uv run`: a server whose code is in a folder of the user's.

uv itself is not started, since it would need the network and a cache at every start. The code runs
where it is, read-only. What it depends on goes into the store: a small wheel is written that has
the project's name, requirements and programs, and a path that leads back to the code. That wheel
is installed like any package, and again whenever it or uv.lock changes. The install sees none of
the folder. A project that has to be built, or that needs other folders, runs from its own `.venv`.
"""

import hashlib
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded
from goosepen.base.paths import ancestors, follow, parent
from goosepen.plan import supply
from goosepen.plan.extensions import commands
from goosepen.plan.extensions.model import Launch
from goosepen.plan.supply import launchers, uv_run, versions
from goosepen.plan.supply.wanted import LOCAL, PYPI, Package, is_name, is_version, normal
from goosepen.policy.folders import Folders
from goosepen.policy.sources import Sources
from goosepen.policy.tables import Table, table_at, texts_at

MAX_BYTES = 8 << 20  # of pyproject.toml, uv.lock or a script
_REQUIREMENT = re.compile(r"\w[\w .,;<>=!~*+'\"()\[\]-]*", re.ASCII)  # so no URL and no path
_ENTRY_POINT = re.compile(r"[\w.]+:[\w.]+", re.ASCII)
_COMPILERS = ("maturin", "scikit_build", "mesonpy")
_OF_UV = ("sources", "workspace", "index", "override-dependencies")


@dataclass(frozen=True)
class Checkout:
    run: uv_run.Run
    start: str  # the folder that its relative paths start in
    root: str = ""  # that of its pyproject.toml
    script: str = ""
    settings: Table = field(default_factory=dict)  # of that file, or in the script

    @property
    def project(self) -> Table:
        return table_at(self.settings, "project")

    @property
    def programs(self) -> dict[str, str]:
        listed = table_at(self.project, "scripts").items()
        return {n: str(to) for n, to in listed if is_name(n) and _ENTRY_POINT.fullmatch(str(to))}

    @property
    def top(self) -> str:
        """The folder that its packages are imported from."""
        has_src = os.path.isdir(f"{self.root}/src")
        return f"{self.root}/src" if has_src and not self._file_in(self.root) else self.root

    @property
    def module(self) -> str:
        words = self.run.words
        if self.run.has("--module"):
            return words[0]
        if commands.is_python(words[0]) and words[1:2] == ("-m",):
            return "".join(words[2:3])
        return self.programs.get(words[0], "").partition(":")[0]

    @property
    def files(self) -> tuple[str, ...]:
        """The Python files and packages that its code is found from."""
        name = normal(str(self.project.get("name", ""))).replace("-", "_")
        package = f"{self.top}/{name}/__init__.py" if is_name(name) else ""
        found = (self.script, self._file_in(self.top) or self._file_in(self.start), package)
        files = [*dict.fromkeys(filter(os.path.isfile, found))]
        if "." in self.module and self._file_in(self.top):  # it may have no __init__.py
            files.append(f"{self.top}/{self.module.partition('.')[0]}")
        return tuple(files)

    @property
    def listings(self) -> tuple[str, ...]:
        """The files that list its dependencies."""
        paths = (f"{self.root}/{name}" for name in ("pyproject.toml", "uv.lock") if self.root)
        return tuple(filter(os.path.isfile, paths))

    def _file_in(self, folder: str) -> str:
        if not (folder and all(map(str.isidentifier, parts := self.module.split(".")))):
            return ""
        ends = (".py", "/__main__.py", "/__init__.py")
        return next(filter(os.path.isfile, (f"{folder}/{'/'.join(parts)}{e}" for e in ends)), "")


def find(command: tuple[str, ...], folder: str | None) -> Checkout | None:
    """For a command that `uv_run.anchored` has been through."""
    run = uv_run.read(command)
    if run is None or run.is_of_registry:
        return None
    start = run.last("--directory") or folder or "/"
    if not os.path.isdir(start):
        raise Refused(f"`uv run` is to start in {start}, which is not a folder")
    at = commands.script_at(run.words)
    named = run.words[0] if run.is_script else run.words[at] if at else run.served_file
    script = os.path.normpath(os.path.join(start, named)) if named else ""
    if script and not os.path.isfile(script):
        raise Refused(f"`uv run` is to start {script}, which is not there")
    if run.is_script and (block := _inline(script)) is not None:
        return Checkout(run, start, "", script, {"project": block})
    first = os.path.normpath(os.path.join(start, run.last("--project")))
    if script and not run.has("--directory", "--project"):
        first = parent(script)
    for root in () if run.has("--no-project") else (first, *ancestors(first)):
        if os.path.isfile(path := f"{root}/pyproject.toml"):
            return Checkout(run, start, root, script, _table(_text(path), path))
    if not (script or run.has("--with") or Checkout(run, start).files):
        raise Refused(f"`uv run` finds no pyproject.toml in {first}; name one with --directory")
    return Checkout(run, start, "", script)


def resolved(
    launch: Launch, sources: Sources, install: Callable[[supply.Wanted], supply.Installed]
) -> Launch:
    """With the command that really starts, if that of `launch` is `uv run`."""
    checkout = find(launch.command, launch.folder)
    if checkout is None:
        return launch
    program, *arguments = _words(checkout)
    folder = follow(checkout.start)[0] if checkout.run.has("--directory") else launch.folder
    launch = launch.replace(folder=folder, uv_command=launch.command)
    launch = launch.replace(sources=(*checkout.files, *checkout.listings))
    if environment := own_environment(checkout):
        return launch.replace(command=(f"{environment}/bin/{program}", *arguments))
    wanted = wanted_for(checkout)
    installed = supply.find(wanted, sources.folders)
    installed = installed or install(wanted.replace(locked=_locked(checkout)))
    return launch.replace(command=(*installed.command, *arguments), installed=installed)


def installed_for(command: tuple[str, ...], folders: Folders) -> supply.Installed | None:
    """None too if the command cannot be followed from here."""
    try:
        checkout = find(command, None)
        return supply.find(wanted_for(checkout), folders) if checkout else None
    except Refused:
        return None


def own_code(launch: Launch) -> Launch:
    """For an audit or a lock of `uv run`: a launch of just the code in the user's folder."""
    written = (
        launch.replace(command=launch.uv_command, installed=None) if launch.uv_command else launch
    )
    checkout = find(written.command, launch.folder)
    if not (checkout and checkout.files):
        return written
    python = follow(getattr(sys, "_base_executable", sys.executable))[0]
    command = (python, checkout.files[0], *checkout.run.words, *checkout.run.values("--with"))
    return written.replace(command=command, sources=(*checkout.files, *checkout.listings))


def own_environment(checkout: Checkout) -> str | None:
    """Its `.venv`, if goosepen cannot install what it needs. Raises `Refused` if it has none."""
    if (why := next(_obstacles(checkout), None)) is None:
        return None
    top, program = checkout.root or checkout.start, _words(checkout)[0]
    for folder in (top, *ancestors(top)[:2]):  # a workspace has one for all its members
        if os.path.isfile(f"{folder}/pyproject.toml") or folder == top:
            if os.path.isfile(f"{folder}/.venv/bin/{program}") and not checkout.run.has("--with"):
                return f"{folder}/.venv"
    raise Refused(
        f"cannot install what {checkout.root or checkout.script or top} needs, since {why}. Give "
        f"it a .venv that has all of it, as `uv sync` in {top} does, and use no --with"
    )


def wanted_for(checkout: Checkout) -> supply.Wanted:
    project, asked = checkout.project, checkout.run.last("--python")
    name, version = str(project.get("name", "")), str(project.get("version", ""))
    name = normal(name).replace("-", "_") if is_name(name) else "local_script"
    version = version if is_version(version) and "-" not in version else "0"
    info = f"{name}-{version}.dist-info"
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    about += [
        f"Requires-Python: {''.join(t.split())}" for t in texts_at(project, "requires-python")
    ]
    about += [f"Requires-Dist: {text}" for text in _requirements(checkout)]
    programs = (f"{program} = {target}" for program, target in checkout.programs.items())
    files = {
        f"{info}/METADATA": about,
        f"{info}/WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        f"{info}/entry_points.txt": ["[console_scripts]", *programs],
        f"{name}.pth": [follow(checkout.top)[0]] if checkout.root else [],
    }
    wheel = tuple((path, "".join(f"{line}\n" for line in lines)) for path, lines in files.items())
    digest = hashlib.sha256(ascii((wheel, _lock_text(checkout))).encode()).hexdigest()
    package = Package(LOCAL + normal(name), f"0+{digest[:24]}")
    python = launchers.python_version(asked) if asked else ""
    return supply.Wanted(PYPI, (package,), _words(checkout)[0], (), python, wheel=wheel)


def _words(checkout: Checkout) -> tuple[str, ...]:
    """The name of a program of its environment, and that program's arguments."""
    first, *rest = checkout.run.words
    if checkout.run.has("--module"):
        return ("python", "-m", first, *rest)
    if checkout.run.is_script:
        return ("python", checkout.script, *rest)
    if not is_name(first):
        raise Refused("after the options of `uv run`, give a script or just the name of a program")
    if at := commands.script_at(checkout.run.words):
        rest[at - 1] = checkout.script
    return ("python" if commands.is_python(first) else first, *rest)


def _obstacles(checkout: Checkout) -> Iterator[str]:
    run, project, root = checkout.run, checkout.project, checkout.root
    for option in filter(run.has, ("--no-sync", "--group", "--package")):
        yield f"its command has {option}"
    if root and not project:
        yield "its pyproject.toml has no [project]"
    if {"dependencies", "optional-dependencies", "scripts"} & {*texts_at(project, "dynamic")}:
        yield "only a build can tell its dependencies"
    of_uv = table_at(table_at(checkout.settings if root else project, "tool"), "uv")
    yield from (f"it sets tool.uv.{key}" for key in _OF_UV if of_uv.get(key))
    backend = str(table_at(checkout.settings, "build-system").get("build-backend"))
    if backend.startswith(_COMPILERS):
        yield "it has to be compiled"
    if run.words[0] in checkout.programs and not checkout.files:
        yield "its code is neither at its top nor in src"
    if not all(map(_REQUIREMENT.fullmatch, _requirements(checkout))):
        yield "it depends on a URL or a path"
    if not checkout.top.isprintable():
        yield "its path has a control character in it"
    is_bare = not (checkout.settings or run.has("--with"))
    if is_bare and os.path.isdir(f"{checkout.start}/.venv"):  # uv uses that, too
        yield "no file lists its dependencies"


def _requirements(checkout: Checkout) -> list[str]:
    run, optional = checkout.run, table_at(checkout.project, "optional-dependencies")
    asked = {normal(name) for text in run.values("--extra") for name in text.split(",")}
    extras = [name for name in optional if run.has("--all-extras") or normal(name) in asked]
    found = texts_at(checkout.project, "dependencies")
    found += [text for name in extras for text in texts_at(optional, name)]
    found += [text for given in run.values("--with") for text in launchers.split_packages(given)]
    return [text.strip() for text in found]


def _locked(checkout: Checkout) -> tuple[tuple[str, str], ...] | None:
    """The versions in uv.lock. Where it has several of a package, the installer chooses."""
    listed = _table(_lock_text(checkout), f"{checkout.root}/uv.lock").get("package")
    found: dict[str, set[str]] = {}
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and "registry" in table_at(each, "source"):
            found.setdefault(str(each.get("name")), set()).add(str(each.get("version")))
    for text in checkout.run.values("--with"):  # these may differ from the lock
        for each in launchers.split_packages(text):
            found.pop(normal(re.split(r"[^\w.-]", each.strip())[0]), None)
    single = {name: min(known) for name, known in found.items() if len(known) == 1}
    return versions.checked(single, PYPI) or None


def _inline(script: str) -> Table | None:
    """The `# /// script` block of PEP 723."""
    lines = _text(script).splitlines()
    if "# /// script" not in lines:
        return None
    start = lines.index("# /// script") + 1
    comments = [*takewhile(lambda line: line[:1] == "#", lines[start:])]
    if "# ///" not in comments:
        raise Refused(f"{script} has no `# ///` line to end its `# /// script` block")
    block = "\n".join(line[2:] for line in comments[: comments.index("# ///")])
    return _table("\n" * start + block, script)  # so that an error has the script's line number


def _lock_text(checkout: Checkout) -> str:
    path = f"{checkout.root}/uv.lock"
    return _text(path) if checkout.root and os.path.isfile(path) else ""


def _text(path: str) -> str:
    try:
        return decode(read_bounded(path, MAX_BYTES))
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None
    except UnicodeError:
        raise Refused(f"{path} is not UTF-8 text") from None


def _table(text: str, path: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # its message may quote the file
        line = re.search(r"at line \d+", str(error))
        where = f" {line[0]}" if line else ""
        raise Refused(f"{path} does not have valid TOML{where}; correct it") from None
