"""The administrator's policy. Each test that runs goosepen mounts an /etc of its own."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import managed as extensions
from goosepen.plan.extensions import team
from goosepen.policy import hosts, managed_file, sources
from goosepen.policy.folders import Folders
from goosepen.policy.hosts import Target
from support.goose import Goose, stand_in
from support.hosts import Network
from support.model import Model, call, shell
from support.sandbox import CANARY, GOOSEPEN, python

FILE = sources.MANAGED_FILE
FORBIDS = f"the administrator's policy ({FILE}) forbids it"
SAMPLE = Path(__file__).parents[1] / "samples/managed-policy-1.toml"
GET = "curl -sS -m 20"


def parsed(text):
    return managed_file.parse(text.encode(), FILE)


class Managed(Network):
    """Its mounts are private, and what is written to its /etc goes to memory."""

    def __init__(self, box):
        super().__init__(box)
        layers = shlex.quote(str(self.folder(self.root / "layers")))
        self.configure(
            "near",
            f"""mount -t tmpfs none {layers}; cd {layers}; mkdir top work
            cp /etc/resolv.conf /etc/nsswitch.conf /etc/hosts /etc/passwd top
            mount -t overlay none -o lowerdir=/etc,upperdir=top,workdir=work /etc""",
        )

    def rule(self, text, then=""):
        write = f"printf %s {shlex.quote(text)} >{FILE}"
        self.configure("near", f"umask 022; rm -rf /etc/goosepen; mkdir /etc/goosepen; {write}")
        self.configure("near", then or "true")


@pytest.fixture
def net(user_box):
    if os.geteuid() != 0:
        pytest.skip("only root can make a file that belongs to root")
    with Managed(user_box) as network:
        yield network
    assert not os.path.exists("/etc/goosepen")


def test_the_sample_is_read_whole():
    assert managed_file.parse(SAMPLE.read_bytes(), FILE).terms() == {
        "sandbox": ["true"],
        "profile": ["restrictive-open"],
        "flows": ["ask"],
        "files.hide": ["~/customers", "/srv/payroll", ".env.production"],
        "files.read": ["/srv/datasets", "~/reports"],
        "files.write": ["~/reports"],
        "network.hosts": ["llm.example.com", "*.git.example.com", "localhost:3000-3999"],
        "network.proxies": ["proxy.example.com:3128"],
        "network.sockets": ["@ssh", "/run/postgresql"],
        "extensions.allow": [
            "pypi:mcp-server-git",
            "https://wiki.example.com/mcp",
            "/usr/bin/node /opt/tickets/main.js",
        ],
        "extensions.lock": ["/etc/goosepen/goosepen.lock"],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("profile = ", "not valid TOML"),
        ("", "sets nothing"),
        ("version = 2", "it reads version 1"),
        ("[network]\nhost = []", "2: unknown key 'network.host'; did you mean network.hosts"),
        ("[secrets]\nA = {}", "unknown key 'secrets'"),
        ("sandbox = 'linux'", "must be true or false"),
        ("network.hosts = ['@pypi']", "name its hosts"),
        ("network.hosts = ['a.test/path']", "with no scheme, login, path"),
        ("files.hide = ['*.pem']", "patterns are not expanded"),
        ("files.hide = ['$SECRETS/a']", "cannot expand"),
        ("files.read = ['data']", "must begin with / or ~"),
        ("extensions.allow = ['fetch']", "users choose the names"),
        ("extensions.lock = true", "the full path of a lock"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(Refused, match=cause):
        parsed(text)


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("a.test/x:GET", ["a.test:443/x:GET"]),
        ("a.test:22", []),
        ("b.test", []),
        ("one.c.test", ["one.c.test"]),
        ("*", ["*"]),
        ("*.test", ["*.test"]),
        ("*.one.c.test", ["*.one.c.test"]),
        ("*.d.test", []),
        ("localhost:1000-3500", ["localhost:3000-3500"]),
        ("127.0.0.1:4000", []),
    ],
)
def test_what_is_left_of_a_rule(rule, left):
    limit = parsed("network.hosts = ['a.test:443', '*.c.test', 'localhost:3000-3999']")
    assert [str(each) for each in limit.part_of(hosts.parse(rule, ""))] == left


def test_a_profile_cannot_be_given_back_by_grants():
    limit = parsed("profile = 'restrictive-closed'\nfiles.read = ['~/data']")
    assert not limit.reaches(Target("a.test", 443))
    # HOME is the first, and the account's own is the last.
    folders = Folders(*["/no/moved"] * 5, ("/no/moved", "/no/me"))
    where = sources.Sources((), {}, "/no/me/p", folders, "/no/me/p", "", None)
    paths = ("/no/me/p/a", "/no/me/data/a", "/no/me/data2", "/no/moved/data", "/no/me", "/")
    assert [path for path in paths if limit.allows("--allow-read", path, where)] == [*paths[:2]]
    assert [path for path in paths if limit.allows("--allow-write", path, where)] == [paths[0]]
    assert not limit.allows("--allow-write", "/no/me", where.replace(project="/no/me"))
    assert not parsed("sandbox = true").allows("--allow-write", "/etc", where)

    sockets = ("@ssh", "@signing", "/no/db/socket", "/no/docker.sock", "/no/me/p/socket")
    for text, left in (
        ("flows = 'ask'", sockets),
        ("files.hide = ['/no/a']", ()),
        ("files.write = []", ()),
        ("network.hosts = ['a.test']", ()),
        ("network.sockets = ['@ssh', '/no/db']", ("@ssh", "/no/db/socket")),
    ):
        assert tuple(s for s in sockets if parsed(text).allows("--allow-socket", s, where)) == left


@pytest.mark.parametrize(
    ("what", "is_allowed"),
    [
        ("uvx mcp_server_git==1.0", True),
        ("uvx --with other mcp-server-git", False),
        ("uvx --index-url https://other.test/simple mcp-server-git", False),
        ("uvx --from mcp-server-git python /opt/other.py", False),
        ("npx -p @a/b@1.2.3 node /opt/other.js", False),
        ("npx mcp-server-git", False),
        ("npx @a/b@1.2.3", True),
        ("npx @a/b", False),
        ("/usr/bin/node /opt/main.js --verbose", True),
        ("/usr/bin/node /opt/other.js", False),
        ("https://wiki.test/mcp", True),
        ("https://wiki.test/mcp/v2?key=1", True),
        ("https://wiki.test/mcp2", False),
        ("https://wiki.test/mcp/../other", False),
        ("https://all.test/mcp", True),
        ("https://all.test.other.test/", False),
        ("https://all.test@other.test/", False),
    ],
)
def test_extensions_go_by_what_runs(monkeypatch, what, is_allowed):
    listed = ["pypi:MCP-server-git", "npm:@a/b@1.2.3", "/usr/bin/node /opt/main.js"]
    listed += ["https://wiki.test/mcp", "https://all.test/"]
    monkeypatch.setattr(sources, "_ceiling", [parsed(f"extensions.allow = {listed}")])
    arguments = ((), what) if what.startswith("http") else (what.split(), None)
    if is_allowed:
        extensions.check(*arguments)
    else:
        with pytest.raises(Refused, match="does not list this extension"):
            extensions.check(*arguments)


def test_with_no_policy_nothing_is_loaded_for_it(user_box):
    plan = "from goosepen.cli import run; import sys; run._plan('s', ['--', 'true'])"
    loaded = user_box.must(python(f"{plan}; print(*sys.modules)"))
    assert "goosepen.plan.pens" in loaded and "managed" not in loaded


def test_a_broken_policy_refuses_every_run(net):
    """One Python reads each of them, which costs less than a start of goosepen for each."""
    causes = {
        f"chown {net.uid} policy.toml": f"policy.toml belongs to user {net.uid}",
        "chmod g+w policy.toml": "policy.toml can be written by others",
        "chmod 600 policy.toml": "policy.toml: Permission denied",
        "chmod 700 .": "policy.toml: Permission denied",
        "rm policy.toml; chmod 777 .": "4 can be written by others",
        "ln -sf /etc/none policy.toml": "/etc/none: No such file",
        "echo 'extensions.lock = \"/etc/none\"' >policy.toml": "/etc/none: No such file",
    }
    each = "(umask 022; mkdir /etc/goosepen/{0}; cd /etc/goosepen/{0}; : >policy.toml; {1})\n"
    net.rule("profil = 1", "".join(each.format(*pair) for pair in enumerate(causes)))
    read = f"""from goosepen.policy import managed_file
for number in range({len(causes)}):
    try: managed_file.read(f"/etc/goosepen/{{number}}/policy.toml")
    except Exception as error: print(error)"""
    for cause, said in zip(causes.values(), net.must(python(read)).splitlines(), strict=True):
        assert cause in said and "the administrator" in said
    stand_in(net)
    for done in (net.pen("echo ran"), net.goosepen("goose", "--sandbox=false", "--version")):
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (125, "", 1), done.stderr
        assert f"{FILE}:1: unknown key 'profil'" in done.stderr


def test_sockets_and_a_linked_manifest(net):
    listed, other = (str(net.outside / name) for name in ("listed", "other"))
    net.must(python(f"from socket import *\nfor p in {listed, other}: socket(AF_UNIX).bind(p)"))
    net.rule(f"network.hosts = []\nnetwork.sockets = ['{listed}']")
    assert net.pen("true", "--allow-socket", listed).returncode == 0
    assert FORBIDS in net.pen("true", "--allow-socket", other).stderr
    shelf, command = net.home / ".config/goosepen/extensions", "command = ['/bin/cat']\n"
    net.file(shelf / "own.toml", f"{command}network.sockets = ['{other}']")
    assert FORBIDS in net.goosepen("ext", "run", "own", input="").stderr
    net.link(shelf / "linked.toml", file := net.file("a.toml", (shelf / "own.toml").read_text()))
    assert FORBIDS in net.goosepen("ext", "approve", "linked", "--yes").stderr
    net.file(file, f"{command}network.hosts = ['a.test']")
    done = net.goosepen("ext", "approve", "linked", "--yes")
    assert "no network" in done.stdout and "left out --allow-host a.test" in done.stderr


def test_files_and_the_profile(net):
    note, data = net.file(net.home / "notes/a.txt"), net.file(net.outside / "data/a.txt", "data ")
    hidden, local = net.file(net.outside / "data/b.txt"), net.file("local.txt")
    read = f"cat {data} {note} {hidden} {local}"
    assert net.pen(read).stdout.count(CANARY) == 3
    hide = f"hide = ['{hidden}', 'local.txt']"
    net.rule(f"profile = 'restrictive-open'\n[files]\n{hide}\nread = ['{data.parent}']")
    settings = f"profile = 'permissive-open'\nfiles.read = ['{note}', '{hidden}']"
    net.file(net.home / ".config/goosepen/config.toml", settings)
    done = net.pen(read, "--allow-read", data.parent)
    assert done.stdout == "data " and f"left out --allow-read {note}" in done.stderr
    for flags in (
        ("--sandbox-profile", "permissive-closed"),
        ("--allow-read", hidden),
        ("--allow-write", data.parent),
        ("--project", net.home),
    ):
        done = net.pen(read, *flags)
        assert (done.returncode, done.stdout) == (125, "") and FORBIDS in done.stderr
    assert FORBIDS in net.goosepen("allow", "--always", "--allow-read", note).stderr
    shown = json.loads(net.goosepen("explain", "--json").stdout)
    assert shown["profile"] == {"value": "restrictive-open", "origin": FILE}
    assert {"path": str(hidden), "verdict": "hidden", "origin": FILE} in shown["paths"]


def test_hosts(net):
    listed, other, proxy = (net.serve(f"{name}.test") for name in ("listed", "other", "proxy"))
    net.serve("inner.test", 8080, address="127.0.0.1")
    fetch = f"{GET} listed.test other.test inner.test:8080; {GET} --noproxy '*' other.test"
    assert net.pen(fetch).stdout.count("hello from") == 4
    assert net.goosepen("allow", "--always", "--allow-host", "other.test").returncode == 0
    before = other.connections
    net.rule("network.hosts = ['listed.test', 'inner.test:8080']")
    for flags in ((), ("--allow-host", "*", "--allow-host", "inner.test:8080", "--ask")):
        done = net.pen(fetch, *flags)
        assert done.stdout.count("hello from") == 1 and "hello from listed" in done.stdout
        assert f"refused other.test:80: {FORBIDS}" in done.stderr
        assert "it leads to 127.0.0.1" in done.stderr and "to allow it" not in done.stderr
    done = net.pen(f"{GET} listed.test", env={"http_proxy": "http://proxy.test:80"})
    assert "through your proxy" in done.stdout and not proxy.connections
    assert net.pen("true", "--secret", "KEY@other.test", env={"KEY": CANARY}).returncode == 125
    assert FORBIDS in net.goosepen("allow", "--always", "--allow-host", "@npm").stderr
    assert FORBIDS in net.goosepen("explain", "other.test").stdout
    assert other.connections == before and len(listed.requests) == 3


def test_a_remote_extension_and_its_sign_in(net):
    server = net.serve("wiki.test", 443, tls=True)
    net.must([GOOSEPEN, "ext", "add", "wiki", "https://wiki.test/mcp", "--yes"])
    net.rule("network.hosts = []")
    greeting = '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}\n'
    assert FORBIDS in net.goosepen("ext", "run", "wiki", input=greeting).stderr
    assert FORBIDS in net.goosepen("ext", "login", "wiki", "--no-browser").stderr
    assert not server.connections


def test_allowed_extensions_and_the_required_lock(net):
    script = net.file(net.outside / "server/main.py", "import os; os.write(2, b'ran')")
    add = [GOOSEPEN, "ext", "add", "--yes", "--no-audit"]
    for name in ("one", "two"):
        net.must([*add, name, "--", "/usr/bin/python3", script])
    net.must([GOOSEPEN, "lock", "one", "--lock", lock := net.outside / "team.lock"])
    rules = f"[extensions]\nallow = ['/usr/bin/python3 {script}']\nlock = '/etc/goosepen/team.lock'"
    net.rule(rules, f"install -m 644 {lock} /etc/goosepen")

    def started(*words):
        return net.goosepen("ext", "run", *words).stderr

    assert started("one").endswith("ran")
    assert "is not in /etc/goosepen/team.lock" in started("two")
    assert "does not list this extension" in started("one", "--", "/bin/cat")
    net.file(net.home / ".config/goosepen/extensions/cat.toml", 'command = ["/bin/cat"]')
    listed = net.goosepen("ext", "list").stdout
    assert listed.count("will not start") == listed.count("does not list this extension") == 1
    assert "does not list this extension" in net.bare([*add, "three", "--", "/bin/cat"]).stderr
    own = net.home / ".config/goosepen/extensions/one.toml"
    text = own.read_text()
    net.file(own, f"{text}\n[variables]\nPYTHONPATH = '{net.project}'")
    assert f"PYTHONPATH can make it run other code: {FORBIDS}" in started("one")
    net.file(own, text)
    net.file(script, "import os; os.write(2, b'changed')")
    assert "the administrator's policy requires that lock" in started("one")


def test_a_projects_extensions_are_under_the_policy(net):
    script = net.file("main.py", "import os; os.write(2, b'ran')")
    net.must(f"{GOOSEPEN} ext add one --yes --no-audit -- /usr/bin/python3 {script}")
    net.must([GOOSEPEN, "lock", "one", "--lock", lock := net.outside / "team.lock"])
    for name, word in (("one", "main.py"), ("two", "main.py"), ("three", "other.py")):
        command = f'command = ["/usr/bin/python3", "$PROJECT/{word}"]'
        net.file(f".goosepen/extensions/{name}.toml", command)
    rules = f"[extensions]\nallow = ['/usr/bin/python3 {script}']\nlock = '/etc/goosepen/team.lock'"
    net.rule(rules, f"install -m 644 {lock} /etc/goosepen")
    assert "three cannot be used" in net.goosepen("approve", "--yes", "--no-audit").stdout
    mark = team.mark(str(net.project))
    assert net.goosepen("ext", "run", f"one{mark}").stderr.endswith("ran")
    assert "is not in /etc/goosepen/team.lock" in net.goosepen("ext", "run", f"two{mark}").stderr


def test_goose_is_sandboxed_and_its_model_is_told(net):
    model, other, secret = Model(), net.serve("other.test"), net.file(net.home / "notes/a.txt")
    model.move_to(net, "model.test")
    goose = Goose(net, model)
    hide = "files.hide = ['~/notes', '~/.config/goose']\nfiles.write = []"
    net.rule(f"flows = 'ask'\n{hide}\nnetwork.hosts = ['model.test']")
    for flag in ("--sandbox=false", "--flows=off"):
        done = net.goosepen("goose", "run", "-t", "go", flag)
        assert done.returncode == 125 and FORBIDS in done.stderr
    assert re.search(r"goosepen: /\S+ configure$", net.goosepen("goose", "configure").stderr)
    commands = (
        f"{GET} --noproxy '*' other.test",
        f"cat {secret}",
        f"touch {net.outside}/new",
        "goosepen request --allow-host other.test",
        f"goosepen request --allow-read {secret}",
    )
    write = call("write", path=str(net.outside / "new"), content="")
    results = goose.run([*map(shell, commands), write], env={"GOOSE_SANDBOX": "0"})
    model.close()
    assert len(results) == 6 and not other.connections
    for result in results:
        assert FORBIDS in result and CANARY not in result and "goosepen allow" not in result


AGENT = """#!/bin/sh
for name in listed other; do goosepen-extension $name 20 </dev/null; done
curl -sS -m 20 -H "x-api-key: $ANTHROPIC_API_KEY" https://model.test/
cat ~/.claude/CLAUDE.md"""


def test_another_agent_is_under_the_policy(net):
    model, script = net.serve("model.test", 443, tls=True), net.outside / "server/main.py"
    net.file(script, "import os, sys; os.write(2, f'{sys.argv[1]} ran'.encode())")
    net.env["PATH"] = f"{net.file(net.home / 'bin/claude', AGENT, 0o755).parent}:{net.env['PATH']}"
    net.env |= {"ANTHROPIC_API_KEY": "a-key-0123456789", "ANTHROPIC_BASE_URL": "https://model.test"}
    servers = {
        name: {"command": "/usr/bin/python3", "args": [str(script), name]}
        for name in ("listed", "other")
    }
    net.file(net.home / ".claude.json", json.dumps({"mcpServers": servers}))
    net.file(net.home / ".claude/CLAUDE.md")
    rules = f"extensions.allow = ['/usr/bin/python3 {script} listed']\nfiles.read = []\n"
    net.rule(f"{rules}network.hosts = []\nfiles.hide = ['~/.claude/CLAUDE.md']")
    done = net.goosepen("agent", "claude")
    assert "listed ran" in done.stderr and "other ran" not in done.stderr, done.stderr
    assert "does not list this extension" in done.stderr
    assert not model.connections and CANARY not in done.stdout

    net.rule(
        f"{rules}extensions.lock = '/etc/goosepen/a.lock'",
        """echo '{"version": 1}' >/etc/goosepen/a.lock""",
    )
    done = net.goosepen("agent", "claude")
    assert " ran" not in done.stderr and "is not in /etc/goosepen/a.lock" in done.stderr
    assert model.requests[0].headers["x-api-key"] == "a-key-0123456789" and CANARY in done.stdout

    profile = f"command = ['claude']\nfiles.read = ['{net.outside}']"
    net.file(net.home / ".config/goosepen/agents/mine.toml", profile)
    assert f"cannot read {net.outside}: {FORBIDS}" in net.goosepen("agent", "mine").stderr
    net.file(".mcp.json", '{"mcpServers": {"a": {"url": "https://model.test/mcp"}}}')
    assert f"no pen of its own: {FORBIDS}" in net.goosepen("agent", "claude").stderr
