"""The format of messages: what is written is read, and anything else is a ValueError."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base import wire
from goosepen.policy.plans import Entry, Job, Outcome

TEXT = st.text() | st.binary().map(os.fsdecode)
NAMES = TEXT.filter(lambda name: "\0" not in name)
RECORDS = (
    st.builds(Job, TEXT, TEXT, st.lists(TEXT).map(tuple))
    | st.builds(Entry, TEXT, st.none() | st.tuples(*[st.integers()] * 3), copy=st.binary())
    | st.builds(Outcome, st.integers(), out_of_time=st.booleans())
)
PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    PLAIN | st.binary() | st.frozensets(TEXT) | RECORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
MESSAGES = st.tuples(TEXT, st.lists(VALUES, max_size=3), st.integers(0, 12))
TAGS = st.sampled_from(["bytes", "set", Job._kind, "os:system", "goosepen.absent:Kind"]) | PLAIN
TAGGED = st.recursive(
    PLAIN,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.fixed_dictionaries(
            {"\0": TAGS}, optional=dict.fromkeys(["text", "items", "helper"], inner)
        )
    ),
    max_leaves=6,
)


@given(st.lists(MESSAGES, max_size=4), st.integers(1, 200))
def test_messages_arrive_whole_however_the_stream_is_cut(messages, size):
    reader, heard, wanted = wire.Reader(), [], []
    for kind, values, count in messages:
        wanted.append((kind, values, list(range(len(wanted), len(wanted) + count))))
    stream = b"".join(wire.frame(k, *values, descriptors=len(fds)) for k, values, fds in wanted)
    assert stream.isascii() and stream.count(b"\n") == len(messages)
    reader.feed(b"", [fd for _, _, fds in wanted for fd in fds])
    for start in range(0, len(stream), size):
        heard += reader.feed(stream[start : start + size])
    assert heard == wanted


def read_or_refused(data):
    try:
        messages = wire.Reader().feed(data, [3])
    except ValueError:
        return
    assert all(type(kind) is str and fds in ([], [3]) for kind, _, fds in messages)


@given(MESSAGES, st.integers(0), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_message_is_read_or_refused(message, place, added, lost):
    data = wire.frame(message[0], *message[1], descriptors=message[2] % 2)
    place %= len(data)
    read_or_refused(data[:place] + added + data[place + lost :])


@given(TAGGED)
def test_any_tag_is_read_or_refused(value):
    read_or_refused(json.dumps(["kind", value]).encode() + b"\n")


@pytest.mark.parametrize(
    "line",
    [b"", b"[]", b"[1]", b"{}", b"7", b'"a"', b'["a"] ', b'2["a"]', b'-1["a"]', b'["\xc3\xa9"]'],
)
def test_what_no_writer_makes_is_refused(line):
    with pytest.raises(ValueError):
        wire.Reader().feed(line + b"\n", [3])


def test_depth_and_length_are_bounded():
    with pytest.raises(ValueError):
        wire.Reader().feed(b"[" * 1_000_000 + b"\n")
    assert wire.Reader(10).feed(b'["123456"]\n') == [("123456", [], [])]
    with pytest.raises(ValueError, match="too long"):
        wire.Reader(10).feed(b'["1234567"]')


def test_only_a_trusted_text_has_a_module_imported(monkeypatch):
    imported = []
    monkeypatch.setitem(vars(wire), "__import__", imported.append)
    for trusted, module in ((False, "goosepen.a"), (True, "other"), (True, "goosepen.b")):
        with pytest.raises(ValueError):
            wire.loads(json.dumps({"\0": f"{module}:Kind"}), trusted=trusted)
    assert imported == ["goosepen.b"]
