"""Asking systemd to move this process into a new scope whose cgroup it may manage.

The environment is not consulted: PATH, or the address of a bus, may lead into the project.
"""

import _socket
import os
import struct
import time

from goosepen.backends.linux.cgroups import folders, unified
from goosepen.backends.linux.cgroups.hierarchy import Unavailable, position
from goosepen.base.record import Record

_BUSCTL = ("/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl")
_NAME, _OBJECT = "org.freedesktop.systemd1", "/org/freedesktop/systemd1"
_ATTEMPTS = 5
_PATIENCE = 20  # seconds, for the answer and again for the move


class Manager(Record):
    name: str
    busctl: str
    bus: str


def manager(mount: str, controller: str) -> Manager | None:
    """The manager that can give this user a scope; None where systemd does not run."""
    if not os.path.isdir("/run/systemd/system"):
        return None
    uid = os.geteuid()
    name = "systemd's user manager" if uid else "systemd"
    bus = f"/run/user/{uid}/bus" if uid else "/run/dbus/system_bus_socket"
    busctl = next((path for path in _BUSCTL if os.access(path, os.X_OK)), None)
    if busctl is None:
        raise Unavailable(f"systemd's busctl is not at {_BUSCTL[0]}; install it")
    listener = _listener(bus)
    if listener is None:
        fix = f"install dbus-user-session and log in, or run `loginctl enable-linger {uid}`"
        raise Unavailable(f"{name} does not answer at {bus}; {fix if uid else 'start dbus'}")
    if listener == 0:  # it would take this process's id to mean some other process
        raise Unavailable(f"{name} is outside this pid namespace; run goosepen outside it too")
    granted = f"{mount}/user.slice/user-{uid}.slice/user@{uid}.service"
    if uid and os.path.isdir(granted) and controller not in unified.offered(granted):
        raise Unavailable(
            f"{name} has not been given the {controller} controller; as root, run `systemctl edit "
            "user@.service`, add `Delegate=cpu memory pids` under `[Service]`, and reboot"
        )
    return Manager(name, busctl, bus)


def enter_scope(manager: Manager, controllers: list[str]) -> None:
    """Move the session's processes to a new scope, which systemd removes once it is empty."""
    earlier: set[str] = set()
    for attempts_left in reversed(range(_ATTEMPTS)):
        earlier.add(position(controllers[0]).folder)
        pids = _own_processes(earlier)
        try:
            _start_scope(manager, controllers, pids)
        except Unavailable:  # systemd refuses them all if one has just ended
            if not attempts_left or set(pids) <= set(_own_processes(earlier)):
                raise
        else:
            if not _own_processes(earlier):  # one may have been forked meanwhile
                return


def _own_processes(cgroups: set[str]) -> list[str]:
    found = []
    for folder in cgroups:
        try:
            found += unified.own_processes(folder)
        except OSError:
            pass  # systemd has removed the empty scope
    return found


def _start_scope(manager: Manager, controllers: list[str], pids: list[str]) -> None:
    scope = f"{folders.new_name()}.scope"
    properties = [
        ("Description", "s", "goosepen"),
        ("PIDs", "au", str(len(pids)), *pids),
        ("Delegate", "b", "true"),
        ("CollectMode", "s", "inactive-or-failed"),
    ]
    complaint = _busctl(
        manager,
        *("--quiet", "call", _NAME, _OBJECT, f"{_NAME}.Manager"),
        *("StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail", str(len(properties))),
        *(word for words in properties for word in words),
        "0",
    )
    # The answer only says that the job has been queued.
    deadline = time.monotonic() + _PATIENCE
    while not all(position(name).folder.endswith(scope) for name in controllers):
        if complaint or time.monotonic() > deadline:
            user = " --user" if os.geteuid() else ""
            raise Unavailable(
                f"{manager.name} did not start {scope} ({complaint or 'timed out'}); "
                f"`journalctl{user} -e` should say why"
            )
        time.sleep(0.001)


def keeps_own_scope(manager: Manager) -> bool:
    """Whether this process is in a scope of that manager's which it has not delegated."""
    question = ("get-property", _NAME, f"{_OBJECT}/unit/self", f"{_NAME}.Scope", "Delegate")
    return _busctl(manager, *question) == "b false"


def is_our_scope(folder: str) -> bool:
    name, _, kind = os.path.basename(folder).partition(".")
    return kind == "scope" and folders.is_ours(name)


def _listener(bus: str) -> int | None:
    """The process that listens at `bus`: 0 if it has no id in this namespace, None if none does."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(_PATIENCE)
        connection.connect(bus)
        credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
        return int(struct.unpack_from("i", credentials)[0])
    except OSError:
        return None
    finally:
        connection.close()


def _busctl(manager: Manager, *arguments: str) -> str:
    """Run busctl. Returns all that it said, answer or complaint."""
    options = (f"--address=unix:path={manager.bus}", "--allow-interactive-authorization=no")
    command = [manager.busctl, *options, f"--timeout={_PATIENCE}", *arguments]
    reader, writer = os.pipe()
    with open(reader, "rb") as output:
        try:
            streams = [
                (os.POSIX_SPAWN_DUP2, writer, 1),
                (os.POSIX_SPAWN_DUP2, writer, 2),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            ]
            pid = os.posix_spawn(manager.busctl, command, {}, file_actions=streams)
        finally:
            os.close(writer)
        said = output.read().decode(errors="replace").strip()
    try:
        status = os.waitpid(pid, 0)[1]
    except ChildProcessError:  # the caller ignores SIGCHLD
        return said
    return said or ("busctl failed" if status else "")
