"""Programs that know of no proxy."""

import socket
import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.gate import addresses, limits, names
from support import kernels
from support.registry import SERVERS
from support.sandbox import need, process_named, python

# Prints the answer to a request for each HOST:PORT, or the name of the error.
FETCH = """
import errno, http.client, sys
for place in sys.argv[1:]:
    try:
        (connection := http.client.HTTPConnection(place, timeout=30)).request("GET", "/")
        print(connection.getresponse().read().decode().split()[-1])
    except OSError as error:
        print(errno.errorcode.get(error.errno, error))
"""
OWN_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 3001))
socket.create_connection(("127.0.0.1", 3001)).sendall(b"own")
print(server.accept()[0].recv(3).decode())
"""


def list_in_hosts_file(net, line):
    with open(net.root / "network" / "hosts", "a") as file:
        print(line, file=file)


@pytest.mark.parametrize("way", ["linux", "landlock", "an older kernel", "landlock in Docker"])
def test_a_program_with_no_proxy_setting_reaches_what_is_granted(user_net, way):
    net = user_net
    for name, port in (("a.test", 80), ("a.test", 81), ("b.test", 80), ("2a00:11::5", 80)):
        net.serve(name, port)
    net.serve("11.0.1.77", 8000), net.serve("11.0.1.78"), net.serve("11.0.1.79")
    list_in_hosts_file(net, "11.0.1.79 first.test second.test third.test")
    local = [net.serve("127.0.0.1", port) for port in (3000, 3001, 4000)]
    expected = {
        "a.test:80": "a.test",
        "a.test:81": "ENETUNREACH",
        "b.test:80": "ENETUNREACH",
        "11.0.1.77:8000": "11.0.1.77",
        "11.0.1.78:80": "ENETUNREACH",
        "[2a00:11::5]:80": "2a00:11::5",
        "second.test:80": "11.0.1.79",
        "third.test:80": "11.0.1.79",
        "first.test:80": "first.test",  # the last word of the gate's refusal
        "localhost:3000": "127.0.0.1",
        "127.0.0.1:3002": "ECONNREFUSED",
        "127.0.0.1:4000": "ECONNREFUSED",
        "127.0.0.1:4001": "ECONNREFUSED",
    }
    granted = "a.test 11.0.1.77:8000 [2a00:11::5] second.test third.test localhost:3000-3999"
    flags = [f"--allow-host={rule}" for rule in granted.split()]
    goosepen = kernels.goosepen(6) if way == "an older kernel" else ["goosepen"]
    if way == "landlock in Docker":
        goosepen = kernels.goosepen(6, kernels.CANNOT_TAKE)
    method = "landlock" if "landlock" in way else "linux"
    command = python(OWN_SERVER + FETCH, *expected)
    done = net.bare([*goosepen, "run", f"--sandbox={method}", *flags, "--", *command])
    assert done.stdout.split() == ["own", *expected.values()], done.stderr
    assert net.looked_up == {"a.test"}
    assert [server.connections for server in local] == [1, 0, 0]
    advised = [line.split()[-1] for line in done.stderr.splitlines() if "refused" in line]
    assert advised == ["a.test:81", "b.test", "11.0.1.78", "first.test", "127.0.0.1:4000"]


def test_any_public_host_leaves_out_the_users_own_network(user_net):
    net = user_net
    net.serve("a.test"), net.serve("11.0.1.77"), net.serve("a.test", 81)
    own = [net.serve("near.test", address="11.0.0.1"), net.serve("127.0.0.1")]
    places = ["a.test:80", "11.0.1.77:80", "a.test:81", "near.test:80", "11.0.0.1:80", "localhost"]
    done = net.pen(python(FETCH, *places), "--allow-host=*")
    assert done.stdout.split()[:3] == ["a.test", "11.0.1.77", "ENETUNREACH"], done.stderr
    assert done.stderr.count("an address of this machine") == 2
    assert [server.connections for server in own] == [0, 0]


def test_lookups_go_on_when_the_pen_finds_another_name_server(user_net):
    """As it does once a network manager has replaced /etc/resolv.conf."""
    program = f"""
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
asker.connect(("11.0.1.53", 53))
asker.send({query("a.test")!r})
print(socket.inet_ntoa(asker.recv(512)[-4:]), socket.gethostbyname("a.test"))
print(socket.gethostbyname(socket.gethostname()))
"""
    first, second, own = user_net.pen(python(program), "--allow-host=b.test").stdout.split()
    assert first == second and first.startswith("28.198.") and own.startswith("127.")
    assert user_net.looked_up == set()


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def test_a_name_has_one_address_and_no_other_record():
    book = names.Names()
    address = socket.inet_ntoa(names.answer(query("A.Test"), book.address_of)[-4:])
    assert book.name_at(address) == "a.test" and book.address_of("a.test") == address
    for asked, code in ((query("a.test", 28), 0), (query("a b.test"), 3), (query("1.2.3.4"), 3)):
        answer = names.answer(asked, book.address_of)
        assert (answer[3] & 15, answer[6:8], answer[12:]) == (code, b"\0\0", asked[12:])


def test_the_name_longest_unused_makes_room(monkeypatch):
    monkeypatch.setattr(limits, "NAMES", 2)
    book = names.Names()
    given_out = [book.address_of(name) for name in "abac"]
    assert [book.name_at(address) for address in given_out] == ["a", None, "a", "c"]


@given(st.integers(0, 24), st.binary(max_size=8), st.integers(0, 24))
def test_a_damaged_query_gets_its_own_question_back_or_nothing(at, noise, rest):
    whole = query("a.test")
    damaged = whole[:at] + noise + whole[rest:]
    book = names.Names()
    if answer := names.answer(damaged, book.address_of):
        question = answer[12 : len(answer) - 16 * answer[7]]
        assert answer[:2] == damaged[:2] and damaged[12:].startswith(question)


def test_no_question_offers_a_metadata_address():
    assert all(map(addresses.may_ask_about, ("a.test", "11.0.1.1", "10.0.0.5", "127.0.0.1")))
    assert not any(map(addresses.may_ask_about, ("169.254.169.254", "168.63.129.16", "fe80::1")))


JAVA = """
public class Get {
    public static void main(String[] none) throws Exception {
        System.out.write(new java.net.URL("http://a.test/").openStream().readAllBytes());
        System.out.flush();
    }
}
"""
NODE = "require('http').get('http://a.test/', {agent: false}, got => got.pipe(process.stdout))"


def test_plain_java_and_node_reach_a_granted_name(user_net):
    user_net.need("javac"), user_net.need("node")
    user_net.serve("a.test"), user_net.file("Get.java", JAVA)
    done = user_net.pen(f'java Get.java; node -e "{NODE}"', "--allow-host=a.test")
    assert done.stdout == "hello from a.test\n" * 2, done.stderr


def test_a_gate_with_no_rule_loads_only_when_it_is_used(user_net):
    def filters(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("Seccomp_filters:")[1].split()[0])

    server = user_net.serve("127.0.0.1", 8000)
    user_net.file(".goosepen.toml", "network.hosts = []")
    assert user_net.pen("true").stderr == ""
    command = python(f"input('\\n')\n{FETCH}\ninput()", "127.0.0.1:8000")
    pen = user_net.start_pen(command, stdin=subprocess.PIPE)
    pen.stdout.readline()
    gate = process_named(pen.pid, "goosepen-gate")
    assert filters(gate) == filters("self") + 1
    print(file=pen.stdin, flush=True)
    assert pen.stdout.readline() == "ECONNREFUSED\n"
    assert filters(gate) == filters("self") + 2 and server.connections == 0
    assert "pass --allow-host 127.0.0.1:8000" in pen.communicate("\n", 60)[1]


def test_the_fetch_server_takes_a_granted_name_for_a_public_one(user_net):
    fetch = need(next(SERVERS.glob("python/bin/mcp-server-fetch"), None), "the reference servers")
    program = """import socket, mcp_server_fetch.server as fetch
print(fetch._is_public_address(socket.gethostbyname("a.test")))"""
    flags = ("--allow-host=a.test", f"--allow-read={SERVERS.resolve()}")
    assert user_net.pen([fetch.with_name("python"), "-c", program], *flags).stdout == "True\n"
