"""Installs through real pens, from a registry on the loopback."""

import json
import os
import shlex
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support.sandbox import wait_for

SHOW_PYTHON = "import sys; print({!r}, *sys.argv[1:])"
SHOW_NODE = "console.log({!r}, ...process.argv.slice(2))"


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_python_package_is_pinned_and_then_used_offline(any_supply, registry, tool):
    supply = any_supply
    if tool == "pip":
        supply.without_uv()
    for version in ("1.0", "1.10", "1.9", "2.0rc1"):
        registry.python("greet", version, SHOW_PYTHON.format(version))
    first = supply.install("uvx greet@latest --loud")
    assert (first["ecosystem"], first["name"], first["version"]) == ("pypi", "greet", "1.10")
    assert first["pinned"] == ["uvx", "greet==1.10", "--loud"]
    assert supply.output(first) == "1.10 --loud"
    [installer] = supply.store.glob("pypi/greet/*/lib/*/site-packages/greet-*/INSTALLER")
    assert installer.read_text().strip() == tool
    assert registry.queries == [
        {"package": {"name": "greet", "ecosystem": "PyPI"}, "version": "1.10"}
    ]

    registry.python("greet", "3.0")
    registry.requests.clear()
    again = supply.install("pypi:Greet")
    assert (again["folder"], again["said"], registry.requests) == (first["folder"], [], [])


def test_an_npm_package_is_pinned_and_then_used_offline(any_supply, registry):
    supply = any_supply
    supply.box.need("npm")
    registry.node("words", "1.0.0", files={"index.js": "module.exports = 'hello'"})
    source = "console.log(require('words'), ...process.argv.slice(2))"
    registry.node("@demo/greet", "1.2.3", source, dependencies={"words": "^1"})
    first = supply.install("npx -y @demo/greet --loud")
    assert first["pinned"] == ["npx", "-y", "@demo/greet@1.2.3", "--loud"]
    assert os.path.basename(first["command"][0]).startswith("node")
    assert supply.output(first) == "hello --loud"
    query = {"package": {"name": "@demo/greet", "ecosystem": "npm"}, "version": "1.2.3"}
    assert registry.queries == [query] and first["screened"]

    registry.requests.clear()
    assert supply.install("npm:@demo/greet@1.2.3")["folder"] == first["folder"]
    assert registry.requests == []


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_ranges_extras_and_further_packages(supply, registry, tool):
    if tool == "pip":
        supply.without_uv()
    extra = 'Provides-Extra: loud\nRequires-Dist: horn; extra == "loud"\n'
    source = "import horn, drum; print('all there')"
    for version in ("1.0", "1.5", "2.0"):
        registry.python("greet", version, source, programs=["hello", "bye"], metadata=extra)
    registry.python("horn", "1.0")
    registry.python("drum", "4.0")
    line = "uvx --from 'greet[loud]>=1,<2' --with drum bye x"
    installed = supply.install(line)
    assert supply.output(installed) == "all there"
    pinned = ["uvx", "--from", "greet[loud]==1.5", "--with", "drum==4.0", "bye", "x"]
    assert installed["pinned"] == pinned
    assert [query["package"]["name"] for query in registry.queries] == ["greet", "drum"]

    registry.requests.clear()
    for again in (line, shlex.join(pinned)):
        assert supply.install(again)["command"] == installed["command"]
    assert "with one of bye, hello" in supply.refusal("uvx --with drum greet[loud]")
    assert registry.requests == []


def test_npm_ranges_tags_and_programs(supply, registry):
    supply.box.need("npm")
    programs = {"hello": "main.js", "bye": "bye.js"}
    files = {"bye.js": SHOW_NODE.format("bye")}
    for version in ("1.10.0", "1.9.0", "3.0.0-rc.1", "2.0.0"):
        registry.node("greet", version, bin=programs, files=files)
    registry.tags["greet"]["next"] = "3.0.0-rc.1"
    installed = supply.install("npx -p greet@^1 bye x")
    assert installed["pinned"] == ["npx", "-y", "--package", "greet@1.10.0", "bye", "x"]
    assert supply.output(installed) == "bye x"
    assert supply.install("npx --package=greet@next bye")["version"] == "3.0.0-rc.1"
    assert supply.install("npx -p greet bye")["version"] == "1.10.0"


def test_a_new_request_for_what_is_there_shares_it(supply, registry):
    registry.python("greet", "1.0", programs=["hello"])
    first = supply.install("pypi:greet")
    assert first["pinned"] == ["uvx", "--from", "greet==1.0", "hello"]
    assert supply.install("pypi:greet>=1")["folder"] == first["folder"]
    registry.requests.clear()
    assert supply.install("pypi:greet>=1")["folder"] == first["folder"]
    assert registry.requests == []


def test_a_reference_server_runs_where_it_cannot_make_a_process(supply, registry):
    registry.serve_reference_servers()
    installed = supply.install("uvx mcp-server-time --local-timezone UTC")
    server = supply.confined(installed, stdin=subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
        if "id" in message:
            assert (answer := server.stdout.readline()), server.stderr.read()
    assert "get_current_time" in [each["name"] for each in json.loads(answer)["result"]["tools"]]


def test_what_cannot_be_installed_says_why(supply, registry):
    supply.box.need("npm")
    registry.python("library", "1.0", programs=[])
    registry.python("broken", "1.0", build="raise SystemExit('no compiler \\x1b[31m')")
    registry.node("greet", "1.0.0")
    assert supply.refusal("uvx absent") == "cannot install pypi:absent: the registry has no absent"
    assert "has no program to start" in supply.refusal("uvx library")
    failure = supply.refusal("uvx broken")
    assert "no compiler" in failure and failure.isprintable()
    assert "the registry has no absent" in supply.refusal("npx absent")
    assert "greet@2.0.0" in supply.refusal("npx greet@2.0.0")
    assert "found no python3.1;" in supply.refusal("uvx --python 3.1 library")
    assert list(supply.store.glob("*/*")) == []


def test_many_callers_share_one_install(supply, registry):
    registry.python("greet", "1.0")
    callers = [supply.start(line) for line in ["uvx greet", "uvx greet==1.0"] * 3]
    assert len({supply.answer(caller)["folder"] for caller in callers}) == 1
    assert len(registry.queries) == 1 and len(supply.kept()) == 2


@pytest.mark.parametrize("killed", ["the caller", "the worker too"])
def test_a_killed_install_is_not_used_and_is_swept(supply, registry, killed):
    supply.box.need("npm")
    waits = "touch ../../begun && sleep 100"
    registry.node("slow", "1.0.0", scripts={"postinstall": waits})
    caller = supply.start("npx slow")
    wait_for(lambda: list(supply.store.glob("npm/slow/*/begun")), 60)
    if killed == "the worker too":
        worker = Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text()
        os.killpg(int(worker), signal.SIGKILL)
    caller.kill()
    shelf = supply.store / "npm/slow"
    supply.box.must(["flock", "--timeout", "30", shelf, "true"])
    assert len(supply.kept()) == (killed == "the worker too")
    assert supply.found("npm:slow") is None

    registry.python("greet", "1.0")
    supply.install("uvx greet")
    assert not shelf.exists()


def test_a_sweep_spares_an_install_in_progress(supply, registry):
    registry.python("slow", "1.0", SHOW_PYTHON.format("whole"))
    registry.python("greet", "1.0")
    go_on = threading.Event()
    registry.before = lambda path: "slow" in path and supply.kept() and go_on.wait(60)
    slow = supply.start("uvx slow")
    [begun] = wait_for(supply.kept, 60)
    supply.install("uvx greet")
    assert begun.exists()
    go_on.set()
    assert supply.output(supply.answer(slow)) == "whole"


def test_an_install_whose_interpreter_has_gone_is_made_again(supply, registry):
    registry.python("greet", "1.0", SHOW_PYTHON.format("1.0"))
    record = Path(supply.install("uvx greet")["folder"] + ".record")
    record.write_text(record.read_text().replace("interpreter\t/", "interpreter\t/gone/"))
    registry.python("greet", "2.0")
    assert supply.output(supply.install("uvx greet")) == "1.0"
    assert not record.exists() and len(supply.kept()) == 2


def test_an_add_on_for_one_version_of_node_is_installed_again_after_an_upgrade(supply, registry):
    registry.node("greet", "1.0.0", files={"build/a.node": "node_register_module_v108"})
    first = supply.install("npx greet")["folder"]
    assert supply.install("npx greet")["folder"] == first
    record = Path(f"{first}.record")
    record.write_text(record.read_text().replace("built for\t", "built for\t1"))
    assert supply.install("npx greet")["folder"] != first and not record.exists()


def test_an_awkward_home_as_the_current_folder(make_box, make_supply, user_box, registry):
    box = make_box(user_box.uid, "/tmp")
    home = box.folder(box.root / ("a long name " * 12))
    box.env["HOME"] = str(box.link(box.root / "link", home))
    registry.python("greet", "1.0", "import sys; print(sys.prefix)")
    supply = make_supply(box)
    installed = supply.install("uvx greet", cwd=home)
    assert supply.output(installed) == installed["folder"]
    assert installed["folder"].startswith(f"{home}/")
