import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base import wire
from goosepen.helpers.journal import entry
from goosepen.helpers.journal.interface import Report
from goosepen.helpers.journal.masking import Mask

X = "s3kr1t"  # in no variable: only its place gives it away
TOKEN = "ghp_" + "k" * 30
VARIABLES = {
    "API_TOKEN": "Known-Value-77",
    "DB_PASS": "ab1",
    "USE_AUTH": "1",
    "DATABASE_URL": "postgres://app:inner-password@db/app",
    "PLAIN": "named-by-a-flag",
    "EDITOR": "vim-or-other",
}
MASK = Mask(VARIABLES, {"PLAIN"})


@pytest.mark.parametrize(
    "words",
    [
        ["tool", "--password", X],
        ["tool", "--password", f"two {X}"],
        ["tool", f"--api-key=two {X}"],
        ["tool", f"--token=--{X}"],
        ["tool", "--token", "--password", X],
        ["tool", "--secret", f"{X}@word"],
        ["env", f"MY_SECRET=two {X}", "tool"],
        ["curl", "-H", f"Authorization: Basic {X}"],
        ["curl", "-H", f"x-api-key:{X}"],
        ["curl", "-H", f"Cookie: a=b; c={X}"],
        ["curl", "-u", f"me:{X}"],
        ["curl", f"--user=me:{X}"],
        ["curl", f"https://me:{X}@host.test/"],
        ["curl", f"https://me:1a/{X}@host.test/"],
        ["curl", f"https://me:a@{X}@host.test/"],
        ["curl", f"https://{X * 4}@host.test/"],
        ["curl", f"https://host.test/?a=b&access_token={X}"],
        ["curl", "-d", f'{{"password": "two {X}"}}'],
        ["curl", "-x", f"me:{X}@host.test:3128"],
        ["curl", "-sx", f"me:{X}@host.test"],
        ["curl", f"-xme:{X}@host.test"],
        ["curl", "--socks5-hostname", f"me:{X}@host.test"],
        ["pip", f"--proxy=me:{X}@host.test"],
        ["env", f"FTP_PROXY=me:{X}@host.test", "tool"],
        ["sh", "-c", f"curl --proxy 'me:two {X}@host.test'"],
        ["mysql", f"-p{X}"],
        ["docker", "login", "-p", X],
        ["tool", f"ghp_{X * 4}"],
        ["tool", f"AbCdEf12GhIjKl34MnOp{X}"],
        ["tool", f"-----BEGIN RSA PRIVATE KEY-----\n{X}\n-----END RSA PRIVATE KEY-----"],
        ["sh", "-c", f"tool --password 'two {X}'"],
        ["sh", "-c", f"tool --password two\\ {X}"],
        ["sh", "-c", f"tool --password \\\n  {X}"],
        ["sh", "-c", f"curl -u 'me:two {X}'"],
        ["sh", "-c", f'curl -d "{{\\"token\\":\\"{X}\\"}}"'],
        ["sh", "-c", f'echo Authorization: Bearer "{X}"'],
    ],
)
def test_a_secret_is_known_by_its_place_or_shape(words):
    masked = MASK.words(words, 1000)
    assert X not in "".join(masked) and "[secret]" in masked[-1] + masked[-2]
    assert len(masked) == len(words) and masked[0] == words[0]


@pytest.mark.parametrize(
    "text",
    [
        "git checkout 3f786850e387550fdab836ed7e6dc881de23001b",
        "git clone ssh://git@host.test:22/a@b",
        "npm install https://host.test:8080/@scope/name http://[2001:db8::1]/@a",
        "mkdir -p out; python -u run.py 127.0.0.1:80; sleep 1",
        "curl -x host.test:3128 me@host.test; docker pull python:3@sha256:00",
        "/etc/passwd: Permission denied",
        "--allow-host token.host.test:443 --allow-env API_TOKEN",
        "--secret API_TOKEN@host.test --secret=PLAIN@host.test",
        "tool --password-stdin --verbose vim-or-other tab1e",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert MASK.text(text, 1000) == text
    assert MASK.words(text.split(), 1000) == text.split()


def test_only_the_secret_goes():
    script = "A_TOKEN=abc make; curl -H 'Authorization: abc' https://a:b@host.test/?key=c&d=e"
    assert MASK.words(["sh", "-ec", script], 1000)[2] == (
        "A_TOKEN=[secret] make; curl -H 'Authorization: [secret]' "
        "https://[secret]@host.test/?key=[secret]&d=e"
    )


def test_a_known_value_is_named():
    assert MASK.text("xKnown-Value-77x ab1 inner-password named-by-a-flag", 100) == (
        "x[secret API_TOKEN]x [secret DB_PASS] [secret DATABASE_URL] [secret PLAIN]"
    )


def test_the_password_in_a_proxy_variable_is_known():
    mask = Mask({"FTP_PROXY": f"me:{X}@host.test:21"}, ())
    assert mask.text(f"a {X} b", 100) == "a [secret FTP_PROXY] b"


def test_a_host_loses_known_values_but_cannot_hide_behind_a_shape():
    assert MASK.host("known-value-77.host.test", 100) == "[secret API_TOKEN].host.test"
    assert MASK.host("sk-a.long-enough.host.test", 100) == "sk-a.long-enough.host.test"
    assert MASK.host(f"http://me:{X}@host.test", 100) == "http://[secret]@host.test"


@pytest.mark.parametrize("secret", [TOKEN, "Known-Value-77", f"https://{X * 3}:{X}@host.test"])
def test_a_cut_leaves_no_part_of_a_secret(secret):
    for limit in range(20, 20 + len(secret)):
        masked = MASK.text("." * 19 + " " + secret + " and on", limit)
        assert not any(part in masked for part in ("gh", "Kn", "s3")), masked


PIECES = ["--password", "-u", "-p", "login", "://", "token", "Bearer", "PRIVATE KEY-----", "İ"]
PIECES += [*" \n\\\"'=:@/", "-c", "-x", "\udc80", "-----END"]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@given(NOISE, st.text(string.digits + "@:/ é", min_size=6).map("<{}>".format), NOISE)
def test_a_known_value_survives_no_surroundings(before, value, after):
    mask = Mask({"A_TOKEN": value}, ())
    assert value not in mask.text(before + value + after, 1000)
    assert value not in "".join(mask.words([before, before + value + after, after], 1000))


@given(st.lists(NOISE.map(lambda text: text.replace("\0", "")), max_size=6))
def test_masking_never_joins_or_loses_arguments(words):
    assert len(MASK.words(words, 10000)) == len(words)


def test_marks_cannot_make_a_text_much_longer_than_its_limit():
    assert len(MASK.text("ab1 " * 10**5, 1000)) < 2050


def test_goosepens_own_words_reach_the_user_from_a_sibling():
    monitor, journal = map(wire.Channel, wire.pair())
    lines = ("extension auth: has no manifest", "  secrets: API_TOKEN ([secrets], process.env)")
    pen = entry.Pen(entry.Session(journal, 1, False), 2, Report("extension auth"))
    pen.tell(*lines, f"got {TOKEN} from https://me:{X}@host.test")
    kind, (_, told), _ = monitor.receive()
    monitor.socket.close(), journal.socket.close()
    assert (kind, told) == ("say to", [*lines, "got [secret] from https://[secret]@host.test"])
    assert MASK.message("secrets: Known-Value-77", 99) == "secrets: [secret API_TOKEN]"
