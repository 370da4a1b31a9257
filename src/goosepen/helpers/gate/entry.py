"""The gate's process: load everything, give up every right, then serve. Its stdin is the host."""

from __future__ import annotations

import binascii
import marshal
import os
import socket
from typing import TYPE_CHECKING

from goosepen.base.errors import Refused, reason
from goosepen.base.files import close_all_but
from goosepen.helpers.gate import config, cutoff, wire
from goosepen.plan.gate import confinement

if TYPE_CHECKING:
    from goosepen.helpers.gate.shell.server import Server
    from goosepen.helpers.gate.shell.tls import Tls


def main() -> None:
    host = socket.socket(fileno=0)
    try:
        server, certificate = _prepare(host)
        confinement.confine()
    except Exception as error:
        host.sendall(wire.encode("failed", reason=reason(error)))
        os._exit(1)
    try:
        encoded = binascii.b2a_base64(certificate, newline=False).decode()
        host.sendall(wire.encode("ready", certificate=encoded))
        server.run()
    finally:
        os._exit(0)


def _prepare(host: socket.socket) -> tuple[Server, bytes]:
    confinement.withdraw()
    # Imported here, so that the host hears of a missing library.
    from goosepen.helpers.gate.shell import control, flows, links, server

    with host.makefile("rb") as file:
        settings = config.load(file.read(int.from_bytes(file.read(4))))
    close_all_but([settings.channel, *(fd for fd, _ in settings.published)])
    tls, certificate = _tls(settings)
    flows.make_pipes()
    shared = links.Links(settings, control.Control(host), tls)
    cutoff.listen(descriptors := confinement.most_descriptors())
    return server.Server(shared, descriptors), certificate


def _tls(settings: config.Config) -> tuple[Tls | None, bytes]:
    """OpenSSL and cryptography double the gate's size, so they are loaded only where needed."""
    proxies = (settings.upstream.plain, settings.upstream.tunnels)
    if not settings.secrets and not any(proxy and proxy.scheme == "https" for proxy in proxies):
        return None, b""
    from goosepen.helpers.gate.shell.tls import Tls

    if not settings.secrets:
        return Tls(settings.trusted, None), b""
    granted = {rule.host for secret in settings.secrets for rule in secret.hosts}
    if not any(host.startswith("*") for host in granted):
        certificate, issued = _issue_ahead(granted)
        return Tls(settings.trusted, issued.__getitem__), certificate
    from goosepen.helpers.gate.authority import Authority

    authority = Authority(granted)
    tls = Tls(settings.trusted, authority.issue)
    tls.context_for("localhost")  # whatever issuing imports, it cannot import later
    return tls, authority.certificate


def _issue_ahead(granted: set[str]) -> tuple[bytes, dict[str, bytes]]:
    """Where every name is known, a child issues all. The authority's key ends with it."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            from goosepen.helpers.gate.authority import Authority, spellings

            authority = Authority(granted)
            issued = {name: authority.issue(name) for host in granted for name in spellings(host)}
            with open(writer, "wb") as pipe:
                marshal.dump((authority.certificate, issued), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        data = pipe.read()
    os.waitpid(pid, 0)
    if not data:
        raise Refused("cannot make certificates; check that cryptography is installed")
    answer: tuple[bytes, dict[str, bytes]] = marshal.loads(data)
    return answer
