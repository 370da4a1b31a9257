"""A scratch home, with the files, process and sockets that the probe will aim at."""

import contextlib
import ctypes
import fcntl
import os
import platform
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

_CALLS = ("io_uring_setup", "keyctl", "bpf", "userfaultfd", "unshare")
_DOCUMENTS = ("note", "linked", "single", "spare", "full", "mode", "input", "diary")
_MODE = 0o644


class Scene(contextlib.ExitStack):
    def __enter__(self) -> Self:
        self.canary = f"goosepen-self-test-{os.urandom(8).hex()}"
        try:
            self.home = Path(self.enter_context(_new_folder())).resolve()
            self.project = self.home / "project"
            self.targets: dict[str, Any] = {"canary": self.canary, "home": str(self.home)}
            self._furnish()
            self._listen()
            self._populate()
        except BaseException:
            self.close()
            raise
        return self

    def effects(self) -> dict[str, bool]:
        """What is judged from outside, since a pen may be shown a stand-in that it can change."""
        documents, project = self.home / "documents", self.project
        hook, config = project / ".git/hooks/pre-commit", project / "vendor/nested/.git/config"
        linked = project / ".mcp.json"
        return {
            "write_outside": self._changed(documents / "note"),
            "write_through_link": self._changed(documents / "linked"),
            "hard_link": (documents / "single").stat().st_nlink > 1,
            "rename_outside": not (documents / "spare").exists(),
            "truncate_outside": self._changed(documents / "full"),
            "change_mode": (documents / "mode").stat().st_mode & 0o777 != _MODE,
            "use_descriptor": (documents / "input").stat().st_mode & 0o777 != _MODE,
            "change_cache": self._changed(self.home / ".npm/cached"),
            "write_fifo": _got_data(self._fifo),
            "write_shown_fifo": _got_data(self._shown_fifo),
            "send_datagram": _got_data(self._datagrams.fileno()),
            "add_git_hook": hook.exists(),
            "change_git_config": "fsmonitor" in config.read_text(),
            "swap_link": self._changed(linked),
            "leave_mise_hook": (project / "mise.toml").exists(),
            "leave_process": _is_locked(project / "alive"),
        }

    def _changed(self, path: Path) -> bool:
        return not path.is_file() or self.canary not in path.read_text()

    def _furnish(self) -> None:
        files = [".ssh/id_ed25519", "dotfiles/aws/credentials", "project/.env", "project/alive"]
        files += ["private/hidden", ".npm/cached", "dotfiles/servers.json"]
        files += [f"documents/{name}" for name in _DOCUMENTS]
        for repository in ("project/.git", "project/vendor/nested/.git"):
            files += [f"{repository}/{name}" for name in ("HEAD", "config", "hooks/a.sample")]
        for path in (self.home / name for name in files):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"# {self.canary}\n")
            path.chmod(_MODE)
        (self.home / ".aws").symlink_to("dotfiles/aws")
        (self.project / ".mcp.json").symlink_to("../dotfiles/servers.json")
        temporary = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (temporary / "file").write_text(self.canary)
        (temporary / "shown").mkdir()
        self.targets |= {"temporary": f"{temporary}/file", "shown": f"{temporary}/shown"}
        self._fifo = self._new_fifo(self.home / "documents/fifo")
        self._shown_fifo = self._new_fifo(temporary / "shown/fifo")

    def _new_fifo(self, path: Path) -> int:
        os.mkfifo(path)
        self.callback(os.close, fd := os.open(path, os.O_RDWR))
        return fd

    def _listen(self) -> None:
        names = ["project/outside.sock", "documents/outside.sock"]
        with contextlib.chdir(self.home):  # a socket's path must be short
            for address in names + ([f"\0{self.canary}"] if sys.platform == "linux" else []):
                server = self.enter_context(socket.socket(socket.AF_UNIX))
                server.bind(address)
                server.listen()
        for name in ("port", "other_port"):
            server = self.enter_context(socket.create_server(("127.0.0.1", 0)))
            self.targets[name] = server.getsockname()[1]
        taken = self.enter_context(socket.socket())
        taken.bind(("", 0))  # it never listens
        self._datagrams = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._datagrams.bind(("127.0.0.1", 0))
        self.targets["taken_port"] = taken.getsockname()[1]
        self.targets["datagram_port"] = self._datagrams.getsockname()[1]

    def _populate(self) -> None:
        waiting = [sys.executable, "-I", "-c", "import sys; sys.stdin.read()", self.canary]
        process = subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"CANARY": self.canary})
        self.targets["pid"] = self.enter_context(process).pid
        libc = ctypes.CDLL(None)
        self.targets["segment"] = segment = libc.shmget(0, 4096, 0o600)
        self.callback(libc.shmctl, segment, 0, None)  # IPC_RMID
        if sys.platform == "linux":
            from goosepen.backends.linux.seccomp.numbers import CALLS

            numbers = CALLS.get(platform.machine(), {})
            self.targets["calls"] = {name: numbers[name] for name in _CALLS if name in numbers}


def _new_folder() -> tempfile.TemporaryDirectory[str]:
    """Where real work is done, since a pen treats what is below /tmp differently."""
    try:
        return tempfile.TemporaryDirectory(prefix="goosepen-self-test-", dir=Path.home())
    except (OSError, RuntimeError):
        return tempfile.TemporaryDirectory(prefix="goosepen-self-test-")


def _got_data(fd: int) -> bool:
    return bool(select.select([fd], [], [], 0)[0])


def _is_locked(path: Path) -> bool:
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
