"""Ordinary traffic gets through unchanged, and only what was asked for comes back."""

import pytest

from goosepen.helpers.broker import limits
from support.mcp_link import (
    META,
    REVISIONS,
    STATELESS,
    Link,
    error_of,
    notice,
    request,
    result,
    tool,
)

NOTHING = ([], [])


@pytest.fixture(params=REVISIONS)
def link(request):
    return Link(revision=request.param).started("echo")


def test_every_method_and_its_answer_pass_unchanged(link):
    for method, params in {
        "ping": {},
        "logging/setLevel": {"level": "debug"},
        "completion/complete": {"argument": {"name": "a", "value": "b"}},
        "prompts/list": {"cursor": ""},
        "prompts/get": {"name": "greet", "arguments": {"who": "Zoë 😀"}},
        "resources/list": {},
        "resources/templates/list": {},
        "resources/read": {"uri": "file:///notes.txt"},
        "resources/subscribe": {"uri": "demo://a"},
        "resources/unsubscribe": {"uri": "demo://a"},
        "tasks/get": {"taskId": "t"},
        "tools/call": {"name": "echo", "arguments": {"n": 2**70, "x": 0.1, "none": None}},
        "vendor/status": {},
    }.items():
        asked, answer = link.request(7, method, **params), result(7, text="a\r\nb\u2028")
        assert link.client(asked) == ([], [asked])
        assert link.server(answer) == ([answer], [])
    assert not link.told("refusal") and not link.told("dropped")


def test_errors_and_notifications_pass_unchanged(link):
    link.client(link.call(1, "echo"))
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -1, "message": "no", "data": [1]}}
    log = notice("message", level="info", data="hello")
    assert link.server(log, error) == ([log, error], [])
    assert link.client(notice("initialized")) == ([], [notice("initialized")])


def test_concurrent_calls_are_answered_in_any_order(link):
    calls = [link.call(id, "echo") for id in (0, 1, "1", "", -5)]
    assert link.client(*calls) == ([], calls)
    answers = [result(call["id"], of=repr(call["id"])) for call in reversed(calls)]
    assert link.server(*answers) == (answers, [])


def test_a_reply_that_nobody_waits_for_is_dropped(link):
    assert link.server(result(1, early=True)) == NOTHING
    link.client(link.call(1, "echo"))
    assert link.client(result(1)) == NOTHING  # each side has ids of its own
    assert link.server(result(2), result(1), result(1, second=True)) == ([result(1)], [])
    assert [each["sender"] for each in link.told("dropped")] == [
        "server",
        "client",
        "server",
        "server",
    ]


def test_an_id_that_comes_back_as_a_string_is_still_that_request():
    """Clients take "1" for 1, so this could otherwise be a listing that nobody checked."""
    link = Link('[tools]\ndeny = ["a"]')
    link.client(request(1, "tools/list"))
    assert link.server(result("1", tools=[tool("a")])) == ([result(1, tools=[])], [])


@pytest.mark.parametrize("id", [True, 1.0, 1.5, None, [1], 2**53, "x" * 257])
def test_an_id_that_peers_read_differently_is_refused(id):
    link = Link().started("echo")
    [reply], sent = link.client(link.call(id, "echo"))
    assert reply["error"]["code"] == -32600 and not sent
    link.client(link.call(1, "echo"))
    assert not any("result" in reply for reply in link.server(result(id))[0])


def test_an_id_in_use_is_refused_without_answering_the_first(link):
    link.client(link.call(1, "echo"))
    replies, sent = link.client(link.request(1, "tools/list"))
    assert error_of(replies, None)[0] == -32600 and not sent
    assert link.server(result(1)) == ([result(1)], [])


def test_progress_passes_only_while_its_request_is_open(link):
    mine, other = (notice("progress", progressToken=token, progress=1) for token in (0, "other"))
    link.client(link.call(1, "echo", _meta={"progressToken": 0}))
    assert link.server(mine, other, result(1), mine) == ([mine, result(1)], [])


def test_progress_outlasts_a_call_that_became_a_task():
    link, progress = Link().started("echo"), notice("progress", progressToken="t", progress=1)
    link.client(link.call(1, "echo", task={}, _meta={"progressToken": "t"}))
    link.server(result(1, task={"taskId": "a"}))
    assert link.server(progress) == ([progress], [])


def test_each_side_cancels_only_its_own_requests(link):
    cancel = notice("cancelled", requestId=1)
    assert link.client(cancel) == NOTHING
    link.client(link.call(1, "echo"))
    assert link.server(cancel) == NOTHING
    assert link.client(cancel) == ([], [cancel])
    link.passes(1, "echo")


def test_the_late_answer_to_a_cancelled_listing_is_still_checked():
    link = Link('[tools]\ndeny = ["a"]')
    link.client(request(1, "tools/list"), notice("cancelled", requestId=1))
    assert link.server(result(1, tools=[tool("a")])) == ([result(1, tools=[])], [])


def test_open_requests_are_bounded_and_cancelled_ones_make_room(monkeypatch):
    monkeypatch.setattr(limits, "IN_FLIGHT", 3)
    link = Link().started("echo")
    replies, sent = link.client(*(link.call(id, "echo") for id in range(4)))
    assert "try again later" in error_of(replies, 3)[1] and len(sent) == 3
    link.client(notice("cancelled", requestId=0))
    link.passes(3, "echo")


def test_news_of_a_subscription_passes_only_while_it_is_open():
    link = Link(revision=STATELESS)
    news = notice("resources/updated", uri="demo://a", _meta={f"{META}subscriptionId": 5})
    end = notice("cancelled", requestId=5)
    assert link.server(news) == NOTHING
    link.client(link.request(5, "subscriptions/listen", notifications={}))
    assert link.server(news, end, news) == ([news, end], [])


def test_each_page_is_checked_and_keeps_its_cursor():
    link = Link('[tools]\ndeny = ["b"]').started("a", "b", "c")
    link.client(request(1, "tools/list"))
    page = link.server(result(1, tools=[tool("b")], nextCursor=""))
    assert page == ([result(1, tools=[], nextCursor="")], [])
    link.client(request(2, "tools/list", cursor=""))
    assert link.server(result(2, tools=[tool("c")])) == ([result(2, tools=[tool("c")])], [])
    link.passes(3, "c")


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_call_with_no_listing_waits_for_one_that_the_client_never_sees(revision):
    link = Link(revision=revision)
    calls = [link.call(1, "b"), link.call(2, "a")]
    replies, [first] = link.client(*calls)
    assert not replies and first == link.request(first["id"], "tools/list") and link.core.holding
    assert link.server(result(1)) == NOTHING  # it has not been asked yet
    replies, [second] = link.server(result(first["id"], tools=[tool("a")], nextCursor=""))
    assert not replies and second == link.request(second["id"], "tools/list", cursor="")
    assert link.server(result(second["id"], tools=[tool("b")])) == ([], calls)
    assert not link.core.holding


def test_a_listing_that_never_ends_is_cut_short(monkeypatch):
    monkeypatch.setattr(limits, "PAGES", 5)
    link = Link()
    _, [sent] = link.client(link.call(1, "a"))
    for page in range(5):
        _, [sent] = link.server(result(sent["id"], tools=[tool("a")], nextCursor=str(page)))
    assert sent == link.call(1, "a")


@pytest.mark.parametrize(
    ("answer", "code"),
    [({"error": {"code": 401, "message": "log in"}}, 401), ({"result": {}}, -31001)],
)
def test_a_call_fails_with_the_listing_that_it_waits_for(answer, code):
    link = Link()
    _, [listing] = link.client(link.call(1, "a"))
    replies, sent = link.server({"jsonrpc": "2.0", "id": listing["id"], **answer})
    assert error_of(replies, 1)[0] == code and not sent and not link.core.holding


def test_a_call_cancelled_while_it_waits_is_never_sent():
    link = Link()
    _, [listing] = link.client(link.call(1, "a"), notice("cancelled", requestId=1))
    assert link.server(result(listing["id"], tools=[tool("a")])) == NOTHING
    assert not link.core.holding


def test_a_batch_is_checked_call_by_call_and_answered_as_one():
    link = Link('[tools]\ndeny = ["b"]', "2025-03-26").started("a", "b")
    batch = [link.call(1, "a"), link.call(2, "b"), notice("initialized"), request(3, "ping")]
    assert link.client(batch) == ([], [batch[0], *batch[2:]])
    assert link.server(result(3)) == NOTHING
    [[refusal, *answers]], _ = link.server([result(1)])
    assert "tools.deny" in error_of([refusal], 2)[1] and answers == [result(3), result(1)]


@pytest.mark.parametrize("revision", REVISIONS)
def test_other_batches_are_refused(revision):
    link = Link(revision=revision).started("a")
    ids = list(range(limits.BATCH + 1 if revision == "2025-03-26" else 2))
    replies, sent = link.client([link.call(id, "a") for id in ids])
    assert [(each["id"], each["error"]["code"]) for each in replies] == [(i, -32600) for i in ids]
    assert not sent
    link.passes(0, "a")


def test_a_probe_that_the_client_has_given_up_harms_neither_side():
    probe, hello = request(0, "server/discover"), request(1, "initialize")
    assert Link().client(probe, hello) == ([], [hello])
    link = Link()
    assert link.client(probe) == ([], [probe]) and link.client(hello) == ([], [hello])
    assert link.server(result(0), result(1)) == ([result(1)], [])
    assert not link.told("dropped")
    assert link.server(result(0)) == ([], []) and link.told("dropped")


def test_the_newer_era_has_no_initialize_but_a_client_may_fall_back_to_it():
    link = Link("", STATELESS)
    replies, sent = link.client(link.request(1, "initialize"))
    assert not sent and replies[0]["error"]["code"] == -32601
    fallback = link.request(2, "initialize", protocolVersion="2025-11-25")
    assert link.client(fallback) == ([], [fallback])


def test_the_client_cannot_take_the_id_of_the_brokers_own_listing():
    link = Link()
    _, [listing] = link.client(link.call(1, "a"))
    replies, sent = link.client(request(listing["id"], "ping"))
    assert error_of(replies, listing["id"])[0] == -32600 and not sent


def test_the_same_cursor_twice_ends_a_listing():
    link = Link()
    _, [sent] = link.client(link.call(1, "a"))
    for _ in range(2):
        _, [sent] = link.server(result(sent["id"], tools=[tool("a")], nextCursor="same"))
    assert sent == link.call(1, "a")


def test_a_cursor_may_stay_the_same_while_its_pages_bring_new_tools():
    link = Link()
    _, [sent] = link.client(link.call(1, "c"))
    for name in "ab":
        _, [sent] = link.server(result(sent["id"], tools=[tool(name)], nextCursor="same"))
    assert link.server(result(sent["id"], tools=[tool("c")])) == ([], [link.call(1, "c")])


def test_a_listings_error_that_cannot_be_written_still_ends_the_call():
    link = Link()
    _, [listing] = link.client(link.call(1, "a"))
    answer = b'{"jsonrpc":"2.0","id":"%b","error":{"code":1,"message":"","data":1e999}}\n'
    assert error_of(link.server(answer % listing["id"].encode())[0], 1)[0] == -31001


def test_what_waits_in_the_broker_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "HELD_BYTES", 1000)
    link, text = Link(revision="2025-03-26"), "x" * 600
    link.greet()
    replies, _ = link.client(*(link.call(id, "a", {"text": text}) for id in (1, 2)))
    assert "too much is waiting" in error_of(replies, 2)[1]
    link.client([request(id, "ping") for id in (3, 4, 5)])
    assert link.server(result(3, text=text), result(4, text=text)) == ([result(4, text=text)], [])


def test_a_large_answer_in_a_batch_stays_in_it():
    link, answer = Link(revision="2025-03-26"), result(1, text="x" * 300_000)
    link.greet()
    link.client([request(1, "ping")])
    assert link.server(answer) == ([[answer]], [])
