"""The user's own proxy."""

import base64
import select

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.gate import upstream
from goosepen.policy.hosts import parse_target
from support.hosts import Handler

LOGIN = "Basic " + base64.b64encode(b"me:p@ss-word").decode()


def relay(one, other):
    """In one thread, as TLS needs."""
    peers = {one: other, other: one}
    with other:
        while ready := select.select(list(peers), [], [], 60)[0]:
            if not (data := ready[0].recv(65536)):
                return
            peers[ready[0]].sendall(data)


def http_proxy(net, address):
    """It alone knows where `hidden.test` is."""

    class Proxy(Handler):
        def respond(self, request):
            if request.headers["Proxy-Authorization"] != LOGIN:
                self.reply("", 407)
            elif request.method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                relay(self.connection, net.connect(address, int(request.path.split(":")[1])))
                self.close_connection = True
            else:
                self.reply(f"forwarded {request.path} for {LOGIN}\n")

    return Proxy


def socks_proxy(net, address):
    def handle(connection, _, server):
        for expected, answer in [(b"\5\2\0\2", b"\5\2"), (b"\1\2me\x09p@ss-word", b"\1\0")]:
            assert connection.recv(99) == expected
            connection.sendall(answer)
        request = connection.recv(99)
        assert request[:-2] == b"\5\1\0\3\x0bhidden.test"
        connection.sendall(b"\5\0\0\1" + bytes(6))
        relay(connection, net.connect(address, int.from_bytes(request[-2:])))

    return handle


@pytest.mark.parametrize("scheme", ["http", "https", "socks5h"])
def test_granted_hosts_go_through_the_users_proxy_whose_login_stays_outside(user_net, scheme):
    net = user_net
    address = net.serve("hidden.test").address
    secure = net.serve("hidden.test", 443, tls=True)
    net.serve("hidden.test", 8443, tls=True), net.serve("direct.test")
    del net.names["hidden.test"]
    net.host("private.test", "10.0.0.5"), net.host("private.test", "11.0.9.9")
    handler = (socks_proxy if scheme == "socks5h" else http_proxy)(net, address)
    proxy = net.serve("proxy.corp", 3128, handler, tls=scheme == "https", address="10.0.0.9")
    env = {"ALL_PROXY": f"{scheme}://me:p%40ss-word@proxy.corp:3128", "no_proxy": ".direct.test"}
    script = """
        curl -sf -H "Authorization: $KEY" http://hidden.test/x https://hidden.test \
            https://hidden.test:8443 http://direct.test http://private.test http://b.other
        env >&2"""
    flags = ["--allow-host=*.test", "--allow-host=hidden.test:8443", "--secret=KEY@hidden.test"]
    done = net.pen(script, *flags, env=env | {"KEY": "real-value"})
    hello = "hello from hidden.test"
    forwarded = f"forwarded http://hidden.test/x for Basic {'*' * 16}"
    first = hello if scheme == "socks5h" else forwarded
    assert done.stdout.splitlines() == [first, hello, hello, "hello from direct.test"], done.stderr
    assert secure.requests[0].headers["Authorization"] == "real-value"
    assert proxy.connections == 3 and "real-value" not in str(
        [str(r.headers) for r in proxy.requests]
    )
    assert "10.0.0.5, a private address" in done.stderr and "ss-word" not in done.stderr


def test_a_proxy_that_refuses_is_named_and_not_gone_round(user_net):
    server = user_net.serve("a.test", 443, tls=True)
    user_net.serve("127.0.0.1", 3128, http_proxy(user_net, server.address))
    env = {"https_proxy": "me:wrong-word@127.0.0.1:3128"}
    done = user_net.pen("curl -s https://a.test", "--allow-host=a.test", env=env)
    assert "your proxy, http://127.0.0.1:3128, answered 407" in done.stderr
    assert server.connections == 0


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost:1 127.0.0.2:1 [::1]:1", "a.test:1"),
        ("A.test, *.b.test", "a.test:1 x.a.test:1 x.b.test:1", "xa.test:1"),
        ("a.test:8443", "a.test:8443", "a.test:443"),
        ("10.0.0.0/8,fd00::1,<local>,9/x", "10.1.1.1:1 [fd00::1]:1", "11.0.0.1:1 a.test:1"),
        ("*", "a.test:1", ""),
    ],
)
def test_no_proxy(no_proxy, direct, proxied):
    settings = upstream.from_environment({"HTTPS_PROXY": "p.test:8080", "NO_PROXY": no_proxy})
    for text in [*direct.split(), *proxied.split()]:
        proxy = settings.proxy_for(parse_target(text), plain=False)
        assert (proxy is None) == (text in direct.split()), text


@pytest.mark.parametrize(
    "url", ["socks4://me:hunter2@p.test", "http://me:hunter2@p.test:x", "me:hunter2"]
)
def test_an_unusable_proxy_is_refused_unquoted(url):
    with pytest.raises(Refused, match="https_proxy") as error:
        upstream.from_environment({"https_proxy": url})
    assert "hunter2" not in str(error.value)
