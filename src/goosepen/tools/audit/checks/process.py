"""What the kernel says of a live process: its capabilities, its filters and its namespaces."""

import os
from collections.abc import Iterator

from goosepen.base.errors import Refused
from goosepen.tools.audit.checks import capabilities
from goosepen.tools.audit.findings import Fact, Finding, NotExamined, Place, Result

_SETS = {
    "CapEff": "effective",
    "CapPrm": "permitted",
    "CapInh": "inheritable",
    "CapAmb": "ambient",
    "CapBnd": "bounding",
}
_SECCOMP = {"0": "off", "1": "strict", "2": "filter"}
_NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")


def examine(pid: int) -> list[Result]:
    try:
        # One descriptor for all of it, so that a reused number cannot mix two processes.
        folder = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            return list(_examine(f"pid {pid}", folder))
        finally:
            os.close(folder)
    except (FileNotFoundError, ProcessLookupError):
        cause = "no such process" if os.path.isdir("/proc/self") else "that needs Linux's /proc"
        raise Refused(f"cannot audit pid {pid}: {cause}") from None
    except OSError as error:
        raise Refused(f"cannot audit pid {pid}: {error.strerror}") from None


def _examine(name: str, folder: int) -> Iterator[Result]:
    with open(os.open("status", os.O_RDONLY, dir_fd=folder), "rb") as file:
        lines = (line.decode(errors="replace").partition(":") for line in file)
        status = {key: value.strip() for key, _, value in lines}
    held = {key: capabilities.of_mask(int(status.get(key, "0"), 16)) for key in _SETS}
    seccomp = _SECCOMP.get(status.get("Seccomp", ""), "unknown")
    fixed = {"0": "no", "1": "yes"}.get(status.get("NoNewPrivs", ""), "unknown")
    spaces = {kind: _namespace(kind, folder) for kind in _NAMESPACES}

    yield Fact(name, "name", status["Name"])
    yield Fact(name, "effective uid", status["Uid"].split()[1])
    for key, word in _SETS.items():
        yield Fact(name, f"{word} capabilities", ", ".join(held[key]) or "none")
    yield Fact(name, "seccomp mode", seccomp)
    yield Fact(name, "no_new_privs", fixed)
    yield Fact(name, "Landlock", "unknown: the kernel does not show it")
    for kind, state in spaces.items():
        yield Fact(name, f"{kind} namespace", state)
    if "unknown" in spaces.values():
        yield NotExamined(name, "its namespaces cannot be read; that takes its own user, or root")

    place = Place(name)
    if names := held["CapPrm"]:
        local = spaces["user"].startswith("its own")
        where = ", in a user namespace of its own" if local else ""
        yield Finding(
            "process-capabilities",
            "low" if local else capabilities.severity(names),
            250,
            f"The process holds {capabilities.listed(names)}{where}.",
            place,
            "Start it as an ordinary user, or under `goosepen run`, which drops every capability.",
        )
    fix = "Start it under `goosepen run`, or an extension under `goosepen ext run`."
    if seccomp == "off":
        message = "No seccomp filter limits the process's system calls."
        yield Finding("process-no-seccomp", "low", 693, message, place, fix)
    if fixed == "no":
        message = "no_new_privs is not set, so a setuid program would give it more rights."
        yield Finding("process-new-privileges", "low", 250, message, place, fix)


def _namespace(kind: str, folder: int) -> str:
    try:
        theirs = os.readlink(f"ns/{kind}", dir_fd=folder)
        ours = os.readlink(f"/proc/self/ns/{kind}")
    except OSError:
        return "unknown"
    return f"{'the same as yours' if theirs == ours else 'its own'}, {theirs}"
