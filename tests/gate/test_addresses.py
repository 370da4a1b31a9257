"""Pure decisions: nothing here opens a socket."""

from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.gate.addresses import permitted, special
from goosepen.helpers.gate.refusal import Refusal
from goosepen.policy import hosts

KINDS = {
    "loopback": "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.1.2.3 172.31.255.255 192.168.0.1 100.100.100.200 fd00:ec2::254",
    "link-local": "169.254.169.254 fe80::1 64:ff9b::a9fe:a9fe",
    "metadata": "168.63.129.16",
    "reserved": "0.0.0.0 224.0.0.1 255.255.255.255 :: ::7f00:1 ff02::1 2001::1 64:ff9b:1::1 "
    "28.198.0.1",
}


def kind(address):
    return special(address, lambda own: own == "11.0.0.1")


@pytest.mark.parametrize("word", KINDS)
def test_special_addresses(word):
    for address in KINDS[word].split():
        assert word in kind(address), address


def test_ordinary_addresses_and_this_machines():
    for address in ("11.0.0.2", "172.32.0.0", "100.128.0.0", "2a00::1", "64:ff9b::b00:2"):
        assert kind(address) is None, address
    assert kind("11.0.0.1") == kind("64:ff9b::b00:1") == "an address of this machine"


@given(st.ip_addresses())
def test_nothing_passes_that_python_knows_to_be_private(address):
    if not address.is_global and not getattr(address, "ipv4_mapped", None):
        assert kind(str(address)) or address.sixtofour


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_inside_an_ipv6_one_is_judged_as_itself(address):
    for carrier in (0xFFFF << 32 | int(address), 0x64FF9B << 96 | int(address)):
        assert kind(str(IPv6Address(carrier))) == kind(str(address))
    assert kind(str(IPv6Address(0x2002 << 112 | int(address) << 80))) == kind(str(address))


def test_a_special_address_needs_its_own_rule_for_that_port():
    def decide(found, *rules):
        granted = [hosts.parse(rule, "") for rule in ("a.test", *rules)]
        return permitted(hosts.Target("a.test", 443), [(a, kind(a)) for a in found], granted)

    assert decide(["10.0.0.5", "11.0.0.2", "::1"]) == ["11.0.0.2"]
    assert decide(["10.0.0.5", "10.0.0.6"], "10.0.0.5") == ["10.0.0.5"]
    with pytest.raises(Refusal, match=r"a private address; .* --allow-host 10\.0\.0\.5$"):
        decide(["10.0.0.5"], "10.0.0.5:22")
