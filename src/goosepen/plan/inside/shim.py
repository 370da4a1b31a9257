"""Stands in the agent's pen for a program that runs in another: shim.py HOST VERB ARGUMENT...

Every shell command waits for this script to start, so it imports only built-in modules.
"""

import _socket
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_PASSED_ON = (b"AGENT_SESSION_ID", b"GOOSE_TERMINAL", b"AGENT")  # set by the agent for each command
_HALF = 64 * 1024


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
    import select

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

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP):
        signal.signal(number, pass_on)


def let_go(sent: _socket.socket) -> None:
    """macOS may shut a socket that its sender closes while it is still on its way."""
    if sys.platform == "darwin":
        signal.signal(signal.SIGALRM, lambda number, frame: sent.close())
        signal.alarm(2)
    else:
        sent.close()


def ask(channel: int, verb: str, arguments: list[bytes]) -> bytes:
    monitor = _socket.socket(fileno=channel)
    ours, theirs = _socket.socketpair()
    if verb == "shell":
        monitor.sendmsg([b"shell " + both_ends(b"".join(arguments[-1:]))], rights(theirs.fileno()))
        let_go(theirs)
        variables = [n + b"=" + posix.environ[n] for n in _PASSED_ON if n in posix.environ]
        body = b"\0".join([posix.getcwdb(), *variables, b"", *arguments])
        ours.sendmsg([len(body).to_bytes(4)], rights(0, 1, 2))
        ours.sendall(body)
        pass_on_signals(ours)
    else:
        name, seconds = arguments
        output, writing = posix.pipe()
        monitor.sendmsg([b"extension " + name], rights(theirs.fileno(), 0, writing, 2))
        let_go(theirs)
        posix.close(writing)
        posix.close(0)
        relay(output, int(seconds))
    return ours.recv(4)  # if this process is killed, the other side ends what it started


def main() -> None:
    channel, verb, *words = sys.argv[1:]
    try:
        status = int(ask(int(channel), verb, [w.encode("utf-8", "surrogateescape") for w in words]))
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
