"""What a broker gives up on Linux.

It keeps its memory, and reading and writing the descriptors that it already has. No call that takes
a path, an address or another process is left, so it needs no namespace and no Landlock.
"""

from __future__ import annotations

import errno
import os
import resource

from goosepen.backends.linux import kernel, seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail
from goosepen.base.signals import signal

_ALLOWED = (
    # Descriptors that it has
    "read write readv writev close poll ppoll",
    # Memory
    "brk munmap mremap",
    # What Python and the C library do by themselves
    "futex rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group",
    # Time and randomness
    "clock_gettime gettimeofday time getrandom",
)
_FORBIDDEN = fail(errno.EPERM)
_PROT_EXEC, _MAP_KIND, _PRIVATE_ANONYMOUS = 4, 0x2F, 0x22
_MADV_DONTNEED, _MADV_FREE, _MADV_HUGEPAGE = 4, 8, 14
_NO_CODE = Argument(2, (0,), _PROT_EXEC)
_BY_ARGUMENT: dict[str, Verdict] = {
    # Only memory of its own: no file, and nothing to run.
    "mmap": (
        (ALLOW, _NO_CODE, Argument(3, (_PRIVATE_ANONYMOUS,), _MAP_KIND)),
        (_FORBIDDEN,),
    ),
    "mprotect": ((ALLOW, _NO_CODE), (_FORBIDDEN,)),
    "madvise": ((ALLOW, Argument(2, (_MADV_DONTNEED, _MADV_FREE, _MADV_HUGEPAGE))), (_FORBIDDEN,)),
}


def withdraw(name: bytes, host: int) -> None:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != host:
        os._exit(1)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    kernel.set_name(name)
    os.chdir("/")


def confine(memory: int) -> None:
    with open("/proc/self/statm", "rb") as file:
        memory += int(file.read().split()[0]) * resource.getpagesize()
    if not 0 <= (given := resource.getrlimit(resource.RLIMIT_AS)[0]) <= memory:
        given = memory
    resource.setrlimit(resource.RLIMIT_AS, (given, given))
    verdicts: dict[str, Verdict] = dict.fromkeys(" ".join(_ALLOWED).split(), ALLOW)
    program = seccomp.translate(os.uname().machine, verdicts | _BY_ARGUMENT, _FORBIDDEN)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.capset(0)
    seccomp.install(program)


def give_back_memory() -> None:
    if trim := getattr(kernel.libc, "malloc_trim", None):  # only glibc keeps any
        trim(0)
