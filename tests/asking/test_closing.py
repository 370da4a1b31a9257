"""What is said at the end leaves out the refusals that the person has since mended."""

from goosepen.helpers.journal.network import Summary
from goosepen.policy import hosts


def test_a_host_that_was_allowed_later_is_not_listed():
    summary = Summary()
    for host, rule in (("a.test", "a.test"), ("b.test", "b.test"), ("c.test", "POST c.test")):
        refusal = {"host": host, "port": 443, "reason": "no rule", "flag": hosts.flag(rule)}
        summary.add("refusal", refusal)
    summary.forget([hosts.parse(host, "a test") for host in ("a.test", "c.test")])
    assert [line.split()[1] for line in summary.lines()] == ["b.test:443:", "c.test:443:"]


def test_a_connection_that_the_flow_guard_held_is_not_listed_again():
    summary = Summary()
    summary.leave_out(hosts.parse_target("a.test:443"))
    for reason in ("it was held", "its certificate is bad"):
        summary.add("refusal", {"host": "a.test", "port": 443, "reason": reason})
    assert summary.lines() == ["refused a.test:443: its certificate is bad"]
