"""A secret arrives at its host, and nowhere else: not in the pen, and not in the journal."""

import base64
import http.client
import ssl
import threading

import pytest
from cryptography import x509

from goosepen.helpers.gate.authority import Authority
from support import hosts
from support.hosts import Handler
from support.sandbox import python

VALUE = "real-value-5f0c2a91d7"
ENV = {"KEY": VALUE}


class Echo(Handler):
    def respond(self, request):
        sent = request.headers["Authorization"] or ""
        self.reply(f"{self.server.name} got {sent}\n", headers={"X-Echo": sent})


def sent_to(server):
    return [request.headers["Authorization"] for request in server.requests]


def secured(net, inside, host):
    """A connection that trusts whoever answers: the test cannot read the pen's bundle."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(inside.tunnel(f"{host}:443"), server_hostname=host)


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_the_value_arrives_at_its_host_and_nowhere_else(net, profile):
    own, other = (net.serve(name, 443, Echo, tls=True) for name in ("api.test", "other.test"))
    own_plain, other_plain = (net.serve(name, 80, Echo) for name in ("api.test", "other.test"))
    script = """
        echo $KEY
        curl -si -H "Authorization: Bearer $KEY" https://api.test/private https://api.test/ \
            https://other.test/ http://api.test/ http://other.test/
        curl -si -u "me:$KEY" https://api.test/
        env; cat /proc/*/environ /proc/*/cmdline /run/goosepen/*
    """
    flags = ["--secret=KEY@api.test", "--allow-host=other.test", f"--sandbox-profile={profile}"]
    done = net.pen(script, *flags, env=ENV | {"COPY": f"also {VALUE}"}, errors="replace")
    stand_in, login = done.stdout.split()[0], base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert sent_to(own) == [f"Bearer {VALUE}"] * 2 + [f"Basic {login}"] and own.connections == 2
    assert sent_to(other) == sent_to(own_plain) == sent_to(other_plain) == [f"Bearer {stand_in}"]
    assert f"api.test got Bearer {'*' * len(VALUE)}\n" in done.stdout
    assert f"COPY=also {stand_in}\n" in done.stdout
    assert "the stand-in for KEY was sent to other.test:80" in done.stderr
    assert "api.test:80 got only the stand-in for KEY" in done.stderr
    journal = net.goosepen("log", "--json").stdout
    assert "api.test" in journal and "/private" not in journal.partition("\n")[2]
    for text in (done.stdout, done.stderr, journal):
        assert VALUE not in text and login[:-2] not in text and "PRIVATE KEY" not in text


def test_on_the_loopback_plain_http_gets_it_too_and_so_does_tls(user_net):
    plain = user_net.serve("127.0.0.1", 8000, Echo)
    secure = user_net.serve("localhost", 8443, Echo, tls=True, address="127.0.0.1")
    urls = "http://127.0.0.1:8000 http://localhost:8000 https://localhost:8443 https://[::1]:8443"
    flags = ["--secret=KEY@127.0.0.1:8000", "--secret=KEY@localhost:8443"]
    done = user_net.pen(f'curl -sS -H "Authorization: $KEY" {urls}', *flags, env=ENV)
    assert sent_to(plain) == sent_to(secure) == [VALUE] * 2, done.stderr
    assert done.stdout.count("*" * len(VALUE)) == 4


def test_a_server_that_does_not_verify_gets_nothing(user_net):
    stranger = hosts.Authority(user_net.root / "stranger.pem")
    servers = [
        user_net.serve("a.api.test", 443, tls=stranger.context("a.api.test")),
        user_net.serve("b.api.test", 443, tls=user_net.authority.context("c.api.test")),
        user_net.serve("c.api.test", 443, tls=True),
    ]
    script = 'curl -sk -H "Authorization: $KEY" "https://{a,b,c}.api.test"'
    done = user_net.pen(script, "--secret=KEY@*.api.test", env=ENV)
    assert [sent_to(server) for server in servers] == [[], [], [VALUE]]
    assert done.stdout.count("is not trusted") == done.stderr.count("is not trusted") == 2


def test_strict_verifiers_accept_the_gate_and_other_hosts_keep_their_own_certificates(user_net):
    servers = [user_net.serve(name, 443, tls=True) for name in ("api.test", "11.0.2.1", "b.test")]
    program = """
import ssl, subprocess, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
for host in sys.argv[1:]:
    with urllib.request.urlopen(f"https://{host}", context=context) as response:
        print(response.fp.raw._sock.getpeercert()["issuer"][0][0][1].split()[0])
    uv = f"uv pip install --no-config --python {sys.executable} --target t -i https://{host}/uv x"
    subprocess.run(uv.split())
"""
    user_net.need("uv")  # which verifies with rustls
    flags = ["--secret=KEY@api.test", "--secret=KEY@11.0.2.1", "--allow-host=b.test"]
    done = user_net.pen(python(program, *(server.name for server in servers)), *flags, env=ENV)
    assert done.stdout.split() == ["goosepen", "goosepen", "test"], done.stderr
    assert [server.requests[-1].path for server in servers] == ["/uv/x/"] * 3, done.stderr


@pytest.mark.parametrize("granted", ["api.test", "11.0.2.1"])
def test_the_authority_can_vouch_for_no_other_host(granted, tmp_path):
    authority = Authority([granted])
    client = ssl.create_default_context(cadata=authority.certificate)

    def shake_hands(host):
        (path := tmp_path / "server.pem").write_bytes(authority.issue(host))
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(path)
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        asking = client.wrap_bio(down, up, server_hostname=host)
        for end in (asking, server.wrap_bio(up, down, server_side=True)):
            with pytest.raises(ssl.SSLWantReadError):
                end.do_handshake()
        asking.do_handshake()

    shake_hands(granted)
    for host in ("other.test", "11.0.2.2", "2a00::1"):
        with pytest.raises(ssl.SSLCertVerificationError, match="subtree"):
            shake_hands(host)
    certificate = x509.load_der_x509_certificate(authority.certificate)
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days == 30


def test_streams_websockets_and_large_bodies_pass(user_net, pen):
    heard = threading.Event()

    class Streaming(Handler):
        def respond(self, request):
            if request.method == "POST":
                self.reply(request.body)
            elif request.headers["Upgrade"]:
                self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\nfirst")
                self.wfile.write(self.rfile.read(4).upper() + VALUE.encode())
                self.close_connection = True
            else:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                self.wfile.write(b"7\r\none\ntwo\r\n")
                heard.wait(60)
                self.wfile.write(b"15\r\n%s" % VALUE[:10].encode())
                self.wfile.write(b"%s\r\n0\r\n\r\n" % VALUE[10:].encode())

    server = user_net.serve("api.test", 443, Streaming, tls=True)
    inside, masked = pen("--secret=KEY@api.test", env=ENV), b"*" * len(VALUE)
    client = http.client.HTTPConnection("api.test")
    client.sock = connection = secured(user_net, inside, "api.test")
    client.request("GET", "/events")
    response = client.getresponse()
    assert response.read(7) == b"one\ntwo"  # a line with no end comes after a pause
    heard.set()
    assert response.read() == masked
    client.request("POST", "/", content := bytes(range(256)) * 20_000)
    assert client.getresponse().read() == content

    upgrade = "GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    connection.sendall(f"{upgrade}Authorization: {inside.variable('KEY')}\r\n\r\nping".encode())
    with connection:
        assert connection.makefile("rb").read().endswith(b"\r\n\r\nfirstPING" + masked)
    assert sent_to(server)[-1] == VALUE and server.connections == 1

    with secured(user_net, inside, "api.test") as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
        assert connection.recv(999).startswith(b"HTTP/1.1 403 ") and len(server.requests) == 3
    inside.end()


@pytest.mark.parametrize(
    ("name", "env", "why"),
    [
        ("KEY", {}, "KEY is not set"),
        ("hunter2", {}, "the variable before the @ is not set"),
        ("KEY", {"KEY": "hunter2\r\nHost: b.test"}, "cannot go in a header"),
        ("KEY", {"KEY": "hunter2", "SSL_CERT_FILE": "/missing"}, "cannot read SSL_CERT_FILE"),
    ],
)
def test_an_unusable_secret_stops_the_run(user_box, name, env, why):
    done = user_box.pen("echo ran", f"--secret={name}@api.test", env=env)
    assert (done.returncode, done.stdout) == (125, "")
    assert why in done.stderr and "hunter2" not in done.stderr


def test_a_websocket_message_that_ends_like_the_value_does_not_wait(user_net, pen):
    def upgrade(connection, *_):
        connection.recv(9999)
        connection.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n" + VALUE[:10].encode())
        connection.recv(1)

    user_net.serve("127.0.0.1", 8000, upgrade)
    inside = pen("--secret=KEY@127.0.0.1:8000", env=ENV)
    with inside.connect(8000) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\r\n")
        with connection.makefile("rb") as answer:
            assert [answer.readline() for _ in range(3)][-1] == b"\r\n"
            assert answer.read(10) == VALUE[:10].encode()


WITH_POLICY = """
import os, sys
from goosepen.helpers.journal.interface import Report
from goosepen.monitor import session
from goosepen.plan import gate, pens
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather

policy = resolve(gather(Options(FLAGS, secrets=("KEY@api.test",)), os.environ, os.getcwd()), ["sh"])
"""


def test_a_value_in_the_command_becomes_its_stand_in(user_box):
    program = """
_, changed, words, _ = gate.plan(policy, ["-H", f"X:{os.environ['KEY']};"])
print(changed.environment["KEY"], *words)
"""
    stand_in, *command = user_box.must(python(WITH_POLICY + program), env=ENV).split()
    assert command == ["-H", f"X:{stand_in};"] and VALUE not in stand_in


@pytest.mark.parametrize("any_host", [True, False])
def test_an_open_network_behind_the_gate_reaches_all_and_swaps_for_one(user_net, any_host):
    own, other = (user_net.serve(name, 443, tls=True) for name in ("api.test", "other.test"))
    private = user_net.serve("private.test", 8000, address="10.0.0.5")
    local = user_net.serve("127.0.0.1", 8000)
    urls = "https://api.test https://other.test private.test:8000 127.0.0.1:8000"
    script = f'echo $KEY; curl -s --noproxy "" -H "Authorization: $KEY" {urls}'
    program = f"""
report = Report("", command=("sh", "-c", sys.argv[1]))
session.run(lambda new: pens.alone(new, policy.replace(any_host={any_host}), report))
"""
    shown = user_net.must(python(WITH_POLICY + program, script), env=ENV)
    assert sent_to(own) == [VALUE] and VALUE not in shown
    expected = [shown.split()[0]] if any_host else []
    assert sent_to(other) == sent_to(private) == sent_to(local) == expected
    assert ("allowed by the open profile" in user_net.goosepen("log").stdout) == any_host


def test_a_value_that_the_outer_shell_expands_does_not_enter_the_pen(net):
    server = net.serve("api.test", 443, tls=True)
    script = f'curl -s -H "Authorization: {VALUE}" https://api.test/; cat /proc/*/cmdline'
    done = net.pen(script, "--secret=KEY@api.test", env=ENV)
    assert sent_to(server) == [VALUE]
    assert "goosepen_stand_in_" in done.stdout and VALUE not in done.stdout
