"""`goosepen learn`: the policy lets the command pass, and refuses its neighbours."""

import os
import re
import shlex
import socket
import tomllib

import pytest

from support.sandbox import CANARY, GOOSEPEN, PYTHON, words

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
CLOSED = ["--sandbox-profile", "restrictive-closed"]
# With -S, since Python would also list the source folder of an editable install.
CONNECT = [PYTHON, "-Sc", "import socket as s, sys; s.socket(s.AF_UNIX).connect(sys.argv[1])"]


def learn(box, command, *flags, **more):
    return box.goosepen("learn", *flags, "--", *words(command), **more)


def learned(box, command, *flags):
    """The flags, once the command has passed under them."""
    done = learn(box, command, *flags)
    assert done.returncode == 0, done.stderr
    for line in done.stderr.partition("first run:\n")[2].split("\n"):
        if line.startswith("  "):
            box.must(line)
    found = shlex.split(done.stdout)
    again = box.pen(command, *found)
    assert again.returncode == 0, (found, again.stderr)
    return found


def grants(flag, *paths):
    return [word for path in paths for word in (flag, str(path))]


def test_work_in_the_project_needs_no_grant(box):
    done = learn(box, "echo said; mkdir -p out ~/.cache/x; date >out/a >/tmp/b >~/.cache/x/c")
    assert (done.stdout, done.stderr) == (shlex.join(CLOSED) + "\n", "said\n")
    assert (box.project / "out" / "a").exists()


def test_the_policy_refuses_the_neighbours(box):
    used, unused = (box.file(box.home / "notes" / name) for name in ("used", "unused"))
    out, other = (box.folder(box.outside / name) for name in ("out", "other"))
    flags = learned(box, ["cp", used, out])
    assert flags == CLOSED + grants("--allow-read", used) + grants("--allow-write", out)
    assert box.pen(["cat", unused], *flags).returncode == 1
    assert box.pen(["cp", used, other], *flags).returncode == 1


def test_writes_outside_the_project_succeed_and_are_thrown_away(box):
    changed, removed = (box.file(top / "old" / "file") for top in (box.home, box.outside))
    script = f"echo new >{changed}; rm {removed}; mkdir ~/made; echo too >~/made/file"
    done = learn(box, f"set -e; {script}; cat {changed} ~/made/file; test ! -e {removed}")
    assert done.returncode == 0 and done.stderr.startswith("new\ntoo\n")
    assert changed.read_text() == removed.read_text() == CANARY
    assert not (box.home / "made").exists()


def test_a_folder_with_a_mount_below_it_is_neither_empty_nor_written(make_box):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = make_box(0)
    note, point = box.file(box.home / "notes" / "note"), box.folder(box.home / "again")
    box.file(box.outside / "data")
    key = box.file(box.home / ".config" / "gh" / "hosts.yml", "key")
    mounts = f"mount --bind {key.parent.parent} {point} && mount --bind {box.outside} ~/notes/m"
    box.folder(box.home / "notes" / "m")
    script = f"cat {note} ~/notes/m/data {point}/gh/hosts.yml; echo >~/notes/m/data; echo >{note}"
    inner = shlex.join([GOOSEPEN, "learn", "sh", "-c", script])
    done = box.bare(["unshare", "--mount", "sh", "-c", f"{mounts} && {inner}"])
    assert done.stderr.startswith(f"{CANARY * 2}cat: ")
    assert shlex.split(done.stdout)[2:] == grants("--allow-write", note.parent / "m/data", note)
    assert note.read_text() == (box.outside / "data").read_text() == CANARY


def test_credential_stores_stay_hidden_and_out_of_the_policy(box):
    key = box.file(box.home / ".ssh" / "id")
    done = learn(box, f"cat {key}; mkdir ~/.aws; echo key >~/.aws/config; echo >~/.netrc")
    assert shlex.split(done.stdout) == CLOSED and CANARY not in done.stderr
    for attempt in (f"read {key}", f"{box.home}/.aws/config", f"write {box.home}/.netrc"):
        assert f"{attempt}: hidden (credential store" in done.stderr


@pytest.mark.skipif(KERNEL < (6, 6), reason="an overlay cannot put a folder in a link's place")
def test_a_link_that_the_command_replaces_does_not_lead_into_the_policy(user_box):
    key = user_box.file(user_box.home / ".ssh" / "id")
    user_box.link(user_box.outside / "links" / "keys", key.parent)
    user_box.link(user_box.outside / "links" / "home", user_box.home)
    script = "rm keys home; mkdir keys home; echo >keys/id; cat keys/id; ls home; touch home/a"
    done = learn(user_box, f"set -e; cd {user_box.outside}/links; {script}")
    assert shlex.split(done.stdout) == CLOSED + grants("--allow-write", user_box.outside / "links")
    assert done.returncode == 0
    user_box.link(user_box.home / "keys", key.parent)
    done = learn(user_box, "set -e; cd; rm keys; mkdir keys; echo >keys/id; cat keys/id")
    assert (done.returncode, shlex.split(done.stdout)) == (0, CLOSED)


def test_what_runs_outside_a_pen_stays_out_of_the_policy(user_box):
    user_box.file(user_box.home / ".bashrc")
    done = learn(user_box, "echo >>~/.bashrc; echo >>.nvim.lua")
    assert shlex.split(done.stdout) == CLOSED
    assert all(
        f"/{name}" in done.stderr.partition("goosepen:")[2] for name in (".bashrc", ".nvim.lua")
    )


def test_the_home_folder_is_never_granted(user_box):
    files = [user_box.file(user_box.home / name) for name in "abcdef"]
    user_box.folder(user_box.home / "only-listed")
    script = "set -e; ls -l ~; cat ~/[a-f]; mkdir -p ~/.tool ~/.config/tool; date >~/.tool/a >~/log"
    made = [user_box.home / name for name in (".config/tool", ".tool", "log")]
    expected = CLOSED + grants("--allow-read", *files) + grants("--allow-write", *made)
    assert learned(user_box, script) == expected
    done = learn(user_box, "date >~/draft && mv ~/draft ~/saved")
    assert shlex.split(done.stdout) == CLOSED and "all of the folder above" in done.stderr


def test_many_files_of_a_folder_become_the_folder(user_box):
    many = [user_box.file(user_box.outside / "many" / name) for name in "abcd"]
    few = [user_box.file(user_box.outside / "few" / name) for name in "ab"]
    expected = grants("--allow-read", *few, many[0].parent)
    assert learned(user_box, ["cat", *many, *few]) == CLOSED + expected


def test_scattered_reads_call_for_the_permissive_profile(user_box):
    files = [user_box.file(user_box.home / f"file-{number}") for number in range(30)]
    assert learned(user_box, ["cat", *files]) == ["--sandbox-profile", "permissive-closed"]


def test_links_and_programs_outside_the_project_are_granted(user_box):
    home, outside = user_box.home, user_box.outside
    user_box.file(outside / "data" / "used")
    user_box.file(outside / "data" / "unused")
    user_box.link(home / "data", outside / "data")
    user_box.link(home / "tool", user_box.file(outside / "tool", "#!/bin/sh\ncat $1", 0o755))
    flags = learned(user_box, "~/tool ~/data/used")
    assert flags == CLOSED + grants("--allow-read", home / "data" / "used", home / "tool")


def test_what_learning_could_not_offer_is_granted_with_a_warning(user_box, make_box):
    data = make_box(user_box.uid, "/tmp").file("data")
    done = learn(user_box, ["cat", data])
    assert done.returncode == 1 and "allows more than this run had" in done.stderr
    assert learned(user_box, ["cat", data], *shlex.split(done.stdout))[2:] == [
        "--allow-read",
        str(data),
    ]


def test_a_cache_that_is_read_and_written_stays_writable(user_box):
    cache = user_box.file(user_box.home / ".cache" / "torch" / "entry").parent
    flags = learned(user_box, f"ls {cache} | grep entry && touch {cache}/new")
    assert flags == CLOSED + grants("--allow-write", cache)


def test_unused_grants_are_dropped_and_what_cannot_be_watched_is_kept(user_box):
    user_box.file(".env")
    kept = ["--hide", f"{user_box.project}/.env", "--allow-env", "MY_TOKEN", "--timeout", "90"]
    unused = ["--allow-write", user_box.outside, "--allow-host", "unused.test"]
    assert learned(user_box, "true", *unused, *kept) == CLOSED + kept


def test_a_socket_needs_consent(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path := box.outside / "s"))
        server.listen()
        box.own(path)
        done = learn(box, [*CONNECT, path])
        assert done.returncode == 1 and shlex.split(done.stdout) == CLOSED
        assert f"--allow-socket {path}" in done.stderr.partition("your consent")[2]
        flags = learned(box, [*CONNECT, path], "--allow-socket", path)
        assert flags == CLOSED + grants("--allow-socket", path)


def test_settings_work_once_approved(user_box):
    used = user_box.file(user_box.home / 'a "b"\\\n.txt')
    unused = user_box.file(user_box.home / "unused")
    done = learn(user_box, ["cat", used], "--format", "settings", "--output", ".goosepen.toml")
    assert done.stdout == CANARY and "goosepen approve" in done.stderr
    assert tomllib.loads((user_box.project / ".goosepen.toml").read_text()) == {
        "version": 1,
        "profile": "restrictive-closed",
        "files": {"read": [f"~/{used.name}"]},
    }
    assert user_box.goosepen("approve", "--yes").returncode == 0
    assert [user_box.pen(["cat", path]).returncode for path in (used, unused)] == [0, 1]


def test_a_manifest_names_the_parts_of_the_project_and_whether_it_spawns(user_box):
    user_box.file("input")
    user_box.folder("out")
    command = ["cp", "input", "out/copy"]
    assert tomllib.loads(learn(user_box, command, "--format", "manifest").stdout) == {
        "version": 1,
        "command": command,
        "files": {"read": ["$PROJECT/input"], "write": ["$PROJECT/out"]},
        "process": {"spawn": False},
    }
    done = learn(user_box, "true | true", "--format", "manifest")
    assert tomllib.loads(done.stdout)["process"] == {"spawn": True}


def test_the_command_can_neither_write_the_policy_nor_redirect_it(user_box):
    assert learn(user_box, "echo --allow-write /").stdout == shlex.join(CLOSED) + "\n"
    user_box.folder("out")
    done = learn(user_box, f"rmdir out; ln -s {user_box.outside} out", "--output", "out/policy")
    assert done.returncode == 125 and not list(user_box.outside.iterdir())
    learn(user_box, ["ln", "-s", user_box.outside / "policy", "policy"], "--output", "policy")
    assert not list(user_box.outside.iterdir()) and not (user_box.project / "policy").is_symlink()


@pytest.mark.parametrize(
    "flags",
    ["--format yaml", "--output .", "--output absent/policy", "--output=", "--sandbox=0"],
)
def test_bad_flags_are_refused_before_the_command_runs(user_box, flags):
    done = learn(user_box, "touch ran", *flags.split())
    assert done.returncode == 125 and not (user_box.project / "ran").exists()


def test_a_command_that_does_not_start_gets_no_policy(user_box):
    done = learn(user_box, ["no-such-command"])
    assert (done.returncode, done.stdout) == (127, "")
