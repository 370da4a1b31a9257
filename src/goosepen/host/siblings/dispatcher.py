"""The process that answers an agent's requests. It has the user's rights, and one thread."""

from __future__ import annotations

import _socket
import os
import select
import struct
import time

from goosepen.base.errors import REFUSED, Refused, reason, shell_status
from goosepen.base.files import close_all_but
from goosepen.base.messages import say
from goosepen.base.portable import watch_end
from goosepen.base.signals import signal
from goosepen.host.siblings.link import READY, Link
from goosepen.monitor import requests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    # Runs one pen on descriptors 0, 1 and 2, and returns its status.
    Service = Callable[[Link], int]

MAX_RUNNING = 128  # pens at once
MAX_ERRORS = 32  # then the agent's pen is not listened to again
GRACE_SECONDS = 2
_MOST_SENT = 512  # descriptors in a message; macOS leaves open those that there is no room for
_SEND_NOW = _socket.MSG_DONTWAIT | getattr(_socket, "MSG_NOSIGNAL", 0)


class _Child:
    """The host of one sibling pen."""

    def __init__(self, label: str, pid: int, shim: _socket.socket | None) -> None:
        self.label = label
        self.pid, self.shim, self.ended = pid, shim, watch_end(pid)
        self.deadline: float | None = None

    def stop(self) -> None:
        if self.deadline is None:
            os.kill(self.pid, signal.SIGTERM)
            self.deadline = time.monotonic() + GRACE_SECONDS


class Dispatcher:
    def __init__(
        self, agent: _socket.socket, link: Link, shell: Service, extensions: Mapping[str, Service]
    ) -> None:
        self._agent: _socket.socket | None = agent
        self._link, self._shell_service, self._extensions = link, shell, extensions
        self._shell: _socket.socket | None = None
        self._children: list[_Child] = []
        self._errors = 0
        self._endings = {link.fd, *map(watch_end, link.owners)}

    def run(self) -> None:
        """Until the session's host shuts the link, or dies, and every sibling has ended."""
        if not self._start_shell().recv(1):
            self._reap(self._children[0])  # its host has said why
            return
        self._link.record(READY, {})
        ending = False
        while self._children or not ending:
            ready = self._wait(ending)
            if self._endings & ready:
                ending, self._agent = True, None
                if self._shell:
                    self._shell.shutdown(_socket.SHUT_WR)
            for child in list(self._children):
                if child.ended in ready:
                    self._reap(child)
                elif ending or (child.shim and child.shim.fileno() in ready):
                    child.stop()
                if child in self._children and time.monotonic() > (child.deadline or float("inf")):
                    os.kill(child.pid, signal.SIGKILL)
            if self._agent and self._agent.fileno() in ready:
                self._answer(self._agent)

    def _wait(self, ending: bool) -> set[int]:
        poll = select.poll()
        heard = [
            *([self._agent.fileno()] if self._agent else []),
            *([] if ending else self._endings),
        ]
        for child in self._children:
            heard += [
                child.ended,
                *([child.shim.fileno()] if child.shim and not child.deadline else []),
            ]
        for fd in heard:
            poll.register(fd, select.POLLIN)
        stopping = any(child.deadline for child in self._children)
        return {fd for fd, _ in poll.poll(100 if stopping else None)}

    def _answer(self, agent: _socket.socket) -> None:
        room = _socket.CMSG_SPACE(4 * _MOST_SENT)
        try:  # each fork closes what it does not need, so these need not close on exec
            data, rights, _, _ = agent.recvmsg(requests.MAX_BYTES + 1, room)
        except ConnectionError:  # how macOS says that the agent has gone
            data, rights = b"", []
        fds = [fd for _, _, packed in rights for (fd,) in struct.iter_unpack("i", packed)]
        try:
            if not data and not fds:
                self._agent = None
                return
            verb, text = requests.parse(data, fds, self._extensions)
            if len(self._children) >= MAX_RUNNING:
                raise requests.BadRequest(f"{MAX_RUNNING} pens are running already")
            if verb == requests.SHELL:
                self._link.record("command", {"pen": "shell", "text": text})
                self._hand_to_shell(fds[0])
            else:
                shim = _socket.socket(fileno=os.dup(fds[0]))
                self._fork(f"extension {text}", self._extensions[text], fds[1:], shim)
        except requests.NotListed as error:  # such as one that a resumed session had
            self._link.record("refusal", {"what": "request", "reason": str(error)})
            self._link.tell(f"{error}: it is disabled, or was not given to this run")
        except (requests.BadRequest, OSError) as error:
            self._link.record("refusal", {"what": "request", "reason": reason(error)})
            self._errors += 1
            if self._errors == MAX_ERRORS:
                self._link.tell(f"stopped listening to the agent after {MAX_ERRORS} bad requests")
                self._agent = None
                agent.close()
        finally:
            for fd in fds:
                os.close(fd)

    def _hand_to_shell(self, connection: int) -> None:
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", connection))]
        try:
            (self._shell or self._start_shell()).sendmsg([b"."], rights, _SEND_NOW)
        except (BrokenPipeError, ConnectionResetError):  # a command has killed its pen
            self._start_shell().sendmsg([b"."], rights, _SEND_NOW)

    def _start_shell(self) -> _socket.socket:
        self._shell, theirs = _socket.socketpair()
        null = os.open(os.devnull, os.O_RDWR)
        try:
            self._fork("shell", self._shell_service, (theirs.fileno(), null, null), None)
        finally:
            theirs.close()
            os.close(null)
        return self._shell

    def _fork(
        self, label: str, service: Service, streams: Sequence[int], shim: _socket.socket | None
    ) -> None:
        link = Link(self._link.fd, label, (*self._link.owners, os.getpid()), self._link.session)
        if pid := os.fork():
            self._children.append(_Child(label, pid, shim))
            return
        status = REFUSED
        try:
            os.setsid()
            for number, fd in enumerate(streams):
                os.dup2(fd, number)
            close_all_but([link.fd])
            status = service(link)
        except Exception as error:
            problem = str(error) if isinstance(error, Refused) else reason(error)
            link.tell(f"{label}: {problem}")
            say(f"{label}: {problem}")  # the agent shows an extension's stderr if it fails
        finally:
            os._exit(shell_status(status))

    def _reap(self, child: _Child) -> None:
        code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        self._children.remove(child)
        os.close(child.ended)
        if code < 0 and child.deadline is None:
            self._link.tell(f"{child.label}: its pen ended, since its host got signal {-code}")
        if child.shim:
            try:
                child.shim.send(b"%d" % shell_status(code), _SEND_NOW)
            except OSError:
                pass  # it has gone, which is why this pen was ended
            child.shim.close()
