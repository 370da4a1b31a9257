"""The process in between. It has a thread for each direction."""

import os
import threading
from collections.abc import Callable
from typing import BinaryIO

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.helpers.acp import messages


def main(monitor: wire.Channel, job: None, fds: list[int]) -> None:
    monitor.socket.close()
    turn, both = threading.Lock(), threading.Barrier(2)

    def withdraw() -> None:
        """The threads share their memory, so neither reads until both have done this."""
        try:
            confinement.to_descriptors()
        except OSError:
            os._exit(1)
        both.wait()

    with (
        open(fds[0], "rb") as from_editor,
        open(fds[1], "wb") as to_editor,
        open(fds[2], "wb") as to_agent,
        open(fds[3], "rb") as from_agent,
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
