"""TLS on a stream: ended for the pen, and begun towards servers, which are always verified."""

import ctypes
import os
import ssl
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.refusal import Failure, Refusal, Untrusted
from goosepen.helpers.gate.shell.stream import Stream, opening_deadline

_RECORD = 16 * 1024


class Tls:
    """`trusted` gives the authorities of servers, as PEM.

    `issue` gives the key and certificate for a host, where the gate has an authority.
    """

    def __init__(
        self, trusted: Callable[[], Sequence[str]], issue: Callable[[str], bytes] | None
    ) -> None:
        self._trusted, self._issue = trusted, issue
        self.context_for = lru_cache(limits.REMEMBERED)(self._context_for)

    def accept(self, stream: Stream, host: str) -> None:
        try:
            _Layer(self.context_for(host), None).put_on(stream)
        except (ssl.SSLError, ConnectionError):
            raise Refusal(
                "the program gave up on TLS with the gate. For a host that has a secret or a "
                "narrow rule it has to speak HTTP/1 and trust the file in $SSL_CERT_FILE"
            ) from None

    def connect(self, stream: Stream, host: str) -> None:
        try:
            _Layer(self._verifying, host).put_on(stream)
        except ssl.SSLCertVerificationError as error:
            raise Untrusted(
                f"the certificate of {host} is not trusted ({error.verify_message}); "
                "name its authority in SSL_CERT_FILE"
            ) from None
        except (OSError, Refusal):
            raise Failure(f"the TLS handshake with {host} failed") from None

    @cached_property
    def _verifying(self) -> ssl.SSLContext:
        """Made at first use: OpenSSL takes tens of milliseconds over a system's authorities."""
        context = _context(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        for certificate in self._trusted():
            try:
                context.load_verify_locations(cadata=certificate)
            except ssl.SSLError:
                pass  # one bad entry takes nothing from the others
        return context

    def _context_for(self, host: str) -> ssl.SSLContext:
        assert self._issue
        context = _context(ssl.PROTOCOL_TLS_SERVER)
        _load(context, self._issue(host))
        return context


def _load(context: ssl.SSLContext, certificate_and_key: bytes) -> None:
    """`ssl` loads them only by path, and the key must reach no disk."""
    if sys.platform != "darwin":
        # conda's Python has no os.memfd_create, and a confined gate may make no pipe.
        if (fd := ctypes.CDLL(None).memfd_create(b"certificate", 0)) < 0:
            raise Failure("the gate cannot make a certificate")
        with open(fd, "wb") as file:
            file.write(certificate_and_key)
            file.flush()
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return
    with ExitStack() as stack:
        paths = []
        for reader, writer in (os.pipe(), os.pipe()):  # it reads twice; a pipe holds 16 KiB
            stack.callback(os.close, reader)
            with open(writer, "wb") as pipe:
                pipe.write(certificate_and_key)
            paths.append(f"/dev/fd/{reader}")
        context.load_cert_chain(paths[0], paths[1])


def _context(protocol: ssl._SSLMethod) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    return context


class _Layer:
    def __init__(self, context: ssl.SSLContext, server: str | None) -> None:
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        name = server.encode() if server else None  # as bytes, so that no IDNA codec reads it
        self._tls = context.wrap_bio(self._in, self._out, server is None, name)
        self.ended = False

    def put_on(self, stream: Stream) -> None:
        deadline = opening_deadline()
        while not self._shake_hands(stream, deadline):
            self._in.write(stream.read(deadline))
        stream.unread = self.unwrap(b"")
        stream.ended |= self.ended
        stream.layers.append(self)

    def unwrap(self, data: bytes) -> bytes:
        self._in.write(data)
        parts = []
        try:
            while part := self._tls.read(_RECORD):
                parts.append(part)
            self.ended = True
        except ssl.SSLZeroReturnError:
            self.ended = True
        except ssl.SSLWantReadError:
            pass
        return b"".join(parts)

    def wrap(self, data: bytes) -> bytes:
        if data:
            self._tls.write(data)
        return self._out.read()

    def farewell(self) -> bytes:
        try:
            self._tls.unwrap()
        except ssl.SSLError:
            pass  # it would like to wait for the peer's
        return self._out.read()

    def _shake_hands(self, stream: Stream, deadline: float) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            stream.write(self._out.read(), deadline)
        return True
