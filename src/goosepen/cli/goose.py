"""`goosepen goose`: Goose's own command line, plus the policy flags."""

from __future__ import annotations

import os
import select

from goosepen.base import python
from goosepen.cli.ending import finish
from goosepen.monitor import session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def main(arguments: list[str]) -> int:
    (offered, offers), tty = os.pipe(), os.isatty(2)  # for settings that the user may keep
    try:
        outcome = session.run(lambda new: _start().plan(new, arguments, offers, tty), preload=True)
        status = finish(outcome)
    except session.NoSession:
        status = _start().unplanned(arguments)
    if status == 0 and {"--help", "-h", "help"} & {*arguments}:
        _start().add_help(arguments)
    if select.select([offered], [], [], 0)[0]:
        os.set_inheritable(offered, True)
        command = python.command("goosepen.tools.goose.keeping:main", str(offered), str(status))
        os.execv(command[0], command)
    return status


def _start() -> ModuleType:
    from goosepen.cli import goose_start

    return goose_start
