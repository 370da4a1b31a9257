"""The broker's process: load everything, give up every right, then serve."""

import gc
import os

from goosepen.backends import confinement
from goosepen.base import wire as lines
from goosepen.helpers.broker import limits, settings, wire
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.shell import Shell

MEMORY = 16 * limits.MESSAGE_BYTES  # the largest message as bytes, as values and written anew


def main(monitor: lines.Channel, job: None, fds: list[int]) -> None:
    client_in, client_out, to_server, from_server, control = fds
    journal = lines.Channel(os.dup(control))
    kind, values, given = journal.receive()
    guard = None
    if kind == "guard":
        (guard,), (kind, values, _) = given, journal.receive()
    if not kind:
        return  # its pins could not be read, which the journal has said
    shell = Shell(
        _core(values[0]),
        client_in=client_in,
        client_out=client_out,
        server_in=from_server,
        server_out=to_server,
        control=control,
        guard=guard,
        on_idle=confinement.give_back_memory,
    )
    journal.socket.close()
    confinement.to_descriptors(MEMORY)
    monitor.socket.close()
    gc.freeze()
    try:
        os.write(control, wire.encode("ready"))
        shell.run()
    except Exception as error:  # its message may quote what it was reading
        os.write(control, wire.encode("failed", reason=type(error).__name__))


def _core(given: settings.Settings) -> Core:
    if given.protocol == "mcp":
        from goosepen.helpers.broker.mcp import Mcp

        return Mcp(given)
    from goosepen.helpers.broker.native import Native

    return Native(given)
