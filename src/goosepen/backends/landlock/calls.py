"""The calls that a pen with no namespaces must not simply make. This adds to the allowlist."""

import errno
import os

from goosepen.backends.landlock import ipc
from goosepen.backends.linux import landlock, sockets
from goosepen.backends.linux.seccomp.bpf import ALLOW, NOTIFY, Argument, Case, Verdict, fail
from goosepen.backends.linux.seccomp.rules import FORBIDDEN, UNKNOWN

_DENIED, _PRETEND = fail(errno.EACCES), fail(0)

# Landlock has no say in these.
METADATA = (
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
)
# By the argument that names a process, which may be any of the user's. Zero is the caller.
TUNING = {
    **dict.fromkeys(("prlimit64", "sched_setaffinity", "sched_setparam", "sched_setattr"), 0),
    **dict.fromkeys(("sched_setscheduler", "migrate_pages", "move_pages"), 0),
    **dict.fromkeys(("setpriority", "ioprio_set"), 1),
}
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
SYSTEM_V = (*ipc.MAKING, *ipc.CONTROLLING, *ipc.USING)
OPEN_PEER = 0x5441  # TIOCGPTPEER

_ABSENT = (
    *("openat2", "setxattrat", "removexattrat", "file_setattr"),  # their arguments are in memory
    *("mq_open", "mq_unlink"),  # their names are the whole machine's
)
# These change a file through a descriptor that is open only for reading: its flags, its project
# id, its generation (twice), verity, encryption, and its attributes on FAT.
_FILE_REQUESTS = (
    *(0x40086602, 0x401C5820, 0x40087602, 0x40086604),
    *(0x40806685, 0x800C6613, 0x40047211),
)
_SET_OWNER_REQUESTS = (0x8901, 0x8902)
_FAST_OPEN = 0x20000000  # MSG_FASTOPEN connects with no call to `connect`
# By name or by index. A socket would then leave by that device, even for a loopback address.
_BIND_TO_DEVICE = Argument(1, (1,)), Argument(2, (25, 62))
# To join a multicast or anycast group is announced to the network, by IPv4 and by IPv6.
_JOIN_4 = Argument(1, (0,)), Argument(2, (35, 39, 41, 42, 46, 48))
_JOIN_6 = Argument(1, (41,)), Argument(2, (20, 27, 42, 46, 48))
_UDP = Argument(1, (2,), 0xF), Argument(2, (0, 17))
_TO_INTERNET = Argument(5, (16, 28, 128))  # by the length of `sendto`'s address
_UNIX, _INTERNET, _STREAM = Argument(0, (1,)), Argument(0, (2, 10)), Argument(1, (1,), 0xF)


def verdicts(abi: int, *, closed: bool, can_take: bool) -> dict[str, Verdict]:
    requests = _FILE_REQUESTS + (_SET_OWNER_REQUESTS if abi < landlock.SCOPES_ABI else ())
    table: dict[str, Verdict] = {
        **dict.fromkeys(_ABSENT, UNKNOWN),
        **dict.fromkeys((*METADATA, *SYSTEM_V, "link", "linkat"), NOTIFY),
        **{name: ((ALLOW, Argument(at, (0,))), (NOTIFY,)) for name, at in TUNING.items()},
        # Of a whole group or user, these would reach outside.
        "setpriority": _one_process(0),
        "ioprio_set": _one_process(1),
        "setpgid": ((ALLOW, Argument(1, (0,))), (NOTIFY,)),
        "open": _opening(1),
        "openat": _opening(2),
        # For /dev/shm. Where there is an `unlink`, that is the one that the C library uses.
        "unlink" if os.uname().machine == "x86_64" else "unlinkat": NOTIFY,
        "ioctl": (
            (FORBIDDEN, Argument(1, requests)),
            (NOTIFY, Argument(1, (OPEN_PEER,))),
            (ALLOW,),
        ),
        # The supervisor could not serve a process that has made itself undumpable.
        "prctl": ((_PRETEND, Argument(0, (4,)), Argument(1, (0,))), (ALLOW,)),
        "seccomp": sockets.VERDICTS["seccomp"],
    }
    if abi < landlock.TRUNCATE_ABI:
        table["truncate"] = NOTIFY
    if abi < landlock.SCOPES_ABI:
        table |= dict.fromkeys(SIGNALS, NOTIFY)
        table["pidfd_send_signal"] = UNKNOWN  # its descriptor could be swapped after a check
        table["fcntl"] = ((FORBIDDEN, Argument(1, (8, 15))), (ALLOW,))  # F_SETOWN, F_SETOWN_EX
    if closed or abi < landlock.UNIX_SOCKETS_ABI:
        table |= sockets.VERDICTS | {"socket": _socket(closed, ALLOW if can_take else NOTIFY)}
    if closed:
        options = (_BIND_TO_DEVICE, _JOIN_4, _JOIN_6)
        table["setsockopt"] = (*((FORBIDDEN, *option) for option in options), (ALLOW,))
        table["sendto"] = (_no_fast_open(3), (NOTIFY, _TO_INTERNET), (ALLOW,))
        table["sendmsg"] = (_no_fast_open(2), (ALLOW,))
        table["sendmmsg"] = (_no_fast_open(3), (ALLOW,))
    return table


def _no_fast_open(flags: int) -> Case:
    return fail(errno.EOPNOTSUPP), Argument(flags, (_FAST_OPEN,), _FAST_OPEN)


def _one_process(which: int) -> Verdict:
    one = Argument(0, (which,))
    return ((ALLOW, one, Argument(1, (0,))), (NOTIFY, one), (FORBIDDEN,))


def _opening(flags: int) -> Verdict:
    """Landlock does not see an open for neither reading nor writing, nor at first a truncation."""
    return (
        (_DENIED, Argument(flags, (os.O_ACCMODE,), os.O_ACCMODE | os.O_PATH)),
        (_DENIED, Argument(flags, (os.O_TRUNC,), os.O_ACCMODE | os.O_TRUNC)),
        (NOTIFY, Argument(flags, (os.O_RDWR,), os.O_ACCMODE)),  # see `devices`
        (ALLOW,),
    )


def _socket(closed: bool, made: int) -> Verdict:
    """A datagram goes to any address without connecting; see `datagrams`."""
    internet: tuple[Case, ...] = (
        (made, _INTERNET, _STREAM),
        (NOTIFY if closed else made, _INTERNET, *_UDP),
        (_DENIED if closed else made, _INTERNET),
    )
    return ((made, _UNIX, Argument(1, (1, 5), 0xF)), (_DENIED, _UNIX), *internet, (ALLOW,))
