"""Git repositories, private registries, other Pythons, and the sentence for a failure."""

import base64
import json
import sys

import pytest

from goosepen import Refused
from goosepen.plan.supply import failures, parse, worker
from goosepen.plan.supply.inside.pypi import newest
from goosepen.plan.supply.installer import Installer
from goosepen.plan.supply.logins import Logins
from goosepen.plan.supply.runtimes import Runtime
from goosepen.policy import folders
from goosepen.policy.presets.user import User
from support.sandbox import CANARY

BASIC = "Basic " + base64.b64encode(f"me:{CANARY}".encode()).decode()


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_private_repository_is_pinned_to_its_commit(supply, registry, tmp_path, tool):
    box, url = supply.box, f"git+{registry.url}/git/{tmp_path.name}"
    if tool == "pip":
        supply.without_uv()
    first = registry.commit(tmp_path, registry.python_sources("greet", "print(1)"), tag="v1")
    registry.commit(tmp_path, registry.python_sources("greet", "print(2)"))
    registry.login = BASIC
    box.file(box.home / ".netrc", f"machine 127.0.0.1 login me password {CANARY}\n")
    installed = supply.install(f"uvx {url}@v1")
    assert installed["pinned"] == ["uvx", "--from", f"{url}@{first}", "greet"]
    assert supply.output(installed) == "1" and registry.queries == [{"commit": first}]
    registry.close()
    assert supply.install(" ".join(installed["pinned"]))["folder"] == installed["folder"]
    assert supply.found("pypi:greet") is None


def test_npx_from_a_repository(supply, registry, tmp_path):
    supply.box.need("npm")
    about = json.dumps({"name": "@a/greet", "version": "1.0.0", "bin": "main.js"})
    commit = registry.commit(tmp_path, {"package.json": about, "main.js": "console.log(1)"})
    url = f"git+{registry.url}/git/{tmp_path.name}"
    assert supply.refusal(f"npx {url}#v9").endswith("has no branch or tag v9")
    installed = supply.install(f"npx {url}#{commit[:8]}")
    assert installed["version"] == commit and supply.output(installed) == "1"


BUILD = """
import os, urllib.error, urllib.request
assert {canary!r} not in str(os.environ) + open("/run/goosepen-install/settings.json").read()
for method in ("GET", "PUT", "POST"):
    headers = {{"Authorization": "Own " + method + " " + os.environ["LOGIN_1"]}}
    try:
        urllib.request.urlopen(urllib.request.Request({url!r}, None, headers, method=method))
    except urllib.error.HTTPError:
        pass
"""


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_build_can_only_read_with_the_registrys_login(supply, registry, tool):
    if tool == "pip":
        supply.without_uv()
    registry.login = BASIC
    registry.python("greet", "1.0", build=BUILD.format(canary=CANARY, url=f"{registry.url}/own"))
    assert "wants a valid login" in supply.refusal("uvx greet")
    index = registry.url.replace("//", f"//me:{CANARY}@") + "/simple"
    supply.install("uvx greet", env={"PIP_INDEX_URL": index})
    own = {text.split()[1]: text.split()[2] for text in registry.logins if text.startswith("Own")}
    assert own == {"GET": CANARY}


def test_protect_wraps_only_a_package_that_installs(supply, registry):
    box = supply.box
    registry.python("greet", "1.0")
    servers = {name: {"command": "uvx", "args": [name]} for name in ("greet", "absent")}
    config = box.file(box.home / ".cursor/mcp.json", json.dumps({"mcpServers": servers}))
    done = box.goosepen("ext", "protect", "--client", "cursor", "--yes")
    assert done.returncode == 1 and "the registry has no absent" in done.stdout, done.stderr
    now = json.loads(config.read_text())["mcpServers"]
    assert now["absent"] == servers["absent"] and now["greet"]["args"][:2] == ["ext", "run"]


def test_where_logins_come_from(tmp_path):
    (tmp_path / ".netrc").write_text(
        "machine n.test login a password b\ndefault login c password d"
    )
    given = {
        "HOME": str(tmp_path),
        "UV_INDEX_MY_OWN_USERNAME": "e",
        "UV_INDEX_MY_OWN_PASSWORD": "f",
    }
    logins = Logins(User(folders.find(given), given, (), "a test"))
    assert logins.in_url("https://n.test/x") == "https://a:${LOGIN_1}@n.test/x"
    assert logins.in_url("https://other.test/x") == "https://other.test/x"
    assert logins.in_url("https://u.test/x", "my-own") == "https://e:${LOGIN_2}@u.test/x"
    assert logins.in_url("https://to%2Fken@t.test/") == "https://${LOGIN_3}:@t.test/"
    npmrc = {"//r.test/:username": "g", "//r.test/:_password": "aA==", "//r.test.x/:_auth": "i"}
    assert dict(logins.of_npm("https://r.test/n", npmrc)) == {"//r.test/:_auth": "${LOGIN_4}"}
    used = [(login.rule.host.host, login.value) for login in logins.used]
    assert used == [("n.test", "b"), ("u.test", "f"), ("t.test", "to/ken"), ("r.test", "Zzpo")]


def test_the_newest_release_for_any_python_is_taken():
    class Tool:
        def look_up(self, name, condition, python):
            return {"3.11": "0.9.1", "3.12": "0.24.1rc1"}.get(python) or sys.exit("none")

    package = {"name": "a", "version": None, "range": ""}
    assert newest(Tool(), package, ["3.11", "3.12", "3.9"]) == "0.24.1rc1"


def test_the_next_python_is_tried_only_if_the_last_was_the_cause(monkeypatch):
    def install(order, exact, installer, shelf):
        tried.append(installer.runtime.interpreter)
        raise errors[len(tried) - 1]

    tried, errors = [], [failures.OtherPython("it needs more"), Refused("it is broken")]
    monkeypatch.setattr(worker, "_install", install)
    monkeypatch.setattr(worker.osv, "screen", lambda *_: True)
    pythons = [Installer(Runtime(name, ()), None) for name in ("own", "newer", "older")]
    with pytest.raises(Refused, match="it is broken"):
        worker._install_on_any(None, parse("pypi:a==1"), pythons, "")
    assert tried == ["own", "newer"]


def test_a_package_that_no_python_fits_says_which_it_needs(supply, registry):
    registry.python("greet", "1.0", metadata="Requires-Python: >=3.99\n")
    assert "it needs Python >=3.99; put such a Python on PATH" in supply.refusal("uvx greet")


@pytest.mark.parametrize(
    ("output", "sentence"),
    [
        (
            "ERROR: Package 'a' requires a different Python: 3.11.2 not in '>=3.12'",
            "it needs Python >=3.12",
        ),
        (
            "ERROR: Ignored the following versions that require a different python version: 1.0 "
            "Requires-Python <3.11,>=3.9\nERROR: No matching distribution found for a==1.0",
            "it needs Python <3.11,>=3.9",
        ),
        ("ERROR: No matching distribution found for a>2", "the registry has no a>2"),
        (
            "error: subprocess-exited-with-error\nModuleNotFoundError: no b\n[end of output]",
            "building it failed: ModuleNotFoundError: no b",
        ),
        ("code ECONNREFUSED\nerrno 1", "the server could not be reached"),
        ("code ERESOLVE\nunable to resolve", "the versions that it and its dependencies ask for"),
        ("first\nfatal: something new.", "something new"),
    ],
)
def test_a_failure_is_one_sentence(output, sentence):
    error = failures.explained(output.splitlines())
    assert str(error).startswith(sentence)
    assert isinstance(error, failures.OtherPython) == ("Python" in sentence)
