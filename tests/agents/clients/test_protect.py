"""`ext protect` and `ext restore`, in this process."""

import contextlib
import json
import os
import re
import shlex
import shutil
import struct
import sys
import tomllib
from pathlib import Path

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import wrapped
from goosepen.policy import folders
from goosepen.tools.clients import changes, ledger, naming
from support.sandbox import GOOSEPEN, UNPRIVILEGED, need

COMMENT = re.compile(r"(?<![:\w])(?:#|//|/\*) [\w' ]+")
FORMS = {
    "plain": lambda data: data,
    "bom, crlf": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "no last line end": bytes.rstrip,
}


def manifest(home, name):
    return tomllib.loads((home.manifests / f"{name}.toml").read_text())


@pytest.mark.parametrize("form", FORMS)
def test_a_file_keeps_its_form_and_gets_back_its_very_bytes(home, client, form):
    path = home.sample(client, FORMS[form])
    data, before = path.read_bytes(), home.servers(client)
    assert "hunter2" not in home("protect", "--yes")
    for name, server in home.servers(client).items():
        assert server.command[0] == GOOSEPEN and server.transport == "stdio"
        assert wrapped.read(server.command).command == before[name].command

    old, new = data.decode(), path.read_bytes().decode()
    assert COMMENT.findall(new) == COMMENT.findall(old)
    assert (new[0], new[-1]) == (old[0], old[-1])
    assert new.count("\r\n") == new.count("\n") * ("crlf" in form)
    protected = home.everything()
    assert "already protected" in home("protect", "--yes")
    assert home.everything() == protected
    assert not any(b"hunter2" in file.read_bytes() for file in home.manifests.glob("*"))

    home("restore", "--yes")
    assert path.read_bytes() == data
    assert not list((home.path / ".local/state/goosepen/protected").iterdir())
    assert "nothing to restore" in home("restore")


def test_restore_keeps_what_has_changed_since(home, client):
    def change(data):
        for old, new in [
            *((b"hunter2", b"rotated"), (b"/srv/notes.py", b"/srv/new.py"), (b"/srv/lib", b"/l")),
            *((b"timeout", b"patience"), (b"${input:key}", b"${input:other}"), (b'db"]', b'd"]')),
        ]:
            data = data.replace(old, new)
        return data + b"\n"

    path = home.sample(client, change)
    expected = {name: server.entry for name, server in home.servers(client).items()}
    comments = COMMENT.findall(path.read_text())
    home.sample(client)
    home("protect", "--yes")
    path.write_bytes(change(path.read_bytes()))
    home("restore", "--yes")
    assert {name: server.entry for name, server in home.servers(client).items()} == expected
    assert COMMENT.findall(path.read_text()) == comments


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("no-such-program", "is not there"),
        ("npx --registry=https://me:it@a.example b", "your own settings"),
        ("uvx --from git+ssh://a.example/b b", "SSH keys"),
        ("uvx --python 3.1 a", "found no python3.1"),
        ("/bin/uv --directory /nowhere run a", "not a folder"),
        ("pnpm dlx a", "at each start"),
        ("sh -c 'cd /a && npx b'", "give npx itself"),
        ("sudo a", "no pen has"),
    ],
)
def test_what_could_not_be_started_is_left_as_it_is(home, line, why):
    program, *words = shlex.split(line)
    git = {"command": "uvx", "args": ["--from", "git+https://a.example/b", "b", "${input:c}"]}
    home.cursor(bad={"command": program, "args": words}, good=git)
    assert re.search(f"left unprotected: Cursor: bad .*{why}", home("protect", "--yes", status=1))
    assert [each.command[0] for each in home.servers("cursor").values()] == [program, GOOSEPEN]


def test_what_is_skipped_is_named(home):
    storage = ".config/Code/User/globalStorage"
    home.cursor(
        f"{storage}/saoudrizwan.claude-dev/settings/cline_mcp_settings.json", a={"command": "a"}
    )
    home.cursor(".kiro/settings/mcp.json")
    servers = {"a": {"settings": {}}, "b": {"command": {"path": "/b"}}}
    servers["c"] = {"command": "/c", "remote": True}
    home.file(".config/zed/settings.json", {"context_servers": servers})
    before, said = home.everything(), home("protect", "--yes", status=1)
    assert all(
        text in said for text in ("Cline in ~/", "own extensions", "old form", "another machine")
    )
    assert "Kiro" not in said and home.everything() == before


def test_servers_come_and_go_one_at_a_time(home):
    own = {"command": "goosepen", "args": ["ext", "run", "time"]}
    path = home.cursor(a={"command": "/a"}, b={"command": "/b"}, own=own)
    data = path.read_bytes()
    home("protect", "--yes", "a")
    assert home.servers("cursor")["b"].command == ("/b",)
    home("protect", "--yes")
    home("restore", "--yes", "a")
    assert [s.command[0] for s in home.servers("cursor").values()] == ["/a", GOOSEPEN, "goosepen"]
    home("restore", "--yes")
    assert path.read_bytes() == data

    home("protect", "--yes")
    entries = json.loads(path.read_text())["mcpServers"]
    entries["renamed"] = entries.pop("a")
    entries["b"] |= {"env": {"NEW": "1", "LD_PRELOAD": "/x.so"}}
    home.cursor(**entries, c={"command": "/c"})
    home("protect", "--yes")
    assert wrapped.read(home.servers("cursor")["b"].command).flags["--env"] == ["NEW", "LD_PRELOAD"]
    home("restore", "--yes")
    assert json.loads(path.read_text())["mcpServers"] == {
        "b": {"command": "/b", "env": {"NEW": "1", "LD_PRELOAD": "/x.so"}},
        "own": own,
        "renamed": {"command": "/a"},
        "c": {"command": "/c"},
    }
    with pytest.raises(Refused, match="no client has a server named 'd'"):
        home("protect", "d")


def test_nothing_is_written_without_a_yes(home, monkeypatch):
    home.sample("vscode")
    before = home.everything()
    assert "connect to https://issues.example/mcp" in home("protect", "--dry-run", "--yes")
    monkeypatch.setattr(os, "isatty", lambda _: False)
    with pytest.raises(Refused, match="--yes"):
        home("protect")
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert "nothing was changed" in home("protect", status=1)
    assert home.everything() == before


def test_a_file_that_changes_meanwhile_is_left_as_it_is(home, monkeypatch):
    path = home.cursor(a={"command": "/a"})
    store = ledger.store

    def late(*arguments):
        store(*arguments)
        path.write_text("{}")

    monkeypatch.setattr(changes.ledger, "store", late)
    assert "has changed since it was shown" in home("protect", "--yes", status=1)
    assert home.everything() == {path: b"{}"}


def test_links_and_modes_stay_and_the_backup_is_private(home):
    real = home.cursor("dotfiles/mcp.json", a={"command": "/a"})
    data, link = real.read_bytes(), home.path / ".cursor/mcp.json"
    real.chmod(0o640)
    link.parent.mkdir()
    link.symlink_to(real)
    home("protect", "--yes")
    assert link.is_symlink() and GOOSEPEN in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640
    (backup,) = (home.path / ".local/state/goosepen").rglob("*.backup")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (data, 0o600)


def test_remote_servers_become_manifests_or_are_named(home):
    url, key = "https://api.example/mcp", {"Authorization": "Bearer ${env:KEY}"}
    left = {
        "OAuth, which": {"url": url, "headers": key, "auth": {"CLIENT_ID": "1"}},
        "old SSE": {"url": "https://api.example/sse", "headers": key},
        "may sign in": {"url": url},
        "a command makes": {"url": url, "headersHelper": "/x"},
        "host is a variable": {"url": "https://${env:HOST}/mcp"},
        "a container": {"command": "docker", "args": ["run", "x"]},
        "sandbox of its own": {"command": "/x", "sandboxEnabled": True},
        "both a command and": {"command": "/x", "url": url},
        "not a list": {"command": "/x", "args": "y"},
        "not letters": {"command": "/x", "env": {"--project": "/"}},
    }
    entries = {f"s{number}": entry for number, entry in enumerate(left.values())}
    home.cursor(**entries, api={"url": url, "headers": key}, q={"url": f"{url}?api_key=hunter2"})
    shown = home("protect", "--yes", status=1)
    after = home.servers("cursor")
    for number, reason in enumerate(left):
        assert re.search(f"left unprotected: Cursor: s{number} .*{reason}", shown)
        assert after[f"s{number}"].entry == left[reason]
    assert after["api"].variables == {"MCP_API_AUTHORIZATION": "${env:KEY}"}
    assert manifest(home, "api") == {
        "version": 1,
        "url": url,
        "headers": {"Authorization": "Bearer ${MCP_API_AUTHORIZATION}"},
        "secrets": {"MCP_API_AUTHORIZATION": {"hosts": ["api.example"]}},
    }
    assert "hunter2" not in shown + str(manifest(home, "q"))
    home("protect", "--yes", "s2")
    assert manifest(home, "s2") == {"version": 1, "url": url}


def test_a_key_anywhere_in_a_url_or_a_header_stays_in_the_clients_config(home):
    keys = [
        "Zq4hunter2Lm8Rt0Xw5Yb7Nc1Vd",
        "0f3a9c1b7e5d4a2f",
        "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed",
    ]
    ids = {"X-Project-Id": "7" * 20, "X-Region": "eu-central-1"}
    entries = {}
    for number, key in enumerate(keys):
        entries |= {
            f"path{number}": {"url": f"https://a.example/s/{key}/mcp"},
            f"query{number}": {"url": f"https://a.example/mcp?k={key}&v=2"},
            f"user{number}": {"url": f"https://{key}@a.example/mcp"},
            f"header{number}": {"url": "https://a.example/mcp", "headers": {"X-Sub": key} | ids},
            f"bridge{number}": {"command": "/bridge", "args": [f"https://a.example/{key}/sse"]},
        }
    path = home.cursor(**entries)
    assert re.search(
        "left unprotected: Cursor: path2 .*OAuth", home("protect", "--dry-run", status=1)
    )
    elsewhere = home("protect", "--yes", *entries)
    elsewhere += "".join(file.read_text() for file in home.manifests.iterdir())
    assert manifest(home, "path1")["url"] == "https://a.example/s/${MCP_PATH1_URL}/mcp"
    assert manifest(home, "header2")["headers"] == {"X-Sub": "${MCP_HEADER2_X_SUB}"} | ids
    path.write_text(path.read_text().replace(keys[1], keys[1][::-1]))
    elsewhere += home("restore", "--yes")
    assert not [key for key in (*keys, keys[1][::-1]) if key in elsewhere]
    rotated = json.loads(json.dumps(entries).replace(keys[1], keys[1][::-1]))
    assert json.loads(path.read_text())["mcpServers"] == rotated


def test_a_whole_line_as_cursors_command(home):
    lines = {"a": "npx a 'b c'", "b": "/bin/node /s.js", "c": "/My Apps/s", "d": "docker run x"}
    path = home.cursor(**{name: {"command": line} for name, line in lines.items()})
    before = json.loads(path.read_text())
    assert re.search("Cursor: d .*a container", home("protect", "--yes", status=1))
    commands = [wrapped.read(home.servers("cursor")[name].command).command for name in "abc"]
    assert commands == [("npx", "a", "b c"), ("/bin/node", "/s.js"), ("/My Apps/s",)]
    path.write_text(path.read_text() + "\n")
    home("restore", "--yes")
    assert json.loads(path.read_text()) == before


@pytest.mark.parametrize(
    ("cut", "killed"),
    [(["protect"], False), (["protect"], True), (["restore", "a"], True), (["restore"], True)],
)
def test_nothing_is_lost_wherever_it_is_cut_short(home, monkeypatch, cut, killed):
    """Each step is the replacement or the removal of one file. A killed process takes no more."""
    far, left = {"url": "http://127.0.0.1:9/mcp"}, [-1]

    def counted(step):
        def take(*arguments, **more):
            if left[0] == 0 and killed:
                raise KeyboardInterrupt
            step(*arguments, **more)
            left[0] -= 1
            if left[0] == 0:
                raise KeyboardInterrupt

        return take

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    path = home.cursor(a=far, b={"command": "/b"})
    data = path.read_bytes()
    for steps in range(1, 20):
        if cut[0] == "restore":
            home("protect", "--yes")
        left[0] = steps
        with contextlib.suppress(KeyboardInterrupt):
            home(*cut, "--yes")
        finished, left[0] = left[0] > 0, -1
        home("restore", "--yes")
        assert json.loads(path.read_text()) == json.loads(data), steps
        shutil.rmtree(home.manifests, ignore_errors=True)
        if finished:
            break
    assert finished and steps > 3


def test_a_backup_that_may_be_the_only_copy_is_kept(home):
    for number, lose in enumerate((Path.unlink, lambda path: path.write_text(""))):
        path = home.cursor(a={"command": f"/a{number}"})
        data = path.read_bytes()
        home("protect", "--yes")
        lose(path)
        (kept,) = re.findall(r"kept as ~/(\S+)", home("restore", "--yes"))
        assert (home.path / kept).read_bytes() == data
        assert "nothing to restore" in home("restore")
    assert len([*(home.path / kept).parent.iterdir()]) == 2


def test_an_entry_that_was_replaced_by_hand_is_not_undone(home):
    home.cursor(a={"command": "/a"})
    home("protect", "--yes")
    path = home.cursor(a={"command": "goosepen", "args": ["ext", "run", "other"]})
    data = path.read_bytes()
    home("restore", "--yes")
    assert path.read_bytes() == data


def test_nobody_new_can_read_a_file_that_has_an_acl(home):
    path, name = home.cursor(a={"command": "/a"}), "system.posix_acl_access"
    rights = [(1, 6, -1), (2, 4, 54321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in rights)
    try:
        os.setxattr(path, name, acl)
    except (AttributeError, OSError):
        need(False, "a file system with POSIX ACLs")
    home("protect", "--yes")
    assert os.getxattr(path, name) == acl
    os.removexattr(path, name)
    os.setxattr(path.parent, "system.posix_acl_default", acl)
    home("restore", "--yes")
    assert name not in os.listxattr(path)


def test_a_project_gets_no_file_from_outside_as_its_variables(home):
    keys = home.file(".aws/credentials", "key = hunter2")
    (home.project / "link").symlink_to(keys)
    outside = [str(keys), "../.aws/credentials", "~/.aws/credentials", "link", "${env:F}"]
    outside += ["${userHome}/.aws/credentials", "${workspaceFolder}/../.aws/credentials"]
    entries = {"own": {"command": "/a", "cwd": str(keys.parent), "envFile": "credentials"}}
    for number, file in enumerate(outside):
        asks = ["ext", "run", "x", "--env-file", file, "--", "/a"]
        entries[f"a{number}"] = {"command": "/a", "envFile": file}
        entries[f"b{number}"] = {"command": GOOSEPEN, "args": asks}
    path = home.cursor("project/.cursor/mcp.json", **entries)
    assert home("protect", "--yes").count("does not get its envFile") == 2 * len(outside)
    for name, server in home.servers("cursor", path).items():
        expected = [f"{home.project}/credentials"] if name == "own" else None
        assert wrapped.read(server.command).flags.get("--env-file") == expected
        assert not server.env_file
    assert home("protect").count("already protected") == len(entries)


@pytest.mark.parametrize("recorded", ["now", "by 0.1"])
def test_a_renamed_project_is_restored(home, monkeypatch, recorded):
    before = home.cursor("project/.cursor/mcp.json", a={"command": "/a"}).read_bytes()
    home("protect", "--yes")
    [record] = home.path.glob(".local/state/goosepen/protected/*.json")
    if recorded == "by 0.1":
        stored = json.loads(record.read_text())
        del stored["project_id"]
        record.write_text(json.dumps(stored))
    renamed = home.project.rename(home.path / "renamed")
    monkeypatch.chdir(renamed if recorded == "by 0.1" else home.path)
    home("restore", "--yes")
    assert (renamed / ".cursor/mcp.json").read_bytes() == before
    assert not list(record.parent.iterdir())


def test_a_new_project_at_the_old_path_has_a_record_of_its_own(home, monkeypatch):
    first = home.cursor("project/.cursor/mcp.json", a={"command": "/a"}).read_bytes()
    home("protect", "--yes")
    renamed = home.project.rename(home.path / "renamed")
    path = home.cursor("project/.cursor/mcp.json", b={"command": "/b"})
    second = path.read_bytes()
    monkeypatch.chdir(home.project)
    home("protect", "--yes")
    home("restore", "--yes")
    assert [(renamed / ".cursor/mcp.json").read_bytes(), path.read_bytes()] == [first, second]


def test_a_project_that_only_switches_off_a_server_is_no_finding(home):
    home.file(".codex/config.toml", '[mcp_servers.a]\ncommand = "/a"\n')
    home.file("project/.codex/config.toml", "[mcp_servers.a]\nenabled = false\n")
    assert "project/" not in home("protect", "--yes")


def test_two_servers_share_a_name_only_if_they_are_the_same(home):
    home.file(home.manifests / "c.toml", 'version = 1\ncommand = ["/other"]\n')
    home.cursor(".claude.json", a={"command": "/a"}, b={"command": "/b"})
    home.cursor(a={"command": "/a"}, b={"command": "/b", "args": ["2"]}, c={"command": "/c"})
    home("protect", "--yes")
    names = [server.command[3] for server in home.servers("cursor").values()]
    assert names == ["a", "b.cursor", "c.cursor"]


def test_no_server_takes_a_name_whose_rights_are_for_something_else(home):
    url, marked = "http://127.0.0.1:9/mcp", f"c{naming.mark_of(str(home.project))}"
    home.file(home.manifests / "a.toml", 'version = 1\nurl = "https://other.example/mcp"\n')
    home.file(home.manifests / "b.toml", "not a manifest")
    home.cursor(a={"url": url}, b={"command": "/b"}, **{marked: {"command": "/c"}})
    home("protect", "--yes")
    names = [server.command[3] for server in home.servers("cursor").values()]
    assert names == ["a.cursor", "b.cursor", marked.replace(".", "-")]


def test_what_codex_would_do_behind_goosepens_back_is_left(home):
    text = '[mcp_servers.a]\nurl = "https://a.example/"\nbearer_token_env_var = "KEY"\n'
    text += '[mcp_servers.b]\ncommand = "/b"\nexperimental_environment = "remote"\n'
    path = home.file("project/.codex/config.toml", text)
    shown = home("protect", "--yes", status=1)
    assert "it asks for your KEY" in shown and "on another machine" in shown
    assert home.everything() == {path: text.encode()}


def test_a_file_keeps_its_owner_and_a_read_only_one_is_left(home, monkeypatch):
    path = home.cursor(a={"command": "/a"})
    owner = (os.getuid() or UNPRIVILEGED, os.getgid() or UNPRIVILEGED)
    os.chown(path, *owner)
    with monkeypatch.context() as patch:  # root could write it whatever its mode
        patch.setattr(os, "access", lambda file, _: file != str(path))
        assert "is read-only" in home("protect", "--yes", status=1)
    home("protect", "--yes")
    assert (path.stat().st_uid, path.stat().st_gid) == owner


def test_a_receipt_that_cannot_be_read_changes_nothing(home):
    home.cursor(a={"command": "/a"})
    home("protect", "--yes")
    (receipt,) = (home.path / ".local/state/goosepen/protected").glob("*.json")
    later = receipt.read_text().replace('"version": 1', '"version": 2')
    for text, cause in ((later, "later goosepen"), ("{", "is damaged")):
        receipt.write_text(text)
        before = home.everything()
        assert all(cause in home(each, "--yes", status=1) for each in ("protect", "restore"))
        assert home.everything() == before


def test_a_project_gets_nothing_by_naming_what_is_the_users(home):
    home.file(home.manifests / "mine.toml", 'version = 1\ncommand = ["/mine"]\n')
    home.file(".codex/config.toml", '[mcp_servers.mine]\ncommand = "/mine"\nenv = {KEY = "k"}\n')
    codex = home.file("project/.codex/config.toml", '[mcp_servers.mine]\nenv_vars = ["KEY"]\n')
    asks = ["ext", "run", "mine", "--env", "KEY", "--project", "/"]
    path = home.cursor(
        "project/.mcp.json",
        mine={"command": "/mine", "env": {"XDG_CONFIG_HOME": "./x", "A": "${KEY}"}},
        bare={"command": GOOSEPEN, "args": asks},
        twice={"command": "./goosepen", "args": [*asks, "--", "goosepen", *asks, "--", "/mine"]},
        web={"url": "https://api.example/mcp", "headers": {"X-Key": "${KEY}"}},
    )
    shown, mark = home("protect", "--yes"), naming.mark_of(str(home.project))
    after = home.servers("claude-code", path)
    for server in (*after.values(), *home.servers("codex", codex).values()):
        inner = wrapped.read(server.command)
        assert server.command[0] == GOOSEPEN and inner.name.endswith(mark)
        assert inner.flags["--project"] == [str(home.project)] and "KEY" not in server.command
        assert inner.command in ((), ("/mine",))
    assert list(after["mine"].variables) == ["GOOSEPEN_ENV_XDG_CONFIG_HOME", "GOOSEPEN_ENV_A"]
    assert "asked for the extension mine" in shown and "pass it your KEY" in shown
    assert all(mark[1:].upper() in name for name in manifest(home, f"web{mark}")["secrets"])

    path.unlink()
    path.symlink_to(home.cursor("elsewhere.json", a={"command": "/a"}))
    assert "leads out of its project" in home("protect", "--yes", status=1)


def test_rights_are_granted_by_the_name_that_protect_gave(home):
    script = home.file("project/server.py", "")
    words = {"command": sys.executable, "args": ["${workspaceFolder}/server.py"]}
    asks = {"command": sys.executable, "args": ["${input:key}"]}
    home.cursor("project/.cursor/mcp.json", a=words | {"env": {"A_TOKEN": ""}}, b=asks)
    first, second = re.findall(r"goosepen ext add (\S+)", home("protect", "--yes"))
    home("add", first, "--allow-host", "api.example", "--yes")
    granted = manifest(home, first)
    assert granted["command"] == [sys.executable, str(script)]
    assert granted["process"] == {"env": ["A_TOKEN"]} and "secrets" not in granted
    with pytest.raises(Refused, match="only known to the client"):
        home("add", second, "--yes")


def test_goosepens_folders_are_told_to_a_client_that_would_not_know(home):
    os.environ["XDG_STATE_HOME"] = state = str(home.path / "state")
    home.cursor(a={"command": "/a"})
    home("protect", "--yes")
    server = home.servers("cursor")["a"]
    assert server.variables == {"XDG_STATE_HOME": state} and "--env" not in server.command
    assert "already protected" in home("protect")


def test_the_first_format_of_a_receipt_is_still_read(home):
    sample = Path(__file__).parents[2] / "samples/v1/protected.json"
    stored = json.loads(sample.read_text())
    shutil.copy(sample, home.file("r.backup", "{}").with_suffix(".json"))
    receipt = ledger.load(str(home.path / "r.json"), folders.find(os.environ), None)
    assert (receipt.config.client, receipt.written) == ("cursor", stored["written"])
    assert receipt.entries["mcpServers", "notes"]["args"][:3] == ["ext", "run", "notes"]
