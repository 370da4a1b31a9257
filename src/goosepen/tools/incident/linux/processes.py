"""The collectors that need /proc, most volatile first."""

import contextlib
import json
import os
import pwd
import time
from collections.abc import Callable
from functools import partial

from goosepen.base.errors import reason
from goosepen.base.paths import within
from goosepen.policy import folders
from goosepen.tools.incident.bundle import layout
from goosepen.tools.incident.freezing.members import HOST, SUSPECT
from goosepen.tools.incident.linux import calls, dumping, maps, procfs, sockets
from goosepen.tools.incident.linux.programs import Programs
from goosepen.tools.incident.scene import Collector, Process, Scene

_AS_THEY_ARE = ("cmdline", "status", "maps", "limits", "cgroup", "mountinfo")
_LARGEST = 8 << 20  # bytes of one of those
_LONGEST_COMMAND = 8192
_PRIVATE = ("/tmp", "/var/tmp", "/dev/shm")
_ENVIRONMENT = (50, 51)  # fields of /proc/PID/stat
_MOST_DESCRIPTORS = 10_000


def examine(scene: Scene) -> list[Collector]:
    _find_owner(scene)
    programs = Programs(scene)
    steps: dict[str, Callable[[Process], None]] = {
        "memory": partial(dumping.dump, scene, maps.Allowance()),
        "details": partial(_details, scene),
        "programs": programs.collect,
        "deleted files": programs.collect_deleted,
    }
    each = [
        Collector(kind, partial(step, process), f"process {process.pid}")
        for kind, step in steps.items()
        for process in scene.suspects
    ]
    return [Collector("processes", partial(_survey, scene)), *each]


def _survey(scene: Scene) -> None:
    """This stores nothing. It learns which values to look for in memory."""
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for process in scene.processes:
        thread = procfs.live_thread(process.pid)
        if stat := procfs.stat(process.pid):
            process.started = booted + stat.started / os.sysconf("SC_CLK_TCK")
        try:
            if process.role == HOST:
                scene.environment = _variables(_environment(thread)) or scene.environment
            elif process.role == SUSPECT:
                _look_at(scene, process, thread)
        except OSError as error:
            scene.miss(f"the environment of process {process.pid}", reason(error))
    for name, value in scene.ledger.secrets_in(scene.environment).items():
        scene.ledger.know(name, value, trusted=True)


def _look_at(scene: Scene, process: Process, thread: int) -> None:
    command = _read(f"/proc/{thread}/cmdline", _LONGEST_COMMAND)
    process.command = os.fsdecode(command).rstrip("\0").split("\0")
    with contextlib.suppress(OSError):
        process.folder = os.readlink(f"/proc/{thread}/cwd")
    for path in {*_PRIVATE, *(own := _in_memory(thread))}:
        name = layout.name_for("tmp", f"{process.first or process.pid}{path.replace('/', '-')}")
        try:
            theirs = os.lstat(inside := f"/proc/{thread}/root{path}")
        except OSError as error:
            if path in own and isinstance(error, PermissionError):
                scene.out_of_reach[name] = path
            continue
        if not (os.path.exists(path) and os.path.samestat(theirs, os.lstat(path))):
            scene.temporary.setdefault(name, inside)
    variables = _variables(_environment(thread))
    scene.ledger.in_environment(variables, scene.pen_of(process), scene.label(process))


def _in_memory(thread: int) -> list[str]:
    """Where it can write in a tmpfs that is not mounted here, and so may end with it."""
    ours = {line.split()[2] for line in procfs.read("/proc/self/mountinfo").splitlines()}
    found = []
    for line in _read(f"/proc/{thread}/mountinfo", _LARGEST).split(b"\n")[:-1]:
        _, _, device, _, place, options, rest = line.split(b" ", 6)
        if b"- tmpfs " in rest and options.startswith(b"rw") and device not in ours:
            found.append(os.fsdecode(place.decode("unicode_escape").encode("latin-1")))
    return [path for path in found if not within(path, "/proc")]  # a pen is put together there


def _find_owner(scene: Scene) -> None:
    """When root captures a user's agent, the credentials and records that count are that user's."""
    status = procfs.status(scene.target.pid)
    if (uid := int(status.get("Uid", str(scene.uid)).split()[0])) != scene.uid:
        scene.groups = set(map(int, f"{status['Gid']} {status['Groups']}".split()))
        try:
            home = pwd.getpwuid(uid).pw_dir
        except KeyError:
            home = "/nonexistent"
            scene.kind = "credentials"
            scene.miss("its user's stores and records", f"user {uid} has no account, so no home")
        scene.uid, scene.folders = uid, folders.find({"HOME": home}).replace(homes=(home,))


def _details(scene: Scene, process: Process) -> None:
    thread = procfs.live_thread(process.pid)
    readers = {"environ": partial(_environment, thread)}
    readers |= {name: partial(_read, f"/proc/{thread}/{name}", _LARGEST) for name in _AS_THEY_ARE}
    readers["descriptors.json"] = partial(_descriptors, thread, process.pid)
    for name, reader in readers.items():
        item = f"processes/{process.pid}/{name}"
        try:
            scene.store_bytes(item, data := reader())
            if len(data) == _LARGEST:
                scene.miss(item, f"only its first {_LARGEST >> 20} MiB are kept")
        except OSError as error:
            scene.miss(item, error.strerror or reason(error))


def _descriptors(thread: int, pid: int) -> bytes:
    try:
        links = sockets.links(thread)
    except PermissionError:  # it is not dumpable
        links = {
            fd: os.readlink(f"/proc/self/fd/{copy}") for fd, copy in sockets.copies(thread, pid)
        }
    found = [{"fd": fd, "target": link, "info": ""} for fd, link in sorted(links.items())]
    for each in found[:_MOST_DESCRIPTORS]:
        with contextlib.suppress(OSError):
            each["info"] = os.fsdecode(_read(f"/proc/{thread}/fdinfo/{each['fd']}", 512))
    return json.dumps(found, indent=1).encode()


def _environment(thread: int) -> bytes:
    try:
        return _read(f"/proc/{thread}/environ", _LARGEST)
    except PermissionError:  # it is not dumpable, but the pen's owner may read its memory
        if stat := procfs.stat(thread):
            start, end = map(stat.field, _ENVIRONMENT)
            if data := calls.read_memory(thread, start, max(0, min(end - start, _LARGEST))):
                return bytes(data)
        raise


def _variables(data: bytes) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in os.fsdecode(data).split("\0") if "=" in word)


def _read(path: str, most: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(most)
