"""Requests, responses and the secrets in them, with no socket."""

import base64
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.gate import heads
from goosepen.helpers.gate.config import Secret
from goosepen.helpers.gate.exchange import Exchange
from goosepen.helpers.gate.heads import Head
from goosepen.helpers.gate.masking import Frames, Mask
from goosepen.helpers.gate.refusal import Failure, Malformed, Refusal, TooLarge
from goosepen.helpers.gate.swapping import Swap
from goosepen.policy import hosts

TARGET = hosts.Target("a.test", 443)
SECRET = Secret("KEY", b"stand-in", b"real/value+1", (hosts.parse("a.test", ""),))


def head(*fields, line="GET / HTTP/1.1", host="a.test"):
    return Head("\r\n".join([line, f"Host: {host}", *fields, "", ""]).encode("latin-1"))


def started(request, mask=()):
    exchange = Exchange(request, Mask(mask))
    return exchange, exchange.start(request.path, request.onward(TARGET))


@pytest.mark.parametrize(
    "field",
    [
        *("Host: b.test", "Host : a.test", "A: 1\r\n folded", "A: 1\nB: 2", "A: 1\rB: 2", "A: \0"),
        *("Content-Length: 1\r\nTransfer-Encoding: chunked", "Transfer-Encoding: gzip, chunked"),
        *("Content-Length: 1\r\nContent-Length: 2", "Content-Length: +1", "no colon"),
    ],
)
def test_an_ambiguous_header_is_refused(field):
    with pytest.raises(Malformed):
        head(field)


@pytest.mark.parametrize(
    "target",
    [
        *("http://a.test@b.test/", "http://a.test\\b.test/", "http://a%2etest/", "http://127.1/"),
        *("http:///x", "ftp://a.test/", "a.test:80", "*"),
    ],
)
def test_an_ambiguous_target_is_refused(target):
    with pytest.raises(Malformed):
        head(line=f"GET {target} HTTP/1.1")


def test_other_versions_and_oversized_heads_are_refused():
    for line in ("GET / HTTP/2.0", "GET /", "CONNECT a.test HTTP/1.1"):
        with pytest.raises(Malformed):
            head(line=line)
    with pytest.raises(Malformed):
        head("Transfer-Encoding: chunked", line="POST / HTTP/1.0")
    head(*["A: 1"] * 255)
    with pytest.raises(TooLarge):
        head(*["A: 1"] * 256)
    with pytest.raises(TooLarge):
        heads.request_length(b"GET /" + b"a" * 65536 + b" HTTP/1.1\r\n\r\n")


def test_every_host_that_a_request_names_must_be_the_target():
    head(host="A.test.:443").check_host(TARGET)
    for request in (
        head(host="b.test"),
        head(host="a.test:8443"),
        head(line="GET http://b.test:443/ HTTP/1.1"),
    ):
        with pytest.raises(Refusal, match="another host"):
            request.check_host(TARGET)


@given(st.integers(0, 70), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_request_is_refused_unquoted_or_goes_on_well_formed(at, inserted, removed):
    data = b"GET http://a.test:443/private HTTP/1.1\r\nHost: a.test\r\nA: private\r\n\r\n"
    data = data[:at] + inserted + data[at + removed :]
    try:
        if size := heads.request_length(data):
            request = Head(data[:size])
            request.check_host(TARGET)
            Head(started(request)[1]).check_host(TARGET)
    except Refusal as refusal:
        assert b"private" not in heads.answer(refusal)


def test_only_what_is_meant_for_the_server_goes_on():
    fields = ("Proxy-Authorization: x", "Connection: Upgrade, Host", "Upgrade: h2c", "X-Kept: 1")
    _, sent = started(head(*fields, line="GET http://a.test?q HTTP/1.1"))
    assert sent == b"GET /?q HTTP/1.1\r\nHost: a.test\r\nX-Kept: 1\r\n\r\n"


def test_a_body_is_framed_anew_and_what_follows_it_is_held_back():
    exchange, _ = started(head("Transfer-Encoding: chunked", line="POST / HTTP/1.1"))
    sent = exchange.from_client(b"02;x=y\r\nhi\r\n0\r\nHost: b.test\r\n\r\nGET /next")
    assert (sent, exchange.after_request) == (b"2\r\nhi\r\n0\r\n\r\n", b"GET /next")
    exchange, _ = started(head("Transfer-Encoding: chunked", line="POST / HTTP/1.1"))
    with pytest.raises(Malformed):
        exchange.from_client(b"2\r\nhiXX0\r\n\r\n")


@pytest.mark.parametrize(
    ("response", "reusable"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", True),
        (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi", False),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", False),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi and more", False),
    ],
)
def test_when_a_connection_is_kept(response, reusable):
    exchange, _ = started(head())
    exchange.from_server(response)
    assert (exchange.answered, exchange.verbatim, exchange.reusable) == (True, 0, reusable)


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 101 X\r\n\r\n",
        b"HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\n",
    ],
)
def test_a_bad_or_short_response_is_a_failure(response):
    exchange, _ = started(head())
    with pytest.raises(Failure):
        exchange.from_server(response)
        exchange.from_server(b"")


@given(st.binary(max_size=60))
def test_any_response_passes_or_fails_cleanly(rest):
    exchange, _ = started(head())
    with contextlib.suppress(Failure):
        passed = exchange.from_server(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + rest
        )
        assert passed.startswith(b"HTTP/1.1 200 OK\r\n")


def basic(login):
    return "Basic " + base64.b64encode(login).decode()


def test_a_stand_in_is_swapped_in_any_header_and_inside_basic():
    request = head("X-Key: k=stand-in;", f"Authorization: {basic(b'me:stand-in')}")
    swap = Swap([SECRET], request, TARGET, private=True)
    assert dict(swap.headers)[b"X-Key"] == b"k=real/value+1;"
    assert dict(swap.headers)[b"Authorization"].decode() == basic(b"me:real/value+1")
    assert swap.notices == {("secret", "KEY")}
    for echo in (basic(b"me:real/value+1")[6:], "real\\/value+1", "real%2Fvalue%2B1"):
        assert set(Mask(swap.echoes).whole(echo.encode())) <= set(b"*=")


@pytest.mark.parametrize(
    ("line", "target", "private", "notice"),
    [
        ("GET / HTTP/1.1", hosts.Target("b.test", 443), True, "stray"),
        ("GET / HTTP/1.1", hosts.Target("a.test", 8443), True, "stray"),
        ("GET / HTTP/1.1", TARGET, False, "unswapped"),
        ("TRACE / HTTP/1.1", TARGET, True, "unswapped"),
    ],
)
def test_elsewhere_it_stays_a_stand_in(line, target, private, notice):
    request = head("A: stand-in", f"B: {basic(b'stand-in:')}", line=line)
    swap = Swap([SECRET], request, target, private=private)
    assert swap.headers[:3] == request.onward(target)
    assert swap.notices == {(notice, "KEY")}


VALUES = [b"abcdabcdab", b"abcdefgh"]


@given(st.lists(st.sampled_from([*VALUES, b"abcd", b"ab", b"cdab", b"efgh", b"x"])), st.data())
def test_a_body_of_known_length_is_masked_wherever_it_is_cut(parts, data):
    text, mask, out = b"".join(parts), Mask(VALUES), b""
    expected = mask.whole(text)
    while piece := text[: data.draw(st.integers(1, 12))]:
        out, text = out + mask.stream(piece, more=True), text[len(piece) :]
    assert out + mask.stream(b"") == expected


@given(st.sampled_from([0, 200, 70_000]), st.integers(1, 40))
def test_a_websockets_frame_is_masked_wherever_it_is_cut_and_never_waits_at_its_end(padding, cut):
    size, frames = padding + 10, Frames([b"real-value"])
    length = {0: bytes([size % 256]), 200: b"~" + size.to_bytes(4)[2:]}
    head = b"\x81" + length.get(padding, b"\x7f" + size.to_bytes(8))
    sent = b"\x89\x00" + head + b"x" * padding + b"real-value"
    passed = frames.stream(sent[:-cut]) + frames.stream(sent[-cut:])
    assert passed == sent.replace(b"real-value", b"*" * 10)


def frames_in(data):
    while data:
        start = 2 + {126: 2, 127: 8}.get(data[1], 0)
        end = start + int.from_bytes(data[2:start] or data[1:2])
        assert end <= len(data)
        yield data[0], data[start:end]
        data = data[end:]


@given(
    st.sampled_from([0, 200, 70_000]), st.integers(0, 10), st.integers(0, 10), st.integers(1, 60)
)
def test_a_value_is_masked_across_fragments_and_a_ping_between_them_does_not_wait(
    padding, one, other, cut
):
    value, frames, (one, other) = b"real-value", Frames([b"real-value"]), sorted((one, other))
    start = b"\x01\x7f" + (padding + one).to_bytes(8) + b"x" * padding + value[:one]
    passed = frames.stream(start + b"\x89\x0a" + value)
    assert passed.endswith(b"\x89\x0a" + b"*" * 10)
    rest = bytes([0, other - one]) + value[one:other] + bytes([0x80, 10 - other]) + value[other:]
    passed += b"".join(frames.stream(rest[at : at + cut]) for at in range(0, len(rest), cut))
    flags, parts = zip(*(each for each in frames_in(passed) if each[0] != 0x89), strict=True)
    assert flags == (1, *[0] * (len(flags) - 2), 0x80)
    assert b"".join(parts) == b"x" * padding + b"*" * 10


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    "reads",
    [
        [b"HTTP/1.1 200 OK\r\nContent-Length: 22\r\n\r\nnot found: GUESSING", b"..."],
        [b"HTTP/1.1 200 OK\r\n\r\nnot found: GUESSING", b""],
        [CHUNKED + b"13\r\nnot found: GUESSING\r\n", b"0\r\n\r\n"],
        [CHUNKED + b"13\r\nnot found: GUESSING\r\n0\r\n\r\n"],
        [CHUNKED + b"16\r\nnot found: GUESSING", b"...\r\n0\r\n\r\n"],
    ],
)
def test_a_quoted_guess_is_cut_the_same_way_whether_it_is_right_or_wrong(reads):
    def sizes(guess):
        exchange, _ = started(head(), [b"real-value"])
        passed = [exchange.from_server(read.replace(b"GUESSING", guess)) for read in reads]
        assert exchange.answered
        return [[len(line) for line in piece.split(b"\r\n")] for piece in passed]

    assert sizes(b"real-val") == sizes(b"real-vax") == sizes(b"xxxxxxxx")


@pytest.mark.parametrize(
    "reads",
    [
        [b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nreal-valu", b"e"],
        [CHUNKED + b"a\r\nreal-valu", b"e\r\n0\r\n\r\n"],
        [CHUNKED + b"9\r\nreal-valu\r\n1\r\ne\r\n", b"0\r\n\r\n"],
        [CHUNKED + b"9\r\nreal-valu\r\n", b"1\r\ne\r\n0\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\n\r\nreal-valu", b"e", b""],
    ],
)
def test_a_split_value_is_masked_whole(reads):
    exchange, _ = started(head(), [b"real-value"])
    assert b"".join(map(exchange.from_server, reads)).count(b"*") == 10


@pytest.mark.parametrize("user", [b"", b"a", b"me"])
@pytest.mark.parametrize("after", [b"", b":", b":x"])
def test_the_basic_login_of_an_earlier_request_is_masked(user, after):
    mask = Mask(Swap([SECRET], head(), TARGET, private=True).echoes)
    masked = mask.whole(base64.b64encode(user + b":" + SECRET.value + after))
    assert masked.count(b"*") >= len(SECRET.value) * 4 // 3 - 1
    other = base64.b64encode(user + b":another/value")
    assert mask.whole(other) == other


def test_bytes_beyond_ascii_are_escaped_in_the_target_and_nowhere_else():
    sent = started(head("A: \xe9", line="GET http://a.test/%41?q=\xc3\xa9 HTTP/1.1"))[1]
    assert sent == b"GET /%41?q=%C3%A9 HTTP/1.1\r\nHost: a.test\r\nA: \xe9\r\n\r\n"
    for line in ("G\xe9T / HTTP/1.1", "GET http://\xe9.test/ HTTP/1.1"):
        with pytest.raises(Malformed):
            head(line=line)


def test_a_plain_request_for_an_https_url_goes_on_with_verified_tls(user_net, pen):
    net = user_net
    secure, plain = net.serve("a.test", 443, tls=True), net.serve("a.test")
    impostor = net.serve("b.test", 443, tls=net.authority.context("a.test"))
    inside = pen("--allow-host=a.test", "--allow-host=b.test")

    def request(url, ending=""):
        return f"GET {url} HTTP/1.1\r\nHost: {url.split('/')[2]}\r\n{ending}\r\n".encode()

    last = "Connection: close\r\n"
    urls = ("https://a.test/1", "https://a.test/2", "http://a.test/3")
    answers = inside.ask(b"".join(map(request, urls)) + request("https://a.test/4", last))
    assert answers.count(b"hello from a.test") == 4
    assert [each.path for each in secure.requests] == ["/1", "/2", "/4"]
    assert b"b.test is not trusted" in inside.ask(request("https://b.test/", last))
    assert b" 403 " in inside.ask(request("https://c.test/", last))
    assert b" 400 " in inside.ask(request("https://a.test:80/", last), through="a.test:80")
    assert [each.path for each in plain.requests + impostor.requests] == ["/3"]


def test_an_authority_that_the_pen_could_change_vouches_for_no_https_url(user_net, pen):
    server = user_net.serve("a.test", 443, tls=True)
    copy = user_net.file("authority.pem", user_net.authority.path.read_text())
    user_net.env = {name: text for name, text in user_net.env.items() if "authority" not in text}
    user_net.env["SSL_CERT_FILE"] = str(copy)
    answer = pen("--allow-host=a.test").ask(b"GET https://a.test/ HTTP/1.0\r\n\r\n")
    assert b"is not trusted" in answer and server.requests == []
