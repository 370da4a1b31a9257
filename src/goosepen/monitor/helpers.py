"""Each process that the watchdog can start, and the one way in which it starts.

A new child of the watchdog loads its module, and then waits for its job. A helper that works on
files is confined to the paths in that job before it looks at the rest. The gate and the filters
first load their keys and libraries, and then give up all files before they read a byte. A pen's
first process builds the pen and gives up its rights there.
"""

from __future__ import annotations

import os

from goosepen.base import messages, wire
from goosepen.base.errors import reason
from goosepen.base.files import make_private_folder
from goosepen.base.signals import signal

FILES = "files"  # the paths in its job; no network and no program
ITSELF = "itself"  # it confines itself further than that, or becomes a pen
USER = "user"  # the user's rights and variables, for one short job

# Its module, its rights, and whether it has work to finish if the monitor is killed.
HELPERS = {
    "pen": ("backends.init", ITSELF, True),
    "guard": ("helpers.guard.entry", FILES, True),
    "checkpoints": ("helpers.checkpoints.entry", FILES, True),
    "goose": ("helpers.goose.entry", FILES, True),
    "agent": ("helpers.agents", FILES, True),
    "journal": ("helpers.journal.entry", FILES, True),
    "view": ("backends.linux.refresh", FILES, False),
    "limits": ("backends.linux.cgroups.entry", ITSELF, True),
    "gate": ("helpers.gate.entry", ITSELF, False),
    "keeper": ("helpers.logins.keeper", ITSELF, True),
    "broker": ("helpers.broker.entry", ITSELF, False),
    "flows": ("helpers.flows.entry", ITSELF, False),
    "masker": ("helpers.masker.entry", ITSELF, False),
    "acp": ("helpers.acp.entry", ITSELF, False),
    "mounter": ("backends.linux.mounter", ITSELF, False),  # only a mount namespace's owner may
    "lock": ("plan.extensions.locks", FILES, False),
    "planner": ("plan.widening", ITSELF, False),
    "errand": ("base.errands", USER, False),
    "prompt": ("helpers.asking.prompt", USER, False),  # it may have to open a dialog
}


def become(name: str, fd: int, held: list[int]) -> int:
    """In a new child of the watchdog, which has only these descriptors. Returns its status."""
    monitor = wire.Channel(fd)
    messages.sink = lambda lines: monitor.send("say", lines)
    module, rights, finishes = HELPERS[name]
    try:
        from goosepen.backends import confinement

        os.setsid()  # nothing typed at the terminal signals it
        confinement.withdraw(f"goosepen-{name}", end_with_parent=not finishes)
        if not finishes:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
        main = __import__(f"goosepen.{module}", fromlist=["main"]).main
        kind, values, fds = monitor.receive()
        if kind != "job":
            return 0  # it was started early, and is not needed after all
        job, *more = values
        if rights == FILES:
            _make_missing(job.write)
            confinement.to_files(job.read, job.write)
        elif rights == USER:
            import site

            os.environ.update(more.pop())
            site.main()
        main(monitor, wire.loads(job.sealed, trusted=True), fds + held, *more)
    except Exception as error:
        monitor.send("failed", reason(error))
        return 1
    return 0


def _make_missing(folders: tuple[str, ...]) -> None:
    """A folder of goosepen's own can be named to the kernel only once it is there."""
    for folder in folders:
        try:
            if folder.endswith("/"):
                make_private_folder(folder.rstrip("/") or "/")
        except OSError:
            pass  # the helper says what that costs
