"""A profile says of each path what the policy does."""

import os
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen.backends.flat import flatten
from goosepen.backends.seatbelt import files, machine, profile, system
from goosepen.backends.seatbelt import listeners as door
from goosepen.backends.seatbelt.language import Profile
from goosepen.base.errors import Refused
from goosepen.policy import hosts
from goosepen.policy.model import HIDE, OWN, PROTECT, READ, SHOWN, WRITE, Options, Rule, kind_at
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather
from goosepen.policy.values import PROFILES
from support.macos.seatbelt import Sandbox


@pytest.fixture
def own_box(make_box):
    return make_box(os.geteuid())


def policy_for(box, project=None, **options):
    sources = gather(Options(FLAGS, **options), box.env, str(project or box.project))
    return resolve(sources, ["sh"]).replace(method="seatbelt")


def sandbox_for(policy):
    flat = flatten(machine.adapted(policy), (), "/scratch").policy
    return modelled(profile.make(flat, profile.Surroundings("mark")))


def modelled(made):
    return Sandbox(made.text, list(made.parameters.items()))


NAMES = st.sampled_from(["a", "ab", 'q") (allow default', "x\ny\\"])
PATHS = st.lists(NAMES, max_size=4).map(lambda names: "/" + "/".join(names))
KINDS = st.sampled_from([READ, WRITE, PROTECT, HIDE, OWN])


@settings(max_examples=60)
@given(st.dictionaries(PATHS, KINDS, max_size=10), st.lists(PATHS, max_size=5))
def test_the_nearest_rule_decides_and_no_path_is_text(kinds, others):
    rules = {path: Rule(kind, path, "test") for path, kind in kinds.items()}
    files.add(made := Profile({}), rules)
    assert "/" not in made.text
    s = modelled(made)
    for path in (*kinds, *(f"{path.rstrip('/')}/b" for path in kinds), *others):
        kind = kind_at(path, rules)
        for operation in ("file-read-data", "file-read-xattr", "process-exec*", "file-clone"):
            assert s.allows(operation, path) == (kind in SHOWN)
        for operation in ("file-write-data", "file-write-mode", "file-link"):
            assert s.allows(operation, path) == (kind == WRITE)
        assert s.connects(path) == (kind == WRITE)


def test_a_project_is_found_through_a_link_as_tmp_and_var_are(own_box):
    box = own_box
    project = box.folder(box.root / "private/var/project")
    link = box.link(box.root / "var", "private/var")
    beside = box.file(project.parent / "beside")
    options = {"profile": PROFILES["restrictive-closed"], "write": (f"{link}/project",)}
    s = sandbox_for(policy_for(box, **options))
    assert s.writes(link / "project/new") and s.writes(project / "new")
    assert not s.reads(link / "beside") and not s.reads(beside) and not s.reads(project.parent)
    assert all(s.allows("file-read-metadata", path) for path in ("/tmp", "/var", "/etc"))


def test_nothing_leaves_its_rule_by_a_folder_or_a_link_that_leads_to_it(own_box):
    box = own_box
    secret, tasks = box.file("deep/er/secret"), box.file("real/tasks.json")
    box.link(box.home / ".bashrc", "work/project/.vscode/tasks.json")
    box.link(".vscode/tasks.json", tasks)
    free = box.file("src/file")
    s = sandbox_for(policy_for(box, hide=(str(secret),), write=(str(box.home),)))
    held = ["deep/er/secret", "deep/er", "deep", "real", ".vscode", ".vscode/tasks.json", ".", ".."]
    for name in held:
        assert not s.removes(box.project / name), name
    assert not s.removes(box.home / ".config")  # a login may be saved there later
    assert not s.writes(tasks) and not s.writes(box.home / "Library/LaunchAgents/new.plist")
    assert not s.on_file("file-link", tasks) and not s.on_file("file-clone", secret)
    assert not s.on_file("file-clone", secret.parent)
    assert s.removes(free.parent) and s.writes(secret.parent / "new")
    assert s.on_file("file-clone", free) and s.on_file("file-link", free)


def test_a_grant_that_is_spelled_otherwise_than_the_kernel_does_is_refused(own_box, monkeypatch):
    box = own_box
    for name in (".SSH", "DOCUMENTS"):
        box.folder(box.home / name)

    def as_a_mac_would(fd, real=system.path_of):
        path = real(fd) or os.readlink(f"/proc/self/fd/{fd}")
        return path.replace(".SSH", ".ssh").replace("DOCUMENTS", "Documents")

    monkeypatch.setattr(system, "path_of", as_a_mac_would)
    machine.adapted(policy_for(box, read=("~/DOCUMENTS",)))
    for options in ({"read": ("~/.SSH",)}, {"write": ("~/DOCUMENTS",)}):
        with pytest.raises(Refused, match=r"--allow-\w+: macOS knows .* name it that way"):
            machine.adapted(policy_for(box, **options))


def test_what_is_hidden_by_its_name_on_the_data_volume_is_hidden_by_its_usual_one(own_box):
    diary = own_box.file(own_box.home / "diary")
    hidden = Rule(HIDE, f"/System/Volumes/Data{diary}", "--hide")
    policy = policy_for(own_box)
    assert sandbox_for(policy).reads(diary)
    assert not sandbox_for(policy.with_rules([hidden])).reads(diary)


def test_many_repositories_fit_and_too_many_paths_are_refused(own_box):
    for number in range(12):
        for name in ("HEAD", "config"):
            own_box.file(f"{'long' * 40}/{number}/.git/{name}", "")
    policy = policy_for(own_box)
    assert not any("long" in path for path in sandbox_for(policy).parameters.values())
    many = [Rule(HIDE, f"/usr/{number}", "test") for number in range(profile.MOST_PATHS)]
    with pytest.raises(Refused, match="can name 4000 paths"):
        profile.make(policy.with_rules(many), profile.Surroundings("mark"))


def test_only_a_loopback_port_with_no_secret_is_reached_past_the_gate():
    named = ("localhost:1", "127.0.0.1:2", "127.0.0.2:3", "example.test:4", "127.0.0.1:5")
    rules = [hosts.parse(text, "test") for text in named]
    secrets = [hosts.parse_secret("A@127.0.0.1:5", "test")]
    assert door.direct_ports(SimpleNamespace(hosts=rules, secrets=secrets)) == (1, 2)


def test_a_failed_listing_of_processes_is_not_taken_for_an_empty_pen(monkeypatch):
    library = SimpleNamespace(proc_listallpids=lambda *_: -1)
    monkeypatch.setattr(system.ctypes, "CDLL", lambda _: library)
    with pytest.raises(Refused, match="does not list its processes"):
        system.marked("mark")
