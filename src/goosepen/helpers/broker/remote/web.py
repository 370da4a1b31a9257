"""HTTP to one origin, through the gate."""

import base64
import http.client
import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

from goosepen.base.version import __version__
from goosepen.helpers.broker.remote import bounds
from goosepen.helpers.broker.remote.bounds import Failure

Response = http.client.HTTPResponse
_KEPT_IN_URL = "!$%&'()*+,/:;=?@[]~"
_MOST_IDLE = 8


class Broken(Failure):
    """The connection failed. A stream may be resumed on another."""


class Errand:
    """Work that another thread can call off."""

    def __init__(self) -> None:
        self.off = threading.Event()
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def call_off(self) -> None:
        with self._lock:
            self.off.set()
            if self._socket:
                try:
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # below any TLS
                except OSError:
                    pass

    def use(self, connected: socket.socket | None) -> None:
        with self._lock:
            self._socket = connected
            if connected and self.off.is_set():
                raise Broken("was not waited for")


class Endpoint:
    """`is_renewed`: the gate renews its token when the server refuses that."""

    def __init__(
        self, url: str, headers: Mapping[str, str], proxy: str | None, *, is_renewed: bool = False
    ) -> None:
        self._is_renewed = is_renewed
        self._url = urlsplit(url.strip())
        self._secure, self._host, self._port = _origin(self._url)
        self.name = self._url.netloc.rpartition("@")[2]  # all of the URL that is ever shown
        # For the loopback too: on a Mac, the gate can put in a secret only as a proxy.
        self._proxy = urlsplit(proxy) if proxy else None
        self._headers = {"user-agent": f"goosepen/{__version__}"}
        if self._url.username is not None:
            login = unquote_to_bytes(f"{self._url.username}:{self._url.password or ''}")
            self._headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._headers |= {name.lower(): value for name, value in headers.items()}
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []
        self._lock = threading.Lock()

    @contextmanager
    def open(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None,
        errand: Errand,
        patience: float | None,
    ) -> Iterator[Response]:
        """The response, past any redirects. `patience` is how long the server may be silent."""
        sent = self._headers | {name.lower(): value for name, value in headers.items()}
        raw = {name: os.fsencode(value) for name, value in sent.items()}
        url, redirects, may_repeat = self._url, 0, self._is_renewed
        while redirects <= bounds.REDIRECTS:
            with self._connection(errand, patience) as (connection, finished):
                connection.request(method, self._target(url), body, raw)
                with connection.getresponse() as response:
                    if response.status == 401 and may_repeat:  # so the server has not acted on it
                        may_repeat = False
                        continue
                    if not 300 <= response.status < 400:
                        yield response
                        if response.isclosed() or response.length == 0:
                            finished.set()
                        return
                    url, redirects = self._redirected(url, response), redirects + 1
        raise Failure(f"redirected more than {bounds.REDIRECTS} times")

    def _target(self, url: SplitResult) -> str:
        path = quote(f"{url.path or '/'}{'?' if url.query else ''}{url.query}", _KEPT_IN_URL)
        return f"http://{self.name}{path}" if self._proxy and not self._secure else path

    def _redirected(self, url: SplitResult, response: Response) -> SplitResult:
        """Headers are for one origin, and only two kinds of redirect keep a POST as it is."""
        new = urlsplit(urljoin(url.geturl(), response.getheader("Location", "")))
        if _origin(new) != _origin(url):
            place = f"{new.scheme}://{new.netloc.rpartition('@')[2]}"[:300]
            raise Failure(f"redirected to {place}; if you trust that server, make it the URL")
        if response.status not in (307, 308):
            raise Failure(f"answered with a redirect (HTTP {response.status}); check the URL")
        return new

    @contextmanager
    def _connection(
        self, errand: Errand, patience: float | None
    ) -> Iterator[tuple[http.client.HTTPConnection, threading.Event]]:
        """It is kept for another request if the event is set: its response was read to the end."""
        finished = threading.Event()
        connection = self._reused() or self._connected()
        try:
            connection.sock.settimeout(patience)
            errand.use(connection.sock)
            yield connection, finished
        except TimeoutError:
            raise Failure(f"was silent for {patience or 0:g} s") from None
        except (OSError, http.client.IncompleteRead):
            raise Broken("could not be reached, or broke off the connection") from None
        except (http.client.HTTPException, ValueError):  # their words may quote the URL
            raise Failure("did not answer in HTTP, or the URL or a header is not valid") from None
        finally:
            errand.use(None)
            with self._lock:
                usable = finished.is_set() and connection.sock and not errand.off.is_set()
                if usable and len(self._idle) < _MOST_IDLE:
                    self._idle.append((time.monotonic(), connection))
                else:
                    connection.close()

    def _reused(self) -> http.client.HTTPConnection | None:
        with self._lock:
            while self._idle:
                since, connection = self._idle.pop()
                closed = select.select([connection.sock], [], [], 0)[0]
                if time.monotonic() - since < bounds.IDLE and not closed:
                    return connection
                connection.close()
        return None

    def _connected(self) -> http.client.HTTPConnection:
        first = _origin(self._proxy)[1:] if self._proxy else (self._host, self._port)
        connection = http.client.HTTPConnection(self._host, self._port)
        connection.default_port = 443 if self._secure else 80
        try:
            connection.sock = socket.create_connection(first, bounds.CONNECTING)
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._secure:
                if self._proxy:
                    self._tunnel(connection.sock)
                connection.sock = self._tls.wrap_socket(connection.sock, server_hostname=self._host)
        except ssl.SSLCertVerificationError as error:
            raise Failure(f"has an untrusted certificate: {error.verify_message}") from None
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            why = getattr(error, "strerror", None) or error
            raise Broken(f"could not be reached: {why}") from None
        return connection

    def _tunnel(self, proxy: socket.socket) -> None:
        place = f"[{self._host}]" if ":" in self._host else self._host
        proxy.sendall(f"CONNECT {place}:{self._port} HTTP/1.1\r\n".encode())
        proxy.sendall(f"Host: {place}:{self._port}\r\n\r\n".encode())
        with Response(proxy, method="CONNECT") as response:
            response.begin()
            if response.status != 200:
                raise OSError(gates_words(response) or f"HTTP {response.status} from the proxy")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def gates_words(response: Response) -> str | None:
    """The gate gives its reason in the status line, with a flag that is for `ext add` here."""
    if not response.reason.startswith("goosepen "):
        return None
    text = response.reason.replace("pass --allow-host", "run `goosepen ext add` with --allow-host")
    return text.replace("goosepen", "the gate", 1)[:500]


def _origin(url: SplitResult) -> tuple[bool, str, int]:
    secure = url.scheme == "https"
    return secure, url.hostname or "", url.port or (443 if secure else 80)
