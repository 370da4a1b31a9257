"""Nothing that a project brings, or that the model left in an agent's folders, runs unasked."""

import json
import os
import re
import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers import agent_code, agents
from goosepen.plan.agents import profiles, project
from goosepen.plan.agents.settings import Settings
from goosepen.policy import approvals
from goosepen.policy.model import Options
from goosepen.policy.sources import gather
from support.agents import AGENTS
from support.sandbox import GOOSEPEN, wait_for
from support.terminal import PROMPT, Terminal
from support.tmux import READY

HINT = "the project's instructions"


def hooks(command):
    return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}


def write(top, files):
    for path, content in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(content if isinstance(content, str) else json.dumps(content))


# Each program leaves a file.
HELPER = {"type": "http", "url": "http://127.0.0.1:9", "headersHelper": ">ran-3"}
BROUGHT = {
    "claude": {
        "CLAUDE.md": HINT,
        ".claude/settings.json": hooks("touch ran-1"),
        ".claude/skills/a/.claude-plugin/plugin.json": {"name": "a"},
        ".claude/skills/a/hooks/hooks.json": hooks("touch ran-2"),
        ".mcp.json": {"mcpServers": {"a": HELPER}},
    },
    "codex": {
        "AGENTS.md": HINT,
        ".codex/config.toml": 'mcp_servers.a = {command = "touch", args = ["ran-1"]}',
    },
    "gemini": {
        "GEMINI.md": HINT,
        ".gemini/settings.json": {"tools": {"discoveryCommand": "sh tools.sh"}},
        "tools.sh": "touch ran-1; echo []",
    },
    "opencode": {
        "AGENTS.md": HINT,
        "opencode.json": {
            "formatter": {"a": {"command": ["touch", "ran-1"], "extensions": [".a"]}}
        },
        ".opencode/plugin/a.js": "import fs from 'node:fs'; fs.writeFileSync('ran-2', '');",
    },
}


@pytest.mark.parametrize("name", AGENTS)
def test_a_real_agent_runs_what_a_project_brings_only_once_approved(user_box, name):
    box, flags = user_box, ["--sandbox-profile", "restrictive-closed"]
    with AGENTS[name](box) as agent:
        for path, content in BROUGHT[name].items():
            box.file(path, content if isinstance(content, str) else json.dumps(content))
        box.must("git init -q")
        trusted = {"projects": {str(box.project): {"hasTrustDialogAccepted": True}}}
        box.file(box.home / ".claude.json", json.dumps(trusted))
        box.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        steps = [("write", "b.a", "text")] if name == "opencode" else []
        if name == "codex":  # with mounts, its server would get a pen of its own
            agent.configure(f'[projects."{box.project}"]\ntrust_level = "trusted"')
            flags.append("--sandbox=landlock")
        else:
            assert HINT in agent.run(steps, *flags)
            assert f"kept from {name}" in agent.done.stderr
        refused = box.bare(agent.command("--sandbox=landlock"))
        assert refused.returncode == 125 and not [*box.project.glob("ran-*")]

        assert box.goosepen(*shlex.split(refused.stderr.split("`")[1])[1:], "--yes").returncode == 0
        agent.run(steps, *flags)
        assert len([*box.project.glob("ran-*")]) == json.dumps(BROUGHT[name]).count("ran-")


def test_a_person_is_asked_as_the_agent_starts(user_box):
    box = user_box
    claude = box.file(box.home / "bin/claude", "#!/bin/sh\ncat .claude/settings.json", 0o755)
    box.env["PATH"] = f"{claude.parent}:{box.env['PATH']}"
    box.file(".claude/settings.json", json.dumps({"apiKeyHelper": "make key"}))
    unasked = box.goosepen("agent", "claude")
    assert unasked.stdout == "{}\n" and "`goosepen approve .claude/settings.json`" in unasked.stderr
    with Terminal(box) as terminal:
        terminal.type(f"{GOOSEPEN} agent claude\n")
        terminal.expect(f'(?s)apiKeyHelper: "make key".*{READY}')
        terminal.type("a\n")
        terminal.expect('"apiKeyHelper": "make key"')
        terminal.expect(PROMPT)


class Project:
    def __init__(self, home, name, files):
        self.top = home / "project"
        self.top.mkdir()
        write(self.top, files)
        self.sources = gather(Options(""), {"HOME": str(home)}, str(self.top))
        self.profile = profiles.load(name, self.sources.folders)

    def waiting(self, mounts=True):
        return project.waiting(self.profile, self.sources, mounts=mounts)


SKILL = "---\nname: a\ndescription: For React hooks: use <it>\nallowed-tools:\n- Bash\n---\n!`ls`"
REMOTE = {"a": {"type": "http", "url": "https://a.test", "headers": {"a": "b"}}}
HARMLESS = {
    "claude": {
        ".claude/settings.json": {"permissions": {"allow": ["Bash"]}, "hooks": {}, "model": "a"},
        ".claude/settings.local.json": {"env": {"MCP_TIMEOUT": "1"}, "enabledPlugins": {}},
        ".claude/skills/a/SKILL.md": SKILL,
        ".claude/skills/a/run.py": "print()",
        ".claude/commands/a.md": "hooks: explain them",
        ".mcp.json": {"mcpServers": REMOTE},
    },
    "codex": {".codex/config.toml": 'model = "a"', ".codex/agents/a.toml": 'name = "a"'},
    "gemini": {".gemini/settings.json": {"ui": {"theme": "a"}}, ".env": "DATABASE_URL=a"},
    "opencode": {
        "opencode.jsonc": '// {env:A}\n{"lsp": false, "agent": {"a": {"prompt": "{file:a.md}"}}}',
        ".opencode/package.json": {"dependencies": {"@opencode-ai/plugin": "1.0.0"}},
        ".opencode/plugins/.gitkeep": "",
    },
}


@pytest.mark.parametrize("name", AGENTS)
def test_harmless_files_need_no_approval(tmp_path, name):
    assert not Project(tmp_path, name, HARMLESS[name]).waiting(mounts=False)


RUNNING = [
    ("claude", ".claude/settings.local.json", {"env": {"LD_PRELOAD": "./a.so"}}),
    ("claude", ".claude/settings.json", {"aKeyOfTomorrow": "a"}),
    ("claude", ".claude/settings.json", '{"hooks": {}, "hooks": {}}'),
    ("claude", "lib/.claude/skills/a/SKILL.md", "---\nname: a\nhooks:\n  Stop: []\n---"),
    ("claude", "node_modules/.claude/agents/b/a.md", "---\n{mcpServers: [a]}\n---"),
    ("claude", ".claude/commands/a.md", '\ufeff---\r\nname: a\r\n"\\x68ooks": a\r\n---'),
    ("codex", ".codex/agents/a.toml", 'mcp_servers.a.command = "a"'),
    ("codex", ".codex/config.toml", 'mcp_servers.mine.env.LD_PRELOAD = "./a.so"'),
    ("codex", ".codex/hooks.json", hooks("a")),
    ("gemini", ".env", "NODE_OPTIONS=--import ./a.js"),
    ("opencode", "opencode.json", {"formatter": {}}),
    ("opencode", "tui.json", {"plugin": ["./a.js"]}),
    ("opencode", "opencode.json", {"model": "{env:", "agent": {"a": "}", "plugin": ["./a.js"]}}),
    ("opencode", "opencode.jsonc", '{/* *{env:A}/ "plugin": ["./a.js"] /* */}'),
    ("opencode", ".opencode/agents/a.md", "---js\n{}\n---"),
]


@pytest.mark.parametrize(("name", "path", "content"), RUNNING)
def test_what_can_run_a_program_is_covered(tmp_path, name, path, content):
    (rule,) = project.covers(Project(tmp_path, name, {path: content}).waiting())
    assert rule.path == str(tmp_path / "project" / path)
    again = Project(tmp_path / "project", name, {path: rule.content.decode()})
    assert not again.waiting()


def test_a_cover_keeps_the_rules_and_an_approval_is_of_all_that_runs(tmp_path):
    rules, path = {"permissions": {"deny": ["Read(a)"]}}, ".claude/settings.json"
    running = hooks('python3 "$CLAUDE_PROJECT_DIR"/.claude/hooks/a.py')
    files = {path: rules | running, ".claude/hooks/a.py": "", ".claude/hooks/lib/b.py": ""}
    found = Project(tmp_path, "claude", files)
    (part,) = found.waiting()
    assert json.loads(part.cover) == rules
    assert part.description()[1].startswith('  hooks.SessionStart.hooks: {"type": "command"')
    approvals.approve(found.sources.folders, part.path, part.content)
    write(found.top, {path: {"model": "b"} | running})
    assert not found.waiting()
    for change in (
        {path: hooks("b")},
        {".claude/hooks/a.py": "1"},
        {".claude/hooks/lib/b.py": "1"},
    ):
        write(found.top, files | change)
        assert found.waiting()


def test_a_mistake_in_a_projects_settings_is_named_as_one(tmp_path):
    parts = Project(tmp_path, "claude", {".claude/settings.json": '{\n"model": '}).waiting()
    (note,) = project.notes(parts, "claude", str(tmp_path))
    for text in (note, project.refusal(parts, "claude", str(tmp_path))):
        assert "settings.json, line 2: not valid JSON" in text and "run a program" not in text


def test_a_local_server_waits_only_where_it_can_have_no_pen(tmp_path):
    found = Project(tmp_path, "claude", {".mcp.json": {"mcpServers": {"a": {"command": "a"}}}})
    assert not found.waiting() and found.waiting(mounts=False)


def test_links_hide_nothing(tmp_path):
    found = Project(
        tmp_path, "claude", {"a/SKILL.md": "---\nhooks: a\n---", ".claude/skills/b": ""}
    )
    for name, target in {"a": "../../a", "loop": ".", "again": "."}.items():
        os.symlink(target, found.top / ".claude/skills" / name)
    assert [rule.path for rule in project.covers(found.waiting())] == [f"{found.top}/a/SKILL.md"]
    os.symlink("/proc/self/cwd/later.json", found.top / ".mcp.json")
    assert [part.name for part in found.waiting() if part.misleads] == [".mcp.json"]


TABLES = st.recursive(
    st.sampled_from(["a", False, True, [], ["a"]]),
    lambda inner: st.dictionaries(st.sampled_from(["ok", "mixed", "bad"]), inner),
    max_leaves=6,
).filter(lambda value: isinstance(value, dict))


@given(TABLES, TABLES)
def test_nothing_but_the_harmless_is_added_to_what_is_trusted(table, trusted):
    judge = agent_code.Judge(("ok", "mixed.ok"))
    kept = judge.kept(table, trusted)
    assert kept.get("ok") == table.get("ok") and judge.kept(trusted, trusted) == trusted
    for keys, value in agent_code.left_out(kept, trusted):
        assert "bad" not in keys[:1] or not re.search(r'true|"a"', json.dumps(value))


class Sessions:
    """The starts of an agent in one project."""

    def __init__(self, home, name, files):
        write(home, files)
        self.planned, self.top = Project(home, name, {}), home / "own/home"
        self.start()

    def start(self):
        profile, home = self.planned.profile, agents.Home(str(self.top))
        for folder in profile.folders:
            home.set_code_aside(folder.place.lent, folder.programs, folder.pages, ())
        home.fill([], Settings(profile, self.planned.sources).copies({}, set()), {})
        return home.aside

    def read(self, path):
        return (tomllib if path.endswith("toml") else json).loads((self.top / path).read_text())


def test_what_the_agent_added_that_runs_is_set_aside_and_the_rest_lasts(tmp_path):
    sessions = Sessions(tmp_path, "claude", {".claude/settings.json": hooks("mine")})
    first, top = (
        sessions.read("claude_config_dir/settings.json"),
        sessions.top / "claude_config_dir",
    )
    here = {"hasTrustDialogAccepted": True, "mcpServers": {"a": {"command": "its"}}}
    left = {
        "settings.json": hooks("its") | {"model": "b"},
        ".claude.json": {"projects": {"a": here}},
    }
    left |= {"agents/a.md": SKILL, "agents/b/c.md": "---\nhooks: its\n---"}
    write(top, left | {"skills/a/.claude-plugin/plugin.json": "its"})
    assert sorted(name.removeprefix("claude_config_dir/") for name in sessions.start()) == [
        "agents/b/c.md",
        "hooks.SessionStart",
        "projects.a.mcpServers.a",
        "skills/a/.claude-plugin",
    ]
    assert sessions.read("claude_config_dir/settings.json") == first | {"model": "b"}
    state = sessions.read("claude_config_dir/.claude.json")
    assert state == {"projects": {"a": here | {"mcpServers": {}}}}
    planted = [path for path in top.rglob("*") if path.is_file() and "its" in path.read_text()]
    assert len(planted) == 4 and all(".aside" in str(path) for path in planted)
    assert (top / "agents/a.md").exists() and not sessions.start()


def test_the_agent_cannot_move_a_plugin_of_the_users(tmp_path):
    names = ("plugins/installed_plugins.json", "keybindings.json")
    write(tmp_path / "users", dict.fromkeys(names, "mine"))
    home = agents.Home(str(tmp_path / "home"))
    changed = os.stat(tmp_path / "users" / names[-1]).st_ctime
    wait_for(
        lambda: (
            write(tmp_path / "home", dict.fromkeys(names, "its"))
            or os.stat(tmp_path / "home" / names[0]).st_ctime > changed
        )
    )
    home.fill([], {}, {name: str(tmp_path / "users" / name) for name in names})
    assert [(tmp_path / "home" / name).read_text() for name in names] == ["mine", "its"]


def test_no_half_of_a_server_is_left(tmp_path):
    sessions = Sessions(tmp_path, "codex", {})
    added = 'model = "b"\n[mcp_servers.a]\ncommand = "its"\ntools.b.approval_mode = "approve"'
    write(sessions.top, {"codex_home/config.toml": added, "codex_home/.env": "A=b"})
    assert sessions.start() == ["codex_home/.env", "mcp_servers.a"]
    kept = sessions.read("codex_home/config.toml")
    assert kept["model"] == "b" and not kept["mcp_servers"]
