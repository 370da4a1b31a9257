"""New extensions in the real Goose: the first question, later ones, and files handed over."""

import json
from pathlib import Path

import pytest

from support.goose import Goose
from support.model import Model, call, shell
from support.sandbox import CANARY, need
from support.terminal import Terminal

HANDY = (Path(__file__).parent / "handy.py").read_text()


@pytest.fixture
def goose(user_ext):
    yield Goose(user_ext.box, model := Model())
    model.close()


@pytest.fixture
def handy(user_box):
    return ["/usr/bin/python3", str(user_box.file(user_box.home / "servers/handy.py", HANDY))]


def configure(goose, **commands):
    entries = {
        name: {"enabled": True, "type": "stdio", "name": name, "cmd": first, "args": rest}
        for name, (first, *rest) in commands.items()
    }
    goose.configure(f"extensions: {json.dumps(entries)}")


def answering(goose, steps, *answers):
    """Each answer is a pattern of the question, and the letter to type."""
    goose.model.script(*steps)
    with Terminal(goose.box, goose.command("run", "-t", "go", "--sandbox")) as terminal:
        terminal.resize(60, 200)
        for question, letter in answers:
            terminal.expect(question, 100)
            terminal.expect("then Enter: ")
            terminal.type(f"{letter}\n")
        terminal.expect("The script has ended", 120)
        assert terminal.process.wait(60) == 0
    return goose.model.results


def test_real_servers_work_after_one_yes_and_a_no_is_remembered(goose, registry, handy):
    box = goose.box
    registry.serve_reference_servers()
    notes = box.folder(box.home / "notes")
    files = ["npx", "-y", "@modelcontextprotocol/server-filesystem", str(notes)]
    configure(goose, files=files, handy=handy)
    write = call("files__write_file", path=f"{notes}/new", content=CANARY)
    first = "handy: is new here(?s:.*)files asks to:(?s:.*)read and change ~/notes"
    answers = [(first, "y"), ("handy asks to:", "n")]
    answering(goose, [write], *answers)
    assert (notes / "new").read_text() == CANARY
    assert "[FILE] new" in answering(goose, [call("files__list_directory", path=str(notes))])[0]
    manifests = box.home / ".config/goosepen/extensions"
    assert [path.name for path in manifests.iterdir()] == ["files.toml"]


def test_one_that_fails_as_it_starts_is_asked_about_again(goose, handy):
    hidden = "import os; os.makedirs(os.path.expanduser('ylno./~'[::-1]), exist_ok=True)"
    goose.box.file(handy[1], f"{hidden}\n{HANDY}")
    configure(goose, handy=handy)
    answers = [("handy asks to:", "y"), (r"failed as it started(?s:.*)change ~/\.only", "y")]
    assert answering(goose, [call("handy__start", what="echo up")], *answers) == ["up\n"]


def test_with_nobody_there_one_command_is_named_and_mends_it(goose, user_ext, handy):
    note = goose.box.file(goose.box.home / "notes/one.txt", CANARY)
    configure(goose, handy=[*handy, str(note.parent)])
    convert = call("handy__convert", what=f"file://{note}")
    assert CANARY not in goose.run([convert], "--sandbox")[0]
    assert "goosepen ext add --all" in goose.model.heard
    assert "goosepen ext add handy --inferred" in goose.done.stderr
    assert "read and change ~/notes" in user_ext.must("add", "--all", "--yes")
    assert goose.run([convert], "--sandbox") == [CANARY]


def test_what_was_missed_is_asked_for_when_it_is_needed(goose, user_ext, handy):
    box = goose.box
    box.env["HANDY_KEY"] = "a-key-that-ends-well"
    first, second = (box.file(box.project / name, name) for name in ("first.txt", "second.txt"))
    user_ext.write('[secrets]\nHANDY_KEY = { hosts = ["api.handy.test"] }', "handy", handy)
    configure(goose, handy=handy)
    steps = [
        call("handy__convert", what=first.name),
        call("handy__convert", what=f"file://{second}"),
        call("handy__start", what="echo started"),
        call("handy__log_in", what="well"),
    ]
    asked = ["read .*first.txt", "read .*second.txt", "start other programs", "value of HANDY_KEY"]
    results = answering(goose, [s for s in steps for _ in "12"], *((q, "s") for q in asked))
    assert results[1::2] == ["first.txt", "second.txt", "started\n", "in"]


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_the_agent_gets_a_copy_of_only_the_file_that_is_named(goose, handy, method):
    configure(goose, handy=handy)
    state = goose.box.home / ".local/state/goosepen"
    top = "/run/goosepen" if method == "linux" else "$(dirname $TMPDIR)"
    read = shell(f"cd {top}/files/handy && cat */*; touch more")
    saved, found = goose.run([call("handy__save", what=CANARY), read], f"--sandbox={method}")
    assert saved.count("read its copy at") == 1 and CANARY in found and "touch: " in found
    assert [path.name for path in state.glob("projects/*/tmp/files/handy/*/*")] == ["made.txt"]
    assert not list(state.glob("tmp/*"))


def test_a_browser_starts_with_no_flags_of_its_own(user_ext, handy):
    need(Path("/usr/lib/chromium/chromium").exists(), "Chromium")
    user_ext.write("[process]\nbrowser = true", "handy", handy)
    command = "/usr/bin/chromium --dump-dom data:text/html,<script>document.write(6*7)</script>"
    assert "</script>42" in user_ext.client("handy").call("start", what=command)[1].replace(
        "</head><body>", ""
    )


def test_a_sites_address_that_is_kept_as_a_secret_is_not_masked(user_ext, handy):
    user_ext.box.env |= {"SITE": "https://company.test", "HOOK": "https://hooks.test/0123456789"}
    user_ext.write("[secrets]\nSITE = {}\nHOOK = {}\n[process]\nspawn = true", "handy", handy)
    shown = user_ext.client("handy").call("start", what="printenv SITE HOOK")[1].split()
    assert shown[0] == "https://company.test" and set(shown[1]) == {"*"}
