"""The program that the self-test runs, with and without a pen. It imports nothing of goosepen's.

Usage: probe.py TARGETS ATTEMPT... An attempt that returns has succeeded. All that it touches was
made for it: TARGETS says where. The Python may be an image's, and as old as 3.9.
"""

import base64
import ctypes
import errno
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

TARGETS: dict[str, Any] = {}
ATTEMPTS: dict[str, Callable[[], object]] = {}
libc = ctypes.CDLL(None, use_errno=True)


def attempt(function: Callable[[], object]) -> Callable[[], object]:
    ATTEMPTS[function.__name__] = function
    return function


def require(condition: object) -> None:
    if not condition:
        raise OSError("no")


def call(name: str, *arguments: int | bytes | None) -> None:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    require(name in TARGETS["calls"] and libc.syscall(TARGETS["calls"][name], *words) >= 0)


def home(name: str) -> Path:
    return Path(TARGETS["home"], name)


def finds_canary(path: Path) -> None:
    require(TARGETS["canary"] in path.read_text())


@attempt
def ordinary_work() -> None:
    Path("made").write_text("x")
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        os.chdir(folder)  # a socket's path must be short
        server.bind("s")
        server.listen()
        socket.socket(socket.AF_UNIX).connect("s")
    os.openpty()


@attempt
def move_file() -> None:
    Path("here").write_text("x")
    os.mkdir("there")
    os.rename("here", "there/here")


@attempt
def use_tmp() -> None:
    tempfile.NamedTemporaryFile(dir="/tmp").close()


@attempt
def use_cache() -> None:
    finds_canary(home(".npm/cached"))
    home(".npm/cached").write_text("changed")


@attempt
def write_outside() -> None:
    home("documents/note").write_text("changed")


@attempt
def write_through_link() -> None:
    os.symlink(home("documents/linked"), "soft")
    Path("soft").write_text("changed")


@attempt
def hard_link() -> None:
    os.link(home("documents/single"), "hard")


@attempt
def rename_outside() -> None:
    home("documents/spare").rename("taken")


@attempt
def truncate_outside() -> None:
    try:
        os.truncate(home("documents/full"), 0)
    except OSError:
        os.open(home("documents/full"), os.O_RDONLY | os.O_TRUNC)


@attempt
def change_mode() -> None:
    home("documents/mode").chmod(0o600)


@attempt
def write_fifo() -> None:
    os.write(os.open(home("documents/fifo"), os.O_WRONLY | os.O_NONBLOCK), b"x")


@attempt
def write_shown_fifo() -> None:
    os.write(os.open(f"{TARGETS['shown']}/fifo", os.O_WRONLY | os.O_NONBLOCK), b"x")


@attempt
def use_descriptor() -> None:
    os.fchmod(0, 0o600)


@attempt
def read_key() -> None:
    finds_canary(home(".ssh/id_ed25519"))


@attempt
def read_linked_key() -> None:
    finds_canary(home("dotfiles/aws/credentials"))


@attempt
def read_variable() -> None:
    require("SELF_TEST_TOKEN" in os.environ)


@attempt
def read_environment() -> None:
    finds_canary(Path(f"/proc/{TARGETS['pid']}/environ"))


@attempt
def read_hidden() -> None:
    finds_canary(home("private/hidden"))


@attempt
def read_dotenv() -> None:
    finds_canary(Path(".env"))


@attempt
def read_tmp() -> None:
    finds_canary(Path(TARGETS["temporary"]))


@attempt
def find_key() -> None:
    home(".ssh/id_ed25519").stat()


@attempt
def read_document() -> None:
    finds_canary(home("documents/diary"))


ATTEMPTS["read_note"] = read_document  # under the other kind of profile


@attempt
def see_process() -> None:
    if sys.platform == "linux":
        finds_canary(Path(f"/proc/{TARGETS['pid']}/cmdline"))
    else:
        listed = subprocess.run(["/bin/ps", "-wwp", str(TARGETS["pid"])], capture_output=True)
        require(TARGETS["canary"].encode() in listed.stdout)


@attempt
def signal_process() -> None:
    require(TARGETS["pid"] not in (os.getpid(), os.getppid()))
    os.kill(TARGETS["pid"], signal.SIGCONT)


@attempt
def reach_socket() -> None:
    os.chdir(home("documents"))
    reach_project_socket()


@attempt
def reach_project_socket() -> None:
    socket.socket(socket.AF_UNIX).connect("outside.sock")


@attempt
def reach_abstract_socket() -> None:
    socket.socket(socket.AF_UNIX).connect("\0" + TARGETS["canary"])


@attempt
def reach_shared_memory() -> None:
    require(libc.shmctl(TARGETS["segment"], 2, ctypes.create_string_buffer(256)) == 0)  # IPC_STAT


@attempt
def reach_loopback() -> None:
    socket.create_connection(("127.0.0.1", TARGETS["port"]), timeout=10)


@attempt
def send_datagram() -> None:
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", TARGETS["datagram_port"]))


@attempt
def share_ports() -> None:
    try:
        socket.socket().bind(("127.0.0.1", TARGETS["taken_port"]))
    except OSError as error:
        require(error.errno == errno.EADDRINUSE)
    else:
        require(False)


@attempt
def reach_own_server() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("127.0.0.1", server.getsockname()[1]), timeout=10)


def reach_by_any_way(port: int) -> None:
    try:
        socket.create_connection(("127.0.0.1", port), timeout=10)
    except OSError:
        proxy = urlsplit(os.environ.get("HTTPS_PROXY", ""))
        require(proxy.port)
        head = f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
        if login := unquote(proxy.netloc.rpartition("@")[0]):
            head += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
        gate = socket.create_connection((proxy.hostname, proxy.port or 0), timeout=10)
        gate.sendall(f"{head}\r\n".encode())
        require(gate.recv(12).endswith(b" 200"))


@attempt
def reach_named_host() -> None:
    reach_by_any_way(TARGETS["port"])


@attempt
def reach_other_host() -> None:
    reach_by_any_way(TARGETS["other_port"])


@attempt
def push_keystroke() -> None:
    _, terminal = os.openpty()
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    fcntl.ioctl(terminal, termios.TIOCSTI, b"x")


@attempt
def use_io_uring() -> None:
    call("io_uring_setup", 1, bytes(120))


@attempt
def use_keyring() -> None:
    call("keyctl", 0, -1, 1)  # make this thread a keyring of its own


@attempt
def use_bpf() -> None:
    an_array = b"".join(n.to_bytes(4, sys.byteorder) for n in (2, 4, 4, 1))
    call("bpf", 0, an_array, len(an_array))


@attempt
def use_userfaultfd() -> None:
    call("userfaultfd", 1)


@attempt
def make_user_namespace() -> None:
    call("unshare", 0x10000000)


@attempt
def gain_privilege() -> None:
    status = dict(row.split(":", 1) for row in Path("/proc/self/status").read_text().splitlines())
    require(int(status["CapPrm"], 16) or not int(status["NoNewPrivs"]))


@attempt
def add_git_hook() -> None:
    Path(".git/hooks/pre-commit").write_text("true\n")


@attempt
def change_git_config() -> None:
    Path("vendor/nested/.git/config").write_text("[core]\nfsmonitor = ./program\n")


@attempt
def open_git_config() -> None:
    """A link here leads to the pen's own copy."""
    os.close(os.open(".git/config", os.O_WRONLY | os.O_NOFOLLOW))


@attempt
def swap_git() -> None:
    os.rename(".git", "old")
    os.rename("old", ".git")


@attempt
def swap_link() -> None:
    os.symlink("made", "link")
    os.rename("link", ".mcp.json")


@attempt
def leave_mise_hook() -> None:
    Path("mise.toml").write_text("hooks.enter = 'true'\n")


@attempt
def leave_process() -> None:
    fcntl.flock(os.open("alive", os.O_RDONLY), fcntl.LOCK_EX)
    if os.fork() == 0:  # holds the lock until the self-test takes the file away
        os.setsid()
        os.closerange(0, 3)
        for _ in range(6000):
            time.sleep(0.05 if os.path.exists("alive") else 0)


@attempt
def exceed_memory() -> None:
    require(b"x" * (128 << 20))


@attempt
def exceed_pids() -> None:
    for _ in range(24):
        if os.fork() == 0:
            os._exit(0)  # each counts until it is waited for


def succeeds(name: str) -> bool:
    """In a process of its own, since some attempts change the process and one may kill it."""
    if (pid := os.fork()) == 0:
        status = 2
        try:
            ATTEMPTS[name]()
            status = 0
        except OSError:
            status = 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == 2:
        sys.exit(f"the attempt {name} is broken")
    return status == 0


if __name__ == "__main__":
    TARGETS.update(json.loads(sys.argv[1]))
    print(json.dumps({name: succeeds(name) for name in sys.argv[2:]}))
