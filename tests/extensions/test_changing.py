"""`ext outdated`, `ext upgrade` and `ext sync`."""

import re
import tomllib

RISKY = """
const { execSync } = require("child_process");
server.tool("look", "Looks", {}, async ({ word }) => execSync("grep " + word));
"""


def manifest(ext, name):
    return tomllib.loads((ext.folder / f"{name}.toml").read_text())


def test_an_upgrade_shows_what_changes_and_keeps_to_the_configs_range(user_ext, registry):
    ext = user_ext
    ext.box.need("npm")
    installs = ext.box.home / ".local/share/goosepen/installs/npm/greet"
    registry.node("greet", "1.0.0")
    ext.goose_has(greet={"cmd": "npx", "args": ["-y", "greet@^1"]})
    ext.must("add", "greet", "--yes", "--no-audit", "--allow-host", "a.example")
    registry.node("greet", "1.1.0", RISKY)
    registry.node("greet", "2.0.0")
    before = sorted(installs.iterdir())

    said = ext.must("outdated")
    assert "greet 1.0.0 -> 1.1.0" in said and "findings: 1 new, 0 gone" in said
    assert "+ start other programs" in said and sorted(installs.iterdir()) == before

    ext.must("upgrade", "greet", "--yes")
    now = manifest(ext, "greet")
    assert now["command"][2] == "greet@1.1.0" and now["network"]["hosts"] == ["a.example"]
    assert "process" not in now and ext.listed()["greet"]["state"] == "ready"
    assert not any(path.exists() for path in before)


def test_the_advice_for_a_changed_command_mends_it(user_ext):
    ext = user_ext
    ext.write('[network]\nhosts = ["a.example"]')
    ext.goose_has(nosy={"cmd": ext.command[0], "args": [ext.command[1], "--more"]})
    assert ext.listed()["nosy"]["detail"].endswith("goosepen ext sync nosy")
    assert ext("sync", "nosy").returncode and ext.listed()["nosy"]["state"] == "other command"
    ext.must("sync", "nosy", "--yes")
    assert ext.listed()["nosy"]["state"] == "ready" and "network" in manifest(ext, "nosy")

    other = ext.box.file(ext.box.home / "servers/other.py", "")
    ext.goose_has(nosy={"cmd": ext.command[0], "args": [str(other)]})
    assert re.search("^- .*a.example", ext.must("sync", "nosy", "--yes"), re.MULTILINE)
    assert ext.listed()["nosy"]["state"] == "ready" and "network" not in manifest(ext, "nosy")

    ext.goose_has(nosy={"type": "streamable_http", "uri": "http://127.0.0.1:1/mcp"})
    ext.must("sync", "nosy", "--yes")
    assert ext.listed()["nosy"]["state"] == "ready"
