"""What an install's pen left. A package's code has run there, so none of it is believed.

The pen has ended, and nothing else writes the folder, so what is checked here stays so.
"""

import os
import stat

from goosepen.base.erasing import erase
from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries, follow, parent, within
from goosepen.plan.supply.records import Program
from goosepen.plan.supply.runtimes import ELF
from goosepen.plan.supply.store import VENV_PYTHON
from goosepen.plan.supply.wanted import NPM, is_name
from goosepen.policy.toolchains import installed_with

MOST_PROGRAMS = 256
_HEAD, _MAX_ADD_ON_BYTES = 512, 256 << 20


def programs(folder: str, report: list[str], ecosystem: str) -> tuple[Program, ...]:
    """Those in the pen's report that are plain files in `folder`, and start without a shell."""
    os.chmod(folder, 0o700)
    found: dict[str, Program] = {}
    for line in report[:MOST_PROGRAMS]:
        whose, name, path = [*line.split("\t", 2), "", ""][:3]
        if is_name(name) and (head := _head(folder, path)) is not None:
            native = head.startswith(ELF)
            if _stays_inside(folder, path, ecosystem) if native else _is_script(head, ecosystem):
                found.setdefault(name, Program(name, path, native, whose == "own"))
    return tuple(found.values())


def needs_this_node(folder: str) -> bool:
    """Whether it has an add-on that, unlike one for Node-API, loads in one major version only."""
    waiting = [folder]
    while waiting:
        found = entries(waiting.pop())
        waiting += [each.path for each in found if each.is_dir(follow_symlinks=False)]
        for each in found:
            if each.name.endswith(".node") and each.is_file(follow_symlinks=False):
                data = read_if_possible(each.path, _MAX_ADD_ON_BYTES) or b""
                if b"node_module_register" in data or b"node_register_module_v" in data:
                    return True
    return False


def restore_environment(folder: str, interpreter: str) -> None:
    """Rewrite the two files that say which Python this is, and so what a later pen is shown."""
    link, settings = f"{folder}/{VENV_PYTHON}", f"{folder}/pyvenv.cfg"
    if os.path.islink(parent(link)) or not os.path.isdir(parent(link)):
        raise Refused("the package replaced its environment's bin folder")
    os.chmod(parent(link), 0o755)
    for path in (link, settings, f"{parent(link)}/pyvenv.cfg"):
        erase(path)
    os.symlink(interpreter, link)
    with open(settings, "xb") as file:
        home = os.fsencode(parent(interpreter))
        file.write(b"home = %s\ninclude-system-site-packages = false\n" % home)


def _head(folder: str, path: str) -> bytes | None:
    whole = f"{folder}/{path}"
    if not path.isprintable() or follow(whole) != (whole, []):  # no link, and no `..`
        return None
    try:
        if not stat.S_ISREG(os.lstat(whole).st_mode):
            return None
        with open(whole, "rb") as file:
            return file.read(_HEAD)
    except OSError:
        return None


def _stays_inside(folder: str, path: str, ecosystem: str) -> bool:
    """A pen is shown what is installed with its command, wherever links and settings there lead."""
    if ecosystem != NPM:
        return parent(path) == parent(VENV_PYTHON)  # `restore_environment` decides that
    shown = installed_with(parent(f"{folder}/{path}"))
    return all(within(follow(each)[0], folder) for each in shown)


def _is_script(head: bytes, ecosystem: str) -> bool:
    first, _, rest = head.partition(b"\n")
    if ecosystem == NPM:
        return b"node" in first or not first.startswith(b"#!")
    # Where a path is too long for a #! line, installers write a file that sh and Python both read.
    return first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'"))
