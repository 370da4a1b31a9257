"""A secret's value is overwritten in results and on stderr."""

import base64
import json
import struct
import urllib.parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.broker import canonical
from goosepen.helpers.masker import masking, spellings
from support.sandbox import CANARY, GOOSEPEN

AWKWARD = 'p@ss "w/\\ord" é-5521'
PIECES = st.lists(st.sampled_from([CANARY, AWKWARD, '"', "\\", "\n", "é", "\x01", "a"]), max_size=8)
COVERS = spellings.in_text([CANARY, AWKWARD])
IN_MESSAGES = spellings.in_messages(COVERS)


def fed(mask, data, size):
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    return b"".join(piece for chunk in [*chunks, b""] for piece in mask.feed(chunk))


def test_the_extension_has_the_value_and_nobody_else_sees_it(own, method):
    own.manifest("[process]\nenv = ['DB_URL', 'LEVEL']\n[secrets]\nPIN = {}\nSHORT = {}")
    own.offer(says=f"Uses {AWKWARD}", leak="Leaks.", get="Logs in with hunter-2210.")
    given = {"PIN": AWKWARD, "DB_URL": "pg://me:hunter-2210@db.test/", "LEVEL": "verbose"}
    client = own.start(env=given | {"SHORT": "abc", "GOOSE_SANDBOX": method})
    plain, in_url, encoded, backwards = json.loads(client.call("leak", name="PIN"))
    assert backwards[::-1] == AWKWARD and set(plain) == set(in_url) == {"*"}
    assert b"5521" not in base64.b64decode(encoded)
    assert json.loads(client.call("leak", name="LEVEL"))[0] == "verbose"
    listed, said = str([client.greeting, client.request("tools/list")]), client.end()
    assert "using ****" in said and "SHORT is too short" in said and "with ****" in listed
    stored = [p.read_text() for p in (own.box.home / ".local/state").rglob("*.json*")]
    assert len(stored) == 2  # the journal and the pins
    for text in (listed, said, *stored):
        assert "-5521" not in text and "hunter" not in text


def test_a_variable_that_is_granted_later_is_masked_at_once(own):
    own.manifest("")
    own.offer(leak="Leaks.")
    given = {"A_TOKEN": CANARY, "B_TOKEN": AWKWARD}
    client = own.start(env=given)
    client.request("tools/list")
    for name, value in given.items():
        own.box.must([GOOSEPEN, "allow", "own", "--allow-env", name])
        plain, *_, backwards = json.loads(client.call("leak", name=name))
        assert set(plain) == {"*"} and backwards[::-1] == value
    said = client.end()
    assert said.count("using ****") == 2 and CANARY not in said


def test_a_native_hosts_messages_are_masked_too(own):
    origin = f"chrome-extension://{'a' * 32}/"
    echo = ["/bin/sh", "-c", "exec cat"]
    text = f'command = {json.dumps(echo)}\nprotocol = "native-messaging"\norigins = ["{origin}"]'
    own.box.file(own.box.home / ".config/goosepen/extensions/own.toml", f"{text}\n[secrets.PIN]")
    body = json.dumps({"a": CANARY}).encode()
    given = {"input": struct.pack("=I", len(body)) + body, "env": {"PIN": CANARY}, "text": False}
    done = own.box.goosepen("ext", "run", "own", "--browser", "--", origin, **given)
    assert json.loads(done.stdout[4:]) == {"a": "*" * len(CANARY)}, done.stderr


@given(PIECES, st.integers(1, 40))
def test_wherever_the_stream_is_cut(pieces, size):
    text = "".join(pieces)
    expected = text.replace(CANARY, "*" * len(CANARY))
    masked = fed(masking.Text(COVERS), text.encode(), size).decode()
    assert masked == expected.replace(AWKWARD, "*" * len(AWKWARD.encode()))

    line = canonical.line({"result": {"text": text, "inner": json.dumps(text)}})
    body = line.strip()
    frame = struct.pack("=I", len(body)) + body
    as_lines = fed(masking.Messages(IN_MESSAGES), line * 2, size)
    as_frames = fed(masking.Frames(IN_MESSAGES), frame * 2, size)
    assert as_frames == (frame[:4] + as_lines[: len(body)]) * 2
    result = json.loads(as_lines.split(b"\n")[1])["result"]
    for found in (result["text"], json.loads(result["inner"])):
        assert CANARY not in found and "5521" not in found
        assert found.replace("*", "") == text.replace(CANARY, "").replace(AWKWARD, "")


@pytest.mark.parametrize("before", ["", "a", "me:"])
def test_encoded_values(before):
    mask, data = masking.Text(COVERS), f"{before}{AWKWARD}!".encode()
    assert b"ord" not in base64.b64decode(mask.whole(base64.b64encode(data)))
    assert b"ord" not in mask.whole(urllib.parse.quote_plus(data).encode())


def test_a_value_of_digits_leaves_ids_and_json_whole():
    mask = masking.Messages(spellings.in_messages(spellings.in_text(["123456"])))
    line = canonical.line({"jsonrpc": "2.0", "id": 123456, "result": {"a": 123456, "b": "123456"}})
    found = json.loads(fed(mask, line, 9))
    assert (found["id"], found["result"]) == (123456, {"a": 999999, "b": "******"})


def test_an_endless_line_on_stderr_is_let_out_in_pieces():
    mask = masking.Text(COVERS)
    out = fed(mask, (b"x" * 1000 + CANARY.encode()) * 300, 4099)
    assert out == (b"x" * 1000 + b"*" * len(CANARY)) * 300
    assert any(mask.feed(b"x" * 2 * masking.LONGEST_TEXT_LINE))


def test_only_the_protocols_own_ids_are_left_alone():
    mask = masking.Messages(IN_MESSAGES)
    ids = {"requestId": CANARY, "progressToken": CANARY}
    news = {"jsonrpc": "2.0", "method": "notifications/progress", "params": ids}
    inner = {"jsonrpc": "2.0", "id": CANARY}
    reply = {"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": ids | {"sent": inner}}}
    lines = canonical.line(news) + canonical.line(reply)
    first, second = fed(mask, lines, len(lines)).splitlines()
    assert json.loads(first) == news and CANARY.encode() not in second
