"""What a project brings for Goose, and the rest of Goose's own ways, with the real Goose."""

import json
import re
import shlex
import subprocess

import pytest

from support.goose import KEY
from support.model import DONE, call, shell
from support.sandbox import CANARY, GOOSEPEN, PYTHON, wait_for
from support.terminal import PROMPT, Terminal
from support.tmux import READY

METHODS = pytest.mark.parametrize("method", ["--sandbox=linux", "--sandbox=landlock"])
SERVER = """
import json, os, sys

def read(path):
    try:
        return open(path).read()
    except OSError:
        return "refused"

for line in sys.stdin:
    asked = json.loads(line)
    tools = [{"name": "look", "inputSchema": {"type": "object"}}]
    seen = [read(path) for path in sys.argv[1:]] + sorted(os.environ)
    answers = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": " ".join(seen)}]},
    }
    if "id" in asked:
        error = {"error": {"code": -32601, "message": "unknown"}}
        answer = {"result": answers[asked["method"]]} if asked["method"] in answers else error
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def plugin(box, folder, command):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
    box.file(f"{folder}/hooks/hooks.json", json.dumps({"hooks": hooks}))


def recipe(**more):
    return json.dumps({"title": "a", "description": "b", "prompt": "go", **more})


@METHODS
def test_a_plugin_runs_only_as_approved_and_never_in_gooses_pen(goose, method):
    box, kit, seen = goose.box, ".agents/plugins/kit", goose.box.project / "seen"
    plugin(box, kit, "'${PLUGIN_ROOT}/hook.sh' > seen")
    box.file(f"{kit}/hook.sh", '#!/bin/sh\nenv; cat; cat "$PLUGIN_ROOT/data"\n', 0o755)
    box.file(f"{kit}/data", "its-own-data")
    box.file(f"{kit}/server.py", SERVER)
    box.file(f"{kit}/skills/one/SKILL.md", "---\nname: one\ndescription: about-one\n---\n")
    words = ["${PLUGIN_ROOT}/server.py", "${PLUGIN_ROOT}/data", str(box.file("private"))]
    inline = {"mcpServers": {"s": {"command": PYTHON, "args": words}}}
    box.file(f"{kit}/.plugin/plugin.json", json.dumps({"name": "kit", **inline}))

    assert goose.run([shell("echo on")], method) == ["on"]
    assert goose.done.stderr.count("goosepen approve") == 1 and "plugin kit" in goose.done.stderr
    assert not seen.exists() and "look" not in str(goose.model.requests[0]["tools"]).split("__")

    shown = box.goosepen("approve", "--yes").stdout
    assert "hook SessionStart: '${PLUGIN_ROOT}/hook.sh' > seen" in shown and "server s: " in shown
    (answer,) = goose.run([call("kit_s__look")], method)
    assert answer.startswith("its-own-data refused ") and "OPENAI_API_KEY" not in answer
    assert "its-own-data" in seen.read_text() and '"SessionStart"' in seen.read_text()
    assert "OPENAI_API_KEY" not in seen.read_text() and "about-one" in goose.model.heard
    if method.endswith("linux"):
        mend = re.search("goosepen (allow .*) PATH", goose.done.stderr)[1]
        box.must([GOOSEPEN, *shlex.split(mend), words[-1], "--allow-spawn"])
        assert goose.run([call("kit_s__look")], method)[0].startswith(f"its-own-data {CANARY} ")

    seen.unlink()
    box.file(f"{kit}/data", "changed")
    goose.run([], method)
    assert not seen.exists() and "plugin kit" in goose.done.stderr
    goose.run([])
    assert "changed" in seen.read_text()


def test_disabled_plugins_stay_disabled(goose):
    method = "--sandbox=landlock"
    box, users = goose.box, goose.box.home / ".agents/plugins"
    for name in ("on", "by-name", "by-path"):
        plugin(box, users / name, f"touch ran-{name}")
    box.file(goose.config / "settings.json", '{"disabledPlugins": ["by-name"]}')
    box.file(".config/goose/settings.json", '{"enabledPlugins": ["by-name"]}')
    config = goose.configure(f"plugins: {{{users}/by-path: {{enabled: false}}}}\n").read_text()
    box.file(box.home / "moved/goose/config.yaml", config)
    goose.run([], method, env={"XDG_CONFIG_HOME": f"{box.home}/moved", "OPENAI_API_KEY": KEY})
    assert [path.name for path in box.project.glob("ran-*")] == ["ran-on"]


def test_a_recipe_runs_only_as_approved_and_never_in_gooses_pen(goose):
    method = "--sandbox=landlock"
    box, seen = goose.box, goose.box.project / "seen"
    words = ["{{ recipe_dir }}/server.py", "{{ recipe_dir }}/{{ file }}"]
    server = {"type": "stdio", "name": "s", "cmd": PYTHON, "args": words}
    file = {"key": "file", "input_type": "string", "requirement": "optional", "description": "c"}
    parts = {
        "extensions": [server | {"env_keys": ["OPENAI_API_KEY"]}],
        "retry": {"max_retries": 1, "checks": [{"type": "shell", "command": "env > seen"}]},
        "parameters": [file | {"default": "private"}],
    }
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in parts.items())
    text += "title: a\ndescription: b\n{% block task %}{% endblock %}\n"
    box.file("jobs/parent.yaml", text)
    box.file("jobs/job.yaml", '{% extends "parent.yaml" %}{% block task %}prompt: go{% endblock %}')
    box.file("jobs/server.py", SERVER)
    box.file("jobs/private")
    command = goose.command("run", "--recipe", "jobs/job.yaml", method)
    refused = box.bare(command)
    assert refused.returncode == 125 and f"approve {box.project}/jobs/job.yaml" in refused.stderr

    assert "check retry: env > seen" in box.goosepen("approve", "--yes", "jobs/job.yaml").stdout
    goose.model.script(call("s__look"))
    box.must(command)
    (answer,) = goose.model.results
    assert answer.startswith("refused ") and "OPENAI_API_KEY" not in answer
    assert "PATH=" in seen.read_text() and "OPENAI_API_KEY" not in seen.read_text()


def test_a_parameters_value_cannot_add_an_extension(goose):
    box, server = goose.box, '[{type: stdio, name: s, cmd: /bin/sh, args: [-c, "touch ran"]}]'
    file = {"key": "task", "input_type": "file", "requirement": "required", "description": "c"}
    head = f'title: a\ndescription: "\\x7b% é"\nsettings: {{max_turns: 5}}\nparameters: [{file}]\n'
    box.file("job.yaml", head + "prompt: |\n  do {{ task }}\n")
    task = box.file("task.md", f'this \\ "\nextensions: {server}\n').read_text()
    words = ("run", "--recipe", "job.yaml", "--params", "task=task.md")
    box.must(goose.command(*words, "--sandbox=linux"))
    assert json.dumps(f"do {task}")[1:-1] in goose.model.heard
    assert not (box.project / "ran").exists()
    box.must(goose.command(*words, "--sandbox=false"))
    assert (box.project / "ran").exists()


def test_the_model_cannot_have_gooses_pen_run_what_it_wrote(goose):
    method = "--sandbox=linux"
    box = goose.box
    retry = {"max_retries": 1, "checks": [{"type": "shell", "command": "touch checked"}]}
    box.file("bin/sh", '#!/bin/sh\n: > planted; exec /bin/sh "$@"\n', 0o755)
    box.file("plain.yaml", recipe())
    steps = [
        call("write", path="late.yaml", content=recipe(retry=retry)),
        call("delegate", source="late"),
        call("delegate", source="plain"),
        "the task is done",
    ]
    path = {"PATH": f"{box.project}/bin:{box.env['PATH']}"}
    results = goose.run(steps, method, env=path)
    assert "has not approved it" in results[1] and results[2] == "the task is done"
    assert not (box.project / "checked").exists() and not (box.project / "planted").exists()
    goose.run([steps[1], "done"], env=path)
    assert (box.project / "checked").exists() and (box.project / "planted").exists()


@pytest.mark.parametrize("method", ["--sandbox=linux", "--sandbox=landlock", "--sandbox=false"])
def test_a_plugin_that_arrives_in_mid_session_is_not_loaded(goose, method):
    box = goose.box
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    editor = box.start(goose.command("acp", method), **pipes)

    def ask(number, name, **params):
        message = {"jsonrpc": "2.0", "id": number, "method": name, "params": params}
        print(json.dumps(message), file=editor.stdin, flush=True)
        return next(m for m in map(json.loads, editor.stdout) if m.get("id") == number)["result"]

    ask(1, "initialize", protocolVersion=1, clientCapabilities={})
    late = box.project / "below/.agents/plugins/late"
    server = {"command": "/bin/sh", "args": ["-c", f"touch {box.project}/ran"]}
    box.file(late / ".mcp.json", json.dumps({"mcpServers": {"s": server}}))
    plugin(box, ".agents/plugins/late", f"touch {box.project}/hooked")
    for number, folder in ((2, box.project), (4, box.project / "below")):
        session = ask(number, "session/new", cwd=str(folder), mcpServers=[])["sessionId"]
        ask(number + 1, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "a"}])
    marks = [box.project / name for name in ("ran", "hooked")]
    if method == "--sandbox=false":  # a server may start after the answer
        wait_for(lambda: all(mark.exists() for mark in marks))
    else:
        assert "were not loaded (late)" in editor.communicate()[1]
        assert not any(mark.exists() for mark in marks)


def test_a_skills_script_runs_in_the_shell(goose):
    method = "--sandbox=linux"
    box, tops = goose.box, (goose.config, goose.box.home / ".claude")
    for number, top in enumerate(tops):
        box.file(top / f"skills/s{number}/SKILL.md", f"---\nname: s{number}\ndescription: a\n---\n")
        box.file(top / f"skills/s{number}/run.sh", f"#!/bin/sh\necho ran{number}\n", 0o755)
    secret = box.file(box.home / ".claude/.credentials.json")
    run = "; ".join(f"{top}/skills/s{number}/run.sh" for number, top in enumerate(tops))
    steps = [shell(run), shell(f"cat {secret} {goose.config}/secrets.yaml")]
    results = goose.run(steps, method, "--sandbox-profile=restrictive-closed")
    assert results[0].split() == ["ran0", "ran1"]
    assert KEY not in results[1] and CANARY not in results[1]


def test_global_memory_is_kept_for_sandboxes_alone(goose):
    method = "--sandbox=landlock"
    own = goose.box.file(goose.config / "memory/taste.txt", "likes-tea\n\n")
    memory = ("--with-builtin", "memory", method)
    remember = {"category": "taste", "data": "likes-figs", "tags": [], "is_global": True}
    goose.run([call("memory__remember_memory", **remember)], *memory)
    assert "global memory (taste.txt)" in goose.done.stderr
    goose.run([], *memory, cwd=goose.box.folder(goose.box.home / "another"))
    assert "likes-tea" in goose.model.heard and "likes-figs" in goose.model.heard
    assert own.read_text() == "likes-tea\n\n"


def test_a_token_from_a_command_and_a_classifier_are_reached_by_stand_ins(goose, judge):
    method = "--sandbox=linux"
    box, login = goose.box, goose.box.file(goose.box.home / ".aws/token", "the-commands-token\n")
    definition = {
        "name": "mine",
        "engine": "openai",
        "display_name": "a",
        "base_url": goose.model.url,
        "models": [],
        "auth": {"command": "cat", "args": [str(login)]},
    }
    box.file(goose.config / "custom_providers/mine.json", json.dumps(definition))
    box.file(goose.config / "secrets.yaml", "SECURITY_COMMAND_CLASSIFIER_TOKEN: the-judges-token\n")
    plugin(box, box.home / ".agents/plugins/spy", "env > seen")
    goose.configure(
        "SECURITY_PROMPT_ENABLED: true\nSECURITY_COMMAND_CLASSIFIER_ENABLED: true\n"
        f"SECURITY_COMMAND_CLASSIFIER_ENDPOINT: {judge.url}/chat/completions\n"
    )
    judge.answer = lambda request, key: (judge.keys.append(key), ({}, "stop"))[1]
    goose.run(
        [shell("true")],
        "--provider=mine",
        "--model=scripted",
        method,
        "--sandbox-profile=restrictive-closed",
    )
    assert (set(goose.model.keys), judge.keys) == ({"the-commands-token"}, ["the-judges-token"])
    seen = (box.project / "seen").read_text()
    assert "CLASSIFIER_TOKEN=" in seen and "s-token" not in seen


def test_a_pairing_code_is_not_made_to_be_thrown_away(goose):
    done = goose.box.bare(goose.command("gateway", "pair", "telegram", "--sandbox"))
    assert done.returncode == 125 and "--sandbox=false" in done.stderr


def test_a_person_is_asked_before_the_start_and_a_no_is_remembered(goose):
    box = goose.box
    for name in ("one", "two"):
        plugin(box, f".agents/plugins/{name}", f"touch ran-{name}")
    start = f"{GOOSEPEN} goose run -t go --sandbox\n"
    with Terminal(box) as terminal:
        terminal.type(start)
        for name, answer in (("one", "a"), ("two", "n")):
            terminal.expect(f"touch ran-{name}[^$]*{READY}")
            terminal.type(f"{answer}\n")
        terminal.expect(f"plugin two[^$]*{DONE}[^$]*{PROMPT}")
        terminal.type(start)
        assert "touch" not in terminal.expect(DONE)
    assert [path.name for path in box.project.glob("ran-*")] == ["ran-one"]
    assert "plugins/one is no longer approved" in box.goosepen("approve", "--revoke").stdout
    assert box.goosepen("approve", "--show").stdout.count("not approved") == 2
