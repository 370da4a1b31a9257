"""The broker's process: load everything, give up every right, then serve.

Its stdin and stdout are the client's. It is told its other descriptors, and the host's id.
"""

from __future__ import annotations

import gc
import os

from goosepen.base.errors import reason
from goosepen.helpers.broker import limits, settings, wire
from goosepen.host.brokers import confinement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.broker.core import Core
    from goosepen.helpers.broker.shell import Shell

MEMORY = 16 * limits.MESSAGE_BYTES  # the largest message as bytes, as values and written anew


def main(host: int, control: int, server_in: int, server_out: int) -> None:
    gc.disable()  # starting makes many objects, and no garbage
    try:
        confinement.withdraw(b"goosepen-broker", host, [0, 1, 2, control, server_in, server_out])
        shell = _prepare(control, server_in, server_out)
        confinement.confine(MEMORY)
    except Exception as error:
        os.write(control, wire.encode("failed", reason=reason(error)))
        os._exit(1)
    gc.freeze()
    gc.enable()
    status = 1
    try:
        os.write(control, wire.encode("ready"))
        shell.run()
        status = 0
    except Exception as error:  # its message may quote what it was reading
        os.write(control, wire.encode("failed", reason=type(error).__name__))
    finally:
        os._exit(status)


def _prepare(control: int, server_in: int, server_out: int) -> Shell:
    # Imported here, so that the host hears of a missing library.
    from goosepen.helpers.broker.shell import Shell

    with open(control, "rb", closefd=False) as file:
        given = settings.load(file.read(int.from_bytes(file.read(4))))
    return Shell(
        _core(given),
        client_in=0,
        client_out=1,
        server_in=server_in,
        server_out=server_out,
        control=control,
        on_idle=confinement.give_back_memory,
    )


def _core(given: settings.Settings) -> Core:
    if given.protocol == "mcp":
        from goosepen.helpers.broker.mcp import Mcp

        return Mcp(given)
    from goosepen.helpers.broker.native import Native

    return Native(given)
