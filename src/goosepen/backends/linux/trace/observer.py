"""From the calls of a pen's threads to events for the journal, each sent once.

Only the journal can see what is outside the pen, so it has the last word on what was a refusal.
"""

import errno
import os
from collections.abc import Sequence

from goosepen.backends import events
from goosepen.backends.events import Event
from goosepen.backends.interface import Launch
from goosepen.backends.linux.seccomp import numbers
from goosepen.backends.linux.trace import files, filtered, network, ptrace
from goosepen.base.paths import read_link
from goosepen.policy.hosts import Target, is_loopback
from goosepen.policy.model import HIDE, SHOWN, kind_at

MAX_EVENTS = 200_000
_MAX_REMEMBERED = 500_000  # forgetting costs only a second look

# How mounts and Landlock refuse.
_REFUSALS = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, *events.OF_OVERLAYS)
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)
_MAYBE_UNANSWERED = (errno.ECONNREFUSED, errno.EINPROGRESS)
# The pen's user namespace knows no other user.
_CHANGING_OWNER = ("chown", "fchown", "lchown", "fchownat", "setuid", "setreuid", "setresuid")
_ATTACHING = (0, 16, 0x4206)  # PTRACE_TRACEME, PTRACE_ATTACH and PTRACE_SEIZE
_LARGEST_ERRNO = 4095


class Observer:
    def __init__(self, launch: Launch) -> None:
        machine = os.uname().machine
        self._launch, self._rules = launch, launch.policy.rules
        self._everything = launch.policy.trace == "everything"
        self._own_network = not launch.policy.shares_network
        self._architecture = numbers.ARCHITECTURES[machine]
        self._names = {number: name for name, number in numbers.CALLS[machine].items()}
        self._filters = filtered.Filters(launch.setup.landlock_abi)
        # By thread: the call that it is in, the files of that call, and its refused probes.
        self._calls: dict[int, tuple[int, ...]] = {}
        self._uses: dict[int, list[files.Use]] = {}
        self._probes: dict[int, set[str]] = {}
        self._program = ""
        self._seen: set[int] = set()
        self._sent: set[int] = set()

    def at_call(self, thread: int) -> None:
        stop = ptrace.call(thread)
        if stop[0] == ptrace.ENTRY:
            if stop[1] != self._architecture:
                self._send(Event(events.CALL, errno.ENOSYS, events.FOREIGN_CALL))
            elif call := self._names.get(stop[2]):
                self._calls[thread] = stop
                if call in files.READ_ON_ENTRY:
                    self._uses[thread] = self._uses_of(thread, call, stop[3:])
        elif stop[0] == ptrace.EXIT and (entry := self._calls.pop(thread, None)):
            call = self._names[entry[2]]
            error = -stop[2] if -_LARGEST_ERRNO <= stop[2] < 0 else 0
            if error:
                self._failed(thread, call, entry[3:], error)
            if call in files.NAMES:
                self._named_files(thread, call, entry[3:], error)
            elif call in network.CALLS and (error or call in ("connect", "bind")):
                self._named_address(thread, call, entry[3:], error)

    def executed(self, thread: int) -> None:
        if (former := ptrace.former_id(thread)) != thread:
            self._calls.pop(thread, None)
            self._uses[thread] = self._uses.pop(former, [])
            if entry := self._calls.pop(former, None):
                self._calls[thread] = entry
        if self._everything:
            if self._program and not self._program.endswith("/env"):  # as in #!/usr/bin/env
                self.forked()
            self._program = read_link(f"/proc/{thread}/exe") or "/"
            self._send(Event(events.RUN, 0, self._program))

    def forked(self) -> None:
        if self._everything:
            self._send(Event(events.SPAWN, 0, ""))

    def ended(self, thread: int, status: int) -> None:
        self._calls.pop(thread, None)
        self._uses.pop(thread, None)
        for call in self._probes.pop(thread, ()):
            if status:
                self._send(Event(events.CALL, errno.ENOSYS, call))

    def lost(self, why: str) -> None:
        self._send(Event(events.LOST, 0, why))

    def _failed(self, thread: int, call: str, arguments: Sequence[int], error: int) -> None:
        if self._filters.refused(call, arguments, error):
            if call in filtered.PROBES:
                self._probes.setdefault(thread, set()).add(call)
            else:
                self._send(Event(events.CALL, error, filtered.describe(call, arguments)))
        elif (error == errno.EINVAL and call in _CHANGING_OWNER) or (
            error == errno.EPERM and call == "ptrace" and arguments[0] in _ATTACHING
        ):
            self._send(Event(events.CALL, error, call))

    def _named_files(self, thread: int, call: str, arguments: Sequence[int], error: int) -> None:
        uses = self._uses.pop(thread, None)
        if error in (errno.EEXIST, errno.EINVAL):  # from mkdir or readlink: the file is there
            if self._everything:
                for use in self._uses_of(thread, call, arguments):
                    self._used(thread, use.replace(action=events.LOOK), 0)
            return
        # A hidden file that cannot be absent is empty, so even a successful open may be a refusal.
        if error not in (0, errno.ENOENT, *_REFUSALS) or not (
            error or self._everything or call in files.OPENING
        ):
            return
        uses = self._uses_of(thread, call, arguments) if uses is None else uses
        if error == errno.EXDEV and len(uses) == 2:
            source, target = (files.resolve(thread, use) for use in uses)
            self._send(Event(events.MOVE, error, target, source))
            return
        for use in uses:
            self._used(thread, use, error)

    def _uses_of(self, thread: int, call: str, arguments: Sequence[int]) -> list[files.Use]:
        try:
            return files.uses(thread, call, arguments)
        except PermissionError:
            self.lost("a process that is not dumpable used files that could not be named")
        except OSError:
            pass  # a bad pointer or descriptor, for which the call fails too
        return []

    def _used(self, thread: int, use: files.Use, error: int) -> None:
        if not self._is_new((use.action, use.path, use.follows, error)):
            return
        path = files.resolve(thread, use)
        if error in (0, errno.ENOENT) and use.action != events.CONNECT:
            if path.startswith("/proc/"):
                return
            kind = kind_at(path, self._rules)
            if not self._everything and (kind in SHOWN if error else kind != HIDE):
                return
        spelled = use.path if self._everything and use.path != path else ""
        self._send(Event(use.action, error, path, spelled))

    def _named_address(self, thread: int, call: str, arguments: Sequence[int], error: int) -> None:
        if error == errno.EAGAIN:
            return
        try:
            address = network.address(thread, call, arguments)
            if isinstance(address, str) and not address.startswith("\0"):
                address = files.absolute(thread, address)
        except OSError:
            return
        if isinstance(address, Target):
            if call != "bind" and self._own_network and self._is_new((address, error)):
                told_by_gate = call == "connect" and self._launch.gate
                if not told_by_gate and _is_out_of_reach(address, error):
                    self._send(Event(events.REACH, error, str(address)))
        elif address and address.startswith("/"):
            if error in (errno.ENOENT, errno.ECONNREFUSED, *_REFUSALS) or self._everything:
                action = events.ADD if call == "bind" else events.CONNECT
                self._used(thread, files.Use(action, address, call != "bind"), error)
        elif address and call != "bind" and error in (errno.EPERM, errno.ECONNREFUSED):
            self._send(Event(events.ABSTRACT, error, address[1:].replace("\0", "@")))

    def _is_new(self, key: object) -> bool:
        if hash(key) in self._seen:
            return False
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        self._seen.add(hash(key))
        return True

    def _send(self, event: Event) -> None:
        text = event.encode()
        if hash(text) in self._sent:
            return
        if len(self._sent) >= MAX_EVENTS and event.action != events.LOST:
            self.lost(f"it was cut off after {MAX_EVENTS} different events")
        elif len(text.encode("utf-8", "surrogateescape")) > events.MAX_BYTES:
            self.lost("a path was too long to report")
        else:
            self._sent.add(hash(text))
            self._launch.monitor.send("traced", text)


def _is_out_of_reach(target: Target, error: int) -> bool:
    if error in _NO_ROUTE:
        return True
    # A datagram socket connects to anything on loopback, such as a stub resolver's address.
    asks = error in _MAYBE_UNANSWERED or (not error and target.port == network.NAME_SERVER_PORT)
    return asks and is_loopback(target.host) and not network.has_listener(target.port)
