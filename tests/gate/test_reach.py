"""What a pen with a host list can and cannot reach, on the real kernel."""

import hashlib
import os
import socket
import ssl

import pytest

from support.hosts import NEAR, NEAR_IPV6, Handler
from support.sandbox import TOOLS, need, python, wait_for


def get(host, path="/", close=True):
    ending = "Connection: close\r\n" if close else ""
    return f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{ending}\r\n".encode()


def fetch(pen, host):
    return pen.ask(get(host, f"http://{host}/")).decode()


def echo(connection, *_):
    while data := connection.recv(65536):
        connection.sendall(data)


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_a_granted_host_answers_by_every_route_and_another_by_none(net, profile):
    script = """
        for way in "" --proxytunnel "--proxy socks5h://${{http_proxy#http://}}"; do
            curl -sf $way http://{0}/; curl -sf $way https://{0}/
        done
        curl -sf --noproxy '*' http://{0}/; curl -sf --noproxy '*' http://{1}/; curl -sf http://{1}/
    """
    for name in ("a.test", "b.test"):
        servers = [net.serve(name), net.serve(name, 443, tls=True)]
    both = script.format("a.test", net.host("a.test")) + script.format("b.test", servers[0].address)
    done = net.pen(both, "--allow-host", "a.test", f"--sandbox-profile={profile}")
    assert done.stdout == "hello from a.test\n" * 7
    assert [server.connections for server in servers] == [0, 0]
    assert net.looked_up == {"a.test"}
    assert "refused b.test:443: no rule grants this host (3 times)" in done.stderr
    assert "to allow it, pass --allow-host b.test\n" in done.stderr
    assert net.must("curl -sf http://b.test/ https://b.test/") == "hello from b.test\n" * 2


def test_a_refusal_answers_with_its_reason_and_flag(user_net, pen):
    user_net.serve("b.a.test")
    inside = pen("--allow-host", "*.a.test")
    assert fetch(inside, "B.A.test.").endswith("hello from b.a.test\n")
    status, *_, body = fetch(inside, "b.a.test:81").splitlines()
    assert status == f"HTTP/1.1 403 {body}"
    assert body == (
        "goosepen refused b.a.test:81: this host is granted only on port 80, 443; "
        "to allow it, pass --allow-host b.a.test:81"
    )
    assert inside.ask(b"\5\1\0\5\1\0\3\6a.test\0P")[:4] == b"\5\0\5\2"
    assert "502 goosepen could not reach c.a.test:80: its name was not" in fetch(inside, "c.a.test")
    assert "connection refused" in inside.ask(b"CONNECT b.a.test:443 HTTP/1.0\r\n\r\n").decode()
    for number in range(20):
        fetch(inside, f"{number}.test")
    said = inside.end().splitlines()
    assert len(said) == 11 and "and 14 more" in said[-1]


def test_a_name_leads_only_to_public_addresses_and_granted_ones(user_net, pen):
    second = "11.0.0.2"
    user_net.configure(
        "near", f"ip addr add 11.0.0.3/29 dev cable; ip addr add {second}/29 dev cable"
    )
    user_net.names["second.test"] = [second]
    user_net.serve("six.test", address="2a00:11::2")
    user_net.serve("granted.test", address="10.0.0.6")
    user_net.serve("mixed.test")
    kinds = {
        "127.0.0.1": "a loopback address",
        "10.0.0.5": "a private address",
        "fd00::5": "a private address",
        NEAR: "an address of this machine",
        NEAR_IPV6: "an address of this machine",
    }
    servers = [user_net.serve(f"n{n}.test", address=address) for n, address in enumerate(kinds)]
    user_net.names["mixed.test"].insert(0, "127.0.0.1")
    inside = pen("--allow-host", "*.test", "--allow-host", "10.0.0.6")
    for server in servers:
        assert f"it leads to {server.address}, {kinds[server.address]}" in fetch(
            inside, server.name
        )
    assert "an address of this machine" in fetch(inside, "second.test")
    for name in ("six.test", "granted.test", "mixed.test"):
        assert fetch(inside, name).endswith(f"hello from {name}\n")
    assert not any(server.connections for server in servers)
    assert "--allow-host 10.0.0.5\n" in inside.end()
    for server in servers:
        assert user_net.must(["curl", "-sf", server.name]) == f"hello from {server.name}\n"


def test_a_dead_address_does_not_keep_a_live_one_from_being_tried(user_net, pen):
    user_net.serve("a.test")
    user_net.names["a.test"][:0] = ["11.0.9.9", user_net.host("closed.test")]
    assert fetch(pen("--allow-host", "a.test"), "a.test").endswith("hello from a.test\n")


def test_another_host_at_a_granted_address_is_out_of_reach(user_net, pen):
    plain, secure = user_net.serve("a.test"), user_net.serve("a.test", 443, tls=True)
    inside = pen("--allow-host", "a.test")
    assert b" 403 " in inside.ask(get("b.test", "http://a.test/"))
    assert b" 403 " in inside.ask(get("b.test"), through="a.test:80")
    assert b" 400 " in inside.ask(b"\r\n" + get("b.test"), through="a.test:80")
    assert b" 403 " in inside.ask(b"CONNECT a.test:80 HTTP/1.0\r\n\r\n", through="a.test:80")
    assert plain.requests == []
    for first, second, through in [
        (get("a.test", close=False), get("b.test"), "a.test:80"),
        (get("a.test", "http://a.test/", close=False), get("b.test", "http://b.test/"), None),
    ]:
        assert b"hello from a.test\nHTTP/1.1 403 " in inside.ask(first + second, through)
    assert [request.headers["Host"] for request in plain.requests] == ["a.test"] * 2

    context = ssl.create_default_context(cafile=user_net.authority.path)
    context.check_hostname = False
    for name in ("b.test", None):
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            context.wrap_socket(inside.tunnel("a.test:443"), server_hostname=name)
    with context.wrap_socket(inside.tunnel("a.test:443"), server_hostname="a.test") as connection:
        connection.sendall(get("a.test"))
        assert wait_for(lambda: secure.requests)
    assert "its TLS name is b.test" in inside.end()


def test_one_connection_to_the_gate_serves_several_hosts_and_large_bodies(user_net):
    class Mirror(Handler):
        def respond(self, request):
            self.reply(request.body)

    servers = [user_net.serve(name, handler=Mirror) for name in ("a.test", "b.test")]
    content = user_net.file("large", os.urandom(3 << 20)).read_bytes()
    curl = "curl -sf --data-binary @large -w '%{stderr}%{num_connects}' a.test a.test b.test"
    script = f"({curl}; {curl} -H 'Transfer-Encoding: chunked') | sha256sum"
    done = user_net.pen(script, "--allow-host", "*.test")
    assert (done.stdout[:64], done.stderr) == (hashlib.sha256(content * 6).hexdigest(), "100100")
    assert [server.connections for server in servers] == [2, 2]


def test_a_client_can_retry_when_the_server_closes_a_kept_connection(user_net):
    def answer_once(connection, *_):
        connection.recv(9999)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi\n")
        connection.recv(9999)

    user_net.serve("a.test", handler=answer_once)
    done = user_net.pen("curl -s a.test a.test", "--allow-host", "a.test")
    assert (done.stdout, done.stderr) == ("hi\nhi\n", "")


def test_a_tunnel_carries_any_protocol_both_ways_and_closes_by_halves(user_net, pen):
    def greet_then_hash(connection, *_):
        connection.sendall(b"220 ready\r\n")
        connection.sendall(hashlib.sha256(connection.makefile("rb").read()).digest())

    user_net.serve("a.test", 25, greet_then_hash)
    user_net.serve("a.test", 7, echo)
    inside, content = (
        pen("--allow-host", "a.test:25", "--allow-host", "a.test:7"),
        os.urandom(8 << 20),
    )
    with inside.tunnel("a.test:25") as connection:
        assert connection.recv(99) == b"220 ready\r\n"
        connection.sendall(content)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == hashlib.sha256(content).digest()
    with inside.connect() as connection:  # with no wait for the gate's answers
        connection.sendall(b"\5\1\0\5\1\0\3\6a.test\0\7ping")
        assert connection.makefile("rb").read(16)[12:] == b"ping"


def test_a_granted_loopback_port_is_at_the_same_address_and_the_pens_own_stay_its_own(net):
    for address, port in [("127.0.0.1", 80), ("::1", 8001), ("127.0.0.1", 8003)]:
        net.serve(address, port)
    ungranted = net.serve("127.0.0.1", 8002)
    own = """
import http.server, subprocess, threading
server = http.server.HTTPServer(("127.0.0.1", 8003), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run('''
    curl -s 127.0.0.1 localhost 127.0.0.1:8001 localhost:8002 localhost:8003/own
    curl -sf --noproxy "" 127.0.0.1:8002''', shell=True)
"""
    net.file("own", "the pen's own\n")
    done = net.pen(python(own), "--allow-host", "127.0.0.1:80", "--allow-host", "localhost:8001")
    assert done.stdout == "hello from 127.0.0.1\n" * 2 + "hello from ::1\nthe pen's own\n"
    assert ungranted.connections == 0
    assert "--allow-host 127.0.0.1:8002" in done.stderr


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1"])
def test_a_published_port_answers_on_the_hosts_loopback_only(net, bound):
    server = """
import socket, sys
listener = socket.create_server((sys.argv[1], 3000), family=10 if ":" in sys.argv[1] else 2)
print(flush=True)
for _ in range(2):
    with listener.accept()[0] as connection:
        connection.sendall(connection.recv(9).upper())
"""
    process = net.start_pen(
        python(server, bound), "--publish", "8080:3000", "--allow-host", "a.test"
    )
    assert process.stdout.readline() == "\n"
    for place in [(NEAR, 8080), ("127.0.0.1", 3000)]:
        with pytest.raises(ConnectionRefusedError):
            net.connect(*place)
    for _ in range(2):
        with net.connect("127.0.0.1", 8080) as connection:
            connection.sendall(b"hi")
            assert connection.makefile("rb").read() == b"HI"
    assert process.wait(30) == 0


def test_a_port_that_cannot_be_published_stops_the_run(user_net):
    user_net.serve("127.0.0.1", 8080)
    for granted, why in [("a.test", "already in use"), ("localhost:8080", "both published and")]:
        done = user_net.pen("echo ran", "--publish", "8080", "--allow-host", granted)
        assert (done.returncode, done.stdout) == (125, "") and why in done.stderr


@pytest.mark.parametrize("node", ["node", TOOLS / "node22/bin/node"], ids=["system", "22"])
def test_nodes_fetch_needs_no_setup(user_net, node):
    need(user_net.bare([node, "-e", "fetch"]).returncode == 0, f"{node} with fetch")
    user_net.serve("a.test"), user_net.serve("127.0.0.1", 8000)
    servers = [user_net.serve(name, 443, tls=True) for name in ("a.test", "key.test", "b.test")]
    program = """(async () => { for (const url of process.argv.slice(1))
        process.stdout.write(await fetch(url).then(r => r.text(), () => "failed")) })()"""
    urls = ["http://a.test", "https://a.test", "https://key.test", "http://127.0.0.1:8000"]
    flags = ["--allow-host=a.test", "--allow-host=127.0.0.1:8000", "--secret=KEY@key.test"]
    done = user_net.pen([node, "-e", program, *urls, "https://b.test"], *flags, env={"KEY": "k"})
    names = ("a.test", "a.test", "key.test", "127.0.0.1")
    assert done.stdout == "".join(f"hello from {name}\n" for name in names) + "failed"
    assert done.stderr.startswith("goosepen: refused b.test:443") and not servers[2].connections


def test_the_address_that_servers_print_leads_to_a_granted_loopback_port(user_net):
    granted, other = user_net.serve("127.0.0.1", 8000), user_net.serve("127.0.0.1", 8001)
    script = """for way in "" --noproxy\\ none; do
        curl -sf $way 'http://0.0.0.0:8000/?q=é' http://0.0.0.0:8001/; done"""
    done = user_net.pen(script, "--allow-host=127.0.0.1:8000")
    assert [request.path.upper() for request in granted.requests] == ["/?Q=%C3%A9"] * 2
    assert not other.connections and "pass --allow-host 127.0.0.1:8001" in done.stderr
