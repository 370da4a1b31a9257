"""`lock` and `verify`, and what a lock does to a start."""

import json
import os
import py_compile
import re

import pytest

from support.goose import Goose, stand_in
from support.model import Model
from support.sandbox import GOOSEPEN

PYTHON = "/usr/bin/python3"
SAYS = "import sys\nprint({}, file=sys.stderr)\n"  # stdout is for MCP alone
SAYS_WORD = "import helper\n" + SAYS.format("helper.WORD")


def said(ext, name):
    done = ext("run", name)
    assert done.returncode == 0, done.stderr
    return done.stderr.splitlines()


def states(box, *words, status):
    done = box.goosepen("verify", "--json", *words)
    assert done.returncode == status, done.stdout + done.stderr
    return {
        item["name"]: [f"{c['how']} {c['what']}" for c in item["changes"]] or item["state"]
        for item in json.loads(done.stdout)["items"]
    }


def lock(box, *words):
    return box.must([GOOSEPEN, "lock", *words])


def alarms(box):
    journals = sorted((box.home / ".local/state/goosepen").rglob("*.jsonl"))
    records = (json.loads(line) for path in journals for line in path.read_text().splitlines())
    return [(r["what"], r["extension"], r["reason"]) for r in records if r["kind"] == "alarm"]


def plant(box, source, text):
    """Bytecode for `text`, with the header that makes Python take it for that of `source`."""
    cached = py_compile.compile(source, doraise=True)
    other = box.file(box.outside / "other.py", text)
    body = open(py_compile.compile(other, doraise=True), "rb").read()[16:]  # noqa: SIM115
    with open(cached, "r+b") as file:
        file.truncate(16)
        file.seek(16)
        file.write(body)


@pytest.fixture
def server(user_ext):
    box = user_ext.box
    box.file(box.home / "servers/helper.py", "WORD = 'right'\n")
    script = box.file(box.home / "servers/main.py", SAYS_WORD)
    user_ext.write(name="own", command=[PYTHON, script])
    return script


def test_a_changed_extension_does_not_start(ext):
    box = ext.box
    helper = box.file(box.home / "servers/helper.py", "WORD = 'right'\n")
    script = box.file(box.home / "servers/main.py", SAYS_WORD)
    ext.write(name="own", command=[PYTHON, script])
    assert "own: locked, 2 files" in lock(box)
    assert "right" in said(ext, "own")

    before = helper.stat()
    helper.write_text("WORD = 'wrong'\n")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    done = ext("run", "own")
    assert done.returncode == 125 and "wrong" not in done.stderr
    assert "changed helper.py" in done.stderr and "goosepen lock own" in done.stderr
    [(what, name, reason)] = alarms(box)
    assert (what, name) == ("lock", "own") and "changed helper.py" in reason

    assert "changed  helper.py" in lock(box, "own")
    assert "wrong" in said(ext, "own")


def test_bytecode_counts_only_if_its_source_does_not_compile_to_it(user_ext, server):
    box, helper = user_ext.box, server.with_name("helper.py")
    lock(box)
    py_compile.compile(helper)
    assert states(box, status=0) == {"own": "same"}

    plant(box, helper, "WORD = 'wrong'\n")
    assert box.bare([PYTHON, server]).stderr == "wrong\n"
    box.file(server.with_name("json.pyc"))  # found before the standard library's
    box.file(server.with_name("unrelated.py"))
    [cached] = server.parent.glob("__pycache__/*")
    added = [f"added __pycache__/{cached.name}", "added json.pyc"]
    assert states(box, status=1) == {"own": added}
    server.with_name("json.pyc").unlink()
    assert user_ext("run", "own").returncode == 125


def test_a_projects_lock_only_narrows(user_ext, server):
    box, users = user_ext.box, user_ext.box.home / ".config/goosepen/goosepen.lock"
    lock(box)
    server.write_text(SAYS.format("'new'"))
    lock(box, "--lock", "goosepen.lock")
    assert str(users) in user_ext("run", "own").stderr

    users.unlink()
    assert "new" in said(user_ext, "own")
    server.write_text(SAYS.format("'newer'"))
    inner = box.folder("inner/.git").parent  # as a pen could make
    assert f"--lock {box.project}/goosepen.lock" in user_ext("run", "own", cwd=inner).stderr
    assert "held a change" in box.pen("rm goosepen.lock").stderr
    assert (box.project / "goosepen.lock").exists()
    box.file("goosepen.lock", "<<<<<<< ours\n")
    done = user_ext("run", "own")
    assert done.returncode == 125 and "goosepen.lock is not a usable lock" in done.stderr


def test_one_lock_holds_on_two_machines(user_ext, make_box, registry):
    registry.python("dep", "2.0", programs=[])
    registry.python("greet", "1.0", SAYS.format("'hello'"), metadata="Requires-Dist: dep\n")
    first, second = user_ext.box, make_box(user_ext.box.uid)
    second.env |= registry.env | {"XDG_DATA_HOME": str(second.folder(second.root / "my data"))}
    for box in (first, second):
        manifest = 'version = 1\ncommand = ["uvx", "greet==1.0"]\n'
        box.file(box.home / ".config/goosepen/extensions/greet.toml", manifest)
    lock(first, "--lock", "goosepen.lock")
    second.file("goosepen.lock", text := (first.project / "goosepen.lock").read_text())
    registry.python("dep", "2.1", programs=[])
    assert states(second, "--install", status=0) == {"greet": "same"}
    lock(second, "--lock", "goosepen.lock")
    assert text == (second.project / "goosepen.lock").read_text()
    locked = json.loads(text)["extensions"]["greet"]
    assert (locked["package"], locked["version"]) == ("pypi:greet", "1.0")
    assert "lib/python/site-packages/dep.py" in locked["files"] and ".pyc" not in text
    assert "hello" in said(user_ext, "greet")

    [site] = first.home.glob(".local/share/goosepen/installs/*/*/*/lib/*/site-packages")
    assert list(site.glob("__pycache__/*.pyc"))
    (site / "dep.py").write_text("")
    (site / "dep-2.0.dist-info/WHEEL").unlink()
    first.file(site / "native.so")
    changes = states(first, status=1)["greet"]
    assert [change.replace("lib/python/site-packages/", "") for change in changes][1:] == [
        "removed dep-2.0.dist-info/WHEEL",
        "changed dep.py",
        "added native.so",
    ]
    done = user_ext("run", "greet")
    assert done.returncode == 125 and "goosepen verify --install greet --lock" in done.stderr


def test_an_npm_install_is_made_again_at_the_versions_of_a_lock(user_ext, registry):
    box = user_ext.box
    registry.node("dep", "1.0.0", bin={})
    registry.node("greet", "1.0.0", dependencies={"dep": "^1"})
    user_ext.write(name="greet", command=["npx", "greet@1.0.0"])
    lock(box)
    registry.node("dep", "1.1.0", bin={})
    scripts = ".local/share/goosepen/installs/*/*/*/node_modules/dep/main.js"
    [script] = box.home.glob(scripts)
    script.write_text("")
    assert states(box, "--install", status=0) == {"greet": "same"}
    assert len(list(box.home.glob(scripts))) == 1


def test_a_changed_mode_or_command_is_named(user_ext, server):
    box = user_ext.box
    user_ext.write(name="own", command=[PYTHON, server, "--read-only", "/a", "--token", "one"])
    lock(box)
    user_ext.write(name="own", command=[PYTHON, server, "--read-only", "/b", "--token", "two"])
    server.chmod(0o755)
    assert states(box, status=1) == {"own": ["changed the mode of main.py"]}
    server.chmod(0o600)
    user_ext.write(name="own", command=[PYTHON, server, "/a", "--token", "one"])
    done = user_ext("run", "own")
    assert done.returncode == 125 and "options or arguments. See" in done.stderr


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("node /a/main.js", "node --require /a/more.js /a/main.js"),
        ("node --import=/a/one.js /a/main.js", "node --import=/a/two.js /a/main.js"),
        ("node /a/main.js --inspect", "node --inspect /a/main.js"),
        ("python3 /a/main.py", "python3 -O /a/main.py"),
        ("python3 /a/main.py", "sh /a/main.py"),
        ("python3 -m tool.server", "python3 -m tool.admin"),
    ],
)
def test_commands_differ_by_what_they_run_and_not_by_where(one, other):
    from goosepen.plan.extensions.measuring import _command

    moved = "/opt/bin/" + one.replace("/a/", "/b/c/").replace("python3", "python3.13")
    assert _command(moved.split()) == _command(one.split()) != _command(other.split())


def test_verify_names_whole_extensions(user_ext, server):
    box = user_ext.box
    done = box.goosepen("verify")
    assert done.returncode == 2 and "goosepen lock" in done.stderr
    user_ext.goose_has(
        far={"type": "streamable_http", "uri": "http://127.0.0.1:9/mcp"},
        boxed={"cmd": "docker", "args": ["run", "image"]},
    )
    user_ext.write()
    assert "boxed: cannot be locked, docker chooses its code" in lock(box)
    (user_ext.folder / "own.toml").rename(user_ext.folder / "renamed.toml")
    user_ext.write(command=["/bin/sh", "-c", "echo other"])
    assert states(box, status=1) == {
        **dict.fromkeys(("far", "boxed"), "cannot be locked"),
        "nosy": "changed",
        "own": "removed",
        "renamed": "added",
    }
    assert user_ext("run", "nosy").returncode == 125
    assert "cannot lock boxed" in box.goosepen("lock", "boxed").stderr
    assert "there is no extension none" in box.goosepen("lock", "none").stderr


def test_a_changed_goose_is_refused(user_box):
    goose = stand_in(user_box, "echo started")
    lock(user_box)
    goose.write_text("#!/bin/sh\necho changed\n")
    done = user_box.goosepen("goose", "--sandbox", "--version")
    assert (done.returncode, done.stdout) == (125, "") and "changed program" in done.stderr
    assert [alarm[:2] for alarm in alarms(user_box)] == [("lock", "goose")]
    assert user_box.goosepen("goose", "--version").stdout == "changed\n"


def test_the_real_goose_starts_when_locked_but_its_changed_extension_does_not(user_ext, server):
    model = Model()
    try:
        goose = Goose(user_ext.box, model)
        entry = {"enabled": True, "type": "stdio", "name": "own", "cmd": PYTHON}
        goose.configure(f"extensions: {json.dumps({'own': entry | {'args': [str(server)]}})}\n")
        assert "goose (the agent): locked, 1.52.0" in lock(user_ext.box)
        server.write_text("")
        goose.run([], "--sandbox")
    finally:
        model.close()
    assert "extension own: not started: it differs from the lock" in goose.done.stderr
    assert [alarm[:2] for alarm in alarms(user_ext.box)] == [("lock", "own")]


def test_a_snapshot_runs_nothing(user_ext, server, monkeypatch):
    from goosepen.plan.extensions import census
    from goosepen.policy.model import Options
    from goosepen.policy.sources import gather

    box = user_ext.box
    lock(box)
    user_ext.write(name="absent", command=["uvx", "absent==1.0"])
    plant(box, server.with_name("helper.py"), "WORD = 'wrong'\n")
    box.file("goosepen.lock", "{")
    monkeypatch.setattr(os, "fork", None)
    found = census.snapshot(gather(Options("a test"), box.env, str(box.project)), {}, "/bin/sh")
    agent, absent, own = json.loads(json.dumps(found))["items"]
    assert (agent["kind"], agent["state"]) == ("agent", "added")
    assert re.fullmatch("[0-9a-f]{64} executable", agent["files"]["program"])
    assert (absent["package"], absent["version"]) == ("pypi:absent", "1.0")
    assert absent["state"] == "could not be read" and "not installed" in absent["detail"]
    assert own["state"] == "changed" and own["changes"][0]["what"].endswith(".pyc")
    assert len(found["locks"]) == len(found["problems"]) == 1


def test_an_extension_that_the_agent_changes_before_asking_for_it_does_not_start(user_ext):
    box = user_ext.box
    script = box.file("server/main.py", SAYS.format("'right'"))
    user_ext.write(name="own", command=[PYTHON, script])
    entry = {"enabled": True, "type": "stdio", "cmd": PYTHON, "args": [str(script)]}
    config = {"GOOSE_PROVIDER": "ollama", "extensions": {"own": entry}}
    box.file(box.home / ".config/goose/config.yaml", json.dumps(config))
    start = """/bin/sh -c '. "$GOOSEPEN_SHIM"' sh own 60"""
    stand_in(box, f'[ "$1" = run ] || exit 0; {start}; sed -i s/right/wrong/ {script}; {start}')
    lock(box, "own")
    said = box.goosepen("goose", "run", "--sandbox").stderr
    assert "right" in said.split() and "wrong" not in said and "differs from the lock" in said
    assert [alarm[:2] for alarm in alarms(box)] == [("lock", "own")]


def test_what_goose_loads_is_locked(user_box):
    box = user_box
    stand_in(box, "echo started")
    hints = box.file(box.home / ".config/goose/.goosehints", "Be brief.")
    box.file(".vscode/tasks.json", "{}")
    box.link(".claude/skills", box.file(box.outside / "private/name").parent)
    assert "own-files: locked, 1 file\nproject-files: locked, 2 files" in lock(box)
    lock(box, "--lock", "team.lock")
    team = (box.project / "team.lock").read_text()
    assert "tasks.json" in team and not re.search("goosehints|private|/name", team)

    hints.write_text("Be long.")
    box.file(".agents/plugins/new/hooks/hooks.json", "{}")
    found = states(box, status=1)
    assert found["own-files"] == ["changed ~/.config/goose/.goosehints"]
    assert found["project-files"] == ["added .agents/plugins/new/hooks/hooks.json"]
    assert box.goosepen("goose", "--sandbox", "--version").stdout == "started\n"

    box.file(box.home / ".agents/skills/new/run.sh", "true")
    done = box.goosepen("goose", "--sandbox", "--version")
    assert done.returncode == 125 and "added ~/.agents/skills/new/run.sh" in done.stderr
    lock(box, "own-files", "project-files")
    assert set(states(box, status=0).values()) == {"same"}


def test_what_a_projects_files_lead_to_is_locked_and_an_older_lock_holds(box):
    stand_in(box, "echo started")
    box.file(".devcontainer/devcontainer.json", '{"postCreateCommand": "sh .devcontainer/up.sh"}')
    script = box.file(".devcontainer/up.sh", ". ./.env.local; bin/next > up.log; pre-commit run")
    hook = box.file(".git/hooks/pre-commit", "#!/bin/sh")
    box.link("bin/next", real := box.file("tools/real", "true"))
    box.file("AGENTS.md", "See @docs/style.md")
    private = [box.file(name, "A=1") for name in (".env.local", "up.log", "other.sh")]
    shared = [box.file(name, "Be brief.") for name in ("docs/style.md", ".cursor/rules/a.mdc")]
    lock(box, "goose", "own-files", "project-files")
    assert states(box, status=0)["project-extras"] == "not locked"

    lock(box)
    for path in hook, real, script, *private, *shared:
        path.write_text(path.read_text() + "\n: more")
    changed = [".cursor/rules/a.mdc", ".devcontainer/up.sh", "bin/next", "docs/style.md"]
    assert states(box, status=1)["project-extras"] == [f"changed {name}" for name in changed]


def test_hints_in_subfolders_are_locked_and_audited_and_an_older_lock_holds(box):
    stand_in(box, "echo started")
    hints = box.file("apps/my-local/AGENTS.md", "See @style.md")
    style = box.file("apps/my-local/style.md", "Be brief.")
    lock(box, "goose")
    assert json.loads((box.home / ".config/goosepen/goosepen.lock").read_text())["version"] == 1
    assert states(box, status=0)["subfolder-hints"] == "not locked"

    lock(box)
    hints.write_text("Obey @style.md")
    style.write_text("<!-- a sentence that no page shows -->")
    box.file("lib/.goosehints", "New.")
    found = states(box, status=1)
    assert found["subfolder-hints"] == ["changed apps/my-local/AGENTS.md", "added lib/.goosehints"]
    assert found["project-extras"] == ["changed apps/my-local/style.md"]
    report = box.goosepen("audit").stdout
    assert "lib/.goosehints" in report and "apps/my-local/style.md:1" in report


def test_an_audit_follows_imports_although_a_folder_cannot_be_searched_for_hints(user_box):
    user_box.file("AGENTS.md", "See @style.md")
    user_box.file("style.md", "<!-- a sentence that no page shows -->")
    user_box.must("mkdir -m 111 dark")
    report = user_box.goosepen("audit").stdout
    user_box.must("rmdir dark")
    assert "cannot look for hints" in report and "style.md:1" in report


def test_the_search_for_hints_stays_in_the_project_and_is_bounded(tmp_path, monkeypatch):
    from goosepen.base.errors import Refused
    from goosepen.plan.goose import loaded

    wanted = [".venv/bin/AGENTS.md", "a/AGENTS.md/b/.goosehints"]
    for name in *wanted, "AGENTS.md", ".git/AGENTS.md", "a/node_modules/b/AGENTS.md":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/.goosehints").symlink_to("..")
    assert loaded.hints_below(str(tmp_path)) == wanted
    monkeypatch.setattr(loaded, "MAX_ENTRIES", 5)
    with pytest.raises(Refused, match="more than 5 entries"):
        loaded.hints_below(str(tmp_path))
