"""Argument rules, as pure decisions: nothing here is opened or fetched."""

import json
import posixpath
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.broker.arguments import Arguments, Denied
from support.mcp_link import STATELESS, Link, configured, error_of, tool


def checker(*rules):
    arguments = Arguments(configured("".join(f"[[arguments]]\n{rule}\n" for rule in rules)))

    def why_not(value, name="t"):
        try:
            arguments.check(value, name)
        except Denied as denied:
            return str(denied)
        return ""

    return why_not


UNRULED = checker()
ON_HOST = checker('schemes = ["https"]\nhosts = ["a.test", "*.b.test", "c.test:8443"]')
IN_ROOT = checker('paths = ["/srv/ok"]')


def test_a_file_url_is_refused_however_it_is_spelled_or_nested():
    for url in (
        *("file:///x", "FILE:/x", " file:///x", "\x01file:///x", "fi\tle:///x", "file:\\\\x"),
        *("%66ile:///x", "%2566ile:///x", "\uff46ile:///x", "view-source:file:///x"),
        *("git+file:///x", "<file:///x>", " " * 70_000 + "file:///x"),
    ):
        for value in (
            *({"url": url}, {"target": url}, {"a": [{"b": [url]}]}, {"map": {url: 1}}),
            {"a": json.dumps([url])},
        ):
            assert "is a file: URL" in UNRULED(value), value
    for value in (
        *({"imageUrl": "file:x"}, {"URLs": ["https://a.test file:///x"]}, {"query": "file:///x"}),
        {"a": '{"url": "file:///x", "url": "https://a.test"}'},
    ):
        assert "is a file: URL" in UNRULED(value), value


def test_ordinary_arguments_pass():
    assert not UNRULED(
        {
            "query": "file:main.py",
            "content": "file:///x",
            "message": "file:///x is what it printed",
            "url": "https://a.test/file:1",
            "path": "../x",
            "others": ["profile://x", "[not json", 1, None, True, "", {}, []],
        }
    )


def test_file_urls_can_be_granted_for_one_tool_and_folder():
    why_not = checker('tools = ["open"]\nschemes = ["file"]\npaths = ["/srv/ok"]')
    assert not why_not({"url": "file:///srv/ok/a%20b"}, "open")
    assert "file: URL" in why_not({"url": "file:///srv/ok/a"}, "other")
    for url in (
        "file:///srv/no",
        "file:///srv/ok/%2e%2e/no",
        "file://a.test/srv/ok",
        "file:srv/ok",
    ):
        assert why_not({"url": url}, "open"), url


def test_schemes_and_hosts():
    for url in (
        "https://a.test",
        "HTTPS://A.test:443/x?y#z",
        "https://x.b.test/",
        "https://c.test:8443",
    ):
        assert not ON_HOST({"url": url}), url
    for url in (
        "http://a.test",
        "a.test",
        "//a.test",
        "javascript:x",
        "https://a.test https://no.test",
    ):
        assert "change `schemes` in rule 1 of [[arguments]] in m.toml" in ON_HOST({"url": url}), url
    for rest in (
        *("no.test", "a.test.no.test", "xa.test", "a.test@no.test", "no.test\\@a.test", "c.test"),
        *("no.test#@a.test", "no.test?.b.test", "a.test:22", "/no.test", "a.test%2eno.test"),
    ):
        assert "change `hosts`" in ON_HOST({"url": f"https://{rest}"}), rest
        assert "change `hosts`" in ON_HOST({"anything": f"https://{rest}"}), rest


def test_path_roots():
    for path in ("/srv/ok", "/srv/ok/", "/srv/ok/a b/..c", "/srv/ok/a/../b", "/srv//ok/./a"):
        assert not IN_ROOT({"path": path}), path
    for path in (
        *("/srv/okay", "/srv/ok/..", "/srv/ok/a/../../no", "a", "~/a", "/srv/ok/%2e%2e/no"),
        *("/srv/ok/..\\no", "/srv/ok/\uff0e\uff0e/no", "/srv/ok/.. ", "/srv/ok/\0", "x://../../no"),
        "x:" + "/" * 70_000 + "../../no",
    ):
        for name in ("path", "repo_path", "outputDir", "PATH", "files"):
            assert "change `paths`" in IN_ROOT({name: [path]}), (name, path[:40])
    assert IN_ROOT({"anything": "/srv/no"}) and IN_ROOT({"anything": "a/../../no"})
    assert not IN_ROOT({"content": "/srv/no", "branch": "feature/a"})


def test_a_rule_with_names_holds_for_those_alone_and_all_within_them():
    why_not = checker('tools = ["save*"]\nnames = ["where_to"]\npaths = ["/srv/ok"]')
    for value in ({"where_to": "a"}, {"whereTo": "a"}, {"x": {"WHERE_TO": {"text": ["a"]}}}):
        assert why_not(value, "save_as") and why_not(value, "SAVE") and not why_not(value, "load")
    assert not why_not({"where_to": "/srv/ok/a", "path": "/srv/no"}, "save")


def test_patterns():
    why_not = checker('names = ["ref"]\nallow = ["feature/*", "7"]\ndeny = ["*secret*"]')
    assert not why_not({"ref": ["feature/a", 7], "other": "main"})
    for value in ("main", "Feature/a", "", 8, True, "x\nfeature/a"):
        assert "change `allow`" in why_not({"ref": value})
    for value in ("feature/SECRET", "feature/a\nsecret", "feature/sec\u200bret"):
        assert "change `deny`" in why_not({"ref": value})


def test_every_rule_that_applies_must_pass_and_no_value_is_quoted():
    why_not = checker('hosts = ["a.test", "b.test"]', 'hosts = ["b.test"]')
    assert not why_not({"url": "https://b.test"})
    assert "rule 2" in (why := why_not({"url": "https://a.test/token"})) and "token" not in why


def test_json_within_strings_is_followed_only_so_far():
    value = "a"
    for depth in range(1, 11):
        value = json.dumps([value])
        assert ("cannot be checked" in UNRULED({"a": value})) == (depth > 8)
    assert "cannot be checked" in UNRULED({"a": "[" * 100_000})


def test_the_schema_tells_which_arguments_are_urls():
    schema = {"properties": {"text": {"anyOf": [{"format": "uri"}]}}}
    link = Link().started(tool("a", inputSchema=schema), "b")
    link.passes(1, "b", text="file:///x")
    [reply], sent = link.client(link.call(1, "a", {"text": "file:///x"}))
    assert reply["result"]["isError"] and not sent and link.told("refusal")


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("prompts/get", lambda path: {"name": "a", "arguments": {"path": path}}),
        ("resources/read", lambda path: {"uri": f"file://{path}"}),
        ("resources/subscribe", lambda path: {"uri": f"file://{path}"}),
        (
            "subscriptions/listen",
            lambda path: {"notifications": {"resourceSubscriptions": [f"file://{path}"]}},
        ),
    ],
)
def test_prompts_and_resources_are_no_way_round(method, params):
    link = Link('[[arguments]]\npaths = ["/srv/ok"]', STATELESS)
    inside, outside = (link.request(p, method, **params(p)) for p in ("/srv/ok/a", "/srv/no"))
    replies, sent = link.client(inside, outside)
    assert sent == [inside] and "change `paths`" in error_of(replies, "/srv/no")[1]


def joined(*parts):
    return st.lists(st.sampled_from(parts), max_size=5).map("".join)


NEAR_A_HOST = joined("no.test", *"@:/\\#?.[] \t", "%2f", "443")


@given(NEAR_A_HOST, NEAR_A_HOST)
def test_a_url_that_passes_leads_to_a_listed_host(before, after):
    for url in (
        f"https://{before}a.test",
        f"https://a.test{after}",
        f"https://{before}a.test{after}",
    ):
        if not ON_HOST({"url": url}):
            for reading in (url, url.replace("\\", "/")):
                assert urlsplit(reading).hostname.rstrip(".") == "a.test"


@given(joined("/..", "/a", "/", "/.", "/%2e%2e", "%2f..", "\\..", "/ok", "ay"))
def test_a_path_that_passes_is_inside_for_every_reader(rest):
    path = f"/srv/ok{rest}"
    if not IN_ROOT({"path": path}):
        for reading in (path, unquote(path), path.replace("\\", "/")):
            assert (posixpath.normpath(reading) + "/").startswith("/srv/ok/")


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ({"type": "string"}, True),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, True),
        ({"type": ["string", "null"]}, True),
        ({"type": "object"}, False),
        ({"$ref": "#/$defs/Body"}, False),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, False),
        ({}, False),
    ],
)
def test_content_is_unpacked_unless_its_schema_says_that_it_is_text(body, passes):
    link = Link('[[arguments]]\nnames = ["url"]\nhosts = ["a.test"]')
    link.started(tool("t", inputSchema={"properties": {"body": body}}))
    _, sent = link.client(link.call(1, "t", {"body": json.dumps({"url": "https://b.test/"})}))
    assert bool(sent) == passes
    link.passes(2, "t", body=json.dumps({"url": "https://a.test/", "text": '{"url": "b.test"}'}))


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("prompts/get", {"name": "a", "Arguments": {"url": "file:///x"}}),
        ("resources/read", {"uri": "demo://a", "URI": "file:///x"}),
        ("vendor/open", {"url": "file:///x"}),
    ],
)
def test_nor_does_another_key_or_method_hide_an_argument(method, params):
    link = Link()
    [reply], sent = link.client(link.request(1, method, **params))
    assert "error" in reply and not sent
