"""The parts of a manifest that are about messages."""

from pathlib import Path

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import wording
from goosepen.policy.manifest import parse
from goosepen.policy.manifest_text import render
from goosepen.policy.tool_rules import ArgumentRule

SAMPLE = (Path(__file__).parents[1] / "samples/v1/manifest-rules.toml").read_bytes()
URL = 'url = "https://a.test"\n'


def meaning(data):
    return parse(data, "m.toml").replace(places={})


def test_version_1_is_still_read():
    manifest = meaning(SAMPLE)
    assert manifest.client == ("elicitation",)
    assert manifest.headers == {"Authorization": "Bearer ${API_TOKEN}"}
    assert manifest.arguments == (
        ArgumentRule(("fetch",), ("url",), schemes=("https",), hosts=("*.example.org",)),
        ArgumentRule(paths=("$PROJECT", "~/notes")),
        ArgumentRule(names=("branch",), allow=("feature/*",), deny=("*..*",)),
    )


def test_other_spellings_mean_the_same():
    for data in (
        render(meaning(SAMPLE)),
        b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b" # why\r\n"),
        SAMPLE.replace(b'schemes = ["https"]', b'Schemes = "HTTPS://"'),
    ):
        assert meaning(data) == meaning(SAMPLE)


def test_every_rule_is_put_in_words():
    shown = "\n".join(wording.in_full(meaning(SAMPLE), {}))
    for part in (
        "elicitation",
        "[https]",
        "*.example.org",
        "~/notes",
        "feature/*",
        "*..*",
        "write_*",
    ):
        assert part in shown
    assert "sampling" not in shown


def test_a_rule_that_is_taken_away_shows_in_the_difference():
    old = meaning(SAMPLE)
    lines = wording.difference(old, old.replace(arguments=old.arguments[::2]), {})
    assert [line for line in lines if line[0] in "+-"] == [
        "- with only paths within [the session's project, ~/notes] in any argument"
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[tools]\ndeny = "a, b"', "has a comma"),
        ('[tools]\nask = ["a "]', "a space at one end"),
        ('[[arguments]]\nnames = "a,b"\npaths = "/a"', "has a comma"),
        ('[[arguments]]\nnames = ["a"]', "limits nothing"),
        ('[[arguments]]\ntools = []\npaths = "/a"', "tools is empty"),
        (
            '[[arguments]]\npaths = "/a"\n[[arguments]]\nhost = "a.test"',
            "rule 2: unknown key 'host'",
        ),
        ('[[arguments]]\npaths = ["data"]', "must begin with /"),
        ('[[arguments]]\nschemes = ["*"]', "is not a scheme"),
        ('[[arguments]]\nhosts = ["https://a.test"]', "cannot use the host"),
        ('[client]\nsampling = "no"', "must be true or false"),
        ('[headers]\nAuthorization = ""', "is empty"),
        ('[headers]\nAuthorization = "Bearer abc"', "looks like a secret"),
        ('[headers]\nX-Key = "${KEY}"', "must be named under [secrets]"),
        ('[headers]\nX-Key = "a\\r\\nb: c"', "one line of ASCII"),
        ('protocol = "native-messaging"', "name who may call it"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(Refused, match=r"^m\.toml:\d") as error:
        meaning((URL + text).encode())
    assert words in str(error.value)
