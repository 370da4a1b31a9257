"""TLS ClientHello, SOCKS5, a tunnel's first bytes, and the gate's line to the host."""

import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.wire import frame
from goosepen.helpers.gate import hello, opening, socks, wire
from goosepen.helpers.gate.refusal import Malformed, Refusal, TooLarge
from goosepen.policy.hosts import Target


def real_hello(name):
    """OpenSSL's own, less the record's header."""
    out, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()[5:]


def vector(data, width=2):
    return len(data).to_bytes(width) + data


def records(message, size):
    pieces = (message[at : at + size] for at in range(0, len(message), size))
    return b"".join(b"\x16\x03\x01" + vector(piece) for piece in pieces)


def hello_with(*name_lists):
    lists = (b"".join(b"\0" + vector(name) for name in names) for names in name_lists)
    extensions = b"".join(b"\0\0" + vector(vector(names)) for names in lists)
    return bytes(35) + vector(b"\x13\x01") + b"\x01\0" + vector(extensions)


HELLO = real_hello("A.test")


@given(st.integers(1, 600), st.data())
def test_a_hello_is_read_however_it_is_split(size, data):
    whole = records(HELLO, size)
    assert hello.assemble(whole[: data.draw(st.integers(0, len(whole) - 1))]) is None
    assert hello.server_name(hello.assemble(whole + b"\x14\x03\x03")) == "a.test"


@given(st.integers(0, len(HELLO) + 4), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_hello_is_read_or_refused(at, inserted, removed):
    whole = records(HELLO, 1000)
    with contextlib.suppress(Refusal):
        if body := hello.assemble(whole[:at] + inserted + whole[at + removed :]):
            hello.check(body, Target("a.test", 443))
            assert b"a.test" in body.lower()


def test_the_name_must_be_the_targets():
    hello.check(hello_with([b"A.test."]), Target("a.test", 443))
    hello.check(real_hello(None)[4:], Target("11.0.0.2", 443))
    for body, host, why in [
        (hello_with([b"b.test"]), "a.test", "b.test, another host"),
        (hello_with([b"b.test"]), "11.0.0.2", "another host"),
        (real_hello(None)[4:], "a.test", "names no host"),
        (hello_with([b"a.test", b"b.test"]), "a.test", "malformed"),
        (hello_with([b"a.test"], [b"b.test"]), "a.test", "malformed"),
        (hello_with([b"a.test\0b.test"]), "a.test", "not a host name"),
    ]:
        with pytest.raises(Refusal, match=why):
            hello.check(body, Target(host, 443))


def test_a_hello_is_bounded_and_alone_in_its_records():
    with pytest.raises(TooLarge):
        hello.assemble(records(b"\x01\xff\xff\xff" + bytes(40_000), 1000))
    for data in (
        records(HELLO + HELLO, 5000),
        b"\x16\x03\x01\0\0",
        records(b"\x02" + HELLO[1:], 99),
    ):
        with pytest.raises(Malformed):
            hello.assemble(data)


@given(st.sampled_from(["a.test", "11.0.0.2", "2a00::1"]), st.integers(1, 65535))
def test_a_socks_request_reads_back(host, port):
    request = socks.request(Target(host, port))
    assert all(socks.message_length(request[:size]) is None for size in range(len(request)))
    assert socks.message_length(request + b"more") == len(request)
    assert socks.target_of(request) == Target(host, port)


@given(st.sampled_from([b"\5\1\0\1", b"\5\1\0\3", b"\5\1\0\3\4", b"\5\1\0\4", b""]), st.binary())
def test_any_socks_request_is_read_or_refused(start, rest):
    with contextlib.suppress(Malformed):
        if size := socks.message_length(start + rest):
            assert str(socks.target_of((start + rest)[:size])).isprintable()


@pytest.mark.parametrize(
    "request_",
    [b"\5\2\0\1\1\2\3\4\0P", b"\5\3\0\1\1\2\3\4\0P", b"\5\1\0\3\3a\0b\0P", b"\5\1\0\3\1a\0\0"],
)
def test_socks_bind_udp_and_bad_targets_are_refused(request_):
    with pytest.raises(Malformed):
        socks.target_of(request_)


@pytest.mark.parametrize(
    ("data", "on_web_port", "elsewhere"),
    [
        (b"\x16", None, None),
        (b"\x16\x03", "tls", "tls"),
        (b"GET /", "http", None),
        (b"PROPFIND / HTTP/1.1\r\n", "http", "http"),
        (b"\r\nget / http/1.1\n", "http", "http"),
        (b"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n\0\0", "opaque", "opaque"),
        (b"SSH-2.0-x / HTTP/1.1\r\n", "http", "http"),
        (b"SSH-2", None, "opaque"),
        (b"GET key\r\n", "http", "opaque"),
        (b"PRI * HTTP/2.0\r\n", "http", "opaque"),
        (b"\0\0\0\x08\x04\xd2\x16\x2f", "http", "opaque"),
        (b"GET " + b"a" * 70_000, "http", "http"),
        (b"SSH-" + b"a" * 70_000, "http", "opaque"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_tunnel_is_taken_to_carry(data, on_web_port, elsewhere):
    assert (opening.protocol(data, 443), opening.protocol(data, 5432)) == (on_web_port, elsewhere)


@given(st.text(max_size=2000), st.integers(0, 65535), st.integers(0, 99))
def test_no_text_breaks_out_of_its_field(reason, port, cut):
    line, reader = wire.encode("refusal", port=port, reason=reason), wire.Reader()
    ((kind, fields),) = reader.feed(line[:cut]) + reader.feed(line[cut:])
    assert (kind, fields["port"]) == ("refusal", port)
    assert fields.keys() <= {"port", "reason"} and fields.get("reason", "").isprintable()


@pytest.mark.parametrize(
    "data",
    [
        *(frame("exit", {}), frame("refusal", {}, {}), frame("refusal", {"path": "/"})),
        *(frame("refusal", {"port": port}) for port in (-1, "1", True)),
        *(frame("refusal", {"reason": text}) for text in ("\x1b[2J", "\xff", "a" * 2000, 1)),
        b"r" * 70_000,
    ],
    ids=lambda data: str(data[:24]),
)
def test_the_host_takes_nothing_else_from_the_gate(data):
    with pytest.raises(ValueError):
        wire.Reader().feed(data)
