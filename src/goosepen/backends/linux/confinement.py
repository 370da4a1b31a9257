"""What the gate gives up on Linux.

It keeps TCP and UDP, threads, and reading the few files that name lookup needs.
"""

from __future__ import annotations

import ctypes
import errno
import os

from goosepen.backends.linux import kernel, landlock, seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail
from goosepen.base.paths import parent, within
from goosepen.base.signals import signal

_LOOKUP_FILES = ("hosts", "resolv.conf", "nsswitch.conf", "host.conf", "gai.conf")  # in /etc
_LOOKUP_LIBRARIES = ("libnss_files.so.2", "libnss_dns.so.2")  # separate before glibc 2.34
_READ_FILE = 1 << 2  # Landlock's right to that alone

_ALLOWED = (
    # Descriptors that it has
    "read write readv writev lseek close splice poll ppoll",
    # Sockets. Without `listen`, `bind` opens no TCP port.
    """accept accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg""",
    # The resolver checks its files for changes.
    "stat fstat newfstatat statx",
    # Memory, and the file that `ssl` loads a key from
    "brk munmap mremap madvise memfd_create",
    # Threads
    """futex set_robust_list rseq gettid getpid sched_yield sched_getaffinity exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall""",
    # Time, randomness, and the machine's name for the resolver's search list
    "clock_gettime gettimeofday time clock_nanosleep nanosleep getrandom uname",
)
_FORBIDDEN = fail(errno.EPERM)
_CLONE_THREAD, _PROT_EXEC = 0x10000, 4
_CHANGES_FILE = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_FIONREAD, _FIONBIO, _SIOCOUTQ = 0x541B, 0x5421, 0x5411
_NOT_EXECUTABLE: Verdict = ((ALLOW, Argument(2, (0,), _PROT_EXEC)), (_FORBIDDEN,))
_BY_ARGUMENT: dict[str, Verdict] = {
    "clone": ((ALLOW, Argument(0, (_CLONE_THREAD,), _CLONE_THREAD)), (_FORBIDDEN,)),
    "open": ((ALLOW, Argument(1, (0,), _CHANGES_FILE)), (_FORBIDDEN,)),
    "openat": ((ALLOW, Argument(2, (0,), _CHANGES_FILE)), (_FORBIDDEN,)),
    "mmap": _NOT_EXECUTABLE,
    "mprotect": _NOT_EXECUTABLE,
    "ioctl": ((ALLOW, Argument(1, (_FIONREAD, _FIONBIO, _SIOCOUTQ))), (fail(errno.ENOTTY),)),
    "fcntl": ((ALLOW, Argument(1, (1, 2, 3, 4))), (_FORBIDDEN,)),  # F_GETFD to F_SETFL
    # IPv4 and IPv6, streams and datagrams. A unix socket would reach D-Bus or Docker.
    "socket": (
        (ALLOW, Argument(0, (2, 10)), Argument(1, (1, 2), 0xF), Argument(2, (0, 6, 17))),
        (fail(errno.EAFNOSUPPORT),),
    ),
}


def withdraw() -> None:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    kernel.set_name(b"goosepen-gate")
    os.chdir("/")


def confine() -> None:
    for library in _LOOKUP_LIBRARIES:
        try:
            ctypes.CDLL(library)
        except OSError:
            pass  # this C library has no such part
    ruleset = landlock.Ruleset(landlock.abi())
    for name in _LOOKUP_FILES:
        _allow_reading(ruleset, os.path.realpath(f"/etc/{name}"))
    verdicts: dict[str, Verdict] = dict.fromkeys(" ".join(_ALLOWED).split(), ALLOW)
    program = seccomp.translate(os.uname().machine, verdicts | _BY_ARGUMENT, fail(errno.ENOSYS))
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.capset(0)
    ruleset.restrict_self()
    os.close(ruleset.fd)
    seccomp.install(program)


def _allow_reading(ruleset: landlock.Ruleset, path: str) -> None:
    # A rule follows the file, not its name, and a network manager replaces its file at each change.
    if within(path, "/run") and parent(path) != "/run":
        path = parent(path)
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return
    ruleset.allow(fd, _READ_FILE)
    os.close(fd)
