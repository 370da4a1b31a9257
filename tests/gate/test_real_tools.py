"""Real programs through the gate, given nothing but the policy flags."""

import json

import pytest

from support import services
from support.sandbox import PYTHON, TOOLS, need, wait_for, wait_until_asleep

HOST, TOKEN = "granted.test", "the-real-value-5b0e7a11"
URL = f"https://{HOST}"
# Each tool's own default leads to the test's registry.
SETTINGS = {
    "pip": (".config/pip/pip.conf", f"[global]\nindex-url = {URL}/simple\n"),
    "uv": (".config/uv/uv.toml", f'[[index]]\nurl = "{URL}/simple"\ndefault = true\n'),
    "npm": (".npmrc", f"registry={URL}/\naudit=false\nupdate-notifier=false\nfetch-retries=0\n"),
    "cargo": (
        ".cargo/config.toml",
        f'[source]\ncrates-io.replace-with = "own"\nown.registry = "sparse+{URL}/crates/"\n',
    ),
}
PRESETS = {"pip": "@pypi", "uv": "@pypi", "npm": "@npm", "cargo": "@cargo"}
INSTALLS = {
    "pip": f"'{PYTHON}' -m pip install -q --disable-pip-version-check -t to greet; cat to/greet.py",
    "uv": f"uv pip install -q --python '{PYTHON}' --target to greet; cat to/greet.py",
    "npm": "npm install --loglevel=error greet; cat node_modules/greet/index.js",
    "cargo": "cargo fetch -q; tar xzOf ~/.cargo/registry/cache/*/*.crate greet-1.0.0/src/lib.rs",
}
# How a user of each tool hands it a token from the environment.
LOGINS = {
    "pip": f"export PIP_INDEX_URL=https://me:$TOKEN@{HOST}/simple",
    "uv": f"export UV_DEFAULT_INDEX=https://me:$TOKEN@{HOST}/simple",
    "npm": f"echo 'registry={URL}/\n//{HOST}/:_authToken=${{TOKEN}}' > .npmrc",
    "cargo": (
        f"export CARGO_REGISTRIES_KEYED_INDEX=sparse+https://$TOKEN@{HOST}/crates/\n"
        """sed -i 's/^greet = .*/greet = { version = "1", registry = "keyed" }/' Cargo.toml"""
    ),
}


@pytest.fixture
def net(user_net):
    """These programs are slow, and do the same for root, whose pens the other gate tests cover."""
    return user_net


@pytest.fixture(params=[None, TOKEN], ids=["tunnel", "secret"])
def token(request):
    return request.param


def run(net, script, *flags):
    """Every line must succeed, and goosepen must have nothing to say."""
    done = net.pen(f"set -e\n{script}", *flags)
    assert done.returncode == 0 and "goosepen:" not in done.stderr, done.stdout + done.stderr
    assert net.looked_up == {HOST}
    return done.stdout


def journal(net, kind):
    records = map(json.loads, net.goosepen("log", "--json").stdout.splitlines())
    return [record for record in records if record["kind"] == kind]


def fetch(net, server, token, script):
    """The script's output, which the server gives only for the token if there is one."""
    net.env["TOKEN"] = TOKEN
    secret = ["--secret", f"TOKEN@{HOST}", "--sandbox-profile", "restrictive-closed"]
    said = run(net, script, *(secret if token else ["--allow-host", HOST]))
    assert any(TOKEN in services.login(request) for request in server.requests) == bool(token)
    assert {record["host"] for record in journal(net, "connection")} == {HOST}
    return said


def site(net, token):
    return net.serve(HOST, 443, services.guarded(lambda _: ["hello\n"], token), tls=True)


def prepare(net, tool):
    """Returns the path of the user's settings for the tool."""
    if tool != "pip":
        net.need(tool)
    if tool == "cargo":
        manifest = '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreet = "1"\n'
        net.file("Cargo.toml", manifest), net.file("src/lib.rs", "")
        # Before 1.68, cargo reads a sparse registry only when told that it may.
        net.env |= {"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    if tool == "npm":
        net.file("package.json", "{}")
        net.env["npm_config_cafile"] = str(net.authority.path)  # a system's npmrc may name another
    path, text = SETTINGS[tool]
    return net.file(net.home / path, text)


def test_curl(net, token):
    net.need("curl")
    script = f'curl -fsS -H "Authorization: Bearer $TOKEN" {URL}/'
    assert fetch(net, site(net, token), token, script) == "hello\n"


@pytest.mark.parametrize("node", ["the system's", "22"])
def test_nodes_fetch(net, token, node):
    if node == "22":
        need((TOOLS / "node22/bin/node").exists(), "Node 22")
        net.env["PATH"] = f"{TOOLS}/node22/bin:{net.env['PATH']}"
    net.need("node")
    headers = "{headers: {authorization: `Bearer ${process.env.TOKEN}`}}"
    net.file("get.js", f"fetch('{URL}/', {headers}).then(r => r.text()).then(console.log)")
    assert fetch(net, site(net, token), token, "node get.js") == "hello\n\n"


def test_git_clone_over_https(net, token):
    server = services.git_over_https(net, HOST, token)
    script = f"git clone -q https://me:$TOKEN@{HOST}/greet; cat greet/README"
    assert fetch(net, server, token, script) == "hello\n"
    assert TOKEN not in (net.project / "greet/.git/config").read_text()


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_git_clone_over_ssh_with_an_agent(net, profile):
    key, agent = services.sshd(net, HOST), net.outside / "agent"
    server = net.start([net.need("ssh-agent"), "-D", "-a", agent])
    wait_for(agent.exists), wait_until_asleep(server.pid)  # it binds, and only then listens
    net.env["SSH_AUTH_SOCK"] = str(agent)
    net.must(["ssh-add", key])
    script = f"git clone -q tester@{HOST}:{services.repository(net)}; cat greet/README"
    flags = ["--sandbox-profile", profile, "--allow-host", f"{HOST}:22"]
    assert "Permission denied" in net.pen(script, *flags).stderr
    assert run(net, script, *flags, "--allow-socket", agent) == "hello\n"
    assert [(r["host"], r["port"]) for r in journal(net, "connection")] == [(HOST, 22)]


@pytest.mark.parametrize("tool", INSTALLS)
def test_a_package_manager_installs(net, token, tool):
    prepare(net, tool)
    script = f"{LOGINS[tool] if token else ''}\n{INSTALLS[tool]}"
    assert fetch(net, services.registry(net, HOST, token), token, script).endswith(" hello\n")


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
@pytest.mark.parametrize("tool", INSTALLS)
def test_a_preset_follows_the_users_mirror(user_net, tool, profile):
    settings = prepare(user_net, tool)
    services.registry(user_net, HOST)
    script = f"grep -q {HOST} '{settings}'\n{INSTALLS[tool]}"
    said = run(user_net, script, "--allow-host", PRESETS[tool], "--sandbox-profile", profile)
    assert said.endswith(" hello\n")


@pytest.mark.parametrize("place", ["file", "variable"])
def test_a_mirror_reaches_the_pen_without_its_login(user_net, place):
    net, url = user_net, f"https://me:{TOKEN}@{HOST}/simple"
    if place == "file":
        net.file(net.home / SETTINGS["pip"][0], f"[global]\nindex-url = {url}\n")
    else:
        net.env["PIP_INDEX_URL"] = url
    done = net.pen([PYTHON, "-m", "pip", "config", "list"], "--allow-host", "@pypi")
    assert f"'{URL}/simple'" in done.stdout and TOKEN not in done.stdout + done.stderr
