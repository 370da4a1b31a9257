"""The real Goose behind the gate, on a network of the test's own."""

import json

import pytest

from support import services
from support.goose import KEY, Goose, stand_in
from support.hosts import Network
from support.model import shell

CLOSED = ("--sandbox-profile", "restrictive-closed")
HOST = "model.test"


def _goose(box, model):
    with Network(box) as net:
        model.move_to(net, HOST)
        yield Goose(net, model)


@pytest.fixture
def goose(user_box, model):
    yield from _goose(user_box, model)


@pytest.fixture
def anyones_goose(box, model):
    yield from _goose(box, model)


def define(goose, folder, **fields):
    """A custom provider, `own`."""
    definition = {"name": "own", "engine": "openai", "display_name": "Own", "requires_auth": False}
    definition |= {"models": [{"name": "scripted", "context_limit": 100_000}]}
    return goose.box.file(folder / "own.json", json.dumps(definition | fields))


def policy(net):
    records = map(json.loads, net.goosepen("log", "--json").stdout.splitlines())
    return next(record for record in records if record["kind"] == "policy")


@pytest.mark.parametrize("flags", [CLOSED, ("--allow-host", "listed.test")], ids=["closed", "list"])
def test_goose_reaches_its_provider_and_what_is_listed(anyones_goose, flags):
    goose, net = anyones_goose, anyones_goose.box
    net.need("curl")
    listed, other = net.serve("listed.test"), net.serve("other.test")
    goose.run([shell("curl -s listed.test other.test")], *flags)
    assert set(goose.model.keys) == {KEY}
    assert (len(listed.requests), other.connections) == (flags != CLOSED, 0)
    assert "--allow-host other.test" in goose.done.stderr


def test_a_key_in_goose_s_store_reaches_the_provider_and_not_the_pen(anyones_goose):
    goose, net = anyones_goose, anyones_goose.box
    places = "/proc/[0-9]*/environ ~/.config ~/.local /tmp /run"
    look = shell(f"echo $OPENAI_API_KEY; grep -rhaso 'sk-the-activ[e].*key' {places} | sort -u")
    assert goose.run([look], *CLOSED) == ["(no output)"]
    assert set(goose.model.keys) == {KEY}
    (stand_in,) = goose.run([look], "--secret", f"OPENAI_API_KEY@{HOST}", cwd=net.outside)
    assert len(stand_in.split()) == 1 and KEY not in goose.model.heard
    assert set(goose.model.keys) == {KEY}
    assert KEY not in net.goosepen("log", "--json").stdout + goose.done.stderr


def test_ollama_at_its_usual_place(goose):
    goose.model.move_to(goose.box, "127.0.0.1", 11434)
    goose.run(["said"], *CLOSED, "--provider", "ollama")
    assert goose.box.looked_up == set()


def test_a_local_provider_with_a_secret(goose):
    goose.model.move_to(goose.box, "127.0.0.1", 8000)
    goose.box.env["OPENAI_HOST"] = goose.model.url
    flags = ("--secret", "OPENAI_API_KEY@127.0.0.1:8000")
    assert goose.run([shell("echo $OPENAI_API_KEY")], *flags) != [KEY]
    assert set(goose.model.keys) == {KEY}


@pytest.mark.parametrize(
    ("engine", "where", "server"),
    [("openai", "https://own.test", ["own.test"]), ("ollama", "localhost", ["127.0.0.1", 11434])],
)
def test_a_custom_provider(goose, engine, where, server):
    goose.model.move_to(goose.box, *server)
    fields = {"base_url": "${WHERE}", "env_vars": [{"name": "WHERE"}], "engine": engine}
    define(goose, goose.config / "custom_providers", **fields)
    goose.configure(f"WHERE: {where}\n")
    goose.run(["said"], *CLOSED, "--provider", "own")


def test_a_token_is_renewed_at_a_second_host(goose):
    net = goose.box
    goose.model.move_to(net, "copilot-api.firm.test")
    renewed = {"token": "renewed", "expires_at": 4102444800, "refresh_in": 1500}
    answer = json.dumps(renewed | {"endpoints": {"api": goose.model.url}})
    net.serve("api.firm.test", 443, services.guarded(lambda _: [answer], KEY), tls=True)
    net.file(goose.config / "secrets.yaml", f"GITHUB_COPILOT_TOKEN: {KEY}\n")
    goose.configure("GITHUB_COPILOT_HOST: firm.test\n")
    secret = ("--secret", "GITHUB_COPILOT_TOKEN@api.firm.test")
    goose.run(["said"], *secret, "--provider", "github_copilot")
    assert goose.model.keys == ["renewed"]


@pytest.mark.parametrize("signed_in", [False, True])
def test_hugging_face_takes_another_login_only_after_a_sign_in(user_box, signed_in):
    stand_in(user_box, "true")
    if signed_in:
        user_box.file(user_box.home / ".config/goose/huggingface/oauth/tokens.json", "{}")
    user_box.goosepen("goose", "run", *CLOSED, "--provider", "huggingface", env={"HF_TOKEN": KEY})
    granted = json.dumps(policy(user_box))
    assert "router.huggingface.co" in granted and ("any-login" in granted) == signed_in


@pytest.mark.parametrize("kind", ["config file", "custom provider"])
def test_a_file_in_the_project_names_no_host(goose, kind):
    net = goose.box
    net.env["GOOSE_PROVIDER"] = "own" if kind == "custom provider" else "ollama"
    link = goose.config / "custom_providers/own.json"

    def hosts_with_file_in(folder):
        link.unlink(missing_ok=True)
        net.link(link, define(goose, folder, base_url="https://named.test"))
        more = net.file(folder / "more.yaml", "OLLAMA_HOST: https://named.test\n")
        net.bare(goose.command("info", *CLOSED), env={"GOOSE_ADDITIONAL_CONFIG_FILES": str(more)})
        return policy(net)["hosts"]

    assert "named.test" in json.dumps(hosts_with_file_in(net.outside))
    assert "named.test" not in json.dumps(hosts_with_file_in(net.project))


def test_a_host_among_goose_s_secrets_is_found(goose):
    goose.box.file(goose.config / "secrets.yaml", f"DATABRICKS_HOST: https://{HOST}\n")
    goose.box.bare(goose.command("info", *CLOSED), env={"GOOSE_PROVIDER": "databricks"})
    assert HOST in json.dumps(policy(goose.box)["hosts"])
