"""Keeping what was changed in Goose's settings, and finding sessions in the other store."""

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.goose import changes
from goosepen.helpers.goose.changes import CONFIG, PERMISSIONS, Change
from goosepen.plan.goose import saved
from goosepen.plan.goose.arguments import split
from goosepen.plan.goose.saved import Saved
from goosepen.tools.goose import editing
from support.goose import stand_in
from support.model import shell
from support.sandbox import CANARY

MODE = Change(CONFIG, "GOOSE_MODE", "approve", "chat")
THEME = Change(CONFIG, "GOOSE_CLI_THEME", "", "dark")
SHELL = Change(PERMISSIONS, "shell", "ask_before", "always_allow")
NEW = Change(PERMISSIONS, "null", "", "never_allow")
LISTS = "user:\n  always_allow: []\n  ask_before: []\n  never_allow:\n  - 'null'\n"


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (
            MODE,
            "# é\nGOOSE_MODE: 'approve'  # b\nx:\n     - 007\n",
            "# é\nGOOSE_MODE: chat  # b\nx:\n     - 007\n",
        ),
        (THEME, "a: 1\r\n# end", "a: 1\r\n# end\r\nGOOSE_CLI_THEME: dark\r\n"),
        (THEME, "", "GOOSE_CLI_THEME: dark\n"),
        (NEW, "# mine", f"# mine\n{LISTS}"),
        (
            SHELL,
            "user:\n  always_allow: []\n  ask_before:\n  - shell # a\n  - edit  # b\n",
            "user:\n  always_allow:\n  - shell # a\n  ask_before:\n  - edit  # b\n"
            "  never_allow: []\n",
        ),
    ],
)
def test_a_kept_change_leaves_the_rest_of_the_file(tmp_path, change, before, after):
    (file := tmp_path / "file").write_bytes(before.encode())
    file.chmod(0o640)
    editing.apply(change, str(file))
    assert file.read_bytes() == after.encode() and file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("GOOSE_MODE: auto\n", "changed it since"),
        ("GOOSE_MODE: &a approve\nother: *a\n", "not in a form"),
        ("GOOSE_MODE: [", "not valid YAML"),
    ],
)
def test_a_later_edit_or_an_odd_file_is_left_alone(tmp_path, text, why):
    (file := tmp_path / "file").write_text(text)
    with pytest.raises(Refused, match=why):
        editing.apply(MODE, str(file))
    assert file.read_text() == text


def test_only_harmless_kinds_are_offered():
    config = {"GOOSE_MODE": "auto\nx: y", "OPENAI_HOST": "a", "GOOSE_CLI_THEME": "dark"}
    tools = {"user": {"always_allow": ["a b", {"x": "y"}, "shell"], "never_allow": ["shell"]}}
    found = [*changes.between(CONFIG, {}, config), *changes.between(PERMISSIONS, {}, tools)]
    assert len(found) == 6
    assert [c for c in found if c.is_harmless] == [
        THEME,
        Change(PERMISSIONS, "shell", "", "always_allow"),
    ]


def test_with_nobody_there_nothing_is_kept_and_that_is_said(user_box):
    config = user_box.file(user_box.home / ".config/goose/config.yaml", "GOOSE_MODE: approve\n")
    edit = "printf 'GOOSE_MODE: auto\\nOPENAI_HOST: x\\n' > ~/.config/goose/config.yaml; exit 3"
    stand_in(user_box, edit)
    done = user_box.goosepen("goose", "run", "--sandbox=linux")
    assert done.returncode == 3 and config.read_text() == "GOOSE_MODE: approve\n"
    assert "nobody to ask:\n  GOOSE_MODE: from approve to auto" in done.stderr
    assert "cannot be kept ended with the sandbox: OPENAI_HOST" in done.stderr


OLD, LATER = Saved("1", "old", "/p", "2020", "5"), Saved("2", "later", "/p/sub", "2022", "7")
COPY, OWN = Saved("9", "old", "/p", "2021", "5"), Saved("1", "own", "/p", "2021", "6")


@pytest.mark.parametrize(
    ("words", "here", "missing"),
    [
        ("session list", [COPY], [LATER]),
        ("s -r", [OWN], [LATER]),
        ("s -r", [OWN._replace(updated="2023")], []),
        ("run -rnold", [], [OLD]),
        ("run --resume --name=old", [COPY], []),
        ("s -r --session-id 1", [OWN], [OLD]),
        ("s -r --session-id 1", [COPY], [OLD]),
    ],
)
def test_what_is_said_to_be_in_the_other_store(words, here, missing):
    line = split(words.split(), frozenset(), frozenset())
    there = saved.wanted(line, [Saved("3", "far", "/q", "2024", "8"), LATER, OLD], "/p")
    assert line.looks_for_sessions and saved.not_here(line, there, here, "/p") == missing


def test_a_session_from_before_is_found_and_brought_in_without_its_extensions(goose):
    box, sandbox = goose.box, "--sandbox=landlock"
    extension = f"TOKEN={CANARY} true"
    goose.run([shell("echo from-before")], "-n", "old", "--with-extension", extension)
    said = box.bare(goose.command("run", "-rn", "old", "-t", "go", sandbox)).stderr
    advice = said.partition("To bring it in, run: ")[2].splitlines()[0]
    box.must(f"{advice}=landlock")
    assert goose.run([shell("echo inside")], "-rn", "old", sandbox) == ["from-before", "inside"]
    assert "own store" not in goose.done.stderr
    assert not box.bare(f"grep -rl {CANARY} ~/.local/share/goosepen").stdout
    goose.run([], "-n", "new", sandbox)
    said = box.bare(goose.command("session", "list")).stderr
    assert "in the sandbox's store" in said and " - new - " in said and " - old - " not in said
