import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.policy import hosts, verdict

LIKE_HOSTS = st.text("019afxAX.:[]*-_%@ /\0\n\u212a\u3002", max_size=14) | st.text(max_size=20)


def rules(*texts):
    return [hosts.parse(text, "--allow-host") for text in texts]


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("Example.TEST.", "example.test"),
        ("*.Example.test:8443", "*.example.test:8443"),
        ("xn--bcher-kva.test", "xn--bcher-kva.test"),
        ("my_service", "my_service"),
        ("*", "*"),
        ("*:22", "*:22"),
        ("[0::1]:3000-3999", "[::1]:3000-3999"),
        ("LOCALHOST.:11434", "localhost:11434"),
        ("[2001:DB8:0::01]", "[2001:db8::1]"),
        ("[::ffff:7f00:1]:80", "127.0.0.1:80"),
    ],
)
def test_a_rule_has_one_spelling(text, canonical):
    assert str(hosts.parse(text, "here")) == canonical


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "**", "*.", "a*.test", "a.*.test", "*.*.test", "a..test", ".test", "-a.test"),
        *("a.test..", "a b.test", "a.test\n", "a.test\0.b.test", "a%2eb", "a" * 64, "a." * 128),
        *("bücher.test", "\u212a.test", "a\u3002test"),
        *("127.1:80", "2130706433:80", "0x7f000001:80", "0177.0.0.1:80", "1.2.3.4.", "a.0x1"),
        *("1.2.3.256", "1.2.3.4.5", "*.1.2.3.4", "10.0.0.0/8", "0.0.0.0:80", "[::]:80"),
        *("::1", "[::1", "[::1]x", "[fe80::1%eth0]", "[a.test]", "[1.2.3.4]"),
        *("a.test:", "a.test:0", "a.test:080", "a.test:65536", "a.test:+1", "a.test:\u0661"),
        *("a.test:" + "9" * 5000, "https://a.test", "a.test/x?y", "me@a.test"),
        *("127.0.0.1", "localhost", "[::1]"),
        *("a.test:1-2", "*:1-2", "localhost:2-1", "localhost:1-", "localhost:1-2-3", "[::1]:0-9"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_or_ambiguous_rule_is_refused_with_its_origin(text):
    with pytest.raises(Refused, match=r"^config\.toml: "):
        hosts.parse(text, "config.toml")


@pytest.mark.parametrize(
    ("rule", "granted", "refused"),
    [
        ("a.test", "a.test:80 A.TEST.:443", "a.test:22 b.a.test:80 ba.test:80 a.test.b:80"),
        ("a.test:22", "a.test:22", "a.test:80 a.test:443"),
        ("*.a.test", "b.a.test:443 c.b.a.test:80", "a.test:443 ba.test:443 b.a.test:8443"),
        ("*", "a.test:80 11.0.0.1:443", "a.test:22 localhost:80 10.0.0.1:80 169.254.169.254:80"),
        ("*:22", "[2a00:11::1]:22", "a.test:80 [::1]:22 [64:ff9b::a00:1]:22"),
        ("localhost:5-7", "localhost:5 127.0.0.1:6 [::1]:7", "localhost:4 localhost:8 a.test:5"),
        ("localhost:5", "localhost:5 127.0.0.1:5 [::1]:5", "127.0.0.2:5 a.localhost:5"),
        ("127.0.0.1:5", "localhost:5 [::ffff:127.0.0.1]:5", "[::1]:5 127.0.0.1:6"),
    ],
)
def test_what_a_rule_grants(rule, granted, refused):
    for target in [*granted.split(), *refused.split()]:
        assert verdict.on_rules(target, rules(rule))[0] == (target in granted.split()), target


def test_a_secret_is_not_for_every_host():
    with pytest.raises(Refused, match="every host"):
        hosts.parse_secret("TOKEN@*", "--secret")


def test_explain_names_the_rule_or_the_flag():
    granted = rules("*.a.test")
    assert "*.a.test (--allow-host)" in verdict.on_rules("https://me:pw@b.a.test/x", granted)[1]
    assert verdict.on_rules("b.test", granted)[::2] == (False, "--allow-host b.test")
    assert verdict.on_rules("ssh://b.a.test", granted) == (
        False,
        "b.a.test:22: this host is granted only on port 80, 443",
        "--allow-host b.a.test:22",
    )
    assert verdict.on_rules("127.1", granted)[::2] == (False, None)
    assert not verdict.on_rules("a.test", [])[0]


@given(LIKE_HOSTS | st.ip_addresses().map(lambda a: hosts.join(a.exploded, 80)))
def test_a_target_reads_back_the_same_and_its_flag_grants_it(text):
    try:
        target = hosts.parse_target(text, 443)
    except hosts.BadHost:
        return
    assert hosts.parse_target(str(target)) == target
    if target.host != "::" and not target.host.startswith("0."):
        assert rules(target.flag.split()[1].strip("'"))[0].grants(target)


@given(
    st.lists(st.sampled_from(["0", "1", "08", "010", "127", "0x7f", "0X", "300", "a"]), max_size=5)
)
def test_the_c_library_never_reads_a_name_as_an_address(parts):
    try:
        host = hosts.canonical(".".join(parts))
        packed = socket.inet_aton(host)
    except (hosts.BadHost, OSError):
        return
    assert hosts.is_address(host) and socket.inet_ntoa(packed) == host


def test_a_secret_names_a_variable_and_a_host():
    secret = hosts.parse_secret("API_KEY@API.test:8443", "--secret")
    assert (secret.name, str(secret.host), secret.origin) == (
        "API_KEY",
        "api.test:8443",
        "--secret",
    )


@pytest.mark.parametrize(
    "text",
    [
        "hunter2",
        "KEY=hunter2@a.test",
        "KEY@hunter2!",
        "K@hunter2@a.test",
        "ghp_" + "hunter2" * 4 + "@a",
    ],
)
def test_an_error_about_a_secret_quotes_none_of_it(text):
    with pytest.raises(Refused) as error:
        hosts.parse_secret(text, "--secret")
    assert "hunter2" not in str(error.value)


def test_an_error_about_a_host_quotes_no_login():
    with pytest.raises(Refused) as error:
        hosts.parse("https://me:hunter2@a.test", "--allow-host")
    assert "hunter2" not in str(error.value)


def test_publish():
    assert hosts.parse_publish("8080:3000", "o") == hosts.Published(8080, 3000, "o")
    assert str(hosts.parse_publish("3000:3000", "o")) == "3000"
    for text in ("", "0", "3000:", "0.0.0.0:80:80", "1-9", "70000"):
        with pytest.raises(Refused, match="OUTER:PORT"):
            hosts.parse_publish(text, "o")
