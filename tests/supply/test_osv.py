"""Malware advisories, from a stand-in for OSV."""

import socket

import pytest

from goosepen.plan.supply import osv
from goosepen.plan.supply.inside import osv as inside

# A build that tells the registry that it ran.
TELLS = """
import http.client
connection = http.client.HTTPConnection('127.0.0.1', {port})
connection.request('GET', '/ran')
connection.getresponse()
"""


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_no_code_runs_before_osv_has_answered_for_that_version(supply, registry, tool):
    if tool == "pip":
        supply.without_uv()
    for version in ("1.0", "2.0"):
        registry.python("greet", version, build=TELLS.format(port=registry.port))
    registry.malware["greet", "2.0"] = "MAL-0000-1"
    assert "MAL-0000-1 for greet 2.0 (A harmless test entry)" in supply.refusal("uvx greet")
    assert "/ran" not in registry.requests

    registry.requests.clear()
    assert supply.install("uvx greet@1.0")["screened"]
    assert registry.requests.index("/osv") < registry.requests.index("/ran")


def test_a_further_npm_package_is_asked_about_before_anything_is_fetched(supply, registry):
    supply.box.need("npm")
    registry.node("greet", "1.0.0")
    registry.node("helper", "1.0.0")
    registry.malware["helper", "1.0.0"] = "MAL-0000-2"
    assert "MAL-0000-2 for helper" in supply.refusal("npx -p greet -p helper greet")
    assert not [path for path in registry.requests if path.startswith("/files/")]


def test_an_advisory_on_a_later_page_counts_even_if_the_next_fails(supply, registry):
    registry.python("greet", "1.0")
    advisory = {"id": "MAL-0000-3", "summary": "two\nlines \x1b[2J"}
    pages = {
        None: {"vulns": [{"id": "GHSA-0000"}], "next_page_token": "2"},
        "2": {"vulns": [advisory], "next_page_token": "3"},
        "3": 500,
    }
    registry.osv = lambda query: pages[query.get("page_token")]
    refusal = supply.refusal("uvx greet")
    assert "MAL-0000-3" in refusal and "GHSA" not in refusal and refusal.isprintable()


def test_an_advisory_that_is_malware_by_another_name_counts(registry, capsys):
    registry.osv = lambda _: {"vulns": [{"id": "GHSA-0000", "aliases": ["CVE-0", "MAL-0000-4"]}]}
    inside.report(registry.env["OSV_ENDPOINT"], {"package": {"name": "greet"}, "version": "1.0"})
    assert capsys.readouterr().out.startswith("MAL-0000-4 for greet 1.0")


@pytest.mark.parametrize(
    "answer", [{"error": "sign in"}, {"results": [{}]}, {"nextPageToken": "2"}, {"vulns": {}}]
)
def test_other_json_is_not_a_clean_answer(registry, answer):
    registry.osv = lambda _: answer
    with pytest.raises(OSError, match="not OSV's"):
        list(inside.advisories(registry.env["OSV_ENDPOINT"], {}))


def test_osv_has_the_20_seconds_that_it_may_search_before_it_sends_a_page():
    assert 20 < inside.SECONDS < osv.SECONDS / 2


@pytest.mark.parametrize("answer", [503, b"<html>", [], {"next_page_token": "again"}, "nothing"])
def test_no_answer_is_said_and_recorded(supply, registry, answer):
    registry.python("greet", "1.0")
    registry.osv = lambda _: answer
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if answer == "nothing":
            supply.box.env["OSV_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        installed = supply.install("uvx greet")
    assert any("is not checked for malware" in line for line in installed["said"])
    assert not installed["screened"] and not supply.found("pypi:greet").screened


def test_an_endpoint_that_is_no_url_is_refused(supply, registry):
    registry.python("greet", "1.0")
    assert "OSV_ENDPOINT" in supply.refusal("uvx greet", env={"OSV_ENDPOINT": "file:///dev/null"})
