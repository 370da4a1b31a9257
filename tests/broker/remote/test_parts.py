"""The relay's parts that do no I/O."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.broker.remote import bounds, mirror
from goosepen.helpers.broker.remote.events import Events
from goosepen.helpers.broker.remote.exchange import messages_in

PIECES = [
    b"data:",
    b"data: 1",
    b"id: 7",
    b"event: x",
    b":",
    b"retry:5",
    b"\r",
    b"\n",
    b"\xff",
    b" ",
]


def read(*chunks):
    events = Events()
    found = [data for chunk in chunks if chunk for data in events.feed(chunk)]
    return found, events.last_id, events.retry


def test_events_are_read_as_the_standard_says():
    stream = b"\xef\xbb\xbfdata: a\r\ndata:b\r\n\r\n: alive\n\nid: 1\nretry: 250\ndata:\n\n"
    stream += b"event: other\ndata: c\n\nevent: message\rdata: d\r\rid: 2\ndata: unfinished\n"
    assert read(stream) == ([b"a\nb", b"d"], b"1", 0.25)


@given(st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join))
def test_how_a_stream_is_cut_changes_nothing(stream):
    assert read(stream) == read(*(bytes([byte]) for byte in stream))


@given(
    st.binary(max_size=30) | st.sampled_from([b'{\r\n"a":\r1}', b'[{"a":"\\n"},2]', b"[" * 9999])
)
def test_a_message_is_one_line_or_nothing(data):
    for message, line in messages_in(data):
        assert isinstance(message, dict) and line.splitlines() == [line]


@given(st.text() | st.sampled_from(["=?base64?x?=", " a", "a\r\nB: c", "a\n"]))
def test_a_mirrored_value_is_a_safe_header_that_decodes_to_itself(text):
    value = mirror.encoded(text)
    assert value.isascii() and value.isprintable() and value == value.strip()
    wrapped = value.startswith("=?base64?") and value.endswith("?=")
    assert (base64.b64decode(value[9:-2]).decode() if wrapped else value) == text


def marked(header="A", kind="string"):
    return {"type": kind, "x-mcp-header": header}


@pytest.mark.parametrize(
    ("properties", "kept"),
    [
        ({"a": {"properties": {"b": marked()}}, "x-mcp-header": {"default": marked("")}}, True),
        ({"a": marked("A"), "b": marked("a")}, False),
        ({"a": marked("A\r\nB")}, False),
        ({"a": marked(kind="number")}, False),
        ({"a": {"items": marked()}}, False),
        ({"a": {"anyOf": [{"properties": {"b": marked()}}]}}, False),
    ],
)
def test_a_tool_with_an_invalid_mark_is_left_out(properties, kept):
    known = mirror.Mirror()
    answer = {"result": {"tools": [{"name": "t", "inputSchema": {"properties": properties}}]}}
    assert (not known.learn(answer), bool(answer["result"]["tools"])) == (kept, kept)
    call = {"method": "tools/call", "params": {"name": "t", "arguments": {"a": {"b": True}}}}
    assert known.headers(call, "v").get("Mcp-Param-A") == ("true" if kept else None)


def test_streams_share_one_bound():
    room = bounds.Room()
    with room.share() as first, room.share() as second, room.share() as third:
        first(bounds.MESSAGE_BYTES)
        second(bounds.MESSAGE_BYTES)
        with pytest.raises(bounds.Failure, match="at once"):
            third(1)
        first(0)
        third(1)
