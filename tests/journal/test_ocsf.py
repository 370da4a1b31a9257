"""Records as OCSF events, judged by OCSF's own schema."""

import functools
import json
import random
import re
from pathlib import Path

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from goosepen.helpers.gate import wire
from goosepen.helpers.journal import wording
from goosepen.tools.export import classes
from goosepen.tools.export.events import LONGEST_EVENT, Events
from support.manual import PAGES, ROOT

PLACE = {"host": "a.test", "port": 443}
WHY = {"reason": "why"}
CALL = {"tool": "get", "arguments": '{"a":1}', "pen": "extension x"}
EXIT = {"status": 3, "signal": None, "out_of_time": False}
VERSION_1 = [*map(json.loads, Path(__file__).with_name("version-1.jsonl").read_text().splitlines())]
EXAMPLES = [
    *((record["kind"], record) for record in VERSION_1),
    *((kind, WHY) for kind in ("failure", "pen_failure", "gate_died", classes.ALTERED)),
    *((kind, PLACE | {"name": "KEY"}) for kind in ("secret", "stray", "unswapped", "renewed")),
    *((kind, place | WHY) for kind in ("unreached", "unsigned") for place in (PLACE, {"port": 1})),
    *(("closed", place | {"sent": 1, "received": 2}) for place in (PLACE, {"port": 1})),
    *(("cut", place | {"lost": 1} | WHY) for place in (PLACE, {"port": 1})),
    *(("refusal", {"what": what, "path": "/a/b"} | WHY) for what in ("read", "write", "run")),
    *(("flow", {"what": "a call", "allowed": allowed} | WHY) for allowed in (True, False)),
    *(("answer", {"tool": "get", "reason": why}) for why in ("", "no")),
    ("refusal", {"what": "connect to", "address": "[2001:db8::1]:80"} | WHY),
    ("refusal", {"what": "call", "call": "ptrace"} | WHY),
    ("refusal", {"what": "request", "pen": "agent"} | WHY),
    ("connection", {"host": "2001:db8::1", "port": 1, "proxy": "http://p.test:1"}),
    ("published", {"port": 3000}),
    ("command", {"pen": "shell", "text": "ls"}),
    ("pen_exit", EXIT),
    ("pen_policy", {"command": "a", "paths": "", "network": "closed", "uses": "", "spawn": False}),
    ("call", CALL),
    ("ask", CALL),
    ("grant", {"flag": "--allow-host a.test", "scope": "once"}),
    ("pinned", {"count": 2}),
    ("flag", {"what": "tool get"} | WHY),
    ("bad_message", {"sender": "server"} | WHY),
    ("alarm", {"what": "pin", "extension": "x"} | WHY),
    ("dropped", {"what": "call"} | WHY),
]


@functools.cache
def ocsf():
    return get_ocsf_schema(version=classes.VERSION)


@functools.cache
def judge(class_uid, profiles):
    schemas = OcsfJsonSchemaEmbedded(ocsf())
    name = schemas.lookup_class_name_from_uid(class_uid)
    schema = schemas.get_class_schema(name, list(profiles))
    return ocsf()["classes"][name], jsonschema.Draft202012Validator(schema)


def validate(event):
    """Also what JSON Schema cannot say: each name is the caption of its number."""
    defined, validator = judge(event["class_uid"], tuple(event["metadata"]["profiles"]))
    validator.validate(event)
    assert "@deprecated" not in defined
    for name, attribute in defined["attributes"].items():
        if name in event:
            assert "@deprecated" not in attribute
            if attribute.get("sibling") in event and event[name] != classes.OTHER:
                caption = attribute["enum"][str(event[name])]["caption"]
                assert event[attribute["sibling"]] == caption
    return event


def record_of(kind, fields):
    envelope = {"v": 1, "seq": 7, "time": "2026-01-02T03:04:05.678901Z", "hash": "a" * 64}
    return envelope | fields | {"kind": kind}


def event_of(kind, fields):
    line = Events("0123456789ab", 0).line(record_of(kind, fields))
    assert re.fullmatch(rb"[ -~]{1,%d}\n" % LONGEST_EVENT, line)
    return validate(json.loads(line))


def first_column(page, heading):
    table = PAGES[page].partition(heading)[2].partition("\n\n")[0]
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", table, re.MULTILINE))))


def test_every_kind_has_a_class():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    written = re.findall(r'\.record\(\s*(?:self, )?"(\w+)"|"record", \w+, "(\w+)"', source)
    gates = set(wire._KINDS) - {"ready", "finished", "check"}
    kinds = set(classes.KINDS) - {classes.ALTERED}
    assert {first or second for first, second in written} | gates <= kinds
    assert kinds == set(wording._WORDINGS) == first_column("docs/journal.md", "| kind | fields |")
    assert set(classes.KINDS) == first_column("docs/export.md", "| kind of record |")


def test_every_row_gives_a_valid_event():
    used = [classes.row_of(record_of(*example)) for example in EXAMPLES]
    for kind, rows in classes.KINDS.items():
        assert all(any(row is each for each in used) for row in rows), f"no example of {kind}"
        assert rows[-1].when is None
    for example in EXAMPLES:
        event_of(*example)


@pytest.mark.parametrize(
    "wrong", [{"dst_endpoint": {"port": 1}}, {"extra": 1}, {"activity_id": 8}, {"severity": "High"}]
)
def test_the_schema_notices_a_wrong_event(wrong):
    with pytest.raises((jsonschema.ValidationError, AssertionError)):
        validate(event_of("connection", PLACE) | wrong)


def test_fields_reach_their_places():
    start, _, _, connection, refusal, note, weather, exit, _ = (
        event_of(record["kind"], record) for record in VERSION_1
    )
    assert start["time"] == 1798196004460 and start["type_uid"] == 100701
    assert start["process"]["cmd_line"] == "make deploy 'TOKEN=[secret API_TOKEN]'"
    assert start["metadata"]["uid"] == VERSION_1[0]["hash"]
    assert (exit["exit_code"], exit["process"]["uid"]) == (2, start["process"]["uid"])
    to = {"hostname": "api.example.com", "ip": "192.0.2.7", "port": 443}
    assert connection["dst_endpoint"] == to
    assert connection["traffic"] == {"bytes_out": 812, "bytes_in": 5120}
    assert (refusal["action"], refusal["status_detail"]) == ("Denied", "not a listed host")
    assert refusal["unmapped"] == {"what": "connection", "flag": "--allow-host cdn.example.net"}
    assert note["message"] == "note: café \\x1b[2J" and note["unmapped"]["text"] == "café \x1b[2J"
    assert (weather["class_uid"], weather["unmapped"]) == (0, {"sky": "clear blue", "wind": 3})
    file = event_of("refusal", {"what": "write", "path": "/a/b"})["file"]
    assert (file["name"], file["path"]) == ("b", "/a/b")


def test_a_long_event_keeps_both_ends_and_says_that_it_was_cut():
    whole = event_of("command", {"text": "x" * 4096})
    assert whole["process"]["cmd_line"] == "x" * 4096 and "is_truncated" not in whole["metadata"]
    cut = event_of("command", {"text": "first" + "\U0001f600" * 8000 + "last"})
    assert re.fullmatch(r"first.+\[\d+ characters left out].+last", cut["process"]["cmd_line"])
    assert cut["metadata"]["is_truncated"] and cut["metadata"]["uid"] == "a" * 64
    policy = event_of("policy", VERSION_1[1] | {"hosts": VERSION_1[1]["hosts"] * 2000})
    assert re.fullmatch(r"\[\d+ more]", policy["unmapped"]["hosts"][-1])


def test_any_value_in_any_field_gives_a_valid_event():
    chance, deep = random.Random(1), json.loads("[" * 300 + "]" * 300)
    texts = ["", "\n<13>x\x7f\u2028", "\U0001f600" * 9000, "\ud800", "fe80::1%x", "/", "1.2.3.4"]
    wide = {f"field{number}" * 50: 1 for number in range(200)}
    odd = [
        *texts,
        None,
        True,
        -1,
        70000,
        1 << 70,
        1e999,
        [],
        [1],
        texts,
        {},
        wide,
        deep,
        {"\ud800": 1},
    ]
    for kind, fields in EXAMPLES * 6:
        names = [name for name in fields if name not in ("v", "seq", "time", "hash")]
        changed = {name: chance.choice(odd) for name in names if chance.random() < 0.6}
        kept = {name: value for name, value in fields.items() if chance.random() < 0.8}
        envelope = {
            name: chance.choice(texts) for name in ("time", "hash") if chance.random() < 0.2
        }
        event_of(kind, kept | changed | envelope)
