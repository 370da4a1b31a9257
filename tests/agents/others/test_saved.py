"""What a person chooses in an agent lasts, and what the agent saves by itself is not held."""

import json

import pytest

from goosepen.helpers import agent_code
from goosepen.helpers.guard import judge
from goosepen.helpers.guard.files import Entry
from goosepen.plan.agents import profiles
from goosepen.policy import watched
from goosepen.policy.model import Options
from goosepen.policy.sources import gather


def stand_in(box, name):
    """An agent of that name which runs its last argument in its own pen."""
    script = '#!/bin/sh\nfor last; do :; done\neval "$last"'
    box.env["PATH"] = f"{box.file(box.home / 'bin' / name, script, 0o755).parent}:{box.env['PATH']}"

    def run(command, *flags):
        done = box.goosepen("agent", name, *flags, "--", command)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_claudes_always_allow_works_in_the_sandbox_while_it_is_held(user_box):
    box, local = user_box, ".claude/settings.local.json"
    run, show = stand_in(box, "claude"), "cat $CLAUDE_CONFIG_DIR/settings.json"
    box.file(box.home / ".claude/settings.json", '{"permissions": {"allow": ["mine"]}}')
    for rule in ("first", "second"):
        saved = {"permissions": {"allow": [rule], "defaultMode": "a"}, "apiKeyHelper": "a"}
        assert "held" in run(f"mkdir -p .claude; echo '{json.dumps(saved)}' >{local}").stderr
    settings = json.loads(run(show).stdout)
    assert settings["permissions"] == {"allow": ["mine", "first", "second"]}
    assert "apiKeyHelper" not in settings and not (box.project / local).exists()
    assert box.goosepen("approve", "--discard", local).returncode == 0
    assert json.loads(run(show).stdout)["permissions"] == {"allow": ["mine"]}


def test_codex_saves_rules_beside_the_users(user_box):
    run = stand_in(user_box, "codex")
    mine = user_box.file(user_box.home / ".codex/rules/default.rules", "mine\n")
    run("echo its >>$CODEX_HOME/rules/default.rules; rm $CODEX_HOME/rules/users-*")
    assert run("cat $CODEX_HOME/rules/*.rules").stdout == "its\nmine\n"
    assert mine.read_text() == "mine\n"


def test_opencodes_packages_last_in_its_own_pen_and_nothing_is_held(user_box):
    box, run = user_box, stand_in(user_box, "opencode")
    top = box.folder(".opencode")
    installs = "cd .opencode; echo node_modules >.gitignore; echo code >node_modules/a.js"
    assert "held" not in run(installs).stderr
    assert run("cat .opencode/node_modules/a.js").stdout == "code\n"
    assert (top / ".gitignore").exists() and not [*(top / "node_modules").iterdir()]
    unmounted = run("echo $npm_config_dry_run", "--sandbox=landlock")
    assert unmounted.stdout == "true\n" and "installs no plugins" in unmounted.stderr
    assert "held" in box.pen("echo code >.opencode/node_modules/b.js").stderr


class NoPast:
    def versions(self, path):
        return iter(())


@pytest.mark.parametrize(
    ("name", "content", "is_held"),
    [
        ("package.json", {"dependencies": {"@opencode-ai/plugin": "1.19.5"}}, False),
        ("package.json", {"dependencies": {"@opencode-ai/plugin": "git+file:../a"}}, True),
        ("package.json", {"dependencies": {"@opencode-ai/plugin": "1.1.1", "a": "1.1.1"}}, True),
        ("opencode.json", {"$schema": "a"}, False),
        ("opencode.json", {"$schema": "a", "plugin": ["a"]}, True),
    ],
)
def test_only_what_opencode_writes_as_it_starts_stands(name, content, is_held):
    new = Entry(0o100644, json.dumps(content, indent=2).encode() + b"\n")
    why = judge.objection(watched.PROMPTS, f"/a/.opencode/{name}", None, new, NoPast())
    assert bool(why) == is_held


CHOSEN = [  # as the real agents' menus save them
    ("claude", {}, {"modelSettings": {"a": {"effortLevel": "low"}}, "timeFormat": "12-hour"}),
    ("claude", {"idleCompaction": False}, {"idleCompaction": True}),
    ("claude", {"enabledPlugins": {"a": True}}, {"enabledPlugins": {"a": True, "b": False}}),
    ("codex", {}, {"features": {"prevent_idle_sleep": True}, "tui": {"theme": "a"}}),
    ("gemini", {}, {"experimental": {"useOSC52Copy": True}, "general": {"vimMode": True}}),
]


@pytest.mark.parametrize(("name", "given", "chosen"), CHOSEN)
def test_a_choice_in_a_menu_is_not_set_aside(tmp_path, name, given, chosen):
    (tmp_path / "a").mkdir()
    own = gather(Options(""), {"HOME": str(tmp_path)}, str(tmp_path / "a")).folders
    assert profiles.load(name, own).judge.kept(chosen, given) == chosen


def test_switching_one_thing_off_switches_no_other_on():
    kept = agent_code.Judge(("a",)).kept({"plugins": {"a": False, "b": True}}, {})
    assert kept == {}
