"""The process in between. The editor is on its stdin and stdout, the agent on two more pipes."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors
from goosepen.helpers.acp import messages

_BOOT = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import main; main()"
_CALLS = """
    read write close futex brk mmap munmap mremap mprotect madvise exit exit_group clock_gettime
    rt_sigprocmask rt_sigreturn restart_syscall"""


@contextmanager
def filtered() -> Iterator[None]:
    """Within this, the calling process's stdin and stdout lead to the editor through the filter."""
    import subprocess

    (reading, to_agent), (from_agent, writing) = os.pipe(), os.pipe()
    where = [ancestors(os.path.abspath(__file__))[3], str(to_agent), str(from_agent)]
    with subprocess.Popen(
        [sys.executable, "-I", "-c", _BOOT, *where],
        env={},
        pass_fds=(to_agent, from_agent),
        start_new_session=True,
    ) as process:
        os.dup2(reading, 0)
        os.dup2(writing, 1)
        for fd in (reading, to_agent, from_agent, writing):
            os.close(fd)
        try:
            yield
        finally:
            os.dup2(2, 1)  # the filter ends once nothing holds the agent's side
    if process.returncode != 0:
        raise Refused(f"the filter between Goose and the editor ended with {process.returncode}")


def _confinement() -> Callable[[], None]:
    """What each thread calls before it reads."""
    if sys.platform == "darwin":
        from goosepen.backends.seatbelt import confinement as own

        own.confine_to_descriptors()  # which holds for every thread
        return lambda: None
    from goosepen.backends.linux import kernel, seccomp
    from goosepen.backends.linux.seccomp.bpf import ALLOW, Verdict, fail

    kernel.set_name(b"goosepen-acp")
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    verdicts: dict[str, Verdict] = dict.fromkeys(_CALLS.split(), ALLOW)
    program = seccomp.translate(os.uname().machine, verdicts, fail(errno.EPERM))
    return lambda: seccomp.install(program)


def main() -> None:
    confine = _confinement()
    turn, both = threading.Lock(), threading.Barrier(2)

    def withdraw() -> None:
        """The threads share their memory, so neither reads until both have done this."""
        try:
            confine()
        except OSError:
            os._exit(1)
        both.wait()

    with (
        open(0, "rb") as from_editor,
        open(1, "wb") as to_editor,
        open(int(sys.argv[2]), "wb") as to_agent,
        open(int(sys.argv[3]), "rb") as from_agent,
    ):

        def send(file: BinaryIO, data: bytes) -> None:
            file.write(data)
            file.flush()

        def inward(line: bytes) -> None:
            with turn:
                send(to_agent, messages.from_editor(line))

        def outward(line: bytes) -> None:
            onward, back = messages.from_agent(line)
            send(to_editor, onward)
            if back:
                with turn:
                    send(to_agent, back)

        def hear_editor() -> None:
            try:
                _each_line(from_editor, inward, withdraw)
            finally:
                to_agent.close()

        threading.Thread(target=hear_editor, daemon=True).start()
        _each_line(from_agent, outward, withdraw)
        os._exit(0)


def _each_line(
    file: BinaryIO, handle: Callable[[bytes], None], confine: Callable[[], None]
) -> None:
    """Each thread gives up everything but its pipes before it reads."""
    confine()
    whole = True
    try:
        while line := file.readline(messages.MAX_LINE):
            if whole and line.endswith(b"\n"):
                handle(line)
            whole = line.endswith(b"\n")
    except (OSError, ValueError):
        pass  # the other side has closed
