"""The shell pen's first program: shell.py SHELL. Starts each command that a shim sends.

The monitor hands it each shim's connection on stdin. It has no more rights than its commands, and
lives as long as the session so that what one command leaves running is there for the next. A pen
whose rights were given only once takes one command, and ends with it.
"""

import _socket
import ctypes
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # an agent waits for this pen, and `signal` is slow to load

_PR_SET_DUMPABLE, _PR_SET_NAME = 4, 15
_PIDFD_OPEN = 434
_MAX_BYTES, _SECONDS = 4 << 20, 30
_NAME = b"pen-shell"


def disguise() -> None:
    """`pkill python` is an everyday command, and must not end the pen."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if sys.platform == "darwin":
        return
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[45:47])
    ctypes.memmove(start, _NAME.ljust(end - start, b"\0"), end - start)
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NAME, _NAME)
    libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))


def watch_end(pid: int) -> int:
    """As in goosepen.base.portable, which this script cannot import."""
    if sys.platform != "darwin":
        libc = ctypes.CDLL(None, use_errno=True)
        if (pidfd := int(libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))))) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return pidfd
    queue = select.kqueue()
    try:
        exits = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        queue.control([exits], 0)
        return os.dup(queue.fileno())
    except ProcessLookupError:
        ended, other = os.pipe()
        os.close(other)
        return ended
    finally:
        queue.close()


def receive(connection: _socket.socket, size: int, count: int) -> tuple[bytes, list[int]]:
    room = _socket.CMSG_SPACE(4 * count)
    data, rights, _, _ = connection.recvmsg(size, room, _socket.MSG_WAITALL)
    fds = [fd for _, _, packed in rights for fd in memoryview(packed).cast("i")]
    for fd in fds:
        os.set_inheritable(fd, False)
    return data, fds


def spawn(command: list[bytes], variables: dict[bytes, bytes], streams: list[int]) -> int:
    """In a session of its own, with the signals that a shell expects."""
    usual = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawn(
            command[0],
            command,
            variables,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)],
            setsid=True,
            setsigmask=(),
            setsigdef=usual,
        )
    except NotImplementedError:  # conda's Python has no `setsid` there
        if pid := os.fork():
            return pid
    try:
        os.setsid()
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        for each in usual:
            signal.signal(each, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(command[0], command, variables)
    except OSError as error:
        os.write(2, f"goosepen: cannot start the command: {error}\n".encode())
    finally:
        os._exit(127)


def start(shim: _socket.socket, shell: str) -> int:
    shim.settimeout(_SECONDS)
    head, streams = receive(shim, 4, 3)
    try:
        size, body = min(int.from_bytes(head), _MAX_BYTES), b""
        while len(body) < size and (more := shim.recv(size - len(body))):
            body += more
        if len(body) != int.from_bytes(head) or len(streams) != 3:
            raise ValueError("half a command must not run")
        folder, *words = body.split(b"\0")
        gap = words.index(b"")
        os.chdir(folder)
        variables = os.environb | dict(word.partition(b"=")[::2] for word in words[:gap])
        return spawn([os.fsencode(shell), *words[gap + 1 :]], variables, streams)
    except OSError as error:
        if len(streams) == 3:
            os.write(streams[2], f"goosepen: cannot start the command: {error}\n".encode())
        raise
    finally:
        for fd in streams:
            os.close(fd)


def answer(shim: _socket.socket, status: int) -> None:
    try:
        shim.send(b"%d" % status)
    except OSError:
        pass  # it was killed
    shim.close()


def serve(shell: str) -> None:
    monitor, events = _socket.socket(fileno=0), select.poll()
    events.register(monitor, select.POLLIN)
    monitor.send(b".")  # ready
    running: dict[int, tuple[int, _socket.socket]] = {}  # by what shows its end
    waiting: dict[int, int] = {}  # each shim's descriptor, and its command's pid
    is_last = False
    while running or not is_last:
        fd = events.poll()[0][0]
        if fd in running:
            pid, shim = running.pop(fd)
            events.unregister(fd)
            os.close(fd)
            if waiting.pop(shim.fileno(), None):
                events.unregister(shim)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            answer(shim, code if code >= 0 else 128 - code)
        elif fd in waiting:
            try:
                number = os.read(fd, 1)
            except OSError:
                number = b""
            # A signal to pass on; or the shim is gone, and the agent has given up on the command.
            try:
                os.killpg(waiting[fd], number[0] if number and number[0] < 32 else signal.SIGKILL)
            except (PermissionError, ProcessLookupError):
                pass  # on macOS, it has just ended
            if not number:
                events.unregister(fd)
                del waiting[fd]
        else:
            data, connections = receive(monitor, 1, 1)
            if not data:
                return
            if is_last := data == b"!":
                events.unregister(monitor)
            for shim in (_socket.socket(fileno=connection) for connection in connections):
                try:
                    pid = start(shim, shell)
                except (OSError, ValueError):
                    answer(shim, 126)
                    continue
                running[ended := watch_end(pid)] = (pid, shim)
                waiting[shim.fileno()] = pid
                events.register(ended, select.POLLIN)
                events.register(shim, select.POLLIN)


if __name__ == "__main__":
    disguise()
    serve(sys.argv[1])
