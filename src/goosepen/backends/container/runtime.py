"""This Python, with its own loader and libraries, so that it runs in any image."""

import ctypes
import os
import sys

from goosepen.backends.container import OWN, PYTHON
from goosepen.backends.linux import kernel, plan
from goosepen.backends.linux.plan import Step
from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.base.python import PACKAGE
from goosepen.policy.model import COPY, HIDE, Policy
from goosepen.policy.toolchains import SYSTEM_FOLDERS

_AT_BASE = 7  # where the kernel put the loader
_BOOT = f"import sys; sys.path.append('{OWN}'); from {__package__}.inside import main; main()"
ARGUMENTS = ("-ISB", "-Xutf8", "-c", _BOOT)


def prepare(policy: Policy) -> tuple[list[Step], list[str]]:
    """What to mount, and how Python is started there."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    shown = {
        f"{OWN}/bin/python": sys.executable,
        f"{OWN}/{sys.platlibdir}/{version}": parent(follow(os.__file__)[0]),
        f"{OWN}/goosepen": PACKAGE,
    }
    loader, folders = _loaded()
    python = _python(loader, folders)
    shown |= {f"{OWN}/libraries/{number}": folder for number, folder in enumerate(folders)}
    steps = [Step(plan.READ, path, follow(source)[0]) for path, source in shown.items()]
    for rule in policy.of_kind(HIDE, COPY):
        for step in steps:
            if within(rule.path, step.source) and os.path.lexists(rule.path):
                raise Refused(
                    f"cannot hide {rule.path} ({rule.origin}): a container pen needs {step.source}"
                )
    script = f'#!/bin/sh\nexec {" ".join(python)} "$@"\n'
    steps.append(Step(plan.FILE, PYTHON, content=script.encode(), mode=0o555))
    return steps, python


def _python(loader: str | None, folders: list[str]) -> list[str]:
    if not loader:
        return [f"{OWN}/bin/python"]
    inside = [f"{OWN}/libraries/{number}" for number in range(len(folders))]
    start = f"{inside[-1]}/{os.path.basename(loader)}"
    return [start, "--library-path", ":".join(inside), f"{OWN}/bin/python"]


def _loaded() -> tuple[str | None, list[str]]:
    """The loader, and the folders of the libraries in this process, with the loader's last."""
    kernel.libc.getauxval.restype = ctypes.c_ulong
    base = kernel.libc.getauxval(ctypes.c_ulong(_AT_BASE))
    public = (*SYSTEM_FOLDERS, follow(sys.base_prefix)[0])
    loader = None
    folders: dict[str, None] = {}
    with open("/proc/self/maps", "rb") as file:
        for fields in (line.split(None, 5) for line in file.read().splitlines()):
            path = os.fsdecode(fields[-1]).removesuffix(" (deleted)")
            folder, _, name = path.rpartition("/")
            if int(fields[0].partition(b"-")[0], 16) == base:
                loader = path
            elif name.startswith("lib") and ".so" in name and "-packages/" not in path:
                folders[folder] = None
    last = [parent(loader)] if loader else []
    others = [f for f in folders if f not in last and any(within(f, top) for top in public)]
    return loader, others + last
