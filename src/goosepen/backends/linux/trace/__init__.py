"""Watches a pen's system calls from its pid 1, to explain refusals and to learn policies.

The tracer changes no register and no memory, and answers no call. A seccomp filter could stop
the pen at fewer calls, but a refusal outranks every action that a tracer would hear of.

    ptrace     the kernel's side: stops, calls and memory
    files      which calls name a file, and what they do to it
    network    the addresses that calls name
    filtered   which failures came from the pen's own filter
    observer   what is worth telling the journal, as `backends.events`
"""

import os
import signal

from goosepen.backends.interface import Launch
from goosepen.backends.linux import kernel
from goosepen.backends.linux.trace import ptrace
from goosepen.backends.linux.trace.observer import Observer
from goosepen.base.errors import Refused

_STOPPED = 0x7F  # the low byte of a stopped process's status


class Tracer:
    """Made in the pen's pid 1 before it forks the command."""

    def __init__(self, launch: Launch) -> None:
        self._observer = Observer(launch)
        self._ready, self._attached = os.pipe(), os.pipe()
        self._started = False  # until the first exec, the calls are goosepen's own

    def enter(self) -> None:
        """In the command's process, just before exec: wait to be traced."""
        os.close(self._attached[1])
        # This memory still belongs to the user namespace outside, where pid 1 has no capability.
        kernel.prctl(kernel.PR_SET_DUMPABLE, 1)
        os.write(self._ready[1], b".")
        if not os.read(self._attached[0], 1):
            raise Refused("cannot trace the command: its tracer has ended")

    def attach(self, pid: int) -> None:
        """In pid 1, right after the fork. If this fails, the command does not run."""
        os.close(self._ready[1])
        if os.read(self._ready[0], 1):  # else the command failed before `enter`, and has said why
            try:
                ptrace.seize(pid)
            except OSError as error:
                raise Refused(
                    f"cannot trace the command ({error.strerror}): something else is tracing "
                    "goosepen, or this machine forbids ptrace (kernel.yama.ptrace_scope is 3)"
                ) from None
            os.write(self._attached[1], b".")
        for fd in (self._ready[0], *self._attached):
            os.close(fd)

    def handle(self, pid: int, status: int) -> int | None:
        """The status that pid 1 would have got with no tracer; None if it would have got none."""
        stopped = status & 0xFF == _STOPPED
        number, event = status >> 8 & 0xFF, status >> 16
        self._started |= event == ptrace.EXEC
        try:
            if not stopped:
                self._observer.ended(pid, status)
            elif number == ptrace.AT_CALL:
                self._observer.at_call(pid)
            elif event == ptrace.EXEC:
                self._observer.executed(pid)
            elif event in (ptrace.FORK, ptrace.VFORK):
                self._observer.forked()
        except ProcessLookupError:
            pass  # killed while it was stopped
        except Exception as error:  # whatever went wrong, the thread must be let go
            self._observer.lost(f"the tracer failed at a call ({type(error).__name__})")
        if not stopped:
            return status
        if event == ptrace.STOP and number != signal.SIGTRAP:
            ptrace.listen(pid)
            return status & 0xFFFF
        passed_on = 0 if event or number == ptrace.AT_CALL else number
        ptrace.resume(pid, passed_on, to_next_call=self._started)
        return None
