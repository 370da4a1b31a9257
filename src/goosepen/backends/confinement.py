"""Confining this process to work on some files: no network, no new process, no other file."""

from __future__ import annotations

import errno
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_ALLOWED = (
    # Descriptors
    "read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 poll ppoll flock",
    # Files. Landlock decides which.
    """open openat openat2 stat lstat fstat newfstatat statx statfs fstatfs access faccessat
    faccessat2 getdents64 readlink readlinkat chdir fchdir getcwd mkdir mkdirat mknodat unlink
    unlinkat rmdir rename renameat renameat2 symlink symlinkat ftruncate fsync fdatasync umask""",
    # Landlock has no say in these. They are how a folder that a pen has locked is opened.
    "chmod fchmod fchmodat utimensat",
    # Memory, and loading Python's own modules
    "brk mmap munmap mremap mprotect madvise",
    # What Python and the C library do by themselves
    """futex rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    getpid gettid getuid geteuid getgid getegid uname wait4 sysinfo""",
    # Time and randomness
    "clock_gettime gettimeofday time clock_nanosleep nanosleep getrandom",
)
_FICLONE, _TCGETS, _TCGETS2, _TIOCGWINSZ, _FIOCLEX = 0x40049409, 0x5401, 0x802C542A, 0x5413, 0x5451
_FLAGS_AND_COPIES = (0, 1, 2, 3, 4, 1030)  # of fcntl
_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store")
_TIME_ZONES = ("/etc/localtime", "/usr/share/zoneinfo")
_OVER_OTHERS_FILES = 0b1110  # root keeps DAC_OVERRIDE, DAC_READ_SEARCH and FOWNER


def to_files(read: Iterable[str], write: Iterable[str]) -> None:
    """The process must have one thread. It can still import, and use its descriptors."""
    python = (*sys.path, os.path.dirname(os.path.dirname(__file__)), f"{sys.base_prefix}/lib")
    readable = [
        *read,
        *(path for path in python if path.startswith("/")),
        *_LIBRARIES,
        *_TIME_ZONES,
    ]
    sys.dont_write_bytecode = True
    if sys.platform == "darwin":
        from goosepen.backends.seatbelt import confinement as own

        own.confine_to_files(readable, write)
        return
    from goosepen.backends.linux import kernel, landlock, seccomp
    from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail

    ruleset = landlock.Ruleset(landlock.abi())
    for paths, rights in ((readable, landlock.READ), (write, landlock.WRITE)):
        for path in paths:
            try:
                fd = os.open(path, os.O_PATH)
            except OSError:
                continue
            ruleset.allow(fd, rights)
            os.close(fd)
    requests = (_FICLONE, _TCGETS, _TCGETS2, _TIOCGWINSZ, _FIOCLEX)
    verdicts: dict[str, Verdict] = dict.fromkeys(" ".join(_ALLOWED).split(), ALLOW)
    verdicts["ioctl"] = ((ALLOW, Argument(1, requests)), (fail(errno.ENOTTY),))
    verdicts["fcntl"] = ((ALLOW, Argument(1, _FLAGS_AND_COPIES)), (fail(errno.EPERM),))
    program = seccomp.translate(os.uname().machine, verdicts, fail(errno.ENOSYS))
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    try:
        kernel.capset(_OVER_OTHERS_FILES if os.geteuid() == 0 else 0)
    except PermissionError:  # root in a container may not have them
        kernel.capset(0)
    ruleset.restrict_self()
    os.close(ruleset.fd)
    seccomp.install(program)
