"""The host's side of a session's checkpoints: what they cover, and hearing their helper."""

from __future__ import annotations

import _socket
import os
import sys
import time

from goosepen.base import projects
from goosepen.base.errors import reason
from goosepen.base.files import close_all_but, to_null
from goosepen.base.messages import say
from goosepen.base.paths import parent, within
from goosepen.base.signals import signal
from goosepen.helpers.checkpoints import messages
from goosepen.helpers.journal.masking import Mask
from goosepen.policy.model import HIDE, WRITE, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from goosepen.helpers.checkpoints.messages import Cover
    from goosepen.policy.model import Policy

    Record = Callable[[str, Mapping[str, str]], None]

_LONGEST_COMMAND, _LONGEST_MESSAGE = 2000, 1 << 16
_SWEEP_EVERY = 24 * 3600  # seconds
_ERASE = "\r\x1b[K"


def cover_of(policy: Policy, more: Iterable[str] = ()) -> Cover | None:
    """What a pen can write of the user's, and `more` that its siblings can. None if nothing."""
    project, rules = policy.project, policy.rules
    granted = {*(rule.path for rule in policy.of_kind(WRITE) if rule.source is None), *more}
    paths = {path for path in granted if not within(path, "/dev") or within(path, "/dev/shm")}
    if not paths:
        return None
    has_project = is_writable(project, rules)
    others = [
        path
        for path in sorted(paths - {project} if has_project else paths)
        if path == "/" or not any(within(parent(path), above) for above in paths)
    ]

    def name(path: str) -> str:
        inside = has_project and within(path, project)
        return messages.PROJECT + path[len(project.rstrip("/")) :] if inside else path

    hidden = [name(r.path) for r in policy.of_kind(HIDE) if is_writable(parent(r.path), rules)]
    # A folder above the project is covered apart from it, so that its bound cannot apply to both.
    if has_project and any(within(project, path) for path in others):
        hidden.append(project)
    roots = (messages.PROJECT, *others) if has_project else tuple(others)
    bounded = tuple(path for path in others if path not in policy.survey.git_folders)
    return messages.Cover(project, roots, bounded, tuple(hidden))


class Checkpoints:
    """No failure here stops the command, but the user hears of it before the command starts."""

    def __init__(self, policy: Policy, cover: Cover, record: Record) -> None:
        self._policy, self._cover, self._record = policy, cover, record
        self._socket: _socket.socket | None = None
        self._pid, self._running, self._unread = 0, -1, b""
        self._heard: set[str] = set()
        self._said: list[str] = []  # for the end
        self._drawn = False

    def start(self, command: Sequence[str], steps: int | None) -> None:
        """The first checkpoint is taken while the caller goes on. It must have one thread."""
        policy = self._policy
        mask = Mask(policy.given, {secret.name for secret in policy.secrets})
        label = " ".join(mask.words(command, _LONGEST_COMMAND))
        name = f"{time.time_ns():020}-{policy.session}"
        try:
            folder = projects.claim(policy.folders.own_state, policy.project)
            self._sweep_if_due()
            store, self._running = messages.open_session(folder, name)
            if not policy.checkpoints:
                messages.note_off(store, name)
                return
            ours, theirs = _socket.socketpair()
            self._pid = os.fork()
        except OSError as error:
            if policy.checkpoints:
                say(f"undo does not cover this session: {reason(error)}")
            return
        if self._pid == 0:
            try:
                self._be_helper(theirs.detach(), store, name, label, steps, mask)
            finally:
                os._exit(1)
        theirs.close()
        self._socket = ours

    def wait_for_first(self) -> None:
        self._wait_for(messages.READY)
        self.say()

    def fileno(self) -> int:
        return self._socket.fileno() if self._socket else -1

    def hear(self) -> bool:
        """Take what has come. Returns False once the helper has gone."""
        try:
            data = self._socket.recv(_LONGEST_MESSAGE) if self._socket else b""
        except OSError:
            data = b""
        *whole, self._unread = (self._unread[-_LONGEST_MESSAGE:] + data).split(b"\0")
        for message in whole:
            kind, _, text = message.decode(errors="surrogateescape").partition(" ")
            self._take(kind, text)
        return bool(data)

    def finish(self) -> None:
        """Call it once no pen of the session is left."""
        if self._socket:
            try:
                self._socket.send(messages.END)
            except OSError:
                pass  # it has gone, which is heard next
            self._wait_for(messages.DONE)
            self._socket.close()
            if messages.DONE not in self._heard:
                os.utime(self._running)  # its pens ran until now
                self._said.append("the last checkpoint was not taken; `goosepen diff` takes it")
        if self._running >= 0:
            os.close(self._running)
        self._socket, self._running = None, -1

    def _wait_for(self, kind: str) -> None:
        while kind not in self._heard and self.hear():
            pass
        if self._drawn:
            self._drawn = False
            self._draw("")

    def _take(self, kind: str, text: str) -> None:
        if kind == messages.PROGRESS and text.isdigit():
            if os.isatty(2) and os.environ.get("TERM") != "dumb":
                self._drawn = True
                self._draw(f"goosepen: taking a checkpoint, {int(text):,} files so far")
        elif kind == messages.CALL:
            tool, _, subject = text.partition(" ")
            if tool != "shell" and "__" not in tool:  # the dispatcher and the brokers record those
                self._record("call", {"pen": "agent", "tool": tool, "arguments": subject})
        elif kind == messages.WARNING:
            self._record("note", {"text": text})
            self._said.append(text)
        elif kind == messages.SUMMARY and text and os.isatty(2):
            self._said.append(text)
        elif kind in (messages.READY, messages.DONE):
            self._heard.add(kind)

    def say(self) -> None:
        for text in self._said[:20]:
            say(text)
        self._said = []

    @staticmethod
    def _draw(text: str) -> None:
        try:
            os.write(2, (_ERASE + text).encode())
        except OSError:
            pass  # the terminal has gone

    def _sweep_if_due(self) -> None:
        """Of other projects' stores, which no helper can reach."""
        mark = f"{self._policy.folders.own_state}/projects/.swept"
        if not os.path.exists(mark):
            os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
        elif abs(time.time() - os.stat(mark).st_mtime) > _SWEEP_EVERY:
            from goosepen.helpers.checkpoints import stores

            os.utime(mark)
            stores.sweep(self._policy.folders.own_state)

    def _be_helper(
        self, host: int, store: str, name: str, label: str, steps: int | None, mask: Mask
    ) -> None:
        """In the child. It has a session of its own, and takes no signal that it can refuse."""
        os.setsid()
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        to_null(0, 1, 2)
        close_all_but([host, self._running, *([steps] if steps else [])])
        from goosepen.backends import confinement
        from goosepen.helpers.checkpoints import recorder

        if sys.platform == "linux":
            from goosepen.backends.linux import kernel

            kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # it has a copy of the host's memory
            kernel.set_name(b"pen-checkpoints")
        own_state, cover = self._policy.folders.own_state, self._cover

        def confine() -> None:
            read = [*cover.folders(), "/proc", f"{own_state}/running"]
            confinement.to_files(read, [store])

        job = recorder.Job(store, cover, name, label, own_state, steps, host, self._running)
        recorder.serve(job, mask.ends, confine)
        os._exit(0)
