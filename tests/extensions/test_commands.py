"""Adding, listing, approving and removing."""

import json
import shlex
import tomllib

import pytest

from goosepen.plan.goose.extensions import from_options
from support.sandbox import CANARY, GOOSEPEN
from support.terminal import Terminal

TOKEN = "ghp_" + "a1" * 18


def stored(ext, name):
    return tomllib.loads((ext.folder / f"{name}.toml").read_text())


def test_a_command_is_added_with_full_paths_and_then_runs_anywhere(user_ext):
    ext, note = user_ext, user_ext.box.file("data/note")
    rights = ["--allow-read", "data", "--allow-spawn", "--set", "LEVEL=3", "--yes"]
    shown = ext.must("add", "nosy", *rights, "--", "python3", "../../servers/nosy.py")
    assert "read ~/work/project/data" in shown and "no network" in shown
    assert stored(ext, "nosy")["command"][1] == str(ext.script)
    found = ext.tries(("read", note), ["spawn"], ["env"], cwd=ext.box.outside)
    assert found[:2] == [CANARY, "done"] and found[2]["LEVEL"] == "3"


@pytest.mark.parametrize("name", ["x", "wiki.cursor"])
def test_the_line_to_try_it_is_one_that_goose_reads(user_ext, name):
    shown = user_ext.must("add", name, "--no-audit", "--yes", "--", *user_ext.command)
    words = shlex.split(shown.partition("to try it: ")[2])
    [entry] = from_options(words, set())[1].values()
    assert [entry["cmd"], *entry["args"]] == ["goosepen", "ext", "run", name]


def test_nothing_is_added_without_a_yes(user_ext):
    add = ["add", "nosy", "--no-audit", "--", *user_ext.command]
    done = user_ext(*add, input="y\n")
    assert done.returncode == 125 and "--yes" in done.stderr and "asks to:" in done.stdout
    for answer, ending in (("", "not approved"), ("y", "added nosy")):
        assert not user_ext.folder.exists()
        with Terminal(user_ext.box, [GOOSEPEN, "ext", *add]) as terminal:
            terminal.expect(r"\[y/N\]")
            terminal.type(f"{answer}\n")
            terminal.expect(ending)


def test_more_rights_are_shown_as_a_difference_and_an_edited_file_is_kept(user_ext):
    before = user_ext.write(
        '# mine\n[network]\nhosts = ["a.test"]\n[secrets]\nKEY = {}'
    ).read_text()
    shown = user_ext.must(
        "add", "nosy", "--allow-host", "b.test", "--secret", "KEY@a.test", "--yes"
    )
    assert {"  connect to a.test", "+ connect to b.test", "- see the secret KEY"} < set(
        shown.splitlines()
    )
    assert stored(user_ext, "nosy")["secrets"] == {"KEY": {"hosts": ["a.test"]}}
    assert (user_ext.folder / "nosy.toml.previous").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "true"], "give it a name"),
        (["../x", "--", "true"], "an extension's name is"),
        (["unknown"], "The reference servers are"),
        (["x", "--", "no-such-program"], "not found"),
        (["x", "--allow-read", "absent", "--", "true"], "does not exist"),
        (["x", "--set", f"A={TOKEN}", "--", "true"], "and no secret"),
        (["x", "--secret", TOKEN, "--", "true"], "not its value"),
        (["x", "--sandbox-profile", "permissive-open", "--", "true"], "unknown flag"),
        (["x", "--manifest", "tools.toml"], "tools.toml:3: tools.deny: "),
    ],
)
def test_bad_requests_add_nothing(user_ext, arguments, words):
    user_ext.box.file("tools.toml", 'command = ["true"]\n[tools]\ndeny = 1')
    done = user_ext("add", "--yes", *arguments)
    assert done.returncode == 125 and words in done.stderr and TOKEN not in done.stderr
    assert not user_ext.folder.exists()


def test_someone_elses_manifest_is_shown_as_text_and_copied(user_ext):
    text = 'command = ["true", "\\u001b[2J\\nIt gets nothing."]\n[files]\nread = ["~"]'
    theirs = user_ext.box.file("theirs.toml", text)
    shown = user_ext.must("add", "theirs", "--manifest", theirs, "--yes")
    assert "\x1b" not in shown and "\nIt gets nothing" not in shown and "whole home" in shown
    theirs.write_text("changed")
    assert user_ext.listed()["theirs"]["permissions"]["read"] == ["~"]


def test_a_linked_manifest_needs_approval_after_each_change(user_ext):
    ext, box = user_ext, user_ext.box
    target = ext.write().rename(box.project / "nosy.toml")
    box.link(ext.folder / "nosy.toml", target)
    for rest, words in (("", "nosy asks to:"), ("[process]\nspawn = true", "+ start other")):
        target.write_text(target.read_text() + rest)
        done = ext("run", "nosy")
        assert done.returncode == 125 and "goosepen ext approve nosy" in done.stderr
        assert ext.listed()["nosy"]["state"] == "needs approval"
        assert ext("approve", "nosy").returncode == 125
        assert words in ext.must("approve", "nosy", "--yes")
        assert ext.tries(["thread"]) == ["done"]
    ext.must("remove", "nosy")
    assert target.exists() and ext.listed() == {}


def test_a_package_is_pinned_upgraded_and_removed(user_ext, registry):
    ext = user_ext
    ext.box.need("npm")
    installs = ext.box.home / ".local/share/goosepen/installs/npm/greet"
    source = "console.error({}, process.argv[2])"
    registry.node("greet", "1.0.0", source.format(1))
    ext.must("add", "npm:greet", "--allow-spawn", "--yes", "--", "hello")
    assert stored(ext, "greet")["command"] == ["npx", "-y", "greet@1.0.0", "hello"]
    registry.node("greet", "2.0.0", source.format(2))
    registry.requests.clear()
    unpinned = ext("run", "greet", "--", "npx", "greet", "hello")
    assert (unpinned.stdout, unpinned.stderr, registry.requests) == ("", "1 hello\n", [])

    assert "+ run npx -y greet@2.0.0 hello" in ext.must("add", "npm:greet@2.0.0", "--yes")
    entry = ext.listed()["greet"]
    assert (entry["version"], entry["permissions"]["spawn"]) == ("2.0.0", True)
    assert len(list(installs.glob("*/node_modules"))) == 1
    ext.must("add", "twin", "npm:greet@2.0.0", "--yes")
    ext.must("remove", "twin")
    assert ext.listed()["greet"]["state"] == "ready"
    ext.must("remove", "greet")
    assert not list(installs.glob("*/node_modules"))
    assert ext("add", "npm:greet").returncode == 125  # installed to be shown, and not approved
    assert not list(installs.glob("*/node_modules"))


def test_the_list_has_gooses_extensions_and_no_secret(user_ext, registry):
    ext = user_ext
    program, script = ext.command
    ext.goose_has(
        nosy={"cmd": program, "args": [script]},
        twin={"cmd": program, "args": ["other.py"]},
        bare={"cmd": "npx", "args": ["-y", "some-server@1.2.3", "--token", TOKEN]},
        far={"type": "streamable_http", "uri": f"https://far.test/?key={TOKEN}"},
    )
    ext.write('[network]\nhosts = ["a.test"]')
    ext.write("[process]\nspawn = true", name="twin")
    ext.write(name="later", command=["uvx", "other-server==2.0"])
    listed = ext.listed()
    assert {name: (entry["state"], entry["version"]) for name, entry in listed.items()} == {
        "nosy": ("ready", None),
        "twin": ("other command", None),
        "bare": ("no manifest", "1.2.3"),
        "far": ("no manifest", None),
        "later": ("not installed", "2.0"),
    }
    assert not listed["twin"]["permissions"]["spawn"]
    shown = ext.must("list") + "".join(ext.must("show", name) for name in ("bare", "far", "nosy"))
    assert "connect to a.test" in shown and TOKEN not in shown + json.dumps(listed)
    assert registry.requests == []


def test_one_of_gooses_is_added_by_name_and_keeps_its_secret(user_ext):
    ext, (program, script) = user_ext, user_ext.command
    ext.goose_has(nosy={"cmd": program, "args": [script], "envs": {"API_TOKEN": TOKEN}})
    assert ext.tries(["env"])[0]["API_TOKEN"] == TOKEN
    assert "see the secret API_TOKEN" in ext.must("add", "nosy", "--allow-spawn", "--yes")
    assert TOKEN not in (ext.folder / "nosy.toml").read_text()
    assert ext.listed()["nosy"]["state"] == "ready"
