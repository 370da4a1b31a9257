"""The gate's process: load everything, give up every right but the network, then serve.

Loading takes longer than the rest of a pen's start. So a gate with nothing granted yet gives up
nearly as much at once, and loads only when the pen first uses it. Its authority cannot wait, since
the pen must trust that from its start. What it loads before then avoids `socket` and `threading`.
"""

from __future__ import annotations

import _socket
import binascii
import os
import resource
import sys

from goosepen.backends import confinement
from goosepen.base import wire as lines
from goosepen.base.errors import Refused, reason
from goosepen.helpers.gate import config, cutoff, limits, pem
from goosepen.helpers.gate.shell import standby
from goosepen.helpers.gate.shell.control import Control

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.gate.shell.server import Server

    Issue = Callable[[str], bytes]  # from a host to its key and certificate
    Files = tuple[list[bytes], list[bytes]]  # of authorities: as PEM, and in Java's form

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
    journal, gate = Control(_socket.socket(fileno=fds[0])), None
    try:
        cutoff.listen(descriptors := _most_descriptors())
        certificate, issue = _authority(set(settings.vouches_for))
        files = (pem.contents(settings.authority_files), pem.contents(settings.java_stores))
        if sys.platform == "linux" and not (
            settings.rules or settings.published or settings.secrets
        ):
            confinement.to_standby(())
        else:
            gate = _load(settings, journal, descriptors, files, issue)
    except Exception as error:
        raise Refused(f"cannot start the gate: {reason(error)}") from None
    journal.tell("ready")
    monitor.send(
        "ready", settings.proxy_port, binascii.b2a_base64(certificate, newline=False).decode()
    )
    monitor.socket.close()
    if gate:
        gate.run([])
    elif (deliveries := standby.wait(journal, settings.channel)) is not None:
        _load(settings, journal, descriptors, files, issue).run(deliveries)
    journal.tell("finished")


def _load(
    settings: config.Config,
    journal: Control,
    descriptors: int,
    files: Files,
    issue: Issue | None,
) -> Server:
    """The confined gate."""
    from goosepen.helpers.gate import keystore
    from goosepen.helpers.gate.shell import flows, links, server
    from goosepen.helpers.gate.shell.tls import Tls

    def trusted() -> list[str]:
        """Most gates never verify a server, and so never parse these."""
        listed = [each for content in files[0] for each in pem.certificates(content)]
        listed += [each for store in files[1] for each in keystore.certificates(store)]
        return [*dict.fromkeys([*settings.trusted, *listed])]

    tls = Tls(trusted, issue)
    if any(host.startswith("*") for host in settings.vouches_for):
        tls.context_for("localhost")  # whatever issuing imports, it cannot import later
    flows.make_pipes()
    gate = server.Server(links.Links(settings, journal, tls), descriptors)
    confinement.to_network()
    return gate


def _free_port() -> int:
    import socket

    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _publish(outer: int, inner: int) -> int:
    import socket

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


def _authority(granted: set[str]) -> tuple[bytes, Issue | None]:
    """With its certificate. `cryptography` doubles the gate's size, so few gates load it."""
    if not granted:
        return b"", None
    if not any(host.startswith("*") for host in granted):
        certificate, issued = _issue_ahead(granted)
        return certificate, issued.__getitem__
    from goosepen.helpers.gate.authority import Authority

    authority = Authority(granted)
    return authority.certificate, authority.issue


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
    import goosepen.helpers.gate.shell.server  # noqa: F401 - loaded while the child works

    kind, values, _ = ours.receive()
    os.waitpid(pid, 0)
    if not kind:
        raise Refused("cannot make certificates; check that cryptography is installed")
    return values[0], values[1]
