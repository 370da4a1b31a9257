"""Keeps a program from listing the folders whose paths end in a given way, wherever they are.

That holds for a folder that is made later, and in a writable one, as no mount or Landlock rule
does. It is no barrier to a hostile program, which could name the folder in another way. It is for
an agent that means no harm, but would run whatever it finds there.
"""

import errno
import os
from collections.abc import Mapping, Sequence

from goosepen.backends.linux.seccomp.bpf import ALLOW, NOTIFY, Argument, Verdict
from goosepen.backends.linux.sockets import caller
from goosepen.backends.linux.sockets.listener import Call, Listener

_PATH_AT = {"open": 0, "openat": 1}  # the flags come next
_DECIDING = os.O_DIRECTORY | os.O_ACCMODE | os.O_TRUNC | os.O_CREAT | os.O_PATH


def added_to(usual: Mapping[str, Verdict]) -> dict[str, Verdict]:
    table = dict(usual)
    for name, at in _PATH_AT.items():
        rest = usual.get(name, ALLOW)
        cases = ((rest,),) if isinstance(rest, int) else rest
        table[name] = ((NOTIFY, Argument(at + 1, (os.O_DIRECTORY,), _DECIDING)), *cases)
    return table


class Screening(Listener):
    """Answers those calls, and passes on others. `unlisted` has each ending's exceptions."""

    def __init__(self, fd: int, unlisted: Mapping[str, Sequence[str]]) -> None:
        super().__init__(fd)
        self._unlisted = unlisted

    def receive(self) -> Call | None:
        call = super().receive()
        if call is None or (at := _PATH_AT.get(call.name)) is None:
            return call
        if call.integer(at + 1) & _DECIDING != os.O_DIRECTORY:
            return call
        try:
            path = os.fsdecode(caller.read_text(call.thread, call.arguments[at]))
        except OSError as error:
            self.answer(call, error.errno or errno.EIO)
            return None
        if any(path.endswith(end) and path not in but for end, but in self._unlisted.items()):
            self.answer(call, errno.EACCES)
        else:
            self.let_through(call)
        return None
