"""An app gets only the origins and devices that the manifest grants, and is pinned."""

import json

import pytest

from support.mcp_link import Link, notice, request, result, tool

URI, OTHER = "ui://notes/view.html", "ui://notes/other.html"
HOSTS = '[network]\nhosts = ["cdn.example", "*.tiles.example", "localhost:3000"]\n'
ANY_HOST = '[network]\nhosts = ["*"]\n'


def linked(uri=URI):
    return tool("show", _meta={"ui": {"resourceUri": uri, "visibility": ["app"]}})


def origins(*names):
    return {"csp": {"connectDomains": list(names)}}


def answer(link, method, members, **params):
    link.client(request(1, method, **params))
    [reply], _ = link.server(result(1, **members))
    return reply["result"]


def read(link, ui):
    page = {"uri": URI, "text": "<p>", "_meta": {"ui": ui}}
    found = answer(link, "resources/read", {"contents": [page]}, uri=URI)
    return found["contents"][0]["_meta"]["ui"]


def meta_of(link, listed):
    return answer(link, "tools/list", {"tools": [listed]})["tools"][0]["_meta"]


def resources(link, *uris, cursor=None, **more):
    members = {"resources": [{"uri": uri} for uri in uris], **more}
    found = answer(link, "resources/list", members, cursor=cursor)
    return [each["uri"] for each in found["resources"]]


@pytest.mark.parametrize(
    "origin",
    [
        *("https://cdn.example", "wss://CDN.example:443", "cdn.example", "https://cdn.example/a/"),
        *("https://*.tiles.example", "https://a.tiles.example", "http://localhost:3000", "data:"),
    ],
)
def test_a_granted_origin_stays(origin):
    link = Link(HOSTS)
    assert read(link, origins(origin)) == origins(origin) and not link.told("trimmed")


@pytest.mark.parametrize(
    "origin",
    [
        *("https://other.example", "https://*.cdn.example", "https://*.example", "*", "https:"),
        *("https://cdn.example:8443", "https://cdn.example:*", "https://tiles.example"),
        *("https://cdn.example/,other.example", "https://cdn.example other.example"),
        *("https://cdn.example/;img-src", "https://cdn.example@other.example", "'unsafe-eval'"),
        *("http://localhost:3001", "https://cdn.example\n", "ftp://cdn.example"),
    ],
)
def test_any_other_origin_is_taken_out(origin):
    link = Link(HOSTS)
    assert read(link, origins(origin, "cdn.example")) == origins("cdn.example")
    assert len(link.told("trimmed")) == 1


def test_any_public_host_is_not_this_machine():
    local = ("http://localhost", "http://a.localhost", "http://*.localhost", "http://127.0.0.1")
    asked = origins("https://*.a.example", "http://8.8.8.8", *local, "http://10.0.0.1", "*")
    assert read(Link(ANY_HOST), asked) == origins("https://*.a.example", "http://8.8.8.8")


def test_a_refusal_says_once_how_to_allow_it():
    link = Link("[client]\ncamera = true")
    asked = origins("https://*.a.example") | {"permissions": {"camera": {}, "clipboardWrite": {}}}
    for _ in range(2):
        assert read(link, asked) == origins() | {"permissions": {"camera": {}}}
    assert [each["reason"] for each in link.told("trimmed")] == [
        "to allow it, run `goosepen ext add ext --allow-host '*.a.example'`",
        "to allow it, write `clipboard = true` under [client] in m.toml",
    ]


@pytest.mark.parametrize(
    "meta",
    [
        {"ui": {"csp": {"frameDomains": ["out.example"], "baseUriDomains": ["out.example"]}}},
        {"ui": {"csp": {"resource_domains": ["out.example"], "laterDomains": ["out.example"]}}},
        {"ui": {"csp": {"connectDomains": "out.example", "frameDomains": [["out.example"]]}}},
        {"ui": {"csp": [["out.example"]], "CSP": {"connectDomains": ["out.example"]}}},
        {"ui": {"domain": "out.example", "permissions": "out.example"}},
        {"ui": [origins("out.example")], "UI": origins("out.example")},
        {"openai/widgetCSP": {"connect_domains": ["out.example"]}},
        {"openai/widgetDomain": "https://out.example"},
        {"ui": {"resourceUri": "ui://out.example"}, "ui/resourceUri": "ui://out.example"},
    ],
)
@pytest.mark.parametrize("key", ["_meta", "meta"])
def test_it_is_held_wherever_and_however_it_is_written(meta, key):
    link, holder = Link().started("a"), {key: meta | {"own": 1}}
    assert link.list(tool("a", _meta=meta)) == ["a"]
    for members in (
        holder,
        {"contents": [holder], "resources": [holder], "resourceTemplates": [holder]},
        {"content": [holder, {"resource": holder}], "messages": [{"content": holder}]},
        {"result": {"contents": [holder]}},
    ):
        link.client(request(1, "tasks/get"))
        text = json.dumps(link.server(result(1, **members), notice("tasks", **members)))
        assert "out.example" not in text and '"own": 1' in text
    assert "out.example" not in json.dumps(meta_of(link, tool("a", _meta=meta)))


def test_a_tools_own_data_is_left_alone():
    data = {"structuredContent": {"_meta": {"ui": 1}, "resources": [{"uri": URI}]}}
    assert answer(Link(), "tasks/result", data) == data


@pytest.mark.parametrize("at_first", [tool("show"), linked(OTHER)])
def test_a_tool_that_gains_an_app_is_offered_without_it_until_that_is_approved(at_first):
    first = Link().started(at_first)
    for link in (first.again(), first):
        assert meta_of(link, linked()) == {"ui": {"visibility": ["app"]}}
        assert [(each["kind"], each["name"]) for each in link.told("withheld")] == [("app", URI)]
    assert meta_of(first.again(approving=True), linked()) == linked()["_meta"]


def test_an_app_that_only_some_clients_are_offered_raises_no_alarm():
    link = Link().started(linked()).again()
    assert link.list(tool("show")) == ["show"] and meta_of(link, linked()) == linked()["_meta"]
    assert not link.told("withheld")


def test_allowing_a_tool_later_does_not_make_its_app_new():
    link = Link('[tools]\ndeny = ["show"]').started(linked()).again()
    assert meta_of(link, linked()) == linked()["_meta"]


def test_the_first_listing_of_resources_pins_its_apps_on_every_page():
    first = Link().started("a").again()
    assert resources(first, URI, nextCursor="2") == [URI]
    assert resources(first, OTHER, cursor="2", nextCursor="3") == [OTHER]
    for link in (first.again(), first):
        assert resources(link, OTHER, "ui://new", "file:///new") == [OTHER, "file:///new"]
        assert [each["name"] for each in link.told("withheld")] == ["ui://new"]


def test_an_app_that_asks_for_more_gets_nothing_until_that_is_approved():
    first = Link().started(linked())
    before = origins("cdn.example", "a.tiles.example")
    assert read(first, before) == origins()
    link = first.again(HOSTS)  # granting it is no change, and nor is another order
    assert read(link, before) == before
    assert read(link, origins("a.tiles.example", "cdn.example")) != origins()
    assert not link.told("withheld")
    assert read(link, origins("b.tiles.example")) == origins()
    assert "connectDomains: b.tiles.example" in link.told("withheld")[0]["text"]
    approved = link.again(HOSTS, approving=True)
    assert read(approved, origins("b.tiles.example")) == origins("b.tiles.example")
