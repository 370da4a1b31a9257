import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import env_files
from goosepen.policy import folders
from goosepen.tools.clients import Config, find, parse


def test_each_clients_servers_come_in_one_form(home):
    for client in ("goose", "codex", "vscode", "claude-code", "gemini"):
        home.sample(client)
    goose, codex = home.servers("goose"), home.servers("codex")
    assert list(goose) == ["notes", "clock", "tickets"]
    assert goose["notes"].command == ("python3", "/srv/notes.py", "007")
    assert (goose["notes"].variables["PORT"], goose["notes"].passed) == ("8080", ("NOTES_TOKEN",))
    assert codex["search"].passed == ("API_KEY", "REGION")
    assert codex["issues"].headers == {"X-Team": "blue", "Authorization": "Bearer ${ISSUES_KEY}"}
    assert home.servers("vscode")["search"].variables == {"API_KEY": "${input:key}", "LEVEL": "3"}
    assert home.servers("claude-code")["clock"].project == "/srv/app"
    issues = home.servers("gemini")["issues"]
    assert (issues.transport, issues.url) == ("http", "https://issues.example/mcp")


def test_files_are_found_where_variables_and_macos_put_them(home):
    moved = {"XDG_CONFIG_HOME": "xdg", "CODEX_HOME": "c", "CLAUDE_CONFIG_DIR": "d"}
    moved |= {"GEMINI_CLI_HOME": "g", "GOOSE_PATH_ROOT": "r", "VSCODE_PORTABLE": "v", "HOME": ""}
    mac = "Library/Application Support"
    expected = {
        "r/config/config.yaml": "goose",
        "xdg/Claude/claude_desktop_config.json": "claude-desktop",
        f"{mac}/Claude/claude_desktop_config.json": "claude-desktop",
        "d/.claude.json": "claude-code",
        "v/user-data/User/mcp.json": "vscode",
        f"{mac}/Code - Insiders/User/profiles/1f/mcp.json": "vscode",
        "c/config.toml": "codex",
        "g/.gemini/settings.json": "gemini",
        "project/.mcp.json": "claude-code",
    }
    for name in (*expected, ".codex/config.toml"):
        home.file(name, "")
    environment = {variable: str(home.path / name) for variable, name in moved.items()}
    found = find(folders.find(environment), environment, str(home.project))
    assert {c.path.removeprefix(f"{home.path}/"): c.client for c in found} == expected
    assert [bool(config.project) for config in found] == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("client", "data", "cause"),
    [
        ("cursor", b'{"mcpServers": {\n"a": hunter2}}', "line 2: not valid JSON"),
        ("cursor", b'{"a": "hunter2", "a": 1}', "'a' is there twice"),
        ("cursor", b'{"a": "hunter2\xff"}', "not UTF-8"),
        ("cursor", b'{"mcpServers": ["hunter2"]}', "by name"),
        ("cursor", b"[" * 100_000, "nested too deeply"),
        ("cursor", b'"' + b'\\"' * 100_000, "not valid JSON"),
        ("cursor", b"[" + b"/*" * 100_000, "not valid JSON"),
        ("codex", b"a = 1\nb = hunter2", "line 2: not valid TOML"),
        ("goose", b"a: [hunter2", "not valid YAML"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_refused_by_its_cause_and_never_quoted(client, data, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        parse(Config(client, "file"), data)
    assert "hunter2" not in str(refusal.value)


def test_an_env_file_is_read_as_editors_read_it():
    text = "# A=0\r\nexport B = two words # why\r\nC=\"x\\ny#\"\r\nD='$a\nb'\nE=\nnoise\n"
    assert env_files.parse(text) == {"B": "two words", "C": "x\ny#", "D": "$a\nb", "E": ""}
