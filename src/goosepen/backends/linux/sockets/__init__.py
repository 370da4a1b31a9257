"""Keeps outside unix sockets out of reach below Landlock ABI 9, and leads programs to the gate.

A filter hands every `connect` to a thread in the pen's pid 1, which makes the call in the
caller's place if the socket at that address is the pen's own or was granted.

    listener    the kernel's side: calls that wait, and their answers
    caller      the memory, descriptors and paths of the thread that waits
    addresses   socket addresses, and connecting to one without waiting
    servers     which sockets the pen may reach
    direct      connections that go to the gate though they name no proxy
    listing     folders that an agent must not find
    supervisor  what is done about each call
"""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import resource
import struct

from goosepen.backends.linux import seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, NOTIFY, Argument, Verdict, fail
from goosepen.backends.linux.sockets.listener import Listener
from goosepen.backends.linux.sockets.servers import Servers
from goosepen.backends.linux.sockets.supervisor import Supervisor
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from goosepen.backends.linux.sockets.direct import Direct

_NEW_LISTENER, _WAIT_KILLABLE = 8, 32

_UNIX = Argument(0, (_socket.AF_UNIX,))
_CONNECTED = Argument(1, (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET), 0xF)

VERDICTS: dict[str, Verdict] = {
    "connect": NOTIFY,
    "bind": NOTIFY,
    "listen": NOTIFY,
    # The other types, SOCK_DGRAM and its alias SOCK_RAW, send to any path without connecting.
    "socket": ((ALLOW, _UNIX, _CONNECTED), (fail(errno.EACCES), _UNIX), (ALLOW,)),
    "socketpair": ((ALLOW, _UNIX, _CONNECTED), (NOTIFY, _UNIX), (ALLOW,)),
    # The newest listener gets the call. The kernel allows no second one while ours is open;
    # this keeps that true if the supervisor dies.
    "seccomp": ((fail(errno.EBUSY), Argument(1, (_NEW_LISTENER,), _NEW_LISTENER)), (ALLOW,)),
}
_FOR_THE_GATE: dict[str, Verdict] = {"connect": NOTIFY}


class Interceptor:
    """Made in the pen's pid 1 before it forks the command; each side then makes one call."""

    def __init__(
        self, verdicts: dict[str, Verdict], supervisor: Callable[[Listener], Supervisor]
    ) -> None:
        self._supervisor, self._verdicts = supervisor, verdicts
        self._listener: Callable[[int], Listener] = Listener
        self._needed = verdicts != _FOR_THE_GATE  # without that, the pen only reaches less
        self._program = seccomp.translate(os.uname().machine, verdicts, ALLOW)
        self._supervisor_end, self._command_end = _socket.socketpair()

    def refuse_listing(self, unlisted: Mapping[str, Sequence[str]]) -> None:
        """Before the fork."""
        from goosepen.backends.linux.sockets import listing

        verdicts = listing.added_to(self._verdicts)
        self._program, self._needed = seccomp.translate(os.uname().machine, verdicts, ALLOW), True
        self._listener = lambda fd: listing.Screening(fd, unlisted)

    def enter(self) -> None:
        """In the command's process, before exec: install the filter, and give its listener away."""
        self._supervisor_end.close()
        try:
            listener = _install(self._program)
        except OSError as error:
            if not self._needed:
                self._command_end.close()
                return
            taken = "whatever runs goosepen already has the one seccomp listener"
            raise Refused(
                "cannot supervise the pen's system calls: "
                + (taken if error.errno == errno.EBUSY else reason(error))
                + "; only the linux method, with Landlock ABI 9, needs no listener"
            ) from None
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))
        self._command_end.sendmsg([b"."], [rights])
        self._command_end.close()
        os.close(listener)

    def serve(self) -> None:
        """In pid 1, after the fork: start the one thread that answers for the whole pen."""
        self._command_end.close()
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # one for each of the servers
        _thread.start_new_thread(self._supervise, ())

    def _supervise(self) -> None:
        _, rights, _, _ = self._supervisor_end.recvmsg(1, _socket.CMSG_SPACE(4))
        self._supervisor_end.close()
        if not rights:
            return  # the command failed before `enter`, or does without
        (listener,) = struct.unpack("i", rights[0][2])
        try:
            self._supervisor(self._listener(listener)).run()
        finally:
            os.close(listener)  # the kernel now fails these calls with ENOSYS


def interceptor(servers: Servers | None, direct: Direct | None) -> Interceptor:
    """Every ABI below 9 gets the same one. Landlock's scope for abstract names (ABI 6) holds the
    command, but not the supervisor that connects for it.
    """
    return Interceptor(
        verdicts_for(servers, direct), lambda listener: Supervisor(listener, servers, direct)
    )


def verdicts_for(servers: Servers | None, direct: Direct | None) -> dict[str, Verdict]:
    if servers:
        return VERDICTS
    return _FOR_THE_GATE if direct else {}


def servers_of(granted: Sequence[str], own_network: bool) -> Servers:
    return Servers(granted, own_network, _all_but_this)


def _all_but_this() -> list[int]:
    """/proc shows only the pen's processes."""
    listed = (int(entry.name) for entry in entries("/proc") if entry.name.isdigit())
    return [pid for pid in listed if pid != os.getpid()]


def _install(program: bytes) -> int:
    """The filter's listener. From Linux 5.19, a signal cannot take back a call that it received.

    Without that, a timer that ticks faster than the supervisor answers restarts a call for ever.
    """
    try:
        return seccomp.set_filter(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return seccomp.set_filter(program, _NEW_LISTENER)
