"""The process that takes a session's checkpoints. It reads what they cover into the store."""

import os
import time

from goosepen.backends import confinement
from goosepen.base import projects, wire
from goosepen.base.errors import reason
from goosepen.helpers.checkpoints import messages, recorder
from goosepen.helpers.checkpoints.messages import Order
from goosepen.helpers.journal.masking import Mask

_SWEEP_EVERY = 24 * 3600  # seconds


def main(monitor: wire.Channel, order: Order, fds: list[int]) -> None:
    """`fds` has the socket of the agent's hooks, if there is an agent."""
    cover, name = order.cover, f"{time.time_ns():020}-{order.session}"
    try:
        folder = projects.claim(order.own_state, cover.project)
        _sweep_if_due(order.own_state)
        store, running = messages.open_session(folder, name)
        if not order.wanted:
            messages.note_off(store, name)
    except OSError as error:
        if order.wanted:
            monitor.send(messages.WARNING, f"undo does not cover this session: {reason(error)}")
        order = order.replace(wanted=False)
    if not order.wanted:
        monitor.send(messages.READY, "")
        monitor.receive()  # the session counts as running until then
        monitor.send(messages.DONE, "")
        return

    def confine() -> None:
        confinement.to_files([*cover.folders(), "/proc", f"{order.own_state}/running"], [store])

    mask, steps = Mask(order.variables, order.secrets), fds[0] if fds else None
    label = " ".join(mask.words(order.command, recorder.LONGEST_LABEL))
    job = recorder.Job(
        store, cover, name, label, order.own_state, steps, monitor, running, order.other_hooks
    )
    recorder.serve(job, mask.ends, confine)


def _sweep_if_due(own_state: str) -> None:
    """Of other projects' stores, which it cannot reach afterwards."""
    mark = f"{own_state}/projects/.swept"
    if not os.path.exists(mark):
        os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
    elif abs(time.time() - os.stat(mark).st_mtime) > _SWEEP_EVERY:
        from goosepen.helpers.checkpoints import stores

        os.utime(mark)
        stores.sweep(own_state)
