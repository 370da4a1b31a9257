"""The process that takes a session's checkpoints. It reads what they cover into the store.

When a path is granted to the running session, the monitor starts a successor that can read it. The
two share a socket, on which the old one passes on its progress and its descriptors, and then ends.
"""

from __future__ import annotations

import os
import select
import time

from goosepen.backends import confinement
from goosepen.base import projects, wire
from goosepen.base.errors import Refused
from goosepen.helpers import activity
from goosepen.helpers.checkpoints import messages, recorder
from goosepen.helpers.checkpoints.messages import DONE, HAND_OVER, READY, WARNING, Cover, Order
from goosepen.helpers.checkpoints.recorder import Progress, Recorder
from goosepen.helpers.journal.masking import Mask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.checkpoints.steps import Event, Listener

_SWEEP_EVERY = 24 * 3600  # seconds
_WAITING, _RECORDING, _OFF = "waiting", "recording", "off"  # it waits while nothing is writable


def main(
    monitor: wire.Channel,
    order: Order,
    fds: list[int],
    added: list[str] | None = None,
    rules: str = "{}",
) -> None:
    """`fds` has the socket of the agent's hooks, if there is an agent.

    A successor has the socket of its predecessor instead, the paths to add, and their pen's rules.
    """
    helper = Helper(monitor, order)
    if added is None:
        helper.hooks = fds[0] if fds else None
    else:
        helper.succeed(wire.Channel(fds[0], trusted=False), added, rules)
    helper.start()
    monitor.send(READY, "", fds=[] if helper.mark is None else [helper.mark])
    kind, _, fds = helper.follow()
    if kind == HAND_OVER:
        helper.hand_over(wire.Channel(fds[0]))
    else:
        helper.end()
        monitor.send(DONE, "")


class Helper:
    def __init__(self, monitor: wire.Channel, order: Order) -> None:
        self._monitor, self._order, self._cover = monitor, order, order.cover
        self.hooks: int | None = None
        self.mark: int | None = None  # the session counts as running while this is open
        self._state = _WAITING
        self._progress: Progress | None = None
        self._recorder: Recorder | None = None
        self._listener: Listener | None = None
        self._mask = Mask(order.variables, order.secrets)

    def succeed(self, predecessor: wire.Channel, added: list[str], rules: str) -> None:
        from goosepen.helpers.checkpoints import widening

        kind, values, fds = predecessor.receive()
        predecessor.socket.close()
        if not kind:
            self._state = _OFF
            self._warn(f"undo does not cover {', '.join(added)}: checkpoints have stopped")
            return
        self._state, (self._progress, names) = kind, values
        held = dict(zip(names, fds, strict=True))
        self.hooks, self.mark = held.get("hooks"), held.get("mark")
        cover = self._progress.cover if self._progress else self._cover
        self._cover = widening.wider(cover, added, wire.loads(rules, trusted=True))

    def start(self) -> None:
        if self._state != _OFF and self._cover.roots:
            try:
                self._recorder = self._record(self._order, self._cover)
            except (OSError, Refused) as error:
                self._warn(f"undo does not cover this session: {recorder.why(error)}")
            self._state = _RECORDING if self._recorder else _OFF

    def follow(self) -> wire.Message:
        if self._recorder:
            return self._recorder.follow(self.hooks, self._hear)
        if self.hooks:  # the model is told of refusals all the same
            confinement.to_files([], [])
            both = [self._monitor.fileno(), self.hooks]
            while not self._monitor.waiting and select.select(both, [], [])[0] == [self.hooks]:
                if not self._hear(lambda event: None):
                    break
        return self._monitor.receive()

    def hand_over(self, successor: wire.Channel) -> None:
        progress = self._recorder.hand_over() if self._recorder else None
        both = {"hooks": self.hooks, "mark": self.mark}
        held = {name: fd for name, fd in both.items() if fd is not None}
        successor.send(self._state, progress, list(held), fds=list(held.values()))
        successor.receive()  # macOS may shut a socket that is closed while it is on its way

    def end(self) -> None:
        try:
            if self._recorder:
                self._recorder.end()
        except (OSError, Refused) as error:
            self._warn(f"cannot finish this session's checkpoints: {recorder.why(error)}")

    def _record(self, order: Order, cover: Cover) -> Recorder | None:
        folder = projects.claim(order.own_state, cover.project)
        if self._progress and self.mark is not None:
            name, store = self._progress.name, f"{folder}/{messages.PLACE}"
        else:
            _sweep_if_due(order.own_state)
            name = f"{time.time_ns():020}-{order.session}"
            store, self.mark = messages.open_session(folder, name)
        if not order.wanted:
            messages.note_off(store, name)
            return None
        register = activity.make_register(order.own_state)  # only what exists can be granted
        confinement.to_files([*cover.folders(), "/proc", register], [store])
        label = " ".join(self._mask.words(order.command, recorder.LONGEST_LABEL))
        lines = (self._monitor, self.mark)
        job = recorder.Job(store, cover, name, label, order.own_state, *lines, order.other_hooks)
        started = Recorder(job)
        if self._progress:
            started.take_over(self._progress)
        else:
            started.begin()
        return started

    def _hear(self, take: Callable[[Event], None]) -> bool:
        if self._listener is None:
            from goosepen.helpers.checkpoints.steps import Listener

            assert self.hooks
            self._listener = Listener(self.hooks, self._monitor, self._order.agent, self._mask.ends)
        return self._listener.hear(take)

    def _warn(self, text: str) -> None:
        if self._order.wanted:
            self._monitor.send(WARNING, text)


def _sweep_if_due(own_state: str) -> None:
    """Of other projects' stores, which it cannot reach afterwards."""
    mark = f"{own_state}/projects/.swept"
    if not os.path.exists(mark):
        os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
    elif abs(time.time() - os.stat(mark).st_mtime) > _SWEEP_EVERY:
        from goosepen.helpers.checkpoints import stores

        os.utime(mark)
        stores.sweep(own_state)
