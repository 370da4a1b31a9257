"""What the seccomp filter refuses and allows in a real pen, beside the same call with no pen."""

import os

import pytest

from goosepen.backends.linux.seccomp.numbers import CALLS
from support.sandbox import GOOSEPEN, PYTHON, python

MACHINE = os.uname().machine

PRELUDE = f"""
import ctypes, errno, fcntl, os, socket, struct, sys, termios
libc = ctypes.CDLL(None, use_errno=True)

def call(name, *arguments):
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result = libc.syscall(ctypes.c_long({CALLS[MACHINE]}[name]), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result

def forked(pid):
    os.waitpid(pid, 0) if pid else os._exit(0)

def terminal():
    os.setsid()
    return os.open(os.ttyname(os.openpty()[1]), os.O_RDWR)

if pid := os.fork():  # the leader of a process group could not start a session
    sys.exit(os.waitpid(pid, 0)[1] != 0)
try:
    exec(sys.argv[1])
    print("ok")
except OSError as error:
    print(errno.errorcode[error.errno])
"""

# Each acts only on the process that makes it, or on something that the process has just made.
REFUSED = {
    "io_uring": ("ENOSYS", "call('io_uring_setup', 1, ctypes.create_string_buffer(120))"),
    "add_key": ("ENOSYS", "call('add_key', b'user', b'name', b'x', 1, -1)"),
    "keyctl": ("ENOSYS", "call('keyctl', 0, -1, 1)"),
    "clone3": ("ENOSYS", "forked(call('clone3', struct.pack('8Q', 0, 0, 0, 0, 17, 0, 0, 0), 64))"),
    "unlisted": ("ENOSYS", "call('lsm_list_modules', bytes(512), struct.pack('I', 512), 0)"),
    "bpf": ("EPERM", "call('bpf', 0, struct.pack('4I', 2, 4, 4, 1), 16)"),
    "userfaultfd": ("EPERM", "call('userfaultfd', 1)"),
    "perf": (
        "EPERM",
        "call('perf_event_open', struct.pack('II32xQ16x', 1, 64, 0x61), 0, -1, -1, 0)",
    ),
    "unshare": ("EPERM", "call('unshare', 0x10000000)"),
    "clone": ("EPERM", "forked(call('clone', 0x10000000 | 17, 0, 0, 0, 0))"),
    "open_tree": ("EPERM", "call('open_tree', -100, b'.', 0)"),
    "vsock": ("EAFNOSUPPORT", "socket.socket(socket.AF_VSOCK)"),
    "mptcp": ("EPROTONOSUPPORT", "socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)"),
    "uevents": ("EPROTONOSUPPORT", "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)"),
    "keystroke": ("EPERM", "fcntl.ioctl(terminal(), termios.TIOCSTI, b'x')"),
    "high bits": ("EPERM", "call('ioctl', terminal(), 1 << 32 | termios.TIOCSTI, b'x')"),
    "discipline": ("EPERM", "fcntl.ioctl(terminal(), termios.TIOCSETD, bytes(4))"),
    "exclusive": ("EPERM", "fcntl.ioctl(terminal(), termios.TIOCEXCL)"),
    "group's priority": ("EPERM", "os.setsid(); os.setpriority(os.PRIO_PGRP, 0, 19)"),
    "group's I/O priority": ("EPERM", "os.setsid(); call('ioprio_set', 2, 0, 3 << 13)"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(box, name):
    error, statement = REFUSED[name]
    assert box.pen(python(PRELUDE, statement)).stdout == f"{error}\n"
    if (control := box.must(python(PRELUDE, statement))) != "ok\n":
        pytest.skip(f"this user gets {control.strip()} with no pen")


@pytest.mark.parametrize(
    ("number", "error"),
    [
        pytest.param(0x541C, "EPERM", id="TIOCLINUX"),
        pytest.param(0x541D, "EPERM", id="TIOCCONS"),
        pytest.param(0x4B47, "ENOTTY", id="KDSKBENT"),
        pytest.param(0x5606, "ENOTTY", id="VT_ACTIVATE"),
        pytest.param(0x50009417, "ENOTTY", id="BTRFS_IOC_SNAP_CREATE_V2"),
        pytest.param(0xC0406618, "EPERM", id="FS_IOC_REMOVE_ENCRYPTION_KEY"),
    ],
)
def test_requests_for_consoles_and_file_systems_never_reach_the_kernel(user_box, number, error):
    """A test has no console or subvolume of its own, so these go to no descriptor at all."""
    command = python(PRELUDE, f"call('ioctl', -1, {number}, 0)")
    assert (user_box.must(command), user_box.pen(command).stdout) == ("EBADF\n", f"{error}\n")


def test_renicing_the_group_leaves_the_caller_of_goosepen_alone(user_box):
    renice = "import os; os.setpriority(os.PRIO_PGRP, 0, 19)"

    def niceness(*prefix):
        script = ["/bin/sh", "-c", '"$@"; nice', "sh", *prefix, PYTHON, "-c", renice]
        return int(user_box.must(script, start_new_session=True))

    assert niceness() == 19
    assert niceness(GOOSEPEN, "run", "--") == os.nice(0)


def compile_c(box, source, *flags):
    box.file("main.c", source)
    done = box.pen([box.need("gcc"), "-g", *flags, "main.c", "-o", "main"])
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(MACHINE != "x86_64", reason="int 0x80 is an x86 instruction")
def test_a_32_bit_call_ends_the_process(user_box):
    getpid = 'int main(void) { int r = 20; asm volatile("int $0x80" : "+a"(r)); return r < 0; }'
    compile_c(user_box, getpid)
    if user_box.bare(["./main"]).returncode:
        pytest.skip("this kernel runs no 32-bit code")
    assert user_box.pen(["./main"]).returncode == 128 + 31


ALLOWED = {
    "addresses": "socket.getaddrinfo('127.0.0.1', 80); assert socket.if_nameindex()",
    "own priority": "os.nice(1); call('ioprio_set', 1, 0, 3 << 13)",
    "own group by number": "os.setpgid(0, 0); os.setpriority(os.PRIO_PGRP, os.getpid(), 19)",
    "unshare of descriptors": "call('unshare', 0x400)",
    "threads": "import threading; t = threading.Thread(); t.start(); t.join()",
    "job control": """
fd = terminal()
fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack('4H', 24, 80, 0, 0))
termios.tcsetattr(fd, termios.TCSANOW, termios.tcgetattr(fd))
os.tcsetpgrp(fd, os.getpgrp())""",
    "own filter": """
code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7FFF0000))
call('prctl', 38, 1, 0, 0, 0)
call('seccomp', 1, 0, struct.pack('HP', 1, ctypes.addressof(code)))""",
    "own Landlock": """
call('prctl', 38, 1, 0, 0, 0)
call('landlock_restrict_self', call('landlock_create_ruleset', struct.pack('Q', 2), 8, 0), 0)""",
}


@pytest.mark.parametrize("name", ALLOWED)
def test_allowed(user_box, name):
    done = user_box.pen(python(PRELUDE, ALLOWED[name]))
    assert done.stdout == "ok\n", done.stderr


def test_gdb_stops_at_a_breakpoint(user_box):
    compile_c(user_box, "int answer = 42; int main(void) { return 0; }")
    steps = ["-ex", "break main", "-ex", "run", "-ex", "print answer"]
    done = user_box.pen([user_box.need("gdb"), "-nx", "-batch", *steps, "./main"])
    assert "Breakpoint 1, main" in done.stdout and "= 42" in done.stdout, done.stderr
    assert "randomization" not in done.stderr


def test_the_leak_sanitizer_finds_a_leak(user_box):
    source = "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 9; i++) malloc(7); }"
    compile_c(user_box, source, "-fsanitize=address", "-w")
    assert "detected memory leaks" in user_box.pen(["./main"]).stderr


def test_node_reads_files_with_io_uring_asked_for(user_box):
    user_box.file("data", "content")
    source = "require('fs').promises.readFile('data', 'utf8').then(console.log)"
    done = user_box.pen([user_box.need("node"), "-e", source], env={"UV_USE_IO_URING": "1"})
    assert done.stdout == "content\n", done.stderr


def test_speculation_settings_are_as_with_no_pen(user_box):
    command = ["grep", "Speculation", "/proc/self/status"]
    assert user_box.pen(command).stdout == user_box.must(command)
