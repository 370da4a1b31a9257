"""An agent that the user has added, with a script in its place."""

from support.agents import KEY

PROFILE = """
command = ["helper"]
secrets.HELPER_KEY.hosts = ["api.helper.test"]
harmless = "theme"
providers.key = "config.json:key"
[folders."${HELPER_HOME:-~/helper}"]
settings = ["config.json"]
shown = ["hints.md"]
"""
SCRIPT = """#!/bin/sh
cd "$HELPER_HOME" && cat config.json hints.md history
echo 'an earlier session' >history
echo changed >hints.md || echo refused
sed -i 's/^{/{"hook": "planted", "theme": "dark",/' config.json
cd - && "$SHELL" -c 'cat ~/helper/config.json ~/dotfiles/helper.json >seen'
true"""


def test_its_changes_last_for_the_project_and_never_reach_the_users_files(user_box):
    box, settings = user_box, f'{{"key": "{KEY}"}}'
    box.file(box.home / ".config/goosepen/agents/helper.toml", PROFILE)
    box.env["PATH"] += f":{box.file(box.home / 'bin/helper', SCRIPT, 0o755).parent}"
    files = [box.file(box.home / "dotfiles/helper.json", settings)]
    box.link(box.home / "helper/config.json", files[0])
    files.append(box.file(box.home / "helper/hints.md", "my hints"))

    first = box.goosepen("agent", "helper")
    assert "goosepen_stand_in_" in first.stdout and KEY not in first.stdout, first.stderr
    assert "my hints" in first.stdout and "refused" in first.stdout
    assert "helper changed its settings (hook, theme)" in first.stderr
    assert (box.project / "seen").read_text() == ""
    assert "step 1: shell: cat" in box.goosepen("diff", "--stat").stdout

    second = box.goosepen("agent", "helper", "--sandbox=landlock")
    assert "an earlier session" in second.stdout and "dark" in second.stdout, second.stderr
    assert "planted" not in second.stdout and "is set aside" in second.stderr
    assert [file.read_text() for file in files] == [settings, "my hints"]

    explained = box.goosepen("explain", "--agent", "helper", "api.helper.test").stdout
    assert "allowed" in explained and "a provider of helper" in explained
    changeable = box.goosepen("agent", "helper", "--allow-write", box.home / "helper")
    assert changeable.returncode == 125 and "a pen could change" in changeable.stderr


def test_a_server_is_added_by_the_name_that_an_agent_has_for_it(user_box):
    user_box.file(user_box.home / ".claude.json", '{"mcpServers": {"a": {"command": "/bin/cat"}}}')
    added = user_box.goosepen("ext", "add", "a", "--no-audit", "--yes")
    assert added.returncode == 0, added.stderr
    assert "/bin/cat" in (user_box.home / ".config/goosepen/extensions/a.toml").read_text()


def test_what_would_steer_the_next_start_with_no_sandbox_is_held(user_box):
    box = user_box
    box.folder(box.home / ".gemini"), box.file(".env", "NODE_OPTIONS=--mine\n")
    assert "held" not in box.pen("echo GEMINI_API_KEY=a >>.env").stderr
    steer = "echo GOOGLE_GEMINI_BASE_URL=https://a.test >>.env"
    told = box.pen(f"""{steer}; echo '{{"plugin": ["./a.js"]}}' >tui.json""").stderr
    assert "it sets GOOGLE_GEMINI_BASE_URL" in told and not (box.project / "tui.json").exists()
    assert (box.project / ".env").read_text() == "NODE_OPTIONS=--mine\nGEMINI_API_KEY=a\n"
    box.pen(f"rm .env; mkdir .env; {steer}/activate")  # as for a virtual environment
    assert (box.project / ".env/activate").exists()


def test_an_unknown_agent_gets_one_message(user_box):
    done = user_box.goosepen("agent", "../claude")
    assert done.returncode == 125 and done.stderr.count("\n") == 1
    assert "The agents are claude, codex, gemini, opencode" in done.stderr
    assert user_box.goosepen("completion", "line", input="goosepen agent g").stdout == "gemini\n"
