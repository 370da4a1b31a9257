"""The session host's side of its siblings: what they are, starting them, and hearing them."""

from __future__ import annotations

import _socket
import marshal
import os
import select
import sys

from goosepen.backends import container
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but, read_bounded, to_null
from goosepen.base.messages import quoted, say
from goosepen.base.paths import follow
from goosepen.base.portable import MESSAGES_END, message_pair, watch_end
from goosepen.host.siblings.dispatcher import Dispatcher
from goosepen.host.siblings.link import MAX_MESSAGE, READY, TELL, TELL_NOW, Link
from goosepen.monitor import requests, session
from goosepen.policy.model import CONTAINERS, COPY, READ, SHOWN, TEMP, WRITE, Rule, kind_at
from goosepen.policy.rules import named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from goosepen.host.siblings.dispatcher import Service
    from goosepen.policy.model import Policy

    Recorder = Callable[[str, Mapping[str, str | int | bool | None]], None]

FOLDER = "/run/goosepen"
_EXTENSION_SHIM, _SHIM_VARIABLE = f"{FOLDER}/extension", "GOOSEPEN_SHIM"
# Then come a name, and the seconds for a first answer. An agent saves this command with its
# sessions, and where a method cannot mount, the shim's path is new for each.
START_EXTENSION = ("/bin/sh", "-c", f'. "${_SHIM_VARIABLE}"', "sh")
# An agent saves long output for its shell to read. Where the shell could plant a link, that would
# let it write the agent's own files.
_AGENT_TMP = f"{FOLDER}/tmp"
_ORIGIN = "the way to the sibling pens"
_MAX_SCRIPT, _MOST_TOLD = 64 * 1024, 60
_AGENT_END_SECONDS = 5


class Siblings:
    """`shell` is the program for the shell pen's commands. `scratch` holds their /tmp.

    If the session's host is killed, the dispatcher calls `tidy_up` in its place.
    """

    def __init__(
        self,
        policy: Policy,
        shell: str,
        extensions: Mapping[str, Service],
        scratch: str,
        tidy_up: Callable[[], None] | None = None,
    ) -> None:
        self.writable: Sequence[str] = ()  # by extensions, for checkpoints to cover
        self.hooks: int | None = None  # where the agent says that a step begins or ends
        self.inherited: Sequence[int] = ()  # by the agent
        self._tidy_up = tidy_up
        self._shell, self._extensions, self._scratch = shell, extensions, scratch
        for name in ("shared", "agent"):
            os.makedirs(f"{scratch}/{name}", 0o700, exist_ok=True)
            os.chmod(f"{scratch}/{name}", 0o700)  # an earlier pen may have locked it
        self._shell_policy = self._with(policy, READ, {"shell.py": _script("shell.py")})
        self._requests, self._agent = message_pair()
        self._link, self._their_link = message_pair()
        self._told: dict[tuple[str, ...], None] = {}
        self._pid, self._ready = 0, False

    @property
    def shell_shim(self) -> str:
        """Named as the shell is, since an agent may go by that."""
        return f"{FOLDER}/bin/{os.path.basename(self._shell)}"

    def for_agent(self, policy: Policy) -> Policy:
        """`policy` with the shims in it."""
        python = container.PYTHON if policy.method in CONTAINERS else _python()
        start = f"#!/bin/sh\nexec {quoted(python)} -IS {FOLDER}/shim.py {self._agent.fileno()}"
        variables = {"TMPDIR": _AGENT_TMP, _SHIM_VARIABLE: _EXTENSION_SHIM}
        return self._with(
            policy.replace(environment={**policy.environment, **variables}),
            WRITE,
            {
                "shim.py": _script("shim.py"),
                self.shell_shim: os.fsencode(f'{start} {requests.SHELL} "$@"\n'),
                _EXTENSION_SHIM: os.fsencode(f'{start} {requests.EXTENSION} "$@"\n'),
            },
        )

    def start(self, session: str) -> list[int]:
        """Fork the dispatcher. Returns the agent's descriptors, which the caller must close."""
        link = Link(self._their_link.fileno(), "agent", [os.getpid()], session)
        self._pid = os.fork()
        if self._pid == 0:
            status = 1
            try:
                os.setsid()
                to_null(0, 1, 2)
                close_all_but([link.fd, self._requests.fileno()])
                try:
                    Dispatcher(self._requests, link, self._serve_shell, self._extensions).run()
                finally:
                    self._stand_in_for(link.owners[0])
                status = 0
            finally:
                os._exit(status)
        self._requests.close()
        self._their_link.close()
        return [self._agent.detach(), *self.inherited]

    def wait_for_shell(self, record: Recorder) -> None:
        """Refuses if the shell pen cannot be made."""
        while not self._ready:
            if not self.hear(record):
                told, self._told = [line for lines in self._told for line in lines], {}
                raise Refused("; ".join(told) or "the shell pen ended as it started")

    def fileno(self) -> int:
        return self._link.fileno()

    def hear(self, record: Recorder) -> bool:
        """Take one message. Returns False once no sibling is left to send any."""
        try:
            if not MESSAGES_END:
                self._wait_for_message_or_end()
            data = self._link.recv(MAX_MESSAGE, 0 if MESSAGES_END else _socket.MSG_DONTWAIT)
        except OSError:
            return False
        try:
            kind, content = marshal.loads(data)
        except (EOFError, ValueError):
            return bool(data)
        if kind == READY:
            self._ready = True
        elif kind == TELL_NOW:
            say(*content)
        elif kind != TELL:
            record(kind, content)
        elif len(self._told) < _MOST_TOLD:
            self._told[content] = None
        return True

    def close(self, record: Recorder) -> list[tuple[str, ...]]:
        """End every sibling. Returns what they had to tell the user."""
        if self._pid:
            self._ask_to_end()
            while self.hear(record):
                pass
            if os.waitpid(self._pid, 0)[1] != 0:
                self._told["the shell and the extensions ended early: their dispatcher died",] = (
                    None
                )
        self._link.close()
        return list(self._told)

    def _stand_in_for(self, host: int) -> None:
        """In the dispatcher. A dying host's descriptors close before its children are adopted."""
        if self._tidy_up and (_hangs_up(self._their_link, 0) or os.getppid() != host):
            if self._requests.fileno() >= 0:
                _hangs_up(self._requests, _AGENT_END_SECONDS)  # its keeper is ending it
            self._tidy_up()

    def _wait_for_message_or_end(self) -> None:
        ended = watch_end(self._pid)
        select.select([self._link.fileno(), ended], [], [])
        os.close(ended)

    def _ask_to_end(self) -> None:
        if MESSAGES_END:
            self._link.shutdown(_socket.SHUT_WR)
            return
        try:
            self._link.send(b".")
        except OSError:
            pass  # it has ended already

    def _serve_shell(self, link: Link) -> int:
        command = [_python(), "-IS", f"{FOLDER}/shell.py", self._shell]
        return session.supervise(self._shell_policy, command, link=link, last_act=True).status

    def _with(self, policy: Policy, access: str, files: Mapping[str, bytes]) -> Policy:
        """Add the files, their Python, the shared /tmp, and `access` to the agent's own."""
        rules = [
            Rule(COPY, os.path.join(FOLDER, name), _ORIGIN, content=content)
            for name, content in files.items()
        ]
        for path in (_python(), f"{sys.base_prefix}/{sys.platlibdir}"):
            if kind_at((rule := named(READ, path, _ORIGIN)).path, policy.rules) not in SHOWN:
                rules.append(rule)
        rules.append(Rule(access, _AGENT_TMP, _ORIGIN, source=f"{self._scratch}/agent"))
        tmp = policy.rules.get(follow("/tmp")[0])
        if tmp and tmp.kind == TEMP:
            rules.append(tmp.replace(source=f"{self._scratch}/shared"))
        return policy.with_rules(rules)


def _hangs_up(peer: _socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(peer.fileno(), select.POLLHUP)
    return bool(poll.poll(seconds * 1000))


def _python() -> str:
    return follow(sys.executable)[0]


def _script(name: str) -> bytes:
    return read_bounded(os.path.join(os.path.dirname(__file__), "inside", name), _MAX_SCRIPT)
