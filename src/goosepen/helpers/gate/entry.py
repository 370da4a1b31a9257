"""The gate's process: load everything, give up every right but the network, then serve.

Loading takes longer than the rest of a pen's start. So a gate with nothing granted yet gives up
nearly as much at once, and loads only when the pen first uses it.
"""

from __future__ import annotations

import binascii
import os
import resource
import socket
import sys

from goosepen.backends import confinement
from goosepen.base import wire as lines
from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_if_possible
from goosepen.helpers.gate import config, cutoff, limits, pem
from goosepen.helpers.gate.shell import standby
from goosepen.helpers.gate.shell.control import Control

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.gate.shell.server import Server
    from goosepen.helpers.gate.shell.tls import Tls

_LOOPBACK, _BACKLOG = "127.0.0.1", 1024
_MOST_ON_MACOS = 10240  # descriptors, whatever the hard limit says


def main(monitor: lines.Channel, settings: config.Config, fds: list[int]) -> None:
    """`fds` lead to the journal, to the pen's first process, and to a keeper if it has one."""
    settings = settings.replace(
        proxy_port=settings.proxy_port or _free_port(),
        channel=fds[1],
        keeper=fds[2] if fds[2:] else -1,
        published=tuple((_publish(outer, inner), inner) for outer, inner in settings.published),
    )
    journal, gate, certificate = Control(socket.socket(fileno=fds[0])), None, b""
    try:
        cutoff.listen(descriptors := _most_descriptors())
        if sys.platform == "linux" and not (
            settings.rules or settings.published or settings.vouches_for
        ):
            confinement.to_standby(settings.authority_files)
        else:
            gate, certificate = _load(settings, journal, descriptors)
    except Exception as error:
        raise Refused(f"cannot start the gate: {reason(error)}") from None
    journal.tell("ready")
    monitor.send(
        "ready", settings.proxy_port, binascii.b2a_base64(certificate, newline=False).decode()
    )
    monitor.socket.close()
    if gate:
        gate.run([])
    elif (deliveries := standby.wait(journal, settings.channel, asks=settings.asks)) is not None:
        _load(settings, journal, descriptors)[0].run(deliveries)
    journal.tell("finished")


def _load(settings: config.Config, journal: Control, descriptors: int) -> tuple[Server, bytes]:
    """The confined gate, and the certificate of its authority if it has one."""
    from goosepen.helpers.gate.shell import flows, links, server

    tls, certificate = _tls(settings)
    flows.make_pipes()
    gate = server.Server(links.Links(settings, journal, tls), descriptors)
    confinement.to_network()
    return gate, certificate


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _publish(outer: int, inner: int) -> int:
    try:
        return socket.create_server((_LOOPBACK, outer), backlog=_BACKLOG).detach()
    except OSError as error:
        raise Refused(
            f"cannot publish on {_LOOPBACK}:{outer}: {os.strerror(error.errno or 0)}. "
            f"Choose another port with --publish OUTER:{inner}"
        ) from None


def _most_descriptors() -> int:
    """Raise the limit as far as is needed and allowed, and return it."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    most = min(hard, 4 * limits.CONNECTIONS, _MOST_ON_MACOS if sys.platform == "darwin" else hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def _tls(settings: config.Config) -> tuple[Tls, bytes]:
    """`cryptography` doubles the gate's size, so it is loaded only where needed."""
    from goosepen.helpers.gate.shell.tls import Tls

    files = (read_if_possible(path, pem.MAX_FILE_BYTES) for path in settings.authority_files)
    listed = [each for content in files for each in pem.certificates(content or b"")]
    trusted, granted = list(dict.fromkeys([*settings.trusted, *listed])), set(settings.vouches_for)
    if not granted:
        return Tls(trusted, None), b""
    if not any(host.startswith("*") for host in granted):
        certificate, issued = _issue_ahead(granted)
        return Tls(trusted, issued.__getitem__), certificate
    from goosepen.helpers.gate.authority import Authority

    authority = Authority(granted)
    tls = Tls(trusted, authority.issue)
    tls.context_for("localhost")  # whatever issuing imports, it cannot import later
    return tls, authority.certificate


def _issue_ahead(granted: set[str]) -> tuple[bytes, dict[str, bytes]]:
    """Where every name is known, a child issues all. The authority's key ends with it."""
    ours, theirs = map(lines.Channel, lines.pair())
    if (pid := os.fork()) == 0:
        try:
            from goosepen.helpers.gate.authority import Authority, spellings

            authority = Authority(granted)
            issued = {name: authority.issue(name) for host in granted for name in spellings(host)}
            theirs.send("issued", authority.certificate, issued)
        finally:
            os._exit(0)
    theirs.socket.close()
    kind, values, _ = ours.receive()
    os.waitpid(pid, 0)
    if not kind:
        raise Refused("cannot make certificates; check that cryptography is installed")
    return values[0], values[1]
