"""Stands in the agent's pen for a program that runs in another: shim.py HOST VERB ARGUMENT...

Every shell command waits for this script to start, so it imports only built-in modules.

A command's output passes through here. At its end the journal is shown the last of it, and adds
what the sandbox refused. `goosepen request` is never run: the journal puts it to the person.
"""

import _socket
import posix
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_PASSED_ON = (b"AGENT_SESSION_ID", b"GOOSE_TERMINAL", b"AGENT")  # set by the agent for each command
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP)
_HALF = 64 * 1024
_SHOWN_BYTES = 56 * 1024  # of each stream, which is more than Goose shows its model
_SHOWN_OF_COMMAND = 16 * 1024
_LAST_READS = 32  # after the command's end, which is more than a pipe holds
_REQUEST = [b"goosepen", b"request"]


def rights(*fds: int) -> list[tuple[int, int, bytes]]:
    packed = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    return [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)]


def both_ends(command: bytes) -> bytes:
    """For the journal. Only macOS allows an argument that is long enough to be cut here."""
    if (left_out := len(command) - 2 * _HALF) <= 0:
        return command
    return b"%s[%d bytes left out]%s" % (command[:_HALF], left_out, command[-_HALF:])


def relay(output: int, seconds: int) -> None:
    """An agent may wait for ever on an extension that never answers, and start no other."""
    if not select.select([output], [], [], seconds)[0]:
        posix.write(2, b"goosepen: ended the extension, which gave no answer in %d s\n" % seconds)
        posix._exit(124)
    while data := posix.read(output, 1 << 16):
        while data:
            data = data[posix.write(1, data) :]


def pass_on_signals(shell: _socket.socket) -> None:
    """Whatever would have reached the command in this process's place."""

    def pass_on(number: int, frame: object) -> None:
        if number != signal.SIGTSTP:
            shell.send(bytes([number]))
            return
        shell.send(bytes([signal.SIGSTOP]))  # with no terminal, it would ignore SIGTSTP
        signal.signal(number, signal.SIG_DFL)
        posix.kill(posix.getpid(), number)
        signal.signal(number, pass_on)
        shell.send(bytes([signal.SIGCONT]))

    for number in _SIGNALS:
        signal.signal(number, pass_on)


def let_go(sent: _socket.socket) -> None:
    """macOS may shut a socket that its sender closes while it is still on its way."""
    if sys.platform == "darwin":
        signal.signal(signal.SIGALRM, lambda number, frame: sent.close())
        signal.alarm(2)
    else:
        sent.close()


class Output:
    """Stands between the command and each of this process's streams that is no terminal."""

    def __init__(self) -> None:
        self.given, self.last = [1, 2], {1: b"", 2: b""}
        self._sinks: dict[int, int] = {}  # by the pipe that feeds each
        is_one = posix.fstat(1)[1:3] == posix.fstat(2)[1:3]  # then their order must be kept
        for sink in (1,) if is_one else (1, 2):
            if not posix.isatty(sink):
                source, self.given[sink - 1] = posix.pipe()
                self._sinks[source] = sink
        self.given[1] = self.given[0] if is_one else self.given[1]

    def copy(self, until: list[int], seconds: float | None = None) -> bool:
        """Returns whether anything was copied, and none of `until` can be read."""
        ready = select.select([*self._sinks, *until], [], [], seconds)[0]
        for source in self._sinks.keys() & ready:
            sink, data = self._sinks[source], posix.read(source, 1 << 16)
            self.last[sink] = (self.last[sink] + data)[-_SHOWN_BYTES:]
            if not (data and write(sink, data)):
                posix.close(source)
                del self._sinks[source]
        return bool(ready) and not set(until) & set(ready)

    def go_on_behind(self) -> None:
        """For what the command has left running."""
        if self._sinks and posix.fork() == 0:
            while self._sinks:
                self.copy([])
            posix._exit(0)


def write(sink: int, data: bytes) -> bool:
    """Returns whether anybody is still reading."""
    while data:
        try:
            data = data[posix.write(sink, data) :]
        except BlockingIOError:
            select.select([], [sink], [])
        except OSError:
            return False
    return True


def request(monitor: _socket.socket, text: bytes, *fds: int) -> _socket.socket:
    """If this process is killed, the other side ends what it has started."""
    ours, theirs = _socket.socketpair()
    monitor.sendmsg([text], rights(theirs.fileno(), *fds))
    let_go(theirs)
    return ours


def explain(monitor: _socket.socket, status: bytes, command: bytes, output: bytes, to: int) -> None:
    journal = request(
        monitor, b"\0".join([b"ended " + status, command[:_SHOWN_OF_COMMAND], output])
    )
    data = b""
    while not data.endswith(b"\0") and (more := journal.recv(1 << 16)):
        data += more
    write(to, data.rstrip(b"\0"))


def may_run(monitor: _socket.socket, command: bytes) -> bool:
    """The flow guard may hold it for a question. Anything but one dot is a refusal."""
    answer = request(monitor, b"check " + both_ends(command)).recv(1 << 16).rstrip(b"\0")
    if answer != b".":
        write(2, answer or b"goosepen: the command was not run, as it could not be checked\n")
    return answer == b"."


def run(
    monitor: _socket.socket, arguments: list[bytes], command: bytes, variables: list[bytes]
) -> bytes:
    """`command` is the model's part of the shell's `arguments`."""
    if command.split() == [*_REQUEST, b"--stop-servers"]:
        request(monitor, b"stop ").recv(1)
        return b"0"
    if command.split()[:2] == _REQUEST:
        explain(monitor, b"0", command, b"", 1)
        return b"0"
    if not may_run(monitor, command):
        return b"126"
    shell, output = request(monitor, b"shell " + both_ends(command)), Output()
    body = b"\0".join([posix.getcwdb(), *variables, b"", *arguments])
    shell.sendmsg([len(body).to_bytes(4)], rights(0, *output.given))
    shell.sendall(body)
    for fd in {*output.given} - {1, 2}:
        posix.close(fd)
    pass_on_signals(shell)
    while output.copy([shell.fileno()]):
        pass
    status = shell.recv(4)
    for _ in range(_LAST_READS):
        if not output.copy([], 0):
            break
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    try:
        explain(monitor, status, command, b"\n".join(output.last.values()), 2)
    except OSError:
        pass  # the command has run, and its status stands
    output.go_on_behind()
    return status


def start_extension(monitor: _socket.socket, name: bytes, seconds: bytes) -> bytes:
    output, writing = posix.pipe()
    pen = request(monitor, b"extension " + name, 0, writing, 2)
    posix.close(writing)
    posix.close(0)
    relay(output, int(seconds))
    return pen.recv(4)


def main() -> None:
    channel, verb, *words = sys.argv[1:]
    try:
        monitor = _socket.socket(fileno=int(channel))
        given = [word.encode("utf-8", "surrogateescape") for word in words]
        if verb == "shell":
            variables = [n + b"=" + posix.environ[n] for n in _PASSED_ON if n in posix.environ]
            status = int(run(monitor, given, b"".join(given[-1:]), variables))
        else:
            status = int(start_extension(monitor, *given))
    except (OSError, ValueError):
        posix.write(
            2, f"goosepen: the {verb}'s pen has ended, or this run has none for it\n".encode()
        )
        status = 125
    except KeyboardInterrupt:
        status = 130
    posix._exit(status & 255)


if __name__ == "__main__":
    main()
