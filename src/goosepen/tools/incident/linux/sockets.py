"""Recording a frozen suspect's sockets, and cutting its TCP connections.

The kernel goes on sending what a frozen process has queued, even after `shutdown`. Connecting a
copy of the socket to no address resets it, and drops the queue.
"""

import errno
import fcntl
import os
import socket
import struct
from collections.abc import Callable, Iterator, Sequence

from goosepen.backends.linux import kernel
from goosepen.base.errors import reason
from goosepen.tools.incident.freezing.members import Member, Socket
from goosepen.tools.incident.linux import calls, procfs

MOST_RECORDED = 10_000  # all are cut
_NO_ADDRESS = bytes(16)
_UNSENT, _UNREAD = 0x5411, 0x541B  # SIOCOUTQ, SIOCINQ
_PIDFD_THREAD = os.O_EXCL  # since Linux 6.9
_PROTOCOLS = {6: "tcp", 262: "tcp", 17: "udp"}  # 262 is multipath
_STATES = [
    "-",
    "established",
    "syn-sent",
    "syn-received",
    "fin-wait-1",
    "fin-wait-2",
    "time-wait",
    "closed",
    "close-wait",
    "last-ack",
    "listening",
    "closing",
]


def cut(members: Sequence[Member], note: Callable[[str], None]) -> list[Socket]:
    found: dict[int, Socket] = {}  # by inode
    for member in members:
        for thread in _with_own_descriptors(member):
            try:
                for fd, copy in copies(thread, member.pid, "socket:"):
                    inode = os.fstat(copy).st_ino
                    # A path descriptor reads as a socket in /proc, but nothing works through it.
                    if inode not in found and not fcntl.fcntl(copy, fcntl.F_GETFL) & os.O_PATH:
                        described = _record_and_cut(copy)
                        if len(found) < MOST_RECORDED:
                            found[inode] = {"pid": member.pid, "fd": fd, **described}
                        else:
                            note(f"only the first {MOST_RECORDED} sockets are recorded")
            except OSError as error:
                note(
                    f"some sockets are out of reach ({reason(error)}), and are not cut: "
                    "what is queued in them is still sent"
                )
                found = _from_tables(thread, member.pid) | found
    if any(each["protocol"] == "tcp" and each.get("problem") for each in found.values()):
        note("some connections could not be cut")
    return list(found.values())


def copies(thread: int, pid: int, kind: str = "") -> Iterator[tuple[int, int]]:
    """Each descriptor whose link starts with `kind`, and a copy that lasts until the next."""
    try:
        wanted = [fd for fd, link in links(thread).items() if link.startswith(kind)]
    except PermissionError:  # it is not dumpable
        wanted = list(range(int(procfs.status(thread).get("FDSize", 0))))
    if not wanted:
        return
    pidfd = kernel.pidfd_open(thread, 0 if thread == pid else _PIDFD_THREAD)
    try:
        for fd in wanted:
            try:
                copy = calls.copy_descriptor(pidfd, fd)
            except OSError as error:
                if error.errno == errno.EBADF:
                    continue
                raise
            try:
                if os.readlink(f"/proc/self/fd/{copy}").startswith(kind):
                    yield fd, copy
            finally:
                os.close(copy)
    finally:
        os.close(pidfd)


def links(thread: int) -> dict[int, str]:
    found = {}
    for fd in procfs.numbers(f"/proc/{thread}/fd"):
        try:
            found[fd] = os.readlink(f"/proc/{thread}/fd/{fd}")
        except PermissionError:
            raise
        except OSError as error:  # such as a path that is too long to tell
            found[fd] = f"({error.strerror})"
    return found


def _with_own_descriptors(member: Member) -> list[int]:
    first = procfs.live_thread(member.pid)
    try:
        return [first, *(t for t in member.threads if not calls.share_descriptors(first, t))]
    except OSError:
        return [first]


def _record_and_cut(fd: int) -> Socket:
    copy = socket.socket(fileno=fd)
    try:
        protocol = "unix" if copy.family == socket.AF_UNIX else f"family {copy.family}"
        if copy.family in (socket.AF_INET, socket.AF_INET6):
            protocol = _PROTOCOLS.get(copy.proto, f"ip {copy.proto}")
        found: Socket = {"protocol": protocol, "state": "", "cut": False}
        found |= {"local": _address(copy.getsockname), "remote": _address(copy.getpeername)}
        found |= {"unsent": _queued(fd, _UNSENT), "unread": _queued(fd, _UNREAD)}
        if protocol == "tcp":
            try:
                found["state"] = _state(copy.getsockopt(6, socket.TCP_INFO, 1)[0])
                if found["state"] not in ("listening", "closed"):
                    kernel.check(kernel.libc.connect(fd, _NO_ADDRESS, len(_NO_ADDRESS)), "")
                    found["cut"] = True
            except OSError as error:
                found["problem"] = reason(error)
        return found
    finally:
        copy.detach()


def _state(number: int) -> str:
    return _STATES[number] if number < len(_STATES) else str(number)


def _address(ask: Callable[[], object]) -> str:
    try:
        address = ask()
    except (OSError, ValueError):
        return ""
    if isinstance(address, tuple):
        host, *rest = map(str, address)
        return ":".join([f"[{host}]" if len(address) == 4 else host, *rest[:1]])
    return os.fsdecode(address).replace("\0", "@") if isinstance(address, str | bytes) else ""


def _queued(fd: int, request: int) -> int:
    try:
        return int(struct.unpack("i", fcntl.ioctl(fd, request, bytes(4)))[0])
    except OSError:
        return 0


def _from_tables(thread: int, pid: int) -> dict[int, Socket]:
    """Without the right to trace, as under Yama, /proc still says what is connected."""
    found: dict[int, Socket] = {}
    try:
        held = {link: fd for fd, link in links(thread).items()}
        for table in ("tcp", "udp", "tcp6", "udp6"):
            for line in procfs.read(f"/proc/{thread}/net/{table}").decode().splitlines()[1:]:
                _, local, remote, state, queues, *rest = line.split()
                if (fd := held.get(f"socket:[{rest[4]}]")) is not None:
                    unsent, unread = (int(count, 16) for count in queues.split(":"))
                    found[int(rest[4])] = {
                        "pid": pid,
                        "fd": fd,
                        "protocol": table[:3],
                        "cut": False,
                        "state": _state(int(state, 16)) if "tcp" in table else "",
                        "local": _unpacked(local),
                        "remote": _unpacked(remote),
                        "unsent": unsent,
                        "unread": unread,
                    }
    except OSError:
        pass
    return found


def _unpacked(text: str) -> str:
    host, _, port = text.partition(":")
    packed = b"".join(struct.pack("I", int(host[i : i + 8], 16)) for i in range(0, len(host), 8))
    if len(packed) == 4:
        return f"{socket.inet_ntop(socket.AF_INET, packed)}:{int(port, 16)}"
    return f"[{socket.inet_ntop(socket.AF_INET6, packed)}]:{int(port, 16)}"
