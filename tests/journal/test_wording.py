"""The records of the gate and of sibling pens, in words."""

import pytest

from goosepen.helpers.journal.wording import describe

PLACE = {"host": "a.test", "port": 443}
POLICY = {"command": "srv", "paths": "read /a", "network": "closed", "uses": "", "spawn": False}


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("connection", PLACE | {"proxy": "http://p.test:1"}, "a.test:443, through http://p.test:1"),
        ("closed", PLACE | {"sent": 1, "reason": "why"}, "a.test:443, sent 1 B: why"),
        ("closed", {"port": 3000, "sent": 0}, "published port 3000, sent 0 B"),
        ("published", {"port": 3000}, "a connection to port 3000 of the pen"),
        ("unreached", {"port": 3000, "reason": "why"}, "published port 3000: why"),
        ("unswapped", PLACE | {"name": "KEY"}, "a.test:443 got only the stand-in for KEY"),
        ("refusal", {"pen": "agent", "what": "request", "reason": "why"}, "[agent] request: why"),
        ("pen_policy", POLICY, "srv|network closed, no other processes|paths: read /a"),
        ("pen_exit", {"pen": "shell", "status": 3, "signal": None}, "[shell] status 3"),
        ("pen_failure", {"pen": "extension x", "reason": "why"}, "[extension x] why"),
        ("call", {"tool": "get", "arguments": '{"a":1}'}, 'get {"a":1}'),
        ("answer", {"tool": "get", "reason": ""}, "get was allowed"),
        ("answer", {"tool": "get", "reason": "why"}, "get was denied: why"),
        ("alarm", {"what": "pin", "extension": "x", "reason": "why"}, "x (pin): why"),
        ("bad_message", {"sender": "server", "reason": "why"}, "from the server: why"),
        ("unknown", {"pen": "shell", "a": 1}, "[shell] a=1"),
    ],
)
def test_each_kind_is_worded(kind, fields, expected):
    assert "|".join(describe({"kind": kind, **fields})) == expected
