"""The keeper's process. It answers one gate, and ends when that gate has.

It is left to finish even if the monitor is killed: a renewal that was cut short could lose the
only token that still works.
"""

import contextlib
import os
import sys
from functools import partial

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.base.files import close_all_but, make_private_folder, write_atomically
from goosepen.helpers.logins import client, store
from goosepen.helpers.logins.agent_file import client_secret
from goosepen.helpers.logins.model import POST, Failed, Issuer, Order, Tokens, is_token
from goosepen.helpers.logins.renewal import Renewal
from goosepen.policy.hosts import Kept


def main(monitor: wire.Channel, order: Order, fds: list[int]) -> None:
    """`fds` lead to the gate."""
    ours, theirs = wire.pair()
    if os.fork() == 0:
        try:
            close_all_but([theirs])
            client.serve(wire.Channel(theirs), order.route, later=sys.platform == "linux")
        finally:
            os._exit(0)
    os.close(theirs)
    monitor.socket.close()
    folders = [kept.folder for kept in order.logins.values()]
    for folder in folders:
        with contextlib.suppress(OSError):  # then there is no sign-in to keep
            make_private_folder(folder)
    files = [kept.file for kept in order.logins.values() if kept.file]
    programs = [file.program for file in files if file.client_secret]
    confinement.to_files(programs, [*folders, *(os.path.dirname(file.path) for file in files)])
    _serve(wire.Channel(fds[0], trusted=False), order, client.Line(ours))


def _serve(gate: wire.Channel, order: Order, line: client.Line) -> None:
    def refresh(kept: Kept, issuer: Issuer, token: str) -> Tokens:
        if kept.file and kept.file.client_secret:
            issuer = issuer.replace(client_secret=client_secret(kept.file), method=POST)
        tokens = line.ask("refresh", issuer, token, bool(kept.file and kept.file.sends_json))
        if not (isinstance(tokens, Tokens) and is_token(tokens.access)):
            raise Failed("the server's answer has no token")
        return tokens

    renewals = {name: Renewal(kept, partial(refresh, kept)) for name, kept in order.logins.items()}
    while (message := gate.receive())[0]:
        name, refused = message[1]
        kept, answer = order.logins[name], renewals[name].current(refused)
        if kept.note and refused is not None and not answer.renewed:
            with contextlib.suppress(OSError):
                write_atomically(store.note_path(kept.folder), kept.note.encode())
        gate.send("answer", answer, kept.advice)
    for renewal in renewals.values():
        renewal.save()
