"""Allow, deny and ask."""

import json

import pytest

from goosepen.helpers.broker import limits
from support.mcp_link import REVISIONS, STATELESS, Link, error_of, notice, request, result, tool

RULES = '[tools]\nallow = ["get_*"]\ndeny = ["get_secret"]\nask = ["create_*"]'
TOOLS = ("get_time", "get_secret", "create_file", "remove")
SPELLINGS = [
    *("get_SECRET", "get_secret ", "get_secret\n", "get_secret\0x", "get_sec\u200bret"),
    *("get_\uff53ecret", "get_s\u0435cret", "get_\u017fecret"),
]


@pytest.fixture
def link():
    return Link(RULES).started(*TOOLS)


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_denied_tool_is_neither_listed_nor_callable(revision):
    link = Link(RULES, revision)
    assert link.list(*TOOLS) == ["get_time", "create_file"]
    for name, rule in (("get_secret", "tools.deny"), ("remove", "tools.allow")):
        replies, sent = link.client(link.call(1, name))
        code, text = error_of(replies, 1)
        assert code == -32602 and rule in text and "m.toml" in text and not sent
        assert link.told("refusal")[-1]["what"] == f"the tool {name}"
    link.passes(1, "get_time", zone="Zürich")
    assert link.told("call") == [{"tool": "get_time", "arguments": '{"zone": "Zürich"}'}]


@pytest.mark.parametrize(
    ("rules", "offered"),
    [("", ["a", "b"]), ("allow = []", []), ('allow = ["A"]', []), ('ask = "a"\ndeny = "a"', ["b"])],
)
def test_what_is_offered(rules, offered):
    assert Link(f"[tools]\n{rules}").list("a", "b") == offered


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_spelling_of_a_denied_name_is_offered_or_called(name):
    assert Link().list(name) == [name]
    link = Link(RULES)
    assert link.list(name) == []
    replies, sent = link.client(link.call(1, name))
    assert "tools.deny" in error_of(replies, 1)[1] and not sent


def test_a_name_that_the_server_does_not_list_is_never_called(link):
    """The server may know it as another name of a denied tool."""
    _, [listing] = link.client(link.call(1, "get_/../get_secret"))
    replies, sent = link.server(result(listing["id"], tools=list(map(tool, TOOLS))))
    assert "lists no tool" in error_of(replies, 1)[1] and not sent


@pytest.mark.parametrize(
    "rest",
    [
        r'"id":1,"method":"tools\/call","params":{"name":"get_\u0073ecret"}',
        '"id":1,"method":"tools/call","params":{"name":"get_time","name":"get_secret"}',
        r'"id":1,"method":"tools/call","params":{"name":"get_time","n\u0061me":"get_secret"}',
        '"id":1,"method":"tools/call","params":{"name":"get_time","Name":"get_secret"}',
        '"id":1,"method":"tools/call","params":{"name":"get_time"},"Params":{"name":"get_secret"}',
        '"id":1,"method":"tools/call","params":{"name":["get_secret"]}',
        '"id":1,"method":"tools/call","params":["get_secret",{}]',
        '"id":1,"method":"tools/call","params":{"name":"get_time","arguments":"{}"}',
        '"id":1,"method":"Tools/Call","params":{"name":"get_secret"}',
        '"id":1,"method":"tools/call ","params":{"name":"get_secret"}',
        '"id":1,"method":"get_secret"',
        '"id":1,"method":"ping","Method":"tools/call","params":{"name":"get_secret"}',
        '"method":"tools/call","params":{"name":"get_secret"}',
        '"id":null,"method":"tools/call","params":{"name":"get_secret"}',
        '"id":1,"method":"ping","params":{"x":\r{"jsonrpc":"2.0","id":2,"method":"tools/call",'
        '"params":{"name":"get_secret"}}\r}',
    ],
)
def test_no_spelling_of_the_call_reaches_the_server(link, rest):
    [reply], sent = link.client(b'{"jsonrpc":"2.0",%b}\n' % rest.encode())
    assert "error" in reply and not sent
    link.passes(1, "get_time")


@pytest.mark.parametrize(
    "members",
    [
        {"tools": [], "Tools": [tool("get_secret")]},
        {"tools": [tool("get_time", Name="get_secret")]},
        {"tools": {"0": tool("get_secret")}},
        {"tools": [], "resultType": "task", "taskId": "get_secret"},
        {"tools": [], "task": {"taskId": "get_secret"}},
        {"tools": [], "Task": {"taskId": "get_secret"}},
    ],
)
def test_no_spelling_of_the_listing_reaches_the_client(members):
    link = Link(RULES)
    link.client(request(1, "tools/list"))
    [reply], _ = link.server(result(1, **members))
    assert reply["id"] == 1 and "get_secret" not in json.dumps(reply)


def test_a_long_argument_does_not_push_the_others_out_of_the_journal(link):
    link.passes(1, "get_time", content="x" * 50_000, more={"text": "y" * 9000}, path="/a")
    assert link.told("call")[0]["arguments"].startswith('{"path": "/a", "more": {"text": "yy')


def test_only_the_host_lets_an_asked_call_through(link):
    call = link.call(1, "create_file", {"name": "a\x1b[2J\u202e"})
    assert link.client(call) == ([], []) and link.core.holding
    [asked] = link.told("ask")
    assert asked["arguments"] == r'{"name": "a\u001b[2J\u202e"}'
    for forged in (result(1), result(asked["number"]), f"allow\t{asked['number']}\n".encode()):
        assert link.server(forged) == ([], []) and not link.client(forged)[1]
    link.passes(2, "get_time")
    assert link.host("allow", number=asked["number"]) == ([], [call])
    assert link.host("allow", number=asked["number"]) == ([], []) and not link.core.holding
    assert link.client(link.call(3, "create_file", call["params"]["arguments"])) == ([], [])


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_no_is_the_tools_failure(revision):
    link = Link(RULES, revision).started(*TOOLS)
    link.client(link.call(1, "create_file"))
    [reply], sent = link.host("deny", number=link.told("ask")[0]["number"], reason="nobody came")
    failure = reply["result"]
    assert failure["isError"] and "nobody came" in failure["content"][0]["text"] and not sent
    assert failure.get("resultType") == ("complete" if revision == STATELESS else None)
    assert link.told("refusal") and not link.told("call")


def test_a_cancelled_call_withdraws_its_question(link):
    assert link.client(link.call(1, "create_file"), notice("cancelled", requestId=1)) == ([], [])
    [withdrawn] = link.told("withdrawn")
    assert link.host("allow", **withdrawn) == ([], [])


def test_a_yes_does_not_hold_for_a_tool_that_has_changed_meanwhile(link):
    link.client(link.call(1, "create_file"))
    link.list(tool("create_file", "Does something else."))
    replies, sent = link.host("allow", number=link.told("ask")[0]["number"])
    assert "ext approve" in error_of(replies, 1)[1] and not sent


def test_a_yes_covers_the_same_call_with_the_input_that_the_server_wanted():
    link = Link(RULES, STATELESS).started(*TOOLS)
    link.client(link.call(1, "create_file", {"n": 1}))
    link.host("allow", number=link.told("ask")[0]["number"])
    link.server(result(1, resultType="input_required", requestState="s"))
    other, same, twice = (
        link.call(id, "create_file", {"n": n}, requestState="s")
        for id, n in ((2, 9), (3, 1), (4, 1))
    )
    assert link.client(other, same, twice) == ([], [same])
    assert len(link.told("ask")) == 3


def test_the_person_is_not_asked_about_what_cannot_be_shown_or_is_refused_anyway(link):
    for arguments, words in (({"a": "x" * 9000}, "too long"), ({"url": "file:///a"}, "file: URL")):
        [reply], sent = link.client(link.call(1, "create_file", arguments))
        assert words in reply["result"]["content"][0]["text"] and not sent
    assert not link.told("ask")


def test_questions_are_bounded(link):
    [reply], sent = link.client(*(link.call(id, "create_file") for id in range(limits.ASKS + 1)))
    assert reply["result"]["isError"] and not sent and len(link.told("ask")) == limits.ASKS


@pytest.mark.parametrize("method", ["Tools/Call", "tools/invoke", "Prompts/Get"])
def test_with_no_rules_no_other_method_gets_round_the_pins(method):
    replies, sent = Link().client(request(1, method, name="a"))
    assert error_of(replies, 1)[0] == -32601 and not sent


def test_a_yes_is_kept_only_for_an_answer_and_not_for_ever(monkeypatch):
    monkeypatch.setattr(limits, "ASKS", 2)
    link = Link(RULES, STATELESS).started(*TOOLS)
    for n in range(3):
        link.client(link.call(1, "create_file", {"n": n}))
        link.host("allow", number=link.told("ask")[-1]["number"])
        link.server(result(1, resultType="input_required"))
    given = {"inputResponses": {"a": {}}}
    oldest, latest = (link.call(n, "create_file", {"n": n}, **given) for n in (0, 2))
    assert link.client(link.call(1, "create_file", {"n": 1}), oldest, latest) == ([], [latest])
