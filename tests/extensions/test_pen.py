"""What an extension can reach, each time beside the same attempt with no pen."""

import socket

import pytest

from goosepen.plan.gate import authorities
from support.patience import with_patient_gates
from support.sandbox import CANARY, GOOSEPEN

ABSENT, READ_ONLY, FORBIDDEN = "FileNotFoundError", "OSError", "PermissionError"
SECRET = "value-of-the-secret-4e1d"


def store(ext, name, value):
    ext.box.must([GOOSEPEN, "secret", "set", "--no-keyring", name], input=value)


def test_it_finds_none_of_the_users_files(ext):
    box = ext.box
    ext.write()
    names = "notes.txt .cache/pip/x .npm/x .cargo/x .ssh/id .nvm/x .local/bin/x servers/other.py"
    paths = [box.file(box.home / name) for name in names.split()]
    paths += [box.file("code.py"), box.file(box.outside / "x"), box.home / ".gitconfig"]
    attempts = [("read", path) for path in (*paths, ext.folder / "nosy.toml")]
    assert ABSENT not in ext.control(*attempts)
    assert set(ext.tries(*attempts)) == {ABSENT}
    assert ext.done.stderr == ""


def test_its_dot_folders_last_its_tmp_does_not_and_its_code_is_read_only(ext):
    ext.write()
    kept = [ext.box.home / name for name in (".cache/a", ".local/share/a", ".nosy/a")]
    passing = f"/tmp/{ext.box.root.name}"
    assert set(ext.tries(*(("write", path) for path in (*kept, passing)))) == {"done"}
    assert set(ext.control(*(("read", path) for path in (*kept, passing)))) == {ABSENT}
    assert ABSENT not in ext.tries(*(("read", path) for path in kept))
    assert ext.tries(("read", passing), ("write", ext.script)) == [ABSENT, READ_ONLY]
    assert ext.box.pen(["cat", kept[0]]).returncode == 1


def test_a_write_that_the_user_would_look_for_fails(ext):
    ext.write()
    paths = [ext.box.home / "memory.jsonl", ext.box.project / "data.db"]
    assert ext.tries(*(("write", path) for path in paths)) == [READ_ONLY] * 2


def test_it_gets_the_files_that_are_granted(ext):
    box = ext.box
    note, private = box.file(box.home / "notes/a"), box.file(box.home / "notes/private")
    out = box.folder("out")
    ext.write('[files]\nread = ["~/notes"]\nwrite = ["$PROJECT/out"]\nhide = ["~/notes/private"]')
    attempts = [("read", note), ("write", note), ("read", private), ("write", out / "new")]
    attempts += [("read", box.file("beside")), ("write", box.home / ".cache/x")]
    assert ext.tries(*attempts) == [CANARY, READ_ONLY, ABSENT, "done", ABSENT, "done"]
    assert (out / "new").exists() and not (box.home / ".cache").exists()


def test_a_read_grant_shows_changes_made_while_it_runs(user_ext):
    ext, later = user_ext, user_ext.box.project / "later"
    ext.write('[files]\nread = ["$PROJECT"]')
    process = ext.start("nosy")
    assert ext.exchange(process, ["read", str(later)]) == ABSENT
    ext.box.file(later)
    assert ext.exchange(process, ["read", str(later)]) == CANARY


def test_a_wide_grant_keeps_stores_hooks_and_its_own_code_safe(ext):
    box = ext.box
    box.must("git init -q")
    manifest, key = ext.write('[files]\nwrite = ["~"]'), box.file(box.home / ".ssh/id")
    hook = box.project / ".git/hooks/pre-commit"
    attempts = [("write", path) for path in (box.project / "new", hook, ext.script, manifest)]
    found = ext.tries(*attempts, ("read", key))
    assert found == ["done", READ_ONLY, READ_ONLY, READ_ONLY, ABSENT]


def test_no_manifest_opens_goosepens_own_folders(user_ext):
    user_ext.write('[files]\nread = ["~/.config/goosepen/extensions"]')
    done = user_ext("run", "nosy")
    assert done.returncode == 125 and "nosy.toml:4: files.read: no pen may have" in done.stderr


def test_settings_hide_from_it_and_never_widen_it(user_ext, registry):
    ext, box = user_ext, user_ext.box
    other, hidden, shown = box.file(box.outside / "x"), box.file("a/hidden"), box.file("a/shown")
    rights = f'[files]\nread = ["{other}"]\nhide = ["a/hidden"]\n[process]\nenv = ["MY_TOKEN"]\n'
    rights += f'[network]\nhosts = ["127.0.0.1:{registry.port}"]\n'
    box.file(box.home / ".config/goosepen/config.toml", rights)
    box.file(".goosepen.toml", 'profile = "permissive-open"\n' + rights)
    box.must([GOOSEPEN, "approve", "--yes"])
    ext.write('[files]\nread = ["$PROJECT/a"]')
    attempts = [("read", other), ("read", hidden), ("read", shown), ("connect", registry.port)]
    ext.goosepen = with_patient_gates()
    *found, variables = ext.tries(*attempts, ["env"], env={"MY_TOKEN": SECRET})
    assert found == [ABSENT, ABSENT, CANARY, "ConnectionRefusedError"]
    assert "MY_TOKEN" not in variables


@pytest.mark.parametrize("link", ["work/project/out", "work/another/out"])
def test_a_grant_does_not_follow_a_link_that_a_pen_could_have_made(user_ext, link):
    box = user_ext.box
    box.link(box.home / link, box.file(box.home / ".ssh/id").parent)
    user_ext.write(f'[files]\nread = ["~/{link}"]')
    done = user_ext("run", "nosy")
    assert done.returncode == 125 and "is a link that a pen could have made" in done.stderr


def test_a_link_in_the_home_folder_itself_is_the_users(user_ext):
    box = user_ext.box
    box.link(box.home / "Downloads", box.file(box.outside / "big/x").parent)
    user_ext.write('[files]\nread = ["~/Downloads"]')
    assert user_ext.tries(("read", box.home / "Downloads/x")) == [CANARY]


def test_a_client_that_starts_it_outside_any_project(user_ext):
    ext = user_ext
    ext.write()
    ext.write('[files]\nwrite = ["$PROJECT"]', name="worker")
    for folder in ("/", ext.box.home):
        assert ext.tries(("read", ext.box.home / ".gitconfig"), cwd=folder) == [ABSENT]
        done = ext("run", "worker", cwd=folder)
        assert done.returncode == 125 and "holds far more than a project" in done.stderr
    clients = ext.box.file(ext.box.home / ".claude/.credentials.json")
    assert ext.tries(("read", clients), cwd=clients.parent) == [ABSENT]
    assert "in a credential store" in ext("run", "worker", cwd=clients.parent).stderr
    named = ("worker", "--project", ext.box.project)
    assert ext.tries(("write", ext.box.project / "x"), run=named, cwd="/") == ["done"]


def test_it_reaches_only_the_hosts_and_sockets_that_are_granted(ext):
    path = str(ext.box.outside / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
        socket.create_server(path, family=socket.AF_UNIX),
    ):
        ext.box.own(path)
        ports = [server.getsockname()[1] for server in (first, second)]
        attempts = [("connect", place) for place in (*ports, path)]
        assert ext.control(*attempts) == ["done"] * 3
        ext.write()
        ext.goosepen = with_patient_gates()
        assert "done" not in ext.tries(*attempts)
        ext.write(f'[network]\nhosts = ["127.0.0.1:{ports[0]}"]\nsockets = ["{path}"]')
        assert ext.tries(*attempts) == ["done", "ConnectionRefusedError", "done"]


def test_it_starts_programs_only_if_granted(ext):
    ext.write()
    assert ext.tries(["spawn"], ["thread"]) == [FORBIDDEN, "done"]
    ext.write("[process]\nspawn = true")
    assert ext.tries(["spawn"]) == ["done"]


def test_it_gets_only_its_own_variables_and_secrets(ext):
    store(ext, "OTHERS_TOKEN", "others-" + SECRET)
    store(ext, "OWN_TOKEN", "stored-value")
    ext.write("[secrets]\nOTHERS_TOKEN = {}", name="other")
    other = ext.start("other")
    assert ext.exchange(other, ["env"])["OTHERS_TOKEN"] == "others-" + SECRET
    rights = '[variables]\nDATA = "~/data"\n[process]\nenv = ["PASSED"]\n'
    ext.write(rights + "[secrets]\nOWN_TOKEN = {}\nFALLBACK = {}")
    env = {"OPENAI_API_KEY": SECRET, "OWN_TOKEN": SECRET, "PLAIN": "1", "PASSED": "2"}
    env["FALLBACK"] = "from-outside"
    assert "others-" + SECRET in ext.control(["processes"])[0]
    variables, seen = ext.tries(["env"], ["processes"], env=env)
    assert SECRET not in seen + str(variables)
    own = {"OWN_TOKEN": "stored-value", "FALLBACK": "from-outside", "PASSED": "2"}
    own |= {"DATA": f"{ext.box.home}/data", "HOME": str(ext.box.home)}
    assert own.items() <= variables.items()
    others = {name for name in variables.keys() - own.keys() if "proxy" not in name.lower()}
    for_the_gate = {"NODE_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS", "JAVA_TOOL_OPTIONS"}
    assert others <= {"PATH", "LANG", "TMPDIR", *for_the_gate, *authorities.VARIABLES}


def test_a_secret_with_hosts_is_a_stand_in(ext, registry):
    store(ext, "API_TOKEN", SECRET)
    ext.write(f'[secrets]\nAPI_TOKEN = {{ hosts = ["127.0.0.1:{registry.port}"] }}')
    variables, seen, _ = ext.tries(["env"], ["processes"], ("get", registry.url, "API_TOKEN"))
    assert registry.logins == [SECRET] and variables["API_TOKEN"].startswith("goosepen_stand_in")
    journals = (ext.box.home / ".local/state/goosepen").rglob("*.jsonl")
    logged = "".join(path.read_text() for path in journals)
    assert "API_TOKEN" in logged and SECRET not in logged + seen + ext.done.stderr


def test_a_missing_secret_is_named(user_ext):
    user_ext.write("[secrets]\nAPI_TOKEN = {}")
    done = user_ext("run", "nosy")
    assert (done.returncode, done.stdout) == (125, "")
    assert "nosy.toml:4: secrets.API_TOKEN" in done.stderr and "secret set API_TOKEN" in done.stderr
