"""The user's real Python, Node, npm and uv. None is taken from the project, and none is a shim."""

import glob
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.plan.supply.order import Order
from goosepen.policy.toolchains import TLS_OF_PREFIX, search_path

ELF = b"\x7fELF"
_PARTS = ("bin", "lib", "lib64", "include", *TLS_OF_PREFIX)
_SHIM_SECONDS = 60
_OLDEST_PYTHON, _NEWEST_PYTHON = 9, 24  # minor versions; the scripts of inside/ need 3.9


@dataclass(frozen=True)
class Runtime:
    interpreter: str  # a real path
    folders: tuple[str, ...]  # what it needs to read besides /usr, which every pen has


def own_python(order: Order) -> Runtime:
    return _runtime(follow(getattr(sys, "_base_executable", sys.executable))[0], order)


def pythons(order: Order) -> dict[str, Runtime]:
    """By version: the one that is asked for, or else goosepen's own, the newer, and the older."""
    asked, own = order.wanted.python, sys.version_info.minor
    minors = (*range(own, _NEWEST_PYTHON + 1), *range(own - 1, _OLDEST_PYTHON - 1, -1))
    versions = [asked] if asked else [f"3.{minor}" for minor in minors]
    found = {version: each for version in versions if (each := _python(version, order))}
    if not found:
        raise Refused(
            f"found no python{asked}; install it, as with `uv python install {asked}`, or leave "
            "out --python"
        )
    return found


def _python(version: str, order: Order) -> Runtime | None:
    if version == "{}.{}".format(*sys.version_info):
        return own_python(order)
    folders = order.folders
    of_uv = order.environment.get("UV_PYTHON_INSTALL_DIR", "")
    of_uv = of_uv if of_uv.startswith("/") else f"{folders.data}/uv/python"
    managed = [
        path
        for top in (f"{of_uv}/cpython-", f"{folders.home}/.pyenv/versions/")
        for path in sorted(glob.glob(f"{glob.escape(top)}{version}.*/bin"), reverse=True)
    ]
    for path in _programs(f"python{version}", order, managed):
        if _is_really(path, "python"):
            return _runtime(follow(path)[0], order)
    return None


def uv(order: Order) -> str | None:
    return next((follow(p)[0] for p in _programs("uv", order) if _is_really(p, "uv")), None)


def node(order: Order) -> Runtime:
    for path in _programs("node", order):
        real = follow(path)[0] if _is_really(path, "node") else _behind_shim(path, order)
        if real:
            return _runtime(real, order)
    raise Refused("found no node on PATH; install Node.js with npm")


def npm(order: Order, node: Runtime) -> str:
    """The script that is npm."""
    beside = f"{parent(parent(node.interpreter))}/lib/node_modules/npm/bin/npm-cli.js"
    for path in (beside, *_programs("npm", order)):
        if (real := follow(path)[0]).endswith("/bin/npm-cli.js") and os.path.isfile(real):
            return real
    raise Refused(f"found no npm on PATH or beside {node.interpreter}; install it")


def _programs(name: str, order: Order, more: Iterable[str] = ()) -> Iterator[str]:
    usual = f"{order.folders.home}/.local/bin"  # uv's own place, which a desktop's PATH may lack
    for folder in filter(None, (order.wanted.tools, *search_path(order.environment), usual, *more)):
        path = f"{folder}/{name}"
        if os.path.isfile(path) and os.access(path, os.X_OK) and not _in_project(path, order):
            yield path


def _in_project(path: str, order: Order) -> bool:
    real, links = follow(path)
    return any(within(place, project) for place in (real, *links) for project in order.projects)


def _is_really(path: str, name: str) -> bool:
    """A version manager's shim is a script, or a link to the manager itself."""
    real = follow(path)[0]
    try:
        with open(real, "rb") as file:
            return os.path.basename(real).startswith(name) and file.read(len(ELF)) == ELF
    except OSError:
        return False


def _behind_shim(shim: str, order: Order) -> str | None:
    """Only the manager knows. It is asked in /, where no project's settings steer it."""
    environment = {k: v for k, v in order.environment.items() if k not in ("NODE_OPTIONS", "PWD")}
    search = (folder for folder in search_path(environment) if not _in_project(folder, order))
    try:
        answer = subprocess.run(
            [shim, "-p", "process.execPath"],
            cwd="/",
            env=environment | {"PATH": ":".join(search)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SHIM_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    path = os.fsdecode(answer.stdout).strip()
    found = path.startswith("/") and _is_really(path, "node") and not _in_project(path, order)
    return follow(path)[0] if found else None


def _runtime(interpreter: str, order: Order) -> Runtime:
    prefix = parent(parent(interpreter))
    homes = [follow(home)[0] for home in order.folders.homes]
    if within(interpreter, "/usr"):
        return Runtime(interpreter, ())
    if not parent(interpreter).endswith("/bin") or any(within(home, prefix) for home in homes):
        return Runtime(interpreter, (interpreter,))
    parts = (follow(f"{prefix}/{part}")[0] for part in _PARTS)
    return Runtime(interpreter, tuple(dict.fromkeys(filter(os.path.exists, parts))))
