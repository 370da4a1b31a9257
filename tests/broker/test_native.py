import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.broker import native, wire
from goosepen.helpers.broker.settings import Settings
from goosepen.policy.tool_rules import ArgumentRule

ORIGIN = "chrome-extension://abc/"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('aé\U0001f600"\n', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


def core(caller=ORIGIN, **more):
    return native.Native(Settings("host", origins=(ORIGIN, "a@example.org"), caller=caller, **more))


def frame(value):
    body = value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()
    return struct.pack("=I", len(body)) + body


def values(frames):
    assert all(each == frame(each[4:]) for each in frames)
    return [json.loads(each[4:]) for each in frames]


def events(broker):
    return wire.Reader().feed(b"".join(broker.to_journal))


@given(st.lists(VALUES, max_size=4), st.integers(1, 9))
def test_messages_pass_both_ways_however_they_are_cut(messages, size):
    broker, data = core(), b"".join(map(frame, messages))
    for start in range(0, len(data), size):
        broker.from_client(data[start : start + size])
        broker.from_server(data[start : start + size])
    assert values(broker.to_server) == values(broker.to_client) == messages
    assert all(each[4:].isascii() for each in broker.to_server) and not broker.to_journal


@given(st.lists(st.binary(max_size=12), max_size=4))
def test_the_next_good_message_is_served_after_any_frames(bodies):
    broker, data = core(), b"".join(map(frame, [*bodies, {"good": 1}]))
    broker.from_client(data)
    assert values(broker.to_server)[-1] == {"good": 1}
    assert len(broker.to_server) + len(broker.to_client) == len(bodies) + 1


@pytest.mark.parametrize(
    "body", [b'{"a":1,"a":2}', b'"\xff"', b"NaN", b"1e999", b"", b"{} {}", b"[" * 999, b'"\\ud800"']
)
def test_what_is_not_strict_json_passes_neither_way(body):
    broker = core()
    broker.from_client(frame(body) + frame(1))
    broker.from_server(frame(body) + frame(2))
    refusal, reply = values(broker.to_client)
    assert (values(broker.to_server), reply) == ([1], 2) and "goosepen refused" in refusal["error"]
    assert [fields["sender"] for _, fields in events(broker)] == ["client", "server"]


@pytest.mark.parametrize("caller", ["", "chrome-extension://abd/", "A@example.org"])
def test_a_caller_that_is_not_named_gets_nothing_through(caller):
    broker = core(caller)
    broker.from_client(frame(1))
    broker.from_server(frame(2))
    (refusal,), ((kind, _),) = values(broker.to_client), events(broker)
    assert broker.finished and not broker.to_server
    assert kind == "refusal" and "origins" in refusal["error"]


def test_url_schemes_are_the_manifests_to_grant():
    local, web, other = {"a": [{"url": "FILE:///x"}]}, {"url": "https://a.example/"}, "ftp://a/b"
    for rules, passing in [((), [web, other]), ((ArgumentRule(schemes=("file",)),), [local])]:
        broker = core("a@example.org", arguments=rules)
        broker.from_client(frame(local) + frame(web) + frame(other))
        assert values(broker.to_server) == passing
        assert [kind for kind, _ in events(broker)] == ["refusal"] * (3 - len(passing))


def test_each_direction_has_its_limit():
    broker, chunk = core(), bytes(1 << 20)
    broker.from_client(struct.pack("=I", 65 << 20))
    assert "64 MiB" in values(broker.to_client)[0]["error"]
    for _ in range(65):
        broker.from_client(chunk)
        assert not broker._from_browser._held
    broker.from_client(frame("a" * (2 << 20)))
    assert values(broker.to_server) == ["a" * (2 << 20)]

    broker, largest = core(), "é" * ((1 << 19) - 1)
    broker.from_server(frame(largest) + frame(largest + "a") + frame(1))
    assert broker.to_client == [frame(largest)] and broker.finished
    assert "1 MiB" in events(broker)[0][1]["reason"]


def test_a_flood_of_bad_frames_does_not_flood_the_journal():
    broker = core()
    broker.from_server(frame(b"") * 5000)
    assert len(events(broker)) == 106
