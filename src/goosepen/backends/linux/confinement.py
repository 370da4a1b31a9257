"""What goosepen's own processes give up on Linux. Each gets a list of the calls that it needs."""

from __future__ import annotations

import errno
import os
import sys

from goosepen.backends import family
from goosepen.backends.linux import kernel, landlock, seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail
from goosepen.base.paths import parent, within
from goosepen.base.python import PACKAGE
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Its descriptors, memory, the time, and what Python and the C library do by themselves.
_BASIC = """
    read write readv writev close poll ppoll brk munmap mremap futex rt_sigprocmask rt_sigreturn
    sigaltstack restart_syscall exit exit_group clock_gettime gettimeofday time getrandom"""
_THREADS = """
    set_robust_list rseq gettid getpid sched_yield sched_getaffinity rt_sigaction madvise
    clock_nanosleep nanosleep uname lseek stat fstat newfstatat statx"""
_NETWORK = """
    splice accept accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg memfd_create"""  # `ssl` loads a key only from a file
# With no call that makes an unconnected socket, these reach only the lines that it was given.
_READING = """
    pread64 lstat statfs fstatfs access faccessat faccessat2 getdents64 readlink readlinkat getcwd
    chdir fchdir getxattr lgetxattr fgetxattr listxattr flistxattr dup dup2 dup3 pipe pipe2 select
    pselect6 close_range flock mmap mprotect getppid getuid geteuid getgid getegid getgroups
    getrlimit sysinfo wait4 fork vfork recvfrom recvmsg getsockname getsockopt shutdown
    landlock_create_ruleset"""
# Landlock decides which files.
_WRITING = """
    open openat openat2 pwrite64 mkdir mkdirat mknodat unlink unlinkat rmdir rename renameat
    renameat2 symlink symlinkat link linkat ftruncate fallocate fsync fdatasync syncfs sync sendfile
    copy_file_range umask inotify_init1 inotify_add_watch inotify_rm_watch pidfd_open sendto sendmsg
    landlock_add_rule landlock_restrict_self"""
# It has no say in these, so only a process that has something to write gets them.
_ATTRIBUTES = "chmod fchmod fchmodat fchown utimensat fsetxattr fremovexattr setxattr removexattr"

_FORBIDDEN, _ABSENT = fail(errno.EPERM), fail(errno.ENOSYS)
_CLONE_THREAD, _NAMESPACES = 0x10000, 0x7E020080
_PROT_EXEC, _MAP_KIND, _PRIVATE_ANONYMOUS, _FAST_OPEN = 4, 0x2F, 0x22, 0x20000000
_CHANGES_FILE = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_NO_CODE = Argument(2, (0,), _PROT_EXEC)
_FIONREAD, _FIONBIO, _FIOCLEX, _SIOCOUTQ, _FICLONE = 0x541B, 0x5421, 0x5451, 0x5411, 0x40049409
_IS_TERMINAL = (0x5401, 0x802C542A, 0x5413)  # its modes, in two forms, and its size
_FLAGS_AND_COPIES = (0, 1, 2, 3, 4, 1030)  # of fcntl
_LEASES = (10, 1024, 1025)  # of fcntl: these tell whether a file is open for writing
_OVER_OTHERS_FILES = 0b1111  # root keeps CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH and FOWNER
_CAP_LEASE, _READ_OTHERS_FILES = 1 << 28, 1 << 2
_SET_PIPE_SIZE = 1031  # of fcntl
_INTERNET = (Argument(0, (2, 10)), Argument(1, (1, 2), 0xF), Argument(2, (0, 6, 17)))
_SOCKET_LISTS = (Argument(0, (16,)), Argument(2, (4,)))  # NETLINK_SOCK_DIAG
_SOCKET_REQUESTS = Argument(1, (_FIONREAD, _FIONBIO, _SIOCOUTQ))
_SYSTEM = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store")
_TIME_ZONES = ("/etc/localtime", "/usr/share/zoneinfo")
_LOOKUP_FILES = ("hosts", "resolv.conf", "nsswitch.conf", "host.conf", "gai.conf")  # in /etc
_LOOKUP_LIBRARIES = ("libnss_files.so.2", "libnss_dns.so.2")  # separate before glibc 2.34
_READ_FILE = 1 << 2  # Landlock's right to that alone

_filtered = False


def _only(*conditions: Argument, otherwise: int = _FORBIDDEN) -> Verdict:
    return ((ALLOW, *conditions), (otherwise,))


_READ_ONLY = {
    "open": _only(Argument(1, (0,), _CHANGES_FILE), otherwise=fail(errno.EROFS)),
    "openat": _only(Argument(2, (0,), _CHANGES_FILE), otherwise=fail(errno.EROFS)),
}
_ON_FILES = {
    "kill": _only(Argument(1, (0,))),  # only to ask whether a process is there
    "prlimit64": _only(Argument(0, (0,))),
    "socketpair": _only(Argument(1, (1,), 0xF)),  # streams, which cannot be connected anew
}


def withdraw(name: str, *, end_with_parent: bool) -> None:
    if end_with_parent:
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    family.set_name(name)


def to_reading() -> None:
    """It may try whether namespaces and signed connections work here, and can use neither."""
    family.set_name("goosepen-plan")
    sys.dont_write_bytecode = True
    cases = {
        **_READ_ONLY,
        **_ON_FILES,
        "socket": _only(Argument(0, (2,)), Argument(1, (1,), 0xF), Argument(2, (0,))),
        "sendmsg": _only(Argument(2, (0,), _FAST_OPEN)),
        "ioctl": _only(Argument(1, (_FIONBIO, _FIOCLEX)), otherwise=fail(errno.ENOTTY)),
        "fcntl": _only(Argument(1, _FLAGS_AND_COPIES)),
    }
    _filter(f"{_BASIC} {_THREADS} {_READING} clone unshare setsockopt", cases, _ABSENT)


def to_files(read: Iterable[str], write: Iterable[str]) -> None:
    """It can still import, and use its descriptors. A later call can only narrow this."""
    global _filtered
    sys.dont_write_bytecode = True
    readable = [*read] if "/" in read else [*read, *_for_imports(), *_TIME_ZONES]
    ruleset = landlock.Ruleset(landlock.abi())
    _allow(ruleset, readable, landlock.READ)
    _allow(ruleset, write, landlock.WRITE)
    if not _filtered:
        _filtered = True
        _keep_if_root(_OVER_OTHERS_FILES | _CAP_LEASE)
        cases = {
            **_ON_FILES,
            "clone": _only(Argument(0, (0,), _NAMESPACES)),
            "ioctl": _only(
                Argument(1, (_FICLONE, _FIONBIO, _FIOCLEX, *_IS_TERMINAL)),
                otherwise=fail(errno.ENOTTY),
            ),
            "fcntl": _only(Argument(1, (*_FLAGS_AND_COPIES, *_LEASES))),
        }
        attributes = _ATTRIBUTES if write else ""
        _filter(f"{_BASIC} {_THREADS} {_READING} {_WRITING} {attributes}", cases, _ABSENT)
    ruleset.restrict_self()
    os.close(ruleset.fd)


def to_standby(read: Iterable[str]) -> None:
    """What `to_network` leaves, and what it takes to import and then to call that."""
    sys.dont_write_bytecode = True
    ruleset = landlock.Ruleset(landlock.abi())
    _allow(ruleset, [*read, *_for_imports(), *_lookup_files()], landlock.READ)
    _keep_if_root(_READ_OTHERS_FILES)
    cases = {
        **_READ_ONLY,
        "clone": _only(Argument(0, (_CLONE_THREAD,), _CLONE_THREAD)),
        **dict.fromkeys(("fork", "vfork"), _FORBIDDEN),
        "ioctl": _only(_SOCKET_REQUESTS, otherwise=fail(errno.ENOTTY)),
        "fcntl": _only(Argument(1, (*_FLAGS_AND_COPIES, _SET_PIPE_SIZE))),
        "socket": (
            (ALLOW, *_INTERNET),
            (ALLOW, *_SOCKET_LISTS),
            (fail(errno.EAFNOSUPPORT),),
        ),
    }
    narrowing = "prctl capset seccomp landlock_add_rule landlock_restrict_self"
    _filter(f"{_BASIC} {_THREADS} {_NETWORK} {_READING} {narrowing}", cases, _ABSENT)
    ruleset.restrict_self()
    os.close(ruleset.fd)


def to_network() -> None:
    """Without `listen`, `bind` opens no TCP port. A unix socket would reach D-Bus or Docker."""
    import ctypes

    for library in _LOOKUP_LIBRARIES:
        try:
            ctypes.CDLL(library)
        except OSError:
            pass  # this C library has no such part
    ruleset = landlock.Ruleset(landlock.abi())
    _allow(ruleset, _lookup_files(), _READ_FILE)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.capset(0)
    ruleset.restrict_self()
    os.close(ruleset.fd)
    cases = {
        **_READ_ONLY,
        "clone": _only(Argument(0, (_CLONE_THREAD,), _CLONE_THREAD)),
        "mmap": _only(_NO_CODE),
        "mprotect": _only(_NO_CODE),
        "ioctl": _only(_SOCKET_REQUESTS, otherwise=fail(errno.ENOTTY)),
        "fcntl": _only(Argument(1, (1, 2, 3, 4))),
        "socket": _only(*_INTERNET, otherwise=fail(errno.EAFNOSUPPORT)),
    }
    _filter(f"{_BASIC} {_THREADS} {_NETWORK}", cases, _ABSENT)


def to_descriptors(memory: int | None = None) -> None:
    """No call is left that takes a path, an address or another process. It binds only this thread.

    The process can then map `memory` more bytes than it has now.
    """
    if memory:
        import resource

        with open("/proc/self/statm", "rb") as file:
            memory += int(file.read().split()[0]) * resource.getpagesize()
        if not 0 <= (given := resource.getrlimit(resource.RLIMIT_AS)[0]) <= memory:
            given = memory
        resource.setrlimit(resource.RLIMIT_AS, (given, given))
    kernel.capset(0)
    cases = {
        "mmap": _only(_NO_CODE, Argument(3, (_PRIVATE_ANONYMOUS,), _MAP_KIND)),
        "mprotect": _only(_NO_CODE),
        "madvise": _only(Argument(2, (4, 8, 14))),  # DONTNEED, FREE and HUGEPAGE
    }
    _filter(f"{_BASIC} recvmsg", cases, _FORBIDDEN)


def give_back_memory() -> None:
    """What large messages took, and the C library would keep for the next."""
    if trim := getattr(kernel.libc, "malloc_trim", None):  # only glibc keeps any
        trim(0)


def _for_imports() -> list[str]:
    python = [path for path in (*sys.path, f"{sys.base_prefix}/lib") if path.startswith("/")]
    return [PACKAGE, *python, *_SYSTEM]


def _lookup_files() -> list[str]:
    """A rule follows the file, not its name, and a network manager often replaces its own."""
    files = [os.path.realpath(f"/etc/{name}") for name in _LOOKUP_FILES]
    return [parent(p) if within(p, "/run") and parent(p) != "/run" else p for p in files]


def _keep_if_root(capabilities: int) -> None:
    try:
        kernel.capset(capabilities if os.geteuid() == 0 else 0)
    except PermissionError:  # root in a container may not have them
        kernel.capset(0)


def _allow(ruleset: landlock.Ruleset, paths: Iterable[str], rights: int) -> None:
    for path in paths:
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            continue
        ruleset.allow(fd, rights)
        os.close(fd)


def _filter(allowed: str, cases: dict[str, Verdict], otherwise: int) -> None:
    verdicts: dict[str, Verdict] = dict.fromkeys(allowed.split(), ALLOW)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    seccomp.install(seccomp.translate(os.uname().machine, verdicts | cases, otherwise))
