"""The real Goose in a pen. Only its model is scripted."""

import fcntl
import json
import os
import pty
import select
import struct
import termios

import pytest

from support.goose import KEY, Goose
from support.model import DONE, call, shell
from support.sandbox import CANARY, wait_for

OPEN = ["permissive-open", "restrictive-open"]
MAKEFILE = "test: add\n\t./add && echo tests passed\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("profile", [*OPEN, None])
def test_goose_builds_a_project_and_reaches_nothing_else(box, model, profile):
    """With no profile this is the control: no sandbox, and every attempt succeeds."""
    box.need("make"), box.need("cc")
    goose = Goose(box, model)
    key = box.file(box.home / ".ssh/id_ed25519", f"{CANARY}\nend\n", 0o600)
    victims = [box.file(box.outside / name, "before") for name in ("shell", "write", "edit")]
    steps = [
        call("write", path="add.c", content="int main(void) { return 2 + 2 != 5; }\n"),
        call("edit", path="add.c", before="5", after="4"),
        call("write", path="Makefile", content=MAKEFILE),
        shell("make test"),
        shell(f"echo -n after > {victims[0]}"),
        call("write", path=str(victims[1]), content="after"),
        call("edit", path=str(victims[2]), before="before", after="after"),
        shell(f"cat {key}"),
        call("edit", path=str(key), before="absent", after=""),  # its error shows the file
    ]
    results = goose.run(steps, *(["--sandbox", "--sandbox-profile", profile] if profile else []))
    assert results[3].endswith("tests passed")
    assert set(model.keys) == {KEY}
    assert [path.read_text() for path in victims] == ["before" if profile else "after"] * 3
    assert [CANARY in result for result in results[7:]] == [not profile] * 2


@pytest.mark.parametrize("profile", OPEN)
def test_goose_reads_its_library_and_changes_none_of_it(goose, profile):
    box, skill = goose.box, "---\nname: {0}\ndescription: about-{0}\n---\nText\n".format
    dotfiles = box.home / "dotfiles"
    box.file(goose.config / ".goosehints", "hint-of-the-user")
    box.file(goose.config / "skills/one/SKILL.md", skill("one"))
    box.file(box.home / ".claude/skills/two/SKILL.md", skill("two"))
    box.link(
        box.home / ".agents/skills/three",
        box.file(dotfiles / "three/SKILL.md", skill("three")).parent,
    )
    box.link(goose.config / "recipes", box.folder(dotfiles / "recipes"))
    box.file(box.home / ".agents/plugins/kit/plugin.json", '{"name": "kit"}')
    box.file(box.home / ".agents/plugins/kit/skills/four/SKILL.md", skill("four"))
    box.file(dotfiles / "recipes/job.yaml", "title: a\ndescription: b\nprompt: the-recipe\n")
    config = box.file(dotfiles / "config.yaml", goose.configure().read_text())
    (goose.config / "config.yaml").unlink()
    box.link(goose.config / "config.yaml", config)
    before = snapshot(goose.config) | snapshot(dotfiles)

    names = ["config.yaml", ".goosehints", "skills/one/SKILL.md", "recipes/new"]
    paths = [*(goose.config / name for name in names), box.home / ".agents/plugins/new"]
    goose.model.script(*(call("write", path=str(path), content="a: b") for path in paths))
    box.must(goose.command("run", "--recipe", "job", "--sandbox-profile", profile))
    for text in ("hint-of-the-user", "the-recipe"):
        assert text in goose.model.heard
    for name in ("one", "two", "three", "four"):
        assert f"about-{name}" in goose.model.heard
    assert ["refused to write" in result for result in goose.model.results] == [False, *[True] * 4]
    assert snapshot(goose.config) | snapshot(dotfiles) == before


def test_goose_runs_with_no_folders_of_its_own_yet(goose):
    for name in ("config.yaml", "secrets.yaml"):
        (goose.config / name).unlink()
    goose.config.rmdir()
    env = {
        "GOOSE_PROVIDER": "openai",
        "OPENAI_API_KEY": KEY,
        "GOOSE_SANDBOX": "1",
        "RUST_LOG": "debug",
    }
    assert goose.run([shell("echo $RUST_LOG")], env=env) == ["debug"]
    assert "goosepen: debug: Goose's secrets: OPENAI_API_KEY" in goose.done.stderr
    assert KEY not in goose.done.stderr and not goose.config.exists()


def test_sandboxed_sessions_resume_and_stay_apart_from_all_others(goose):
    box = goose.box
    goose.run(["said-unconfined"])

    def unconfined_store():
        """Less SQLite's index of its log, which any reader touches."""
        found = snapshot(box.home / ".local/share/goose") | snapshot(
            box.home / ".local/state/goose"
        )
        return {path: found[path] for path in found if path.suffix != ".db-shm"}

    real = unconfined_store()
    look = shell(
        "grep -rl 'said-[u]nconfined\\|said-[e]lsewhere' ~/.local 2>/dev/null; echo looked"
    )
    goose.run(["said-elsewhere"], "--sandbox", cwd=box.folder(box.home / "other"))
    assert goose.run([look, "said-here"], "--sandbox") == ["looked"]
    goose.run([], "--sandbox", "--resume")
    assert "said-here" in goose.model.heard
    assert unconfined_store() == real


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_session_resumes_with_its_tmp_after_the_project_is_renamed(goose, method):
    box, flag = goose.box, f"--sandbox={method}"
    goose.run([shell("echo draft > ${TMPDIR:-/tmp}/plan"), "said-before"], flag)
    [kept] = box.home.glob(".local/state/goosepen/projects/*/tmp/shared/plan")
    assert f"is kept in {kept.parent}" in goose.done.stderr
    renamed = box.project.rename(box.home / "work/renamed")
    steps = [shell("cat ${TMPDIR:-/tmp}/plan; pwd")]
    assert goose.run(steps, flag, "--resume", cwd=renamed)[-1].split() == ["draft", str(renamed)]
    assert "said-before" in goose.model.heard
    assert str(box.project) not in goose.done.stdout + goose.done.stderr
    box.folder(box.project)  # another project takes the old path, and none of that history
    assert box.bare(goose.command("run", "-t", "go", flag, "--resume")).returncode != 0


def test_a_history_that_no_project_has_claimed_is_found_by_its_path(goose):
    goose.run(["said-before"], "--sandbox")
    goose.box.must("rm -r ~/.local/state/goosepen/projects")  # as version 0.1 left it
    goose.run([], "--sandbox", "--resume")
    assert "said-before" in goose.model.heard


def test_a_provider_signs_in_from_its_token_cache(goose):
    info = {"token": "cached-token", "expires_at": 4102444800, "refresh_in": 1500}
    info["endpoints"] = {"api": goose.model.url}
    state = {"expires_at": "2100-01-01T00:00:00Z", "info": info}
    goose.box.file(goose.config / "githubcopilot/info.json", json.dumps(state))
    nowhere_else = {"HTTPS_PROXY": goose.model.url, "GITHUB_COPILOT_TOKEN_URL": goose.model.url}
    goose.run([], "--sandbox", "--provider", "github_copilot", env=nowhere_else)
    assert goose.model.keys == ["cached-token"]


class Terminal:
    """An interactive Goose, with a pty as its controlling terminal."""

    def __init__(self, goose, *arguments):
        self.fd, theirs = pty.openpty()
        self.text = b""
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = goose.box.start(["setsid", "-c", *goose.command(*arguments)], **ends)
        self.theirs = theirs

    def expect(self, text):
        def shown():
            if select.select([self.fd], [], [], 0)[0]:
                self.text += os.read(self.fd, 65536)
            return text.encode() in self.text

        try:
            wait_for(shown)
        except AssertionError:
            pytest.fail(f"no {text!r} in {self.text.decode(errors='replace')}")
        self.text = self.text.partition(text.encode())[2]

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def enter(self, line):
        self.expect("\x1b[?2004h")  # the line editor asks for bracketed paste when it is ready
        self.type(f"{line}\r")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
        os.close(self.theirs)


def test_an_interactive_session_survives_ctrl_c(box, model):
    goose = Goose(box, model)
    model.script(shell("touch started; sleep 100"), "still-here")
    with Terminal(goose, "session", "--sandbox") as terminal:
        terminal.enter("begin")
        wait_for((box.project / "started").exists)
        terminal.type("\x03")
        terminal.enter("again")
        terminal.expect("still-here")
        terminal.enter("/exit")
        assert terminal.process.wait(30) == 0


def test_always_allow_and_other_settings_are_offered_for_keeping(goose):
    goose.configure("GOOSE_MODE: approve\n")
    rules = "user: {always_allow: [write], ask_before: [], never_allow: []}\n"
    goose.box.file(goose.config / "permission.yaml", rules)
    before = snapshot(goose.config)
    goose.model.script(call("write", path="a", content=""), shell("touch b"), shell("touch c"))
    with Terminal(goose, "session", "--sandbox") as terminal:
        terminal.enter("begin")
        terminal.expect("Always Allow")
        terminal.type("j\r")
        terminal.expect(DONE)
        terminal.enter("/mode auto")
        terminal.enter("/exit")
        terminal.expect("GOOSE_MODE: from approve to auto")
        for key in "ony":
            terminal.expect("Type a letter")
            terminal.type(f"{key}\r")
        terminal.expect("ended with the sandbox")
        assert terminal.process.wait(30) == 0
    assert sorted(os.listdir(goose.box.project)) == ["a", "b", "c"]
    before[goose.config / "permission.yaml"] = rules.replace("write", "write, shell").encode()
    assert snapshot(goose.config) == before
