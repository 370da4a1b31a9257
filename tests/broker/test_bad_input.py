"""Bad input gets an error or is dropped, in bounded memory, and the next message is served."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen.helpers.broker import canonical, limits, wire
from support.mcp_link import REVISIONS, Link, error_of, line, notice, request, result, tool

BAD_VALUES = {
    "a key twice": b'{"a":1,"a":2}',
    "a key twice, escaped": rb'{"a":1,"\u0061":2}',
    "bad UTF-8": b'"\xff"',
    "overlong UTF-8": b'"\xc0\xaf"',
    "a lone surrogate": rb'"\ud800"',
    "a carriage return": b"[1,\r2]",
    "a raw control": b'"\x00"',
    "deep lists": b"[" * 50_000 + b"]" * 50_000,
    "deep objects": b'{"a":' * 300 + b"1" + b"}" * 300,
    "NaN": b"NaN",
    "infinity": b"1e999",
    "an endless number": b"9" * 5000,
    "a trailing comma": b"[1,]",
}
NOISE = (
    b'Listening...\n\n \r\n\x1b[32m\xff\n50%\r99%\n{"level":"info","id":1}\n[]\n[1]\n7\nnull\n{\n'
)


@pytest.fixture
def link():
    return Link().started("a")


@pytest.mark.parametrize("bad", BAD_VALUES.values(), ids=BAD_VALUES)
def test_whoever_waits_gets_an_error(link, bad):
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","x":%b}}\n'
    replies, sent = link.client(call % bad)
    assert error_of(replies, 1)[0] in (-32700, -32600) and not sent
    link.passes(1, "a")
    for answer in (
        b'{"jsonrpc":"2.0","id":1,"result":{"x":%b}}\n',
        b'{"result":{"x":%b},"jsonrpc":"2.0","id":1}\n',
    ):
        link.client(link.call(1, "a"))
        assert error_of(link.server(answer % bad)[0], 1)[0] == -31001
        link.passes(1, "a")
    assert [each["sender"] for each in link.told("dropped")] == ["client", "server", "server"]


def test_log_noise_harms_no_open_call(link):
    link.client(link.call(1, "a"))
    assert link.server(NOISE) == link.wait() == ([], [])
    assert link.server(result(1)) == ([result(1)], [])


def test_a_log_that_quotes_the_answer_is_not_the_answer(link):
    link.client(link.call(1, "a"))
    assert link.server(b"sending ", result(1), result(1)) == ([result(1)], [])
    assert link.wait() == ([], [])


def test_an_answer_spoiled_by_noise_ends_in_an_error(link):
    link.client(link.call(1, "a"), link.call(2, "a"))
    assert link.server(b"working... ", result(1)) == ([], [])
    assert error_of(link.wait()[0], 1)[0] == -31001
    assert link.server(result(2)) == ([result(2)], [])


def test_a_bom_crlf_and_a_missing_last_newline_are_no_faults(link):
    link.client(link.call(1, "a"), link.call(2, "a"))
    first = b"\xef\xbb\xbf" + line(result(1)).replace(b"\n", b"\r\n")
    assert link.server(first, line(result(2)).strip()) == ([result(1)], [])
    link.core.server_ended()
    assert link.output() == ([result(2)], []) and link.core.finished


def test_members_that_json_rpc_does_not_have_are_left_out(link):
    assert link.client(request(1, "ping") | {"extra": 1}) == ([], [request(1, "ping")])


def traced(action):
    """The bytes still held after it, and the most that were."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("side", "start"), [("client", b'"method":"ping","params"'), ("server", b'"result"')]
)
def test_an_endless_line_is_not_kept(link, monkeypatch, side, start):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1 << 20)
    send = getattr(link, side)
    if side == "server":
        link.client(link.call(1, "a"))
    send(b'{"jsonrpc":"2.0","id":1,%b:{"x":"' % start)
    held, most = traced(lambda: [send(b"x" * 65536) for _ in range(300)])
    assert held < 200_000 and most < 2 << 20
    assert "longer than 1 MiB" in error_of(send(b'"}}\n')[0], 1)[1]
    link.passes(1, "a")


def test_values_are_counted_before_they_are_built(link, monkeypatch):
    monkeypatch.setattr(limits, "VALUES", 1000)
    link.client(link.call(1, "a"), link.call(2, "a"))
    assert "more than 1000 values" in error_of(link.server(result(1, x=[[]] * 2000))[0], 1)[1]
    text = result(2, a="\\", text='[{,"\\' * 2000)
    assert link.server(text) == ([text], [])


def test_values_are_counted_to_the_end_of_a_long_message(monkeypatch):
    monkeypatch.setattr(limits, "VALUES", 1000)
    start = b'["' + b"x" * 100_000 + b'"'
    assert len(canonical.parse(start + b",1" * 900 + b"]")) == 901
    with pytest.raises(canonical.BadJson, match="more than 1000 values"):
        canonical.parse(start + b",1" * 1100 + b"]")


def test_running_out_of_memory_costs_only_that_message(link, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(canonical, "LargeLine", exhausted)
    link.client(link.call(1, "a"))
    assert "too much memory" in error_of(link.server(result(1, x="x" * 300_000))[0], 1)[1]
    link.passes(1, "a")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: b"noise %d\n" % n,
        result,
        lambda n: request(n, "roots/list"),
        lambda n: notice("progress", progressToken=n),
    ],
    ids=["noise", "replies", "requests", "progress"],
)
def test_a_flood_is_not_kept_and_does_not_fill_the_journal(link, make):
    link.events.clear()
    assert link.server(*map(make, range(600)))[0] == []
    more = b"".join(line(make(n)) for n in range(600, 1200))
    held, _ = traced(lambda: link.server(more))
    assert held < 20_000 and len(link.events) < limits.REPORTS + 10
    link.passes(1, "a")


def test_a_result_of_tens_of_megabytes_passes(link):
    answer = result(1, content=[{"type": "text", "text": ("x" * 997 + '"\n') * 30_000 + "é"}])
    data = line(answer)
    link.client(link.call(1, "a"))
    for at in range(0, len(data), 65536):
        link.core.from_server(data[at : at + 65536])
    assert [json.loads(bytes(each)) for each in link.core.to_client] == [answer]


TEXT = st.text(st.sampled_from('a"\\/\0\n\r\x1f\x7f\x80é\u2028😀'), max_size=8)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(JSON, TEXT, st.integers(1, 60))
def test_a_value_keeps_its_meaning_however_it_is_cut(value, text, size):
    link, answer = Link(), result(1, value=value)
    link.client(request(1, "ping"))
    data = line(answer)
    for at in range(0, len(data), size):
        link.core.from_server(data[at : at + size])
    assert link.output() == ([answer], [])
    large = [value, {"text": text * 9000 + "é"}]
    written = bytes(canonical.LargeLine(large, line(large)))
    assert repr(json.loads(written)) == repr(large)
    many = [value] * 3000
    assert repr(json.loads(bytes(canonical.LargeLine(many, line(many))))) == repr(many)


@given(st.lists(st.sampled_from([*'\\xU0"\0\x7f\x80é\u2028😀', "U0001f600"])).map("".join))
def test_a_long_list_has_its_texts_in_the_one_spelling_that_the_masker_knows(text):
    many = [{text: text}] + [None] * 3000
    assert bytes(canonical.LargeLine(many, line(many))) == canonical.line(many)


@pytest.mark.parametrize(
    "odd", [b"1e999", b"-1.5E+0400 ", b"9" * 250 + b"e99", b"9" * 400 + b".0", b'{"a":1,"a":2}']
)
def test_a_long_list_is_checked_as_a_short_one_is(link, odd):
    def answered(last):
        link.client(request(1, "ping"))
        items = b"null," * (canonical.LARGE // 4) + last
        return link.server(b'{"jsonrpc":"2.0","id":1,"result":{"rows":[%b]}}\n' % items)[0]

    assert error_of(answered(odd), 1)[0] == -31001
    assert answered(b"1e300,%d" % 2**70)[0]["result"]["rows"][-2:] == [1e300, 2**70]


def test_a_large_failure_is_explained_as_a_small_one_is(link):
    link.client(link.call(1, "a"))
    content = [{"type": "text", "text": "EACCES"}, {"type": "image", "data": "QUJD" * 100_000}]
    link.explanation = "why"
    [reply], _ = link.server(result(1, content=content))
    assert reply["result"]["content"] == [*content, {"type": "text", "text": "why"}]


def test_both_ways_of_writing_agree_on_every_ascii_character():
    text = "".join(map(chr, range(128))) * 600
    assert bytes(canonical.LargeLine(text, line(text))) == canonical.line(text)


@given(st.text(), st.text())
def test_the_host_can_read_whatever_the_broker_tells_it(name, text):
    data = wire.encode("pin", kind="tool", name=name, digest="0" * 64, text=text + "\x1f\t\n")
    [(kind, fields)] = wire.Reader().feed(data)
    assert kind == "pin" and fields["text"].count("\n") == text.count("\n") + 1


@pytest.mark.parametrize(
    "data",
    [
        b'["allow","1"]\n',
        b'["call","a"]\n',
        b'["call","a","\\u001b"]\n',
        b'["call","a",1]\n',
        b'["withdrawn","-1"]\n',
        b"\xff\n",
        b"x" * (wire.LONGEST_LINE + 1),
    ],
    ids=range(7),
)
def test_the_host_takes_nothing_else(data):
    with pytest.raises(ValueError):
        wire.Reader().feed(data)


@settings(max_examples=60)
@given(st.sampled_from(REVISIONS), st.randoms(use_true_random=True))
def test_no_order_of_events_breaks_the_rules(revision, random):
    link = Link('[tools]\ndeny = ["denied"]\nask = ["asked"]', revision)
    link.greet()
    names, pick = ["free", "asked", "denied"], random.choice
    unanswered, approved, pinned = ["none"], set(), {}
    for step in range(40):
        id, asks = pick(unanswered), link.told("ask")
        listed = [tool(name, pick(["One.", "One.", "Two."])) for name in names]
        side, message = pick(
            [
                *[(link.client, link.call(step, pick(names), {"step": step}))] * 3,
                (link.client, link.request(step, "tools/list")),
                (link.client, notice("cancelled", requestId=id)),
                *[(link.server, result(id, tools=listed, nextCursor=pick([None, None, ""])))] * 3,
                (link.server, notice("tools/list_changed")),
                (link.server, request(id, "roots/list")),
            ]
        )
        data = line([message] if random.random() < 0.1 else message)
        if random.random() < 0.15:
            at = random.randrange(len(data))
            data = data[:at] + pick([b"\r", b"\xff", b"\n", b"\0"]) + data[at:]
        if asks and random.random() < 0.2:
            approved.add((asked := pick(asks))["arguments"])
            shown, sent = link.host("allow", number=asked["number"])
        else:
            shown, sent = side(data)
        for message in _unbatched(sent):
            if message.get("method") == "tools/list":
                unanswered = [*unanswered[-1:], message["id"]]
            elif message.get("method") == "tools/call":
                name, arguments = message["params"]["name"], message["params"]["arguments"]
                assert name == "free" or (name == "asked" and json.dumps(arguments) in approved)
        for message in _unbatched(shown):
            assert message.get("method") != "roots/list"
            assert not str(message.get("id")).startswith("goosepen")
            for each in message.get("result", {}).get("tools", []):
                assert each["name"] != "denied" and pinned.setdefault(each["name"], each) == each
    assert link.client(request("last", "ping")) == ([], [request("last", "ping")])
    assert link.server(result("last")) == ([result("last")], [])


def _unbatched(lines):
    return [each for value in lines for each in (value if isinstance(value, list) else [value])]
