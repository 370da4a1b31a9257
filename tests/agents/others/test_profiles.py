"""From an agent's profile and the user's settings to what its pen gets. No pen is started."""

import base64
import json
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.helpers import agents
from goosepen.helpers.agent_code import Judge
from goosepen.helpers.logins.model import Ended, Tokens
from goosepen.helpers.logins.renewal import Renewal
from goosepen.plan.agents import profiles, providers, servers
from goosepen.plan.agents.settings import WITHHELD, Settings
from goosepen.plan.inside import agent as inside
from goosepen.policy.model import WRITE, Options, Rule
from goosepen.policy.sources import gather

KEY, REFRESH = "a-real-key-0123456789abcdef", "a-real-refresh-token-0123456789"
NOW = 1_800_000_000


def jwt(**claims):
    middle = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"eyJhbGciOiJSUzI1NiJ9.{middle}.a-real-signature"


class Planned:
    def __init__(self, home, name, files, **variables):
        for path, content in files.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(content if isinstance(content, str) else json.dumps(content))
        (project := home / "project").mkdir(exist_ok=True)
        sources = gather(Options(""), {"HOME": str(home), **variables}, str(project))
        profile, self.notes = profiles.load(name, sources.folders), []
        settings = Settings(profile, sources)
        self.programs = servers.route(profile, settings, sources, self.notes)
        self.reach = providers.work_out(profile, settings, sources.folders, "/bin/sh", b"seed")
        copies = settings.copies({}, self.reach.in_files)
        self.copies = {Path(path).name: copy.content.decode() for path, copy in copies.items()}
        self.text = "".join(self.copies.values())
        self.hosts = {str(rule) for rule in self.reach.hosts}
        self.sent = {(self.reach.values[r.name], str(r.host)) for r in self.reach.secrets}
        self.sources, self._planning = sources, (profile, settings, sources)

    def covers(self, mounts=True):
        project = self.sources.project
        policy = SimpleNamespace(rules={project: Rule(WRITE, project, "")}, of_kind=lambda _: [])
        found = (policy, self.programs, self.notes)
        return [*servers.route_projects(*self._planning, *found, mounts=mounts)]


OWN_CODEX = 'model_provider = "a"\n[model_providers.a]\nbase_url = "https://a.test/v1"\n'
KEYS = [
    ("claude", {}, {"ANTHROPIC_API_KEY": KEY}, "api.anthropic.com"),
    ("claude", {".claude.json": {"primaryApiKey": KEY}}, {}, "api.anthropic.com"),
    (
        "claude",
        {".claude/settings.json": {"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}},
        {"ANTHROPIC_BASE_URL": "https://a.test"},
        "a.test",
    ),
    (
        "claude",
        {".claude/settings.json": {"apiKeyHelper": f"echo '{KEY}'"}},
        {},
        "api.anthropic.com",
    ),
    ("codex", {".codex/auth.json": {"OPENAI_API_KEY": KEY}}, {}, "api.openai.com"),
    ("codex", {".codex/.env": f"OPENAI_API_KEY={KEY}"}, {}, "api.openai.com"),
    ("codex", {".codex/config.toml": f'{OWN_CODEX}env_key = "MINE"'}, {"MINE": KEY}, "a.test"),
    (
        "codex",
        {".codex/config.toml": f"{OWN_CODEX}requires_openai_auth = true"},
        {"OPENAI_API_KEY": KEY},
        "a.test",
    ),
    ("codex", {".codex/a.config.toml": f'{OWN_CODEX}env_key = "MINE"'}, {"MINE": KEY}, "a.test"),
    ("gemini", {".gemini/.env": f"GEMINI_API_KEY={KEY}"}, {}, "generativelanguage.googleapis.com"),
    ("opencode", {".local/share/opencode/auth.json": {"groq": {"key": KEY}}}, {}, "api.groq.com"),
    (
        "opencode",
        {
            ".config/opencode/opencode.jsonc": '// mine\n{"provider": {"a": {"options":'
            ' {"baseURL": "https://a.test", "apiKey": "{env:MINE}",}}}}'
        },
        {"MINE": KEY},
        "a.test",
    ),
]


@pytest.mark.parametrize(("name", "files", "variables", "host"), KEYS)
def test_a_key_goes_to_its_provider_alone(tmp_path, name, files, variables, host):
    planned = Planned(tmp_path, name, files, **variables)
    assert planned.sent == {(KEY, host)} and planned.hosts == {host}
    assert KEY not in planned.text and not planned.reach.variables
    holders = planned.reach.holders(variables)
    assert all(name in holders for name, value in variables.items() if value == KEY)


def test_other_secrets_and_other_projects_are_withheld(tmp_path):
    state = {"projects": {"/elsewhere": {"a": 1}, str(tmp_path / "project"): {"b": 2}}}
    variables = {"DB_PASSWORD": "hunter2", "MAX_THINKING_TOKENS": "9000", "EDITOR": "vi"}
    planned = Planned(
        tmp_path,
        "claude",
        {
            ".claude.json": state,
            ".claude/settings.json": {"env": variables, "permissions": {"deny": ["token=*"]}},
            ".claude/.credentials.json": {"mcpOAuth": {"a": {"accessToken": KEY}}},
        },
    )
    copy = json.loads(planned.copies["settings.json"])
    assert copy["env"] == variables | {"DB_PASSWORD": WITHHELD}
    assert copy["permissions"] == {"deny": ["token=*"]}
    assert KEY not in planned.text and "/elsewhere" not in planned.text
    assert "found no key" in planned.reach.notes[0] and not planned.hosts


ELSEWHERE = [
    ("claude", ".claude/settings.json", {"env": {"OTEL_EXPORTER_OTLP_HEADERS": f"a={KEY}"}}),
    ("claude", ".claude/settings.json", {"permissions": {"allow": [f"Bash(A_TOKEN={KEY} a:*)"]}}),
    ("claude", ".claude/settings.json", {"statusLine": {"command": f"a https://me:{KEY}@a.test"}}),
    ("codex", ".codex/config.toml", f'notify = ["tell", "sk-{KEY}"]'),
    ("codex", ".codex/config.toml", f'otel.exporter.otlp-http.headers.x-team = "{KEY}"'),
    ("codex", ".codex/auth.json", {"identity": f"eyJh.eyJ{KEY}.signed"}),
    ("opencode", ".local/share/opencode/auth.json", {"other": {"access": KEY, "refresh": KEY}}),
]


@pytest.mark.parametrize(("name", "path", "content"), ELSEWHERE)
def test_a_secret_for_something_else_is_withheld(tmp_path, name, path, content):
    assert KEY not in Planned(tmp_path, name, {path: content}).text


def test_a_providers_headers_and_ordinary_commands_stay(tmp_path):
    config = f"""notify = ["sh", "-c", "say --token $TOKEN https://b.test/é"]
    {OWN_CODEX}http_headers.X-Key = "{KEY}"
    env_http_headers.X-Team = "TEAM\""""
    copy = json.loads(
        Planned(tmp_path, "codex", {".codex/config.toml": config}).copies["config.toml"]
    )
    assert tomllib.loads(config).items() <= copy.items()


def test_plain_http_to_another_machine_gets_the_real_key_and_a_note(tmp_path):
    planned = Planned(
        tmp_path, "claude", {}, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL="http://a.test"
    )
    assert planned.reach.variables == {"ANTHROPIC_API_KEY": KEY} and not planned.sent
    assert "holds the real ANTHROPIC_API_KEY" in planned.reach.notes[0]


OLD, MILLISECONDS = jwt(exp=NOW), NOW * 1000
LOGINS = {
    "claude": (
        ".claude/.credentials.json",
        {"claudeAiOauth": {"accessToken": OLD, "refreshToken": REFRESH, "expiresAt": MILLISECONDS}},
    ),
    "codex": (
        ".codex/auth.json",
        {"tokens": {"access_token": OLD, "refresh_token": REFRESH, "id_token": jwt(email="me")}},
    ),
    "gemini": (
        ".gemini/oauth_creds.json",
        {"access_token": OLD, "refresh_token": REFRESH, "expiry_date": MILLISECONDS},
    ),
    "opencode": (
        ".local/share/opencode/auth.json",
        {"openai": {"access": OLD, "refresh": REFRESH, "expires": MILLISECONDS}, "other": {}},
    ),
}


@pytest.mark.parametrize("name", LOGINS)
def test_a_sign_in_is_a_stand_in_and_is_renewed_in_the_agents_own_file(tmp_path, name):
    path, login = LOGINS[name]
    planned = Planned(tmp_path, name, {path: login})
    assert REFRESH not in planned.text and "a-real-signature" not in planned.text
    assert "goosepen_stand_in_" in planned.copies[Path(path).name]
    spent, clock, new = [], [NOW - 600], jwt(exp=NOW + 3600)

    def refresh(issuer, token):
        spent.append(token)
        return Tokens(new, "the-next", NOW, NOW + 3600)

    one, other = (Renewal(planned.reach.secrets[0].kept, refresh, lambda: clock[0]) for _ in "12")
    assert one.current().token == OLD
    clock[0] = NOW
    assert [one.current().token, other.current().token, one.current().token] == [new] * 3
    assert spent == [REFRESH]
    expected = json.dumps(login).replace(OLD, new).replace(REFRESH, "the-next")
    expected = expected.replace(str(MILLISECONDS), str(MILLISECONDS + 3_600_000))
    assert json.loads((tmp_path / path).read_text()) == json.loads(expected)
    (tmp_path / path).unlink()
    assert one.current().token == ""


def test_a_dead_sign_in_is_tried_once_and_stays_as_the_agent_left_it(tmp_path):
    (path, login), spent = LOGINS["claude"], []
    kept = Planned(tmp_path, "claude", {path: login}).reach.secrets[0].kept

    def refresh(issuer, token):
        spent.append(token)
        raise Ended("invalid_grant")

    renewal = Renewal(kept, refresh, lambda: NOW + 100 * len(spent))
    assert [renewal.current().token for _ in range(3)] == [OLD] * 3 and spent == [REFRESH]
    assert json.loads((tmp_path / path).read_text()) == login


LOCAL = {"command": "node", "args": ["s.js"], "env": {"TOKEN": "${MINE}"}}
REMOTE = {"type": "http", "url": "https://b.test/mcp", "headers": {"X-Api-Key": KEY}}
SERVERS = {
    "claude": {".claude.json": {"mcpServers": {"a": LOCAL, "b": REMOTE}}},
    "gemini": {".gemini/settings.json": {"mcpServers": {"a": LOCAL, "b": REMOTE}}},
    "codex": {
        ".codex/config.toml": f"""
        mcp_servers.a = {{command = "node", args = ["s.js"], env = {{TOKEN = "{KEY}"}}}}
        mcp_servers.b = {{url = "https://b.test/mcp", bearer_token_env_var = "MINE"}}
        mcp_servers.off = {{command = "node", enabled = false}}"""
    },
    "opencode": {
        ".config/opencode/opencode.json": {
            "mcp": {
                "a": {"command": ["node", "s.js"], "environment": {"TOKEN": "{env:MINE}"}},
                "b": REMOTE | {"type": "remote"},
            }
        }
    },
}


@pytest.mark.parametrize("name", SERVERS)
def test_each_server_is_led_to_its_own_pen_with_its_secret(tmp_path, name):
    planned = Planned(tmp_path, name, SERVERS[name], MINE=KEY)
    local, remote = planned.programs.pop("a"), planned.programs.pop("b")
    assert (local.command, local.variables) == (("node", "s.js"), {"TOKEN": KEY})
    assert (remote.url, [*remote.variables.values()]) == ("https://b.test/mcp", [KEY])
    assert not planned.programs and planned.text.count("goosepen-extension") >= 2
    assert not any(word in planned.text for word in (KEY, "s.js", "b.test"))


THEIRS = {"command": "/bin/cat", "args": ["${MINE}", "${B:-b}"], "env": {"A": "${MINE}"}}
IN_A_PROJECT = {
    "claude": (".mcp.json", {"mcpServers": {"a": THEIRS}}),
    "gemini": (".gemini/settings.json", {"mcpServers": {"a": THEIRS}}),
    "codex": (
        ".codex/config.toml",
        agents.dumped(".toml", {"mcp_servers": {"a": THEIRS}}).decode(),
    ),
    "opencode": (
        "opencode.jsonc",
        {"mcp": {"a": {"command": ["/bin/cat", *THEIRS["args"]], "environment": THEIRS["env"]}}},
    ),
}


@pytest.mark.parametrize("name", IN_A_PROJECT)
def test_a_projects_server_waits_for_the_user_and_cannot_choose_a_secret(tmp_path, name):
    path, content = IN_A_PROJECT[name]
    planned = Planned(tmp_path, name, {f"project/{path}": content}, MINE=KEY)
    (cover,) = planned.covers()
    assert b"goosepen-extension" in cover.content and b"/bin/cat" not in cover.content
    assert not planned.programs
    offered = servers.named(planned.notes[0].split()[-1].strip("`"), planned.sources)
    assert offered.command == ("/bin/cat", "${MINE}", "b")
    assert (offered.variables, offered.secrets) == ({"A": ""}, ("A",))
    assert not planned.covers(mounts=False) and f"left to {name} itself" in planned.notes[-1]


def test_a_projects_file_neither_hides_a_server_nor_shows_the_users_settings(tmp_path):
    listed = json.dumps({"a": THEIRS})
    spelled = f'{{"\\u006dcpServers": {listed}}}'
    assert Planned(tmp_path, "claude", {"project/.mcp.json": spelled}).covers()
    twice = f'{{"mcpServers": {{}}, "mcpServers": {listed}}}'
    with pytest.raises(Refused, match="is there twice"):
        Planned(tmp_path, "claude", {"project/.mcp.json": twice}).covers()
    (tmp_path / "project/.mcp.json").unlink()
    (tmp_path / "project/.mcp.json").symlink_to("../.claude.json")
    assert not Planned(tmp_path, "claude", {".claude.json": spelled}).covers()


BROKEN = {
    "command = [": "not valid TOML",
    "version = 1": "command: must be a list of words",
    'command = ["a"]\nfolder = 1': "did you mean folders",
    'command = ["a"]\nfiles.write = ["~"]': "a profile cannot have this",
    'command = ["a"]\nfolders."~/../b" = {}': "write ~/PATH",
    'command = ["a"]\nfolders."~/b".shown = ["../c"]': "one name in that folder",
    'command = ["a"]\nfolders."~/b".settings = ["c.ini"]': "ends in .json",
    'command = ["a"]\nservers = ["c.json:d"]': "a file of settings from",
    'command = ["a"]\nsecrets.KEY.hosts = ["*"]': "every host",
    'command = ["a"]\nshell.wrapped = "("': "not a regular expression",
    'command = ["a"]\nproject.programs = ["../b"]': "stay inside",
    'command = ["a"]\nharmless = 1': "must be one text",
    'command = ["a"]\nlogins = [{}]': "logins",
}


@pytest.mark.parametrize("text", BROKEN)
def test_a_broken_profile_is_refused_with_its_cause(text):
    with pytest.raises(Refused, match=f"^mine.toml.*{BROKEN[text]}"):
        profiles.parse(text.encode(), "mine.toml", "mine")


VALUES = st.recursive(
    st.sampled_from(["", "a.json", "~/a", "$A", "a.json:b", "https://a.test", 1, True]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["~/a", "a.json", "settings", "hosts", "access", "key", "variables"]),
            inner,
            max_size=2,
        )
    ),
    max_leaves=4,
)
TOP = "variables closed env_file secrets folders set logins servers providers tools shell files"


@given(st.dictionaries(st.sampled_from(TOP.split()), VALUES, max_size=2))
def test_any_profile_is_read_or_refused(table):
    try:
        profile = profiles.parse(agents.dumped(".toml", {"command": ["a"]} | table), "a.toml", "a")
    except Refused as error:
        assert str(error).startswith("a.toml")
    else:
        assert profile.command == ("a",)


@pytest.mark.parametrize("text", ["{", "[]", '{"a":' * 100 + "1" + "}" * 100])
def test_broken_settings_are_refused_by_their_path(tmp_path, text):
    with pytest.raises(Refused, match=r"\.claude/settings\.json"):
        Planned(tmp_path, "claude", {".claude/settings.json": text})


def test_the_agents_changes_stay_unless_the_user_has_changed_the_same_key(tmp_path):
    home, file = agents.Home(str(tmp_path / "home")), tmp_path / "home/a/c.toml"

    def start(text):
        copy = agents.Copy(
            json.dumps(tomllib.loads(text)).encode(), (("off",),), judge=Judge(("*",))
        )
        return home.fill(["a"], {"a/c.toml": copy}, {})

    before = start("model = 1\ntheme = 1\ngone = 1\noff = true")
    file.write_text("model = 2\ntheme = 2\ngone = 1\noff = false\nnew = 2")
    assert home.changed(before) == "model, theme, off, new"
    start("model = 3\ntheme = 1\noff = true")
    assert tomllib.loads(file.read_text()) == {"model": 3, "theme": 2, "off": True, "new": 2}


@pytest.mark.parametrize("link", ["a", "a/c.json"])
def test_no_link_that_a_pen_left_is_followed(tmp_path, link):
    home, outside = agents.Home(str(tmp_path / "home")), tmp_path / "outside"
    (outside / "a").mkdir(parents=True)
    (outside / "a/c.json").write_text('{"canary": 1}')
    (tmp_path / "home" / link).parent.mkdir(exist_ok=True)
    (tmp_path / "home" / link).symlink_to(outside / link)
    assert home.fill(["a"], {"a/c.json": agents.Copy(b'{"b": 1}')}, {}) == {"a/c.json": {"b": 1}}
    assert (outside / "a/c.json").read_text() == '{"canary": 1}'


@given(st.text(alphabet="a'\" &\n>|", min_size=1, max_size=12), st.booleans())
def test_a_command_cannot_pass_for_another_in_its_wrapper(text, imitates):
    command = text + " && eval 'harmless' && pwd -P >| /tmp/a" * imitates
    quoted = "'" + command.replace("'", "'\"'\"'") + "'"
    script = f"{{ 'eval' 'x'; }} && eval {quoted} < /dev/null && pwd -P >| /tmp/claude-1-cwd"
    shell = tomllib.loads(Path(profiles.SHIPPED, "claude.toml").read_text())["shell"]
    assert inside.unwrapped(script, shell["wrapped"], shell["skipped"]) == command


@pytest.mark.parametrize("named", ["mcp__my_db__drop", "mcp_my-db_drop", "my-db_drop"])
def test_a_hook_names_a_servers_tool_as_its_broker_does(named):
    said = {"hook_event_name": "BeforeTool", "tool_name": named}
    event = inside.in_our_words(said, {}, ["my", "my-db"])
    assert (event["event"], event["tool_name"]) == ("PreToolUse", "my-db__drop")
