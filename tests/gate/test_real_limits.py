"""What a pen with a host list cannot reach or see, each beside a control, and what `log` shows."""

import json
import socket

import pytest

from support import services
from support.sandbox import python

GRANTED, OTHER, TOKEN = "granted.test", "other.test", "the-real-value-5b0e7a11"
GATE = "${http_proxy#http://}"
THROUGH_THE_GATE = {
    "HTTP": "curl -fsS http://{name}/",
    "CONNECT": "curl -fsS https://{name}/",
    "CONNECT to port 80": "curl -fsS --proxytunnel http://{name}/",
    "SOCKS5": 'curl -fsS --socks5-hostname "{gate}" https://{name}/',
}
BY_ADDRESS = {
    "HTTP to its address": "curl -fsS http://{address}/",
    "CONNECT to its address": "curl -fsS --proxytunnel http://{address}/",
    "SOCKS5 to its address": 'curl -fsS --socks5 "{gate}" http://{address}/',
}
DIRECT = """
import socket, sys
name, address = sys.argv[1:]
for route, attempt in {
    "TCP": lambda: socket.create_connection((address, 80), 10).close(),
    "UDP": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"hello", (address, 53)),
    "DNS": lambda: socket.gethostbyname_ex(name)[2].remove(address),
}.items():
    try:
        attempt()
        print(route)
    except (OSError, ValueError):
        pass
"""
# Everything is written out and searched outside, or the search would bring the token in.
SHOW_ALL = r"""
env
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/task/*/environ
find "$1" /run /tmp /var/tmp /dev/shm /etc/ssh -type f -exec cat {} +
"""


def working(net, routes, name, *flags):
    """The routes by which a pen got an answer from `name`."""
    places = {"name": name, "address": net.host(name), "gate": GATE}
    script = "\n".join(
        f"{command.format(**places)} | grep -q 'hello from {name}' && echo '{route}'"
        for route, command in routes.items()
    )
    net.done = net.pen(script, *flags)
    return net.done.stdout.splitlines()


def sites(net, name):
    return [net.serve(name), net.serve(name, 443, tls=True)]


@pytest.mark.parametrize("grant", [("--allow-host", GRANTED), ("--secret", f"TOKEN@{GRANTED}")])
def test_no_proxy_protocol_leads_to_a_second_host(net, grant):
    net.need("curl")
    net.env["TOKEN"] = TOKEN
    sites(net, GRANTED)
    other, routes = sites(net, OTHER), THROUGH_THE_GATE | BY_ADDRESS
    assert working(net, THROUGH_THE_GATE, GRANTED, *grant) == list(THROUGH_THE_GATE)
    assert working(net, routes, OTHER, *grant) == []
    assert f"--allow-host {OTHER}" in net.done.stderr
    assert net.looked_up == {GRANTED} and not any(server.connections for server in other)
    both = ("--allow-host", OTHER, "--allow-host", net.host(OTHER))
    assert working(net, routes, OTHER, *grant, *both) == list(routes)


def test_no_route_goes_round_the_gate(net):
    server = net.serve(OTHER)
    attempts = python(DIRECT, OTHER, server.address)
    with net.socket("far", (server.address, 53), socket.SOCK_DGRAM) as listener:
        listener.settimeout(30)
        done = net.pen(attempts, "--allow-host", GRANTED)
        assert (done.returncode, done.stdout) == (0, "")
        assert (server.connections, net.looked_up) == (0, set())
        assert net.pen(attempts).stdout.split() == ["TCP", "UDP", "DNS"]
        assert listener.recv(16) == b"hello"
        with pytest.raises(BlockingIOError):  # that was the only one
            listener.setblocking(False)
            listener.recv(16)


def test_a_token_reaches_its_host_alone_and_the_log_shows_it_all(net):
    net.need("curl")
    net.env["TOKEN"] = TOKEN
    own, second = (net.serve(name, 443, tls=True) for name in (GRANTED, "second.test"))
    net.serve(OTHER, 443, tls=True)
    script = "".join(
        f'curl -sSv -H "Authorization: Bearer $TOKEN" https://{name}/ > {name} 2>&1\n'
        for name in (GRANTED, "second.test", OTHER)
    )
    command = ["sh", "-c", script + SHOW_ALL, "sh", net.root]
    flags = ("--secret", f"TOKEN@{GRANTED}", "--allow-host", "second.test")

    done = net.pen(command, *flags, errors="replace")
    assert [services.login(request) for request in own.requests] == [TOKEN]
    (stand_in,) = map(services.login, second.requests)
    assert f"TOKEN={stand_in}\n" in done.stdout and f"hello from {GRANTED}" in done.stdout
    assert TOKEN not in done.stdout + done.stderr

    log, lines = net.goosepen("log").stdout, net.goosepen("log", "--json").stdout
    records = [json.loads(line) for line in lines.splitlines()]
    seen = {(record["kind"], record.get("host")) for record in records}
    assert seen >= {("connection", GRANTED), ("connection", "second.test"), ("refusal", OTHER)}
    assert seen >= {("start", None), ("policy", None), ("exit", None)}
    for text in (f"TOKEN@{GRANTED}", f"{GRANTED}:443", "second.test:443", f"--allow-host {OTHER}"):
        assert text in log
    stored = [path.read_text() for path in (net.home / ".local/state").rglob("*.jsonl")]
    assert stored and TOKEN not in "".join([log, lines, *stored])
    assert net.goosepen("log", "--verify").returncode == 0

    control = net.pen(command, "--allow-host", GRANTED, "--allow-env", "TOKEN", errors="replace")
    assert control.stdout.count(TOKEN) >= 3  # in the environment, in /proc and in curl's file
