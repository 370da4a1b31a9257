"""How connections end: whole, or visibly cut short."""

import json
import queue
import signal
import socket
import struct
import threading

import pytest

from support.patched import patched
from support.sandbox import GOOSEPEN, python, wait_for

# It sends until every buffer on the way is full, says how much that was, and ends.
FILL = """
import select, socket, sys
if sys.argv[1] == "published":
    listener = socket.create_server(("127.0.0.1", 3000))
    print(flush=True)
    connection = listener.accept()[0]
else:
    connection = socket.create_connection(("127.0.0.1", 8000))
connection.setblocking(False)
sent = 0
while sent < 1 << 28 and select.select([], [connection], [], 0.5)[1]:
    sent += connection.send(bytes(1 << 16))
print(sent, flush=True)
"""
WAYS = ["granted", "published"]


def records(net, kind):
    lines = net.goosepen("log", "--json").stdout.splitlines()
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_all(connection):
    """How many bytes came, and whether they ended in order."""
    size = 0
    try:
        while data := connection.recv(1 << 20):
            size += len(data)
    except ConnectionResetError:
        return size, False
    return size, True


def is_refused(net, port):
    try:
        net.connect("127.0.0.1", port).close()
    except ConnectionError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def filled(net, way, then="", goosepen=GOOSEPEN):
    """goosepen, the end that has not read yet, and the number of bytes sent to it."""
    flags = ["--allow-host=127.0.0.1:8000", "--publish=3000", "--publish=3001"]
    with net.socket("near", ("127.0.0.1", 8000)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)  # or it grows when full
        listener.listen()
        listener.settimeout(60)
        heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        command = [goosepen, "run", *flags, "--", *python(FILL + then, way)]
        process = net.start(command, preexec_fn=heeding)
        if way == "published":
            process.stdout.readline()
        reader = net.connect("127.0.0.1", 3000) if way == "published" else listener.accept()[0]
    reader.settimeout(60)
    sent = int(process.stdout.readline() or pytest.fail(process.stderr.read()))
    wait_for(lambda: is_refused(net, 3001))  # so the gate has heard that the command has ended
    return process, reader, sent


@pytest.mark.parametrize("way", WAYS)
def test_what_a_command_sent_last_arrives_after_it_has_ended(user_net, way):
    process, reader, sent = filled(user_net, way)
    with reader:
        assert read_all(reader) == (sent, True)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    (closed,) = records(user_net, "closed")
    assert closed["sent"] == sent and "reason" not in closed


@pytest.mark.parametrize(
    ("way", "number", "why"),
    [
        ("granted", None, "it took nothing for 0.5 s"),
        ("granted", signal.SIGINT, "goosepen was told to stop"),
        ("published", signal.SIGTERM, "goosepen was told to stop"),
    ],
)
def test_what_cannot_arrive_is_reset_and_reported(user_net, way, number, why):
    stalled = {"helpers.gate.limits": f"STALLED_SECONDS = {100 if number else 0.5}"}
    process, reader, sent = filled(user_net, way, goosepen=patched(stalled).goosepen)
    if number:
        process.send_signal(number)
    said = process.communicate(timeout=60)[1]
    with reader:
        size, in_order = read_all(reader)
    where = "127.0.0.1:8000" if way == "granted" else "a client of port 3000"
    assert f"reset the connection to {where} before" in said and why in said
    (cut,) = records(user_net, "cut")
    assert not in_order and 0 < cut["lost"] <= sent - size
    assert "B from the pen did not arrive" in user_net.goosepen("log").stdout


def test_a_killed_command_is_not_waited_for(user_net):
    process, reader, _ = filled(user_net, "granted", "import os; os.kill(os.getpid(), 9)")
    with reader:
        assert "the command was stopped" in process.communicate(timeout=60)[1]
        assert not read_all(reader)[1]


def test_connections_made_just_before_the_end_are_served(user_net):
    heard = queue.Queue()
    user_net.serve("127.0.0.1", 8000, lambda connection, *_: heard.put(read_all(connection)))
    program = """
import socket
for _ in range(200):
    with socket.create_connection(("127.0.0.1", 8000)) as connection:
        connection.send(bytes(3))
"""
    assert user_net.pen(python(program), "--allow-host=127.0.0.1:8000").stderr == ""
    assert [heard.get(timeout=30) for _ in range(200)] == [(3, True)] * 200


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("who", ["the pen", "the server"])
def test_a_reset_stays_a_reset_and_follows_the_data(user_net, pen, who, in_order):
    inside = pen("--allow-host=a.test:7")
    with user_net.socket("far", (user_net.host("a.test"), 7)) as listener:
        listener.listen()
        ends = [inside.tunnel("a.test:7"), listener.accept()[0]]
    sender, reader = ends if who == "the pen" else reversed(ends)
    with sender, reader:
        reader.settimeout(30)
        sender.sendall(bytes(1000))
        sender.close() if in_order else reset(sender)
        assert read_all(reader) == (1000, in_order)
    inside.end()
    (closed,) = records(user_net, "closed")
    assert closed.get("reason") == (None if in_order else f"reset by {who}")


def test_a_reset_that_a_write_meets_first_is_passed_on_too(user_net, pen):
    full = threading.Event()

    def never_read(connection, *_):
        full.wait(60)
        reset(connection)

    user_net.serve("a.test", 7, never_read)
    inside = pen("--allow-host=a.test:7")
    with inside.tunnel("a.test:7") as connection:
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(4096):
                connection.send(bytes(1 << 16))
        full.set()
        connection.settimeout(30)
        assert read_all(connection) == (0, False)
    inside.end()
    assert records(user_net, "closed")[0]["reason"] == "reset by the server"


def test_a_response_that_is_broken_off_does_not_look_whole(user_net, pen):
    def break_off(connection, *_):
        if b"/started" in connection.recv(9999):
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        reset(connection)

    user_net.serve("a.test", handler=break_off)
    inside = pen("--allow-host=a.test")
    assert inside.ask(b"GET http://a.test/ HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 502 ")
    with pytest.raises(ConnectionResetError):
        inside.ask(b"GET http://a.test/started HTTP/1.0\r\n\r\n")
