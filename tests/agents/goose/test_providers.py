import json
import mmap
import re
import subprocess

import pytest

from goosepen.helpers.goose.tokens import TOKEN_CACHES
from goosepen.plan.goose import addresses, endpoints, providers
from goosepen.plan.goose.settings import Settings
from goosepen.policy.hosts import BadHost
from support.goose import real_goose
from support.sandbox import CANARY


def hosts_of(name, stored=None, **environment):
    provider = providers.find(name, "/nonexistent") if isinstance(name, str) else name
    return [str(r) for r in endpoints.hosts_of(provider, Settings([stored or {}], environment))]


def test_the_tables_match_the_real_goose(goose):
    process = goose.box.start(["goose", "acp"], stdin=subprocess.PIPE)
    for number, (method, params) in enumerate(
        [("initialize", {"protocolVersion": 1}), ("_goose/unstable/providers/list", {})]
    ):
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        answer = next(m for m in map(json.loads, process.stdout) if m.get("id") == number)
    entries = answer["result"]["entries"]
    assert {e["providerId"] for e in entries} == {*providers.SECRETS, *providers.OTHER_LOGINS}
    for entry in entries:
        name, keys = entry["providerId"], entry["configKeys"]
        ours = [s for s in providers.SECRETS.get(name, ()) if s not in providers._AWS.split()]
        assert ours == [key["name"] for key in keys if key["secret"]]
        assert name in TOKEN_CACHES or not any(key["oauthFlow"] for key in keys)
        setting, default = addresses.API.get(name, ("", ""))
        if setting:
            (theirs,) = (key.get("default") or "" for key in keys if key["name"] == setting)
            assert theirs.split("/")[:3] == default.split("/")


def test_the_addresses_match_the_definitions_in_the_real_goose():
    with open(real_goose(), "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        pattern = rb'"name": "([^"]+)",\s*"engine".{0,2000}?"base_url": "(https://[^/"]+|\$\{\w+)'
        defined = {n.decode(): url.decode() for n, url in re.findall(pattern, data, re.DOTALL)}
    assert len(defined) > 40
    for name, url in defined.items():
        setting, default = addresses.API[name]
        assert url == (f"${{{setting}" if setting else default)


def test_every_provider_that_goose_itself_connects_to_has_hosts():
    required = {setting: "a.test" for setting, default in addresses.API.values() if not default}
    for name in {*providers.SECRETS, "gcp_vertex_ai"} - {"local"}:
        assert hosts_of(name, required), name


@pytest.mark.parametrize(
    ("name", "stored", "environment", "hosts"),
    [
        ("openai", {"OPENAI_HOST": "b.test", "OPENAI_BASE_URL": "https://a.test/v1"}, {}, "a.test"),
        ("openai", {"OPENAI_BASE_URL": "b.test"}, {"OPENAI_HOST": "http://a.test:81"}, "a.test:81"),
        ("anthropic", {"ANTHROPIC_HOST": f"https://me:{CANARY}@a.test/"}, {}, "a.test"),
        ("ollama", {}, {}, "localhost:11434"),
        ("ollama", {}, {"OLLAMA_HOST": "0.0.0.0:11434"}, "127.0.0.1:11434"),
        ("ollama", {}, {"OLLAMA_HOST": "a.test"}, "a.test"),
        ("lmstudio", {}, {}, "localhost:1234"),
        ("local", {}, {}, ""),
        ("snowflake", {"SNOWFLAKE_HOST": "Us"}, {}, f"us.{addresses.SNOWFLAKE}"),
        ("aws_bedrock", {}, {"AWS_ENDPOINT_URL": "https://a.test"}, "a.test"),
        (
            "sagemaker_tgi",
            {"AWS_REGION": "r"},
            {},
            addresses.AWS["sagemaker_tgi"][1][0].format("r"),
        ),
        ("xai_oauth", {"XAI_HOST": "a.test"}, {}, f"a.test {addresses.RENEWAL['xai_oauth'][8:]}"),
    ],
)
def test_a_provider_s_hosts_follow_its_settings(name, stored, environment, hosts):
    assert hosts_of(name, stored, **environment) == hosts.split()


@pytest.mark.parametrize(
    ("name", "environment", "why"),
    [
        ("azure_openai", {}, "AZURE_OPENAI_ENDPOINT is not set"),
        ("openai", {"OPENAI_HOST": f"https://*.test/{CANARY}"}, "in OPENAI_HOST"),
        ("claude-code", {}, "does not know"),
    ],
)
def test_no_host_is_guessed(name, environment, why):
    with pytest.raises(BadHost, match=why) as error:
        hosts_of(name, **environment)
    assert CANARY not in str(error.value)
