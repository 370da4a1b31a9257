from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.plan.extensions import catalogue, wording
from goosepen.policy.manifest import parse
from goosepen.policy.manifest_text import render
from goosepen.policy.model import Limits, Options
from goosepen.policy.tool_rules import Tools

SAMPLE = (Path(__file__).parents[1] / "samples/v1/manifest.toml").read_text()


def meaning(text):
    return parse(text if isinstance(text, bytes) else text.encode(), "m.toml").replace(places={})


def test_version_1_is_still_read():
    manifest = meaning(SAMPLE)
    assert manifest.command == ("npx", "-y", "some-server@1.2.3", "$PROJECT")
    assert manifest.options == Options(
        "m.toml",
        read=("~/Downloads",),
        write=("$PROJECT/out",),
        hide=("~/Downloads/private",),
        sockets=("~/agent.sock",),
        env=("DISPLAY",),
        hosts=("api.example.com", "*.example.org", "127.0.0.1:5432"),
        secrets=("API_TOKEN@api.example.com",),
        publish=("3000",),
        limits=Limits(512 << 20, 200, 1.5, 300),
    )
    assert (manifest.folder, manifest.variables) == ("$PROJECT", {"LOG_LEVEL": "info"})
    assert (manifest.revealed, manifest.spawn) == (("DB_PASSWORD",), True)
    assert manifest.tools == Tools(("get_*", "list_*"), ("get_secret",), ("create_*",))


def test_what_is_absent_is_denied():
    manifest = meaning('command = ["server"]')
    assert manifest.options == Options("m.toml") and wording.permissions(manifest) == []
    assert not manifest.spawn and not manifest.tools.restricted


def test_every_value_of_the_sample_is_put_in_words():
    shown = "\n".join(wording.in_full(meaning(SAMPLE), {}))
    for part in (
        *("some-server@1.2.3", "LOG_LEVEL=info", "read ~/Downloads", "change out in", "private"),
        *("*.example.org", "agent.sock", "3000", "API_TOKEN on api.example.com, without seeing"),
        *("see the secret DB_PASSWORD", "other programs", "DISPLAY", "512M", "200", "1.5", "300"),
        *("get_*", "get_secret", "create_*"),
    ):
        assert part in shown


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("[files]\nread", "[Files]\nREAD").encode(),
        lambda text: text.replace('["~/Downloads"]', '"~/Downloads"').encode(),
        lambda text: render(meaning(text)),
    ],
)
def test_other_spellings_mean_the_same(encode):
    assert meaning(encode(SAMPLE)) == meaning(SAMPLE)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[files]\nreed = []", 3, "did you mean files.read?"),
        ("[files]\nread = [1]", 3, "files.read: must be a list of strings"),
        ("[files]\nread = ['data']", 3, "files.read: 'data' must begin with /"),
        ("files = { write = ['$OTHER/x'] }", 2, "files.write: '$OTHER/x' must begin"),
        ("[network]\n\nhosts = ['https://a.test']", 4, "network.hosts: cannot use the host"),
        ("[process]\nspawn = 'false'", 3, "process.spawn: must be true or false"),
        ("[process]\nmemory = 'lots'", 3, "process.memory: 'lots' is not a size"),
        ("spawn = true", 2, "did you mean process.spawn?"),
        ("profile = 'permissive-open'", 2, "unknown key 'profile'"),
        ("sandbox = false", 2, "unknown key 'sandbox'"),
        ("[tools]\nallow = [true]", 3, "tools.allow: must be a list"),
        ("[tools]\nalow = []", 3, "did you mean tools.allow?"),
        ("[secrets]\nKEY = { hosts = [] }", 3, "secrets.KEY: name a host"),
        ("[process]\nenv = ['KEY']\n[secrets]\nKEY = {}", 5, "secrets.KEY: is also in"),
        ("[variables]\nLEVEL = 3", 3, "variables.LEVEL: must be a string"),
        ("url = 'https://a.test'", 2, "url: a manifest has a command or a url"),
        ("folder = 'here'", 2, "folder: 'here' must begin"),
        ("version = 2", 2, "version 2 is not one"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key(text, line, words):
    with pytest.raises(Refused) as error:
        meaning(f'command = ["server"]\n{text}')
    assert str(error.value).startswith(f"m.toml:{line}: ") and words in str(error.value)


@pytest.mark.parametrize("text", ["", "command = []", "command = 'a b'", "command = ['']"])
def test_rights_need_a_command(text):
    with pytest.raises(Refused, match=r"m\.toml:1: command"):
        meaning(text)


@pytest.mark.parametrize(
    "text", ["[secrets]\nKEY = '{}'", "[secrets]\n{} = {{}}", "[variables]\nNAME = '{}'"]
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(text):
    value = "ghp_" + "a1" * 18
    with pytest.raises(Refused) as error:
        meaning('command = ["server"]\n' + text.format(value))
    assert value not in str(error.value)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"))))
def test_any_word_survives_being_written(words):
    manifest = meaning(SAMPLE).replace(command=("server", *words))
    assert meaning(render(manifest)) == manifest


@given(st.integers(0, len(SAMPLE)), st.integers(0, 40), st.text('[]{}=".,#\n1a', max_size=6))
def test_a_damaged_manifest_is_read_or_refused(at, cut, added):
    try:
        meaning(SAMPLE[:at] + added + SAMPLE[at + cut :])
    except Refused as error:
        assert str(error).startswith("m.toml")


def test_no_shipped_manifest_reaches_a_host_or_a_secret():
    shipped = catalogue.shipped()
    names = "everything fetch filesystem git memory sequential-thinking time"
    assert list(shipped) == names.split()
    assert not any(each.options.hosts or each.secret_names for each in shipped.values())
