import socket
from pathlib import Path

import pytest

from support.hosts import Network
from support.sandbox import process_named, python


@pytest.fixture
def net(box):
    """A network of the test's own: once for an unprivileged user and, if possible, for root."""
    with Network(box) as network:
        yield network


@pytest.fixture
def user_net(user_box):
    with Network(user_box) as network:
        yield network


@pytest.fixture
def pen(user_net):
    """Starts a pen that lends the test sockets of its network."""
    return lambda *flags, **more: LendingPen(user_net, flags, more)


class LendingPen:
    PROGRAM = """
import os, socket
test = socket.socket(fileno=0)
while name := test.recv(99):
    with socket.socket() as made:
        socket.send_fds(test, [os.environb.get(name, b"-")], [made.fileno()])
"""

    def __init__(self, net, flags, more):
        self._line, theirs = socket.socketpair()
        self._line.settimeout(60)
        with theirs:
            self.process = net.start_pen(python(self.PROGRAM), *flags, stdin=theirs, **more)
        self._port = int(self.variable("http_proxy").rpartition(":")[2])

    def variable(self, name):
        value, lent = self._borrow(name)
        lent.close()
        return value

    def connect(self, port=None):
        """To the gate, unless another port is given."""
        connection = self._borrow("-")[1]
        connection.settimeout(30)
        try:
            connection.connect(("127.0.0.1", port or self._port))
        except OSError:
            connection.close()
            raise
        return connection

    def tunnel(self, target):
        connection = self.connect()
        connection.sendall(f"CONNECT {target} HTTP/1.0\r\n\r\n".encode())
        assert connection.recv(39, socket.MSG_WAITALL).startswith(b"HTTP/1.1 200 ")
        return connection

    def ask(self, data, through=None):
        """Send all of `data` to the gate, or through a tunnel, and return all that comes back."""
        with self.tunnel(through) if through else self.connect() as connection:
            connection.sendall(data)
            with connection.makefile("rb") as answer:
                return answer.read()

    @property
    def gate(self):
        """Its folder in /proc."""
        return Path("/proc", str(process_named(self.process.pid, "goosepen-gate")))

    def end(self):
        """Returns what goosepen tells the user."""
        self._line.close()
        said = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0 and "fault in the gate" not in said, said
        return said

    def _borrow(self, name):
        self._line.send(name.encode())
        try:
            value, fds, _, _ = socket.recv_fds(self._line, 65536, 1)
        except ConnectionResetError:
            fds = []
        assert fds, self.process.communicate()
        return value.decode(), socket.socket(fileno=fds[0])
