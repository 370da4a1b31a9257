"""A command's side of a freeze: starting the supervisor, finding it again, and asking it things.

All that a freeze stores is its socket's name, so it works on a full disk.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries
from goosepen.policy.folders import Folders
from goosepen.tools.incident import turns
from goosepen.tools.incident.freezing import supervisor
from goosepen.tools.incident.freezing import target as targets
from goosepen.tools.incident.freezing.members import SUSPECT, Registers
from goosepen.tools.incident.freezing.target import Target

if TYPE_CHECKING:
    from goosepen.tools.incident.system import System

_PREFIX, _SUFFIX = "frozen+", ".sock"  # between them: the target's key, a plus, and its name
_ANSWER_SECONDS = 60


class Hold:
    """Raises ConnectionError or FileNotFoundError if no supervisor is there."""

    def __init__(self, folder: str, name: str, *, fresh: bool = False) -> None:
        self._folder, self._name = folder, name
        self.fresh = fresh  # this command froze it
        self.state: dict[str, Any] = self._ask(supervisor.STATE)
        self.target = Target(**self.state["target"])
        self.suspects = [member for member in self.state["members"] if member["role"] == SUSPECT]

    def refresh(self) -> None:
        """Learn what the supervisor has noted since."""
        state = self._ask(supervisor.STATE)
        self.state |= {key: state[key] for key in ("notes", "slips")}

    def registers(self, pid: int) -> Registers:
        found: Registers = self._ask(supervisor.REGISTERS, pid)
        return found

    def resume(self) -> int:
        return self._end(supervisor.RESUME, None)[0]

    def kill(self, grace: float | None) -> tuple[int, list[int]]:
        """How many there were, and the pids of any that are still dying."""
        return self._end(supervisor.KILL, grace)

    def _end(self, verb: str, grace: float | None) -> tuple[int, list[int]]:
        count, left = self._ask(verb, grace, patience=grace or 0)
        _remove(f"{self._folder}/{self._name}")
        return count, left

    def _ask(self, verb: str, argument: object = None, patience: float = 0) -> Any:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(_ANSWER_SECONDS + patience)
            _within(self._folder, lambda: connection.connect(self._name))
            supervisor.send(connection, (verb, argument))
            problem, answer = supervisor.receive(connection)
        except EOFError:
            raise ConnectionResetError("the process that held the suspect has ended") from None
        except TimeoutError:
            raise Refused("the process that holds the suspect does not answer; try again") from None
        finally:
            connection.close()
        if problem:
            raise Refused(problem)
        return answer


def take(
    wanted: str | int | None, folders: Folders, system: System, *, only_frozen: bool = False
) -> Hold:
    """Freeze a session, or the process with a pid, unless it is frozen already."""
    folder = folders.own_state
    lock = turns.take(folder)
    try:
        names = [e.name for e in entries(folder) if e.name.startswith(_PREFIX)]
        if isinstance(wanted, int):
            target = targets.process(wanted, folders, system)
        else:
            # By these names, a frozen session is found even if its monitor has died.
            matching = [name for name in names if _is_called(name, wanted)]
            held = [hold for name in matching if (hold := _find(folder, name))]
            if hold := _meant(held, wanted, () if only_frozen else targets.running(folders)):
                return hold
            target = targets.session(wanted, folders, system)
        name = f"{_PREFIX}{target.key}+{target.name or ''}{_SUFFIX}"
        if hold := _find(folder, name):
            return hold
        if (
            only_frozen and name not in names
        ):  # else its supervisor was killed, and a new one tidies up
            raise Refused(f"{target.label} is not frozen")
        _start(target, system, folder, name)
        hold = Hold(folder, name, fresh=True)
    finally:
        os.close(lock)
    if not hold.suspects and name not in names:
        hold.resume()
        notes = "".join(f"; {note}" for note in hold.state["notes"])
        raise Refused(f"{target.label} has no process to freeze{notes}")
    return hold


def frozen_keys(folders: Folders) -> set[str]:
    """Of the targets that were frozen and not let go. No supervisor is asked."""
    names = (entry.name for entry in entries(folders.own_state))
    return {n.removeprefix(_PREFIX).partition("+")[0] for n in names if n.startswith(_PREFIX)}


def _meant(held: list[Hold], wanted: str | None, running: Iterable[Target]) -> Hold | None:
    """Being frozen settles no doubt about which is meant: the other may be the one to stop."""
    holds = {hold.target.key: hold for hold in held}
    known = {each.key: each for each in (*running, *(hold.target for hold in held))}
    found = targets.among(known.values(), wanted) if held else None
    return holds.get(found.key) if found else None


def _is_called(name: str, wanted: str | None) -> bool:
    key, _, given = name.removeprefix(_PREFIX).removesuffix(_SUFFIX).partition("+")
    return wanted is None or (bool(wanted) and (wanted == given or key.startswith(wanted)))


def _find(folder: str, name: str) -> Hold | None:
    try:
        return Hold(folder, name)
    except (ConnectionError, FileNotFoundError):
        return None


def _start(target: Target, system: System, folder: str, name: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    _remove(f"{folder}/{name}")
    umask = os.umask(0o077)
    try:
        _within(folder, lambda: listener.bind(name))
    except OSError as error:
        raise Refused(
            f"nothing is frozen: no socket can be made in {folder}: {reason(error)}"
        ) from None
    finally:
        os.umask(umask)
    listener.listen(16)
    command = os.getpid()
    mask = signal.pthread_sigmask(
        signal.SIG_BLOCK, signal.valid_signals()
    )  # the supervisor keeps this
    try:
        if os.fork() == 0:
            try:
                _detach(listener.fileno())
                freezer = system.freezer(target, (command, os.getpid()))
                supervisor.Supervisor(target, freezer, listener).run()
            finally:
                os._exit(0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        listener.close()


def _detach(kept: int) -> None:
    os.setsid()
    os.chdir("/")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    for fd in map(int, os.listdir("/dev/fd")):
        if fd > 2 and fd != kept:
            os.closerange(fd, fd + 1)


def _within(folder: str, act: Callable[[], None]) -> None:
    """A socket's address has room for about 100 bytes, so it cannot be a whole path."""
    try:
        back = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    except OSError:
        back = os.open("/", os.O_RDONLY)
    try:
        os.chdir(folder)
        act()
    finally:
        os.fchdir(back)
        os.close(back)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
