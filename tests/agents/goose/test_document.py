import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Document
from goosepen.plan.goose.arguments import split
from goosepen.plan.goose.routing import Routing
from goosepen.plan.goose.settings import Settings
from support.sandbox import CANARY

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_scalars_keep_their_text(encoding):
    text = "a: 007\r\nb: no\r\nc: 2024-01-01\r\nd: ~\r\ne: 'null'\r\nf: [é]\r\n"
    assert Document("f", text.encode(encoding)).table == {
        "a": "007", "b": "no", "c": "2024-01-01", "d": None, "e": "null", "f": ["é"],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"a: 1\nKEY: {CANARY}: x\n", "line 2: not valid YAML"),
        (f"KEY: *{CANARY}\n", "line 1: not valid YAML"),
        (f"{CANARY}: 1\n{CANARY}: 2\n", "line 2: a name that is repeated"),
        (f"KEY={CANARY}\n", "NAME: VALUE"),
        ("a: 1\n---\nb: 2\n", "not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("a: \udcff", "not UTF-8"),
        ("a: &a [*a]", "nested more than"),
        ("a: " + "[" * 5000, "nested more than"),
        (BOMB, "aliases"),
        ("#" * 300_000, "larger than"),
    ],
    ids=range(11),
)
def test_a_broken_file_gets_one_message_that_quotes_nothing(tmp_path, text, problem):
    (path := tmp_path / "secrets.yaml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(Refused, match=problem) as caught:
        document.load(str(path))
    assert str(path) in str(caught.value) and CANARY not in str(caught.value)


def test_a_fifo_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "config.yaml")
    with pytest.raises(Refused, match="not a regular file"):
        document.load(str(tmp_path / "config.yaml"))


PIECES = ["a", "b: ", "- ", "\n", "  ", "[", "]", "{", "}", ",", "&x ", "*x", "!t ", "'", '"', "|"]
PIECES += ["? ", "\\U", "ffffffff", "%YAML 1.7\n", "---", "#", "\t", "<<: ", "~", "1e3", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_is_refused_or_survives_being_written_again(pieces):
    try:
        first = Document("f", ("k: " + "".join(pieces)).encode())
    except Refused:
        return
    assert Document("f", first.edited(lambda keys: False, {})).table == first.table


def test_goose_is_shown_its_config_without_idle_secrets():
    config = Document(
        "f",
        f"""
        # was {CANARY}
        GOOSE_MAX_TURNS: 7
        GOOSE_MODEL: "007"
        ANTHROPIC_API_KEY: {CANARY}
        extensions:
          used: {{enabled: true, envs: {{A: needed}}}}
          idle: {{enabled: false, cmd: x, envs: {{A: {CANARY}}}, headers: {{B: {CANARY}}}}}
    """.encode(),
    )
    shown = (
        Routing(Settings([config.table], {}), split([], frozenset(), frozenset()), None, [], True)
        .config(config)
        .decode()
    )
    assert CANARY not in shown
    assert "GOOSE_MAX_TURNS: 7\n" in shown and "A: needed" in shown and "cmd: x" in shown
    assert "GOOSE_MODEL: '007'" in shown.replace('"', "'")
