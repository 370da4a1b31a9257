"""What people really keep in an agent's folder goes with them into its pen."""

import json

from goosepen.helpers.agents import Home
from goosepen.plan.agents import mentioned
from goosepen.plan.agents.profiles import Folder, Place
from support.agents import KEY

PROFILE = """
command = ["helper"]
uses = "config.json:hooks"
secrets.HELPER_KEY.hosts = ["api.helper.test"]
[folders."${HELPER_HOME:-~/.helper}"]
settings = ["config.json"]
state = ["state.json"]
shown = ["HINTS.md"]
"""
SCRIPT = """#!/bin/sh
sh ~/.helper/mine/guard.sh
cd "$HELPER_HOME" && cat pages/style.md state.json ~/.helper/log.txt
echo "$HELPER_KEY" | tail -c 21 | grep -qf - state.json && echo 'knows its key'
true"""


def test_a_hooks_script_an_imported_page_and_an_accepted_key_are_there(user_box):
    box, hook = user_box, 'sh "$HOME"/.helper/mine/guard.sh >>~/.helper/log.txt'
    box.file(box.home / ".config/goosepen/agents/helper.toml", PROFILE)
    box.env["PATH"] += f":{box.file(box.home / 'bin/helper', SCRIPT, 0o755).parent}"
    box.env["HELPER_KEY"] = KEY
    for name, text in {
        "config.json": json.dumps({"hooks": [{"command": hook}]}),
        "state.json": json.dumps({"approved": [KEY[-20:]]}),
        "HINTS.md": "See @pages/style.md.",
        "pages/style.md": "my style",
        "mine/guard.sh": "echo guarded",
        "log.txt": "another project",
    }.items():
        box.file(box.home / ".helper" / name, text)
    said = box.goosepen("agent", "helper").stdout
    assert "guarded" in said and "my style" in said and "knows its key" in said
    assert "another project" not in said and KEY[-20:] not in said


def test_the_settings_of_an_agent_that_is_installed_beside_them_are_hidden(user_box):
    box, read = user_box, "cat ~/.helper/config.json"
    box.file(box.home / ".config/goosepen/agents/helper.toml", PROFILE)
    box.file(box.home / ".helper/config.json", '{"key": "plain"}')
    script = f"#!/bin/sh\n{read}; $SHELL -c '{read}; echo ran'"
    box.env["PATH"] += f":{box.file(box.home / '.helper/bin/helper', script, 0o755).parent}"
    assert box.goosepen("agent", "helper").stdout == "ran\n"
    granted = box.goosepen("agent", "helper", "--allow-read", box.home / ".helper/config.json")
    assert granted.stdout.count("plain") == 2


def test_an_imported_page_is_a_copy_that_follows_the_users(tmp_path):
    home, page = Home(str(tmp_path / "own/home")), tmp_path / "page.md"
    copy = tmp_path / "own/home/a/page.md"
    for text in ("first", "second"):
        page.write_text(text)
        home.copy_pages({"a/page.md": str(page)})
        assert copy.read_text() == text and not copy.is_symlink()
    home.copy_pages({})
    assert not copy.exists()


def test_only_pages_and_scripts_in_the_folder_are_found(tmp_path):
    top = tmp_path / ".a"
    for name, text in {
        "MAIN.md": "@one.md @~/.a/deep/two.md @history.jsonl @../out.md a@mail.md @rules/r.md",
        "one.md": "@MAIN.md @one.md @missing.md",
        "deep/two.md": "@three.md",
        **dict.fromkeys(("deep/three.md", "history.jsonl", "../out.md", "mail.md"), ""),
        **dict.fromkeys(("rules/r.md", "prompt.txt", "log.txt", "run.py", "unused.sh"), ""),
    }.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    folder = Folder(Place("HOME", "~", "/.a"), {}, (), ("MAIN.md", "rules"), ())
    used = [{"a": "{file:./prompt.txt}"}, ["python3 ${HOME}/.a/run.py | tee ~/.a/log.txt", "\0"]]
    assert mentioned.names(str(top), folder, used, str(tmp_path)) == [
        "deep/three.md",
        "deep/two.md",
        "one.md",
        "prompt.txt",
        "run.py",
    ]


def test_opencode_reads_claudes_instructions_and_nothing_else_there(user_box):
    box, script = user_box, "#!/bin/sh\ncat ~/.claude/CLAUDE.md ~/.claude/history.jsonl"
    box.env["PATH"] = f"{box.file(box.home / 'bin/opencode', script, 0o755).parent}:/usr/bin:/bin"
    box.file(box.home / ".claude/CLAUDE.md", "my rules")
    box.file(box.home / ".claude/history.jsonl", "my history")
    assert box.goosepen("agent", "opencode").stdout == "my rules"
    assert box.goosepen("agent", "opencode", "--hide", box.home / ".claude").stdout == ""


def test_a_slip_is_named(user_box):
    assert "own arguments go after --" in user_box.goosepen("agent", "claude", "--resume").stderr
    user_box.file(user_box.home / ".config/goosepen/agents/helper.toml", 'comand = ["sh"]')
    assert "comand" in user_box.goosepen("agent", "helper").stderr
