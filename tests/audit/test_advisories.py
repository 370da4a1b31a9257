"""From what OSV says of a package to findings. No pen, and no server."""

import json

import pytest

from goosepen.plan.supply.inside.osv import row
from goosepen.tools.audit import advisories
from goosepen.tools.audit.findings import Dependency, Place

PACKAGE = {"name": "greet", "ecosystem": "npm"}


@pytest.fixture
def finding(monkeypatch):
    def of(*listed):
        lines = [json.dumps([0, *row(each, PACKAGE)]).encode() for each in listed]
        monkeypatch.setattr(advisories.order, "of", lambda *_: None)
        monkeypatch.setattr(advisories.osv, "advisories", lambda *_: (lines, ""))
        [found] = advisories.known([Dependency("npm", "greet", "1.0.0", Place("lock"))], None)
        return found

    return of


@pytest.mark.parametrize("also", [[], [{"id": "MAL-1", "aliases": ["GHSA-1"]}]])
def test_malware_that_another_database_lists_is_still_malware(finding, also):
    aliases = [*(f"CVE-0000-{number}" for number in range(50)), "MAL-1"]
    rated = {"id": "GHSA-1", "aliases": aliases, "database_specific": {"severity": "LOW"}}
    found = finding(rated, *also)
    assert (found.rule, found.severity) == ("known-malware", "high") and "MAL-1" in found.message


def test_malware_is_not_hidden_by_an_entry_that_it_alone_calls_the_same(finding):
    rated = {"id": "GHSA-1", "database_specific": {"severity": "LOW"}}
    assert finding(rated, {"id": "MAL-1", "aliases": ["GHSA-1"]}).rule == "known-malware"


def test_a_release_of_a_namesake_in_another_ecosystem_mends_nothing(finding):
    affected = [
        {"package": PACKAGE | {"ecosystem": ecosystem}, "ranges": [{"events": [{"fixed": fixed}]}]}
        for ecosystem, fixed in (("PyPI", "0.3"), ("npm", "2.0.0"))
    ]
    assert finding({"id": "GHSA-1", "affected": affected}).fix.endswith(" mended in 2.0.0.")
