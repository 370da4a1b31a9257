"""The caller's side of an install. A new Python does the work, since a monitor takes over the
signals of its process; it shares no stream and no terminal with the caller."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Callable

from goosepen.base import messages, python
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import printable
from goosepen.plan.supply import order, store
from goosepen.plan.supply.wanted import Wanted
from goosepen.policy.sources import Sources


def install_in_child(
    wanted: Wanted, sources: Sources, say: Callable[[str], None] = messages.say
) -> store.Installed:
    old = store.find(wanted, sources.folders) if wanted.locked is not None else None
    try:
        refusal = _follow(order.pack(wanted, sources), say)
    except OSError as error:
        refusal = reason(error)
    if (installed := store.find(wanted, sources.folders)) and installed != old:
        return installed
    raise Refused(f"cannot install {wanted}: {printable(refusal)}")


def _follow(request: bytes, say: Callable[[str], None]) -> str:
    """Returns why the install failed, if it did."""
    start = python.command("goosepen.plan.supply.worker:main")
    pipe, refusal = subprocess.PIPE, ""
    with subprocess.Popen(
        start, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/", start_new_session=True
    ) as worker:
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(request + b"\n")
            worker.stdin.flush()
            for line in worker.stdout:
                kind, text = json.loads(line)
                if kind == order.SAY:
                    say(printable(text))
                else:
                    refusal = text
                    break
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            raise
    return refusal or f"the installer ended early, with status {worker.returncode}"
