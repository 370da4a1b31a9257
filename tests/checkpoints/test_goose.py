"""The steps of a real Goose session."""

import dataclasses
import json
import os
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.checkpoints import sessions, steps, undone
from goosepen.helpers.checkpoints.store import Store
from support.goose import Goose
from support.model import Model, call, shell
from support.patched import patched
from support.sandbox import BUSY, CANARY, GOOSEPEN, wait_for
from support.terminal import Terminal


@pytest.fixture
def goose(user_box):
    model = Model()
    yield Goose(user_box, model)
    model.close()


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_wreck_in_three_steps_is_shown_and_taken_back(project, goose, method):
    project.commit("app.py", "print('old')\n")
    project.file("notes.md", "precious\n")
    before = project.picture()
    script = [
        call("edit", path="app.py", before="old", after="new"),
        shell("ls"),
        call("write", path="notes.md", content="overwritten\n"),
        shell("git commit -qam agent; rm -rf ./* .git/objects .git/refs"),
    ]
    goose.run(script, f"--sandbox={method}")
    assert "the repository .git was deleted" in goose.done.stderr
    labels = [step["label"] for step in project.report()["steps"]]
    assert labels[:2] == ["edit: app.py", "write: notes.md"] and "rm -rf" in labels[2]
    assert project.changes("--step", "1") == {"app.py": "changed"}
    assert "-precious\n+overwritten\n" in project.goosepen("diff", "--step", "2")
    assert "write notes.md" in project.goosepen("log")
    project.file("later", "mine")
    project.undo("--step", "2")
    assert [(project / name).read_text() for name in ("app.py", "notes.md")] == [
        "print('new')\n",
        "precious\n",
    ]
    project.undo()
    (project / "later").unlink()
    assert project.picture() == before
    project.must("git fsck --strict")


def test_an_edit_while_the_model_thinks_is_the_users(project, goose):
    project.file("gone")
    answer = goose.model.answer

    def think(request, key):
        if len(goose.model.requests) == 1:
            project.wait_for_rest()
            project.must("echo mine > mine; rm gone")
        return answer(request, key)

    goose.goosepen = project.telling()
    goose.model.answer = think
    goose.run([shell("touch a"), call("write", path="b", content="b")], "--sandbox")
    assert project.report()["outside"] == ["gone", "mine"]
    project.undo()
    assert os.listdir(project.box.project) == ["mine"]


def wait_for_the_calls_end(project):
    """The recorder hears of it while Goose goes on."""
    store = Store(str(project.store))
    wait_for(lambda: sessions.call_under_way(store, *sessions.names(store)) == (2, ""))


def test_what_runs_on_after_its_step_is_still_the_pens(project, goose):
    answer = goose.model.answer

    def think(request, key):
        if len(goose.model.requests) == 1:
            wait_for_the_calls_end(project)
            project.must("echo > go; until test -e late; do sleep 0.05; done")
        return answer(request, key)

    goose.model.answer = think
    project.must("mkfifo go")
    later = "(read x < go; sleep 0.5; touch late) >/dev/null 2>&1 &"
    goose.run([shell(later), shell("true")], "--sandbox")
    assert [step["label"] for step in project.report()["steps"]] == ["between tool calls"]
    project.undo()
    assert os.listdir(project.box.project) == ["go"]


def test_work_beside_a_busy_pen_stays_if_the_user_says_that_it_is_theirs(project, goose):
    project.commit("app.py", "old\n")
    answer = goose.model.answer

    def think(request, key):
        if len(goose.model.requests) == 1:
            wait_for_the_calls_end(project)
            project.must("echo mine >> app.py; git commit -qam mine")
        return answer(request, key)

    goose.model.answer = think
    goose.run([shell(f"echo agent >> app.py; touch a; {BUSY} &"), shell("touch b")], "--sandbox")
    with Terminal(project.box, [GOOSEPEN, "undo"]) as terminal:
        for question, letter in ((r"\.git(?s:.*)app\.py(?s:.*)back too", "n"), ("Go ahead", "y")):
            terminal.expect(question, 60)
            terminal.type(f"{letter}\n")
        terminal.expect("Undone", 60)
    assert project.must("ls; cat app.py") == "app.py\nold\nagent\nmine\n"
    assert project.must("git log --format=%s; git status -s") == "mine\nadd app.py\n"


def test_an_extensions_call_is_a_step_and_its_own_folder_is_covered(project, goose):
    box = project.box
    notes = box.file(box.outside / "notes/old")
    server = box.file(box.outside / "code/server.py", SERVER)
    command = json.dumps(["/usr/bin/python3", str(server)])
    manifest = f"version = 1\ncommand = {command}\n[files]\nwrite = ['{notes.parent}']"
    box.file(box.home / ".config/goosepen/extensions/files.toml", manifest)
    entry = f"enabled: true, type: stdio, name: files, cmd: /usr/bin/python3, args: [{server}]"
    goose.configure(f"extensions: {{files: {{{entry}}}}}")
    goose.run([call("files__remove", path=str(notes))], "--sandbox")
    (step,) = project.report()["steps"]
    assert step["label"].startswith("files__remove: ") and not notes.exists()
    project.undo()
    assert notes.read_text() == CANARY


def test_the_journal_keeps_both_ends_of_a_long_command(project, goose):
    command = f"cat > long <<'END'\n{'some text ' * 3000}\nEND\nrm -f the-last-words"
    goose.run([shell(command)], "--sandbox")
    for shown in (project.goosepen("log"), project.report()["steps"][0]["label"]):
        assert "cat > long" in shown and "characters left out]" in shown
        assert "rm -f the-last-words" in shown


def test_the_users_own_plugins_stay_as_they_were(project, goose):
    plugins = project.box.home / ".agents/plugins"
    for name in ("on", "off"):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {name}"}]}]}
        project.file(plugins / name / "hooks/hooks.json", json.dumps({"hooks": hooks}))
    goose.configure(f"plugins: {{{plugins}/off: {{enabled: false}}}}")
    goose.run([shell("touch a")], "--sandbox")
    assert sorted(os.listdir(project.box.project)) == ["a", "on"]
    assert sorted(os.listdir(plugins)) == ["off", "on"]
    assert project.report()["steps"][-1]["label"] == "shell: touch a"


@pytest.mark.parametrize("background", [False, True])
def test_what_a_subagent_writes_is_the_pens(project, goose, background):
    goose.configure("extensions: {summon: {enabled: true, type: platform, name: summon}}")
    answer, lock = goose.model.answer, threading.Lock()

    def think(request, key):
        is_main = any(tool["function"]["name"] == "delegate" for tool in request["tools"])
        has_called = request["messages"][-1]["role"] == "tool"
        step = call("delegate", instructions="write it", **{"async": background})
        if has_called:
            step = "Done."
            project.must("until test -e made; do sleep 0.1; done; sleep 0.5")
        elif not is_main:
            step = call("write", path="made", content="by the subagent")
            if background:
                wait_for_the_calls_end(project)
            time.sleep(0.7)  # in which the pen might pass for idle
        with lock:
            goose.model.steps = [step]
            return answer(request, key)

    goose.model.answer = think
    goose.run([], "--sandbox")
    (step,) = project.report()["steps"]
    assert step["label"].startswith("between tool calls" if background else "delegate: ")
    project.undo()
    assert not project.picture()


def test_what_another_plugins_hook_writes_is_the_pens(project, goose):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "sleep .7; echo >> a; sleep .5"}]}]}
    plugin = project.box.home / ".agents/plugins/format/hooks/hooks.json"
    project.file(plugin, json.dumps({"hooks": hooks}))
    goose.run([shell("touch a")], "--sandbox")
    assert (project / "a").read_text() == "\n"
    project.undo()
    assert not project.picture()


SERVERS = json.dumps({"mcpServers": {"it": {"command": "./pens-own"}}})


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_no_undo_brings_back_a_pens_version_of_what_runs_by_itself(project, goose, method):
    project.commit(".mcp.json", "{}")
    project.file(".githooks/pre-commit", "#!/bin/sh\n", 0o755)
    project.must("git config core.hooksPath .githooks")
    before = project.picture()
    plant = f"""echo '{SERVERS}' > .mcp.json; echo ./pens-own > .githooks/pre-push
        git init -q --template= inner; echo '[core] fsmonitor = ./pens-own' >> inner/.git/config
        mkdir .vscode; echo '{{"editor.tabSize": 2}}' > .vscode/settings.json; echo 1 > plain"""
    wreck = "rm -rf ./* .githooks .vscode .git; echo {} > .mcp.json"
    goose.run([shell(plant), shell(wreck)], f"--sandbox={method}")
    assert "+./pens-own" in project.goosepen("diff", "--step", "1")
    said = project.undo("--step", "2")
    for path in (".mcp.json", ".githooks/pre-push", "inner/.git/config"):
        assert f"{path}: a pen wrote that version" in said
    assert not project.box.bare("grep -r pens-own .").stdout
    assert (project / "plain").exists() and (project / ".vscode/settings.json").exists()
    project.undo()
    assert project.picture() == before


def test_an_undo_brings_back_nothing_that_another_session_had_planted(project):
    project.commit(".mcp.json", "{}")
    project.file(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    project.file("next", SERVERS)
    script = "mv next .mcp.json; until test -e stop; do sleep 0.02; done"
    waits = patched({"helpers.guard.changes": "Waiting.is_due = lambda *_, **__: False"})
    busy = project.box.start([waits.goosepen, "run", "--sandbox=landlock", "sh", "-c", script])
    wait_for(lambda: "pens-own" in (project / ".mcp.json").read_text())
    project.pen(
        "touch stop; sleep 0.3; rm -rf .mcp.json .git", "--name=second", "--sandbox=landlock"
    )
    busy.wait(30)
    assert ".mcp.json: a pen wrote that version" in project.undo("second")
    assert not project.box.bare("grep pens-own .mcp.json").stdout
    assert (project / ".git/hooks/pre-commit").exists()
    project.must("git fsck --strict")


def test_there_are_steps_however_many_descriptors_goosepen_inherits(project, goose):
    goose.model.script(shell("touch a"), shell("touch b"))
    taken = " ".join(f"{fd}</dev/null" for fd in range(3, 10))
    command = goose.command("run", "-t", "go", "--sandbox")
    project.must(["sh", "-c", f'exec "$@" {taken}', "sh", *command])
    assert [s["label"] for s in project.report()["steps"]] == ["shell: touch a", "shell: touch b"]


@given(st.text(), st.integers(0, 200))
def test_a_hooks_message_is_read_wherever_it_was_cut(command, length):
    fields = {"event": "PreToolUse", "tool_name": "shell", "tool_input": {"command": command}}
    data = json.dumps(fields, ensure_ascii=False).encode()
    assert steps.parse(data).subject == command
    assert steps.parse(data[: 24 + length]).begins


SERVER = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    method, reply = message.get("method"), {"jsonrpc": "2.0", "id": message.get("id")}
    if method == "initialize":
        info, version = {"name": "files", "version": "1"}, message["params"]["protocolVersion"]
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {"path": {"type": "string"}}}
        result = {"tools": [{"name": "remove", "inputSchema": schema}]}
    elif method == "tools/call":
        os.unlink(message["params"]["arguments"]["path"])
        result = {"content": []}
    else:
        result, reply["error"] = None, {"code": -32601, "message": "no"}
    if "id" in message:
        print(json.dumps(reply if result is None else reply | {"result": result}), flush=True)
"""


def test_a_failed_undo_of_a_step_and_then_a_wider_one_are_redone_together(project, goose):
    project.file("a", "0")
    goose.run([shell("printf 1 > a"), shell("printf 2 > a")], "--sandbox")
    project.undo("--step", "2")
    store = Store(str(project.store))
    (first,) = undone.listed(store)
    undone.save(store, dataclasses.replace(first, after=""))  # as if another file had failed
    project.box.own(project.store / "undone" / first.name)
    project.undo()
    project.goosepen("redo", "--yes")
    assert (project / "a").read_text() == "2"
