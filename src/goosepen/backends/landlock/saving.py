"""Lets a `landlock` pen save a file that is granted by itself. It runs in the pen's supervisor.

It works as `linux.saving` does, with two differences that come of having no mounts:

- Landlock's leave to read is for one inode too, so opens for reading are also passed here.
- Nothing is ever made in the user's folder, so a draft has no link there. Its name works only in
  the calls that are passed here. `stat` is not among them, since a signal can interrupt a call
  that waits for the supervisor, and no program expects that of `stat`.
"""

from __future__ import annotations

import os

from goosepen.backends.linux import saving
from goosepen.backends.linux.seccomp.bpf import ALLOW, NOTIFY, Argument, Verdict
from goosepen.base.paths import parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.backends.linux.sockets.listener import Call, Listener
    from goosepen.policy.model import Policy

_FLAGS_AT = {"open": 1, "openat": 2}
# By the argument that is a path. The granted file keeps its own mode, owner and times.
_METADATA = {"chmod": 0, "chown": 0, "lchown": 0, "fchmodat": 1, "fchownat": 1, "utimensat": 1}


class Saving(saving.Saving):
    def __init__(self, files: Sequence[str], policy: Policy) -> None:
        super().__init__(files, dict.fromkeys(map(parent, files)), policy)
        self._also_passed: set[str] = set()

    def added_to(self, usual: Mapping[str, Verdict]) -> dict[str, Verdict]:
        """The filter of a pen with such a grant, from that of any other."""
        self._also_passed = saving.VERDICTS.keys() - usual.keys()
        table = saving.VERDICTS | dict(usual)
        for name, at in _FLAGS_AT.items():
            cases = usual[name]
            assert isinstance(cases, tuple)
            of_a_file = Argument(at, (0,), os.O_DIRECTORY | os.O_PATH)
            table[name] = (*cases[:-1], (NOTIFY, of_a_file), (ALLOW,))
        return table

    def serve(self, listener: Listener, call: Call) -> bool:
        """Returns whether the call was answered. If not, it is one that any pen has passed."""
        if call.name in _METADATA and self._draft_named(call, _METADATA[call.name]):
            listener.answer(call, 0)
            return True
        if call.name not in saving.VERDICTS:
            return False
        if super().serve(listener, call):
            return True
        if call.name in _FLAGS_AT:
            is_usual = call.integer(_FLAGS_AT[call.name]) & os.O_ACCMODE == os.O_RDWR
        else:
            is_usual = call.name not in self._also_passed
        if not is_usual:
            listener.let_through(call)
        return not is_usual
