"""Answers the calls that `calls` hands over.

A call is let through only if it is safe whatever its memory and descriptors hold by then. Any
other is made here, on one copy of its arguments.
"""

from __future__ import annotations

import _socket
import errno
import os

from goosepen.backends.landlock import calls, datagrams, members
from goosepen.backends.landlock.devices import Devices, Memory
from goosepen.backends.landlock.metadata import Metadata
from goosepen.backends.linux.sockets import caller
from goosepen.backends.linux.sockets.supervisor import Supervisor
from goosepen.policy.model import WRITE, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.backends.landlock.ipc import Objects
    from goosepen.backends.landlock.loopback import Loopback
    from goosepen.backends.landlock.saving import Saving
    from goosepen.backends.linux.sockets.direct import Direct
    from goosepen.backends.linux.sockets.listener import Call, Listener
    from goosepen.backends.linux.sockets.servers import Servers

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)


class CallSupervisor(Supervisor):
    def __init__(
        self,
        listener: Listener,
        policy: Policy,
        servers: Servers,
        memory: Memory,
        loopback: Loopback | None,
        can_take: bool,
        objects: Objects,
        saving: Saving | None,
        direct: Direct | None,
    ) -> None:
        super().__init__(listener, servers, direct)
        self._saving = saving
        self._loopback, self._held = loopback, None
        if not can_take:
            from goosepen.backends.landlock.held import Held

            self._held = Held()
        devices = Devices(listener, memory)
        writable = [memory.path, *(rule.path for rule in policy.of_kind(WRITE))]
        self._handlers: dict[str, Callable[[Call], None]] = {
            **dict.fromkeys((*calls.METADATA, "truncate"), Metadata(listener, writable).change),
            **dict.fromkeys(calls.TUNING, self._if_member),
            **dict.fromkeys(calls.SIGNALS, self._signal),
            **dict.fromkeys(("open", "openat"), devices.open),
            **dict.fromkeys(("link", "linkat", "unlink", "unlinkat"), devices.name),
            **dict.fromkeys(calls.SYSTEM_V, lambda call: objects.handle(listener, call)),
            "ioctl": devices.open_peer,
            "setpgid": self._join_group,
            "bind": self._bind,
            "listen": self._listen,
            "socket": self._make_socket,
            "sendto": self._send,
        }

    def _handle(self, call: Call) -> None:
        try:
            if not (self._saving and self._saving.serve(self._listener, call)):
                self._handlers.get(call.name, super()._handle)(call)
        except OSError as error:
            self._listener.answer(call, error.errno or errno.EIO)
        except (OverflowError, ValueError):
            self._listener.answer(call, errno.EINVAL)

    def _if_member(self, call: Call) -> None:
        try:
            is_member = members.is_member(call.integer(calls.TUNING.get(call.name, 0)))
        except OSError:
            raise OSError(errno.ESRCH, "no such process") from None
        if not is_member:
            raise OSError(errno.EPERM, "an outside process")
        self._listener.let_through(call)

    def _join_group(self, call: Call) -> None:
        """The terminal and this process both signal a whole group for one that is in it."""
        group = call.integer(1)
        if group != call.integer(0) and not members.has_group(group):
            raise OSError(errno.EPERM, "an outside group")
        self._listener.let_through(call)

    def _signal(self, call: Call) -> None:
        if call.name != "kill" or (target := call.integer(0)) > 0:
            self._if_member(call)
            return
        groups, sender = members.groups(), int(caller.status(call.thread, b"Tgid"))
        if target == -1:
            pids = [pid for pid in groups if pid != sender]
        else:
            pids = [pid for pid, group in groups.items() if group == -target]
        members.signal_each(pids, call.integer(1))
        self._listener.answer(call, 0 if pids else errno.ESRCH)

    def _make_socket(self, call: Call) -> None:
        made = _socket.socket(call.integer(0), call.integer(1), call.integer(2))
        if self._loopback and _is_for_datagrams(made):
            datagrams.mute(made)
        copy = os.dup(made.fileno())
        if self._held:
            self._held.keep(made)
        else:
            made.close()
        self._listener.answer_with(call, copy, call.integer(1))

    def _send(self, call: Call) -> None:
        """Letting it through is safe: TCP ignores the address, and the pen's UDP cannot send."""
        try:
            client = self._take(call)
        except OSError:
            self._listener.let_through(call)
            return
        try:
            if not (self._loopback and _is_for_datagrams(client)):
                self._listener.let_through(call)
                return
            if (size := call.arguments[2]) > datagrams.LONGEST:
                raise OSError(errno.EMSGSIZE, "longer than a datagram")
            data = caller.read(call.thread, call.arguments[1], size)
            address = caller.read_address(call.thread, call.arguments[4], call.integer(5))
            if self._listener.is_waiting(call):
                datagrams.send(self._loopback, client, data, address)
        finally:
            client.close()
        self._listener.answer_number(call, size)

    def _take(self, call: Call) -> _socket.socket:
        return self._held.take(call) if self._held else super()._take(call)

    def _connect(self, call: Call) -> None:
        super()._connect(call)
        if self._held:
            self._held.release_used()

    def _connect_other(self, client: _socket.socket, address: bytes) -> int:
        if self._loopback and client.family in _INTERNET:
            return self._loopback.connect(client, address)
        return super()._connect_other(client, address)

    def _bind(self, call: Call) -> None:
        """Letting it through is safe, since a bound socket takes nothing until it listens."""
        if self._held:
            self._held.sweep()
        try:
            server = self._take(call)
        except OSError:
            self._listener.let_through(call)
            return
        try:
            if self._loopback and server.family in _INTERNET:
                address = caller.read_address(call.thread, call.arguments[1], call.integer(2))
                self._loopback.bind(server, address)
                self._listener.answer(call, 0)
            else:
                super()._handle(call)
        finally:
            server.close()

    def _listen(self, call: Call) -> None:
        try:
            server = self._take(call)
        except OSError as error:  # a held socket is let go once it listens
            self._listener.answer(call, 0 if error.errno == errno.EISCONN else error.errno or 0)
            return
        try:
            if server.family == _socket.AF_UNIX:
                try:
                    self._adopt(call)
                except OSError:
                    pass  # at worst the pen cannot reach this socket
            elif self._loopback:
                self._loopback.check_place(server)
            server.listen(call.integer(1) if call.integer(1) >= 0 else _socket.SOMAXCONN)
        finally:
            server.close()
        if self._held:
            self._held.release_used()
        self._listener.answer(call, 0)


def _is_for_datagrams(each: _socket.socket) -> bool:
    return each.family in _INTERNET and each.type == _socket.SOCK_DGRAM
