"""Makes the Python that imports it look like a Mac's. It confines nothing.

What only Linux has is taken away, and the few calls that only macOS has are imitated.
"""

import _signal
import _socket
import errno
import fcntl
import os
import posix
import resource
import select
import selectors  # noqa: F401 - so that it does not take the imitated kqueue
import sys
from functools import partial

LIBRARY, RECORDS = "/usr/lib/libSystem.B.dylib", f"{sys.prefix}/records"
OF_OS = """
    pidfd_open memfd_create eventfd splice pipe2 copy_file_range getrandom fdatasync waitid
    posix_fadvise posix_fallocate getresuid getresgid setresuid setresgid sched_getaffinity
    sched_setaffinity getxattr setxattr listxattr removexattr unshare setns O_PATH O_TMPFILE
    O_NOATIME O_DIRECT SPLICE_F_NONBLOCK P_PIDFD MFD_CLOEXEC"""
OF_SOCKET = """
    MSG_CMSG_CLOEXEC MSG_NOSIGNAL MSG_MORE MSG_FASTOPEN SOCK_CLOEXEC SOCK_NONBLOCK SO_PEERCRED
    SO_PASSCRED SO_PROTOCOL SO_DOMAIN SCM_CREDENTIALS TCP_INFO TCP_CORK TCP_KEEPIDLE TCP_QUICKACK
    AF_NETLINK AF_PACKET"""
LINUX_ONLY = [
    (os, OF_OS),
    (posix, OF_OS),
    (_socket, OF_SOCKET),
    (select, "epoll EPOLLIN POLLRDHUP"),
    (fcntl, "F_SETPIPE_SZ F_GETPIPE_SZ F_ADD_SEALS F_SETLEASE"),
    (resource, "prlimit RLIMIT_RTPRIO"),
    (_signal, "pidfd_send_signal sigtimedwait sigwaitinfo SIGPWR SIGRTMIN SIGRTMAX SIGSTKFLT"),
]
NOT_IN_LIBC = ("prctl", "unshare", "setns", "capset", "signalfd", "inotify", "epoll", "process_vm")
pidfd_open, looking, marks = os.pidfd_open, [], {}


def no_proc(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and not looking:
        if isinstance(path := arguments[0], str | bytes | os.PathLike):
            if f"{os.fsdecode(path)}/".startswith(("/proc/", "/sys/")):
                raise FileNotFoundError(errno.ENOENT, "a Mac has no such file", path)
    elif event == "ctypes.dlsym" and str(arguments[1]).startswith(NOT_IN_LIBC):
        raise AttributeError(arguments[1])
    elif event == "import" and arguments[0] == "ctypes._endian":  # at the end of `ctypes`
        ctypes = sys.modules["ctypes"]
        real = ctypes.CDLL
        ctypes.CDLL = lambda name, *a, **k: LibSystem() if name == LIBRARY else real(name, *a, **k)


class Queue:
    """A kqueue that can wait for the end of one process."""

    def control(self, changes, most):
        ((pid, *how),) = changes
        assert (how, most) == (["proc", "add", "exit"], 0)
        self.fd = pidfd_open(pid)
        if select.select([self.fd], [], [], 0)[0]:
            raise ProcessLookupError  # as for a zombie

    def fileno(self):
        return self.fd

    def close(self):
        if hasattr(self, "fd"):
            os.close(self.fd)


class LibSystem:
    def __init__(self):
        self.sandbox_check = partial(self._check)  # which can be given argtypes

    def ptrace(self, request, *rest):
        assert request == 31

    def sandbox_init_with_parameters(self, text, flags, parameters, error):
        words = list(parameters)
        assert words.pop() is None
        marks.update((b"PRETEND_MARK", word) for word in words if word.startswith(b"goosepen.pen."))
        kind = "pen" if marks else "own"
        if os.path.exists(f"{RECORDS}/refuse-{kind}"):
            error.contents.value = b"Operation not permitted"
            return -1
        pairs = [b"%s=%s\0" % pair for pair in zip(words[::2], words[1::2], strict=True)]
        with open(f"{RECORDS}/{kind}-{os.getpid()}", "wb") as file:
            file.write(b"".join([text, b"\0", *pairs]))
        return 0

    def proc_listallpids(self, pids, size):
        looking.append(True)
        found = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        looking.pop()
        pids[: len(found)] = found
        return len(found)

    def _check(self, pid, operation, kind, name):
        """`execve` leaves the name that a profile allows in the command's variables."""
        assert (operation, kind & 0xFF) == (b"mach-lookup", 2)
        looking.append(True)
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                found = [v for v in file.read().split(b"\0") if v.startswith(b"PRETEND_MARK=")]
        except OSError:
            return -1
        finally:
            looking.pop()
        return int(bool(found) and found != [b"PRETEND_MARK=" + name])


def replace(module, name):
    real = getattr(module, name)
    return lambda new: setattr(module, name, lambda *a, **k: new(real, *a, **k))


@replace(fcntl, "fcntl")
def _(real, fd, request, *rest):
    if request != 50:  # F_GETPATH
        return real(fd, request, *rest)
    if not (path := os.readlink(b"/proc/self/fd/%d" % fd)).startswith(b"/"):
        raise OSError(errno.EBADF, "it has no path")
    return path.ljust(1024, b"\0")


@replace(fcntl, "ioctl")
def _(real, fd, request, *rest):
    assert request != 0x540E, "that is Linux's TIOCSCTTY"
    return real(fd, 0x540E if request == 0x20007461 else request, *rest)


@replace(_socket, "socketpair")
def _(real, *arguments):
    if arguments[1:2] == (_socket.SOCK_SEQPACKET,):
        raise OSError(errno.EPROTONOSUPPORT, "a Mac has no such sockets")
    return real(*arguments)


@replace(os, "posix_spawn")
def _(real, path, words, *rest, **more):
    return real(path, ["-Ic" if word == "-ISc" else word for word in words], *rest, **more)


@replace(os, "execve")
def _(real, path, words, variables):
    words = [{"-ISc": "-Ic", "-IS": "-I"}.get(word, word) for word in words]
    if words[1:3] == ["-I", "-S"]:  # -S would leave out the pretence
        del words[2]
    real(path, words, {**variables, **marks})


@replace(os, "closerange")
def _(real, first, last):
    assert last - first < 1 << 20, "a Mac would try each of these"
    real(first, last)


for module, names in LINUX_ONLY:
    for name in names.split():
        vars(module).pop(name, None)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)
select.kqueue, select.kevent = Queue, lambda *fields: fields
select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT = "proc", "add", "exit"
sys.addaudithook(no_proc)
sys.platform = "darwin"
