"""What a checkpoint holds, where, and for how long."""

import os
import shutil
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.checkpoints import pruning, sessions, stores, trees
from goosepen.helpers.checkpoints.store import Store
from stress.disks import Disk, in_own_mounts
from support.sandbox import CANARY, process_named, python, wait_for

SAMPLE = os.path.join(os.path.dirname(__file__), "../samples/v1/checkpoints")
MARKERS = "touch pyvenv.cfg CACHEDIR.TAG CMakeCache.txt"


@pytest.mark.parametrize(
    "marker", ["node_modules/x", ".venv/pyvenv.cfg", "py3/pyvenv.cfg", "target/CACHEDIR.TAG"]
)
def test_what_can_be_rebuilt_is_skipped_and_its_changes_are_still_named(project, marker):
    folder = marker.partition("/")[0]
    project.file(marker, "")
    project.file(f"{folder}/lib/a")
    project.pen(f"echo changed >> {folder}/lib/a")
    assert not project.holding(CANARY)
    assert "1 path changed, which undo does not cover (lib/a)" in project.goosepen("diff")
    project.pen(f"rm -r {folder}")
    assert "install or build it again" in project.undo()


@pytest.mark.parametrize("init", ["init", "init in", "init in --separate-git-dir=apart"])
def test_a_folder_that_git_tracks_is_held(project, init):
    project.file("in/node_modules/a")
    project.must(f"git {init} -q; git -C in add node_modules")
    project.pen("true")
    assert project.holding(CANARY)


@pytest.mark.parametrize(
    ("name", "trick"),
    [
        ("lib", f"cd lib; {MARKERS}"),
        ("target", f"cd target; {MARKERS}; seq 2500 | xargs touch"),
        ("venv", f"cd venv; {MARKERS}"),
        ("lib", "mv lib node_modules; cd node_modules; seq 2500 | xargs touch"),
        ("lib", "mkdir node_modules; mv lib node_modules"),
        ("lib", "chmod 0 lib/a lib"),
    ],
)
def test_a_pen_cannot_get_a_folder_skipped(project, name, trick):
    project.file(f"{name}/a")
    project.pen(trick)
    assert "does not cover" not in project.pen("chmod -R u+rwX .; rm -r ./*").stderr
    project.undo()
    project.must("chmod -R u+rwX .")
    assert [path.read_text() for path in project.box.project.rglob("a")] == [CANARY]


def test_nor_in_two_sessions(project):
    project.file("lib/a")
    project.pen("mv lib node_modules")
    project.pen("mkdir in; mv node_modules in; cd in/node_modules; seq 2500 | xargs touch")
    project.pen("rm in/node_modules/a")
    project.undo()
    assert (project / "in/node_modules/a").read_text() == CANARY


def test_a_large_install_is_not_stored_and_is_still_taken_back(project):
    project.pen(f"mkdir node_modules; cd node_modules; seq 2500 | xargs touch; echo {CANARY} > a")
    after = project.picture()
    assert not project.holding(CANARY) and "node_modules/: added" in project.goosepen("diff")
    project.undo()
    assert not project.picture()
    project.goosepen("redo", "--yes")
    assert project.picture() == after


def test_a_large_install_stays_once_the_user_has_worked_in_it(project):
    project.pen("mkdir node_modules; cd node_modules; seq 2500 | xargs touch")
    time.sleep(0.03)
    project.file("node_modules/1", "mine")
    assert "node_modules: it holds later work" in project.undo()
    assert (project / "node_modules/1").read_text() == "mine"


def test_each_content_is_held_once_and_out_of_every_pens_reach(project):
    project.file("a")
    project.file("in/b")
    project.pen("cp a c")
    (held,) = project.holding(CANARY)
    assert project.must(["cat", held]) == CANARY
    for flags in ((), ("--allow-write", project.box.home)):
        assert project.box.pen(f"cat {held} || rm {held}", *flags).returncode == 1


def test_a_hidden_file_is_not_copied(project):
    project.file(".env")
    project.pen("touch a", "--hide", ".env")
    assert not project.holding(CANARY) and project.changes() == {"a": "added"}


def test_what_is_not_covered_is_said_first_and_never_removed(project):
    project.file("locked", mode=0)
    os.truncate(project.file("huge"), 3 << 30)
    before, _, _ = project.pen("echo started >&2; mv huge moved").stderr.partition("started")
    assert "does not cover huge: it is larger than 2 GiB" in before
    assert "does not cover locked: Permission denied" in before
    done = project.box.goosepen("undo", "--yes")
    assert done.returncode == 1 and "moved: checkpoints hold no copy" in done.stdout
    assert (project / "moved").exists()


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@pytest.mark.parametrize("marker", [CANARY, " victim\0"])
def test_damage_is_detected_and_the_rest_is_restored(project, damage, marker):
    project.file("in/victim")
    project.file("other", "sound")
    project.pen("rm -r in other")
    (held,) = project.holding(marker)
    info, content = held.stat(), held.read_bytes()
    held.write_bytes(content[:-1] + b"?" if damage == "flip" else content[:3])
    os.utime(held, ns=(info.st_atime_ns, info.st_mtime_ns))
    if damage == "remove":
        held.unlink()
    done = project.box.goosepen("undo", "--yes")
    assert done.returncode == 1 and "is damaged" in done.stdout
    assert not (project / "in/victim").exists() and (project / "other").read_text() == "sound"
    assert "damaged" in project.goosepen("diff")


@pytest.mark.parametrize("part", ["objects/*", "cache", "lock"])
def test_the_next_checkpoint_mends_a_damaged_store(project, part):
    project.file("a")
    time.sleep(0.05)
    project.pen("true")
    for path in project.store.glob(part):
        path.unlink()
        project.file(path, "rubbish")
    project.pen("rm a")
    project.undo()
    assert (project / "a").read_text() == CANARY


def test_a_damaged_record_restores_nothing(project):
    project.file("a")
    project.pen("rm a")
    (record,) = project.store.glob("sessions/*")
    record.write_bytes(record.read_bytes().replace(b"start\t1", b"start\t2"))
    done = project.box.goosepen("undo", "--yes")
    assert done.returncode == 125 and "store is damaged: line 2" in done.stderr


@in_own_mounts
def test_a_full_disk_is_said_before_the_command_runs(project):
    disk = Disk(project.box, project.box.folder(project.box.home / ".local"))
    project.pen("true")
    project.file("large", os.urandom(1 << 20))
    for pages, said in ((200, "does not cover large: there is no room"), (0, "this session")):
        with disk.full(pages):
            stderr = project.box.pen("echo started >&2").stderr
        assert said in stderr.partition("started")[0] and "Traceback" not in stderr
    project.pen("rm large")
    project.undo()
    assert (project / "large").stat().st_size == 1 << 20


@in_own_mounts
def test_old_sessions_make_room_only_where_that_helps(project):
    disk = Disk(project.box, project.box.folder(project.box.home / ".local"))
    project.file("old", os.urandom(1 << 20))
    project.pen("rm old")
    project.pen("touch later")
    for size, stays in ((4 << 20, True), (900_000, False)):
        project.file("large", os.urandom(size))
        with disk.full(220):
            stderr = project.pen("true").stderr
        held = [path for path in project.store.glob("objects/*") if path.stat().st_size == 1 << 20]
        assert (bool(held), "no room" in stderr) == (stays, stays)


def test_old_sessions_go_first_and_the_latest_stays_whatever_its_size(project):
    for name in ("first", "second", "third"):
        project.file(name, name * 10_000)
        project.pen(f"rm {name}")
    with Store(str(project.store)) as store:
        assert pruning.prune(store) == 0
        assert pruning.prune(store, spare=80_000) > 50_000
        assert [bool(project.holding(n * 9)) for n in ("first", "second")] == [False, True]
        pruning.prune(store, spare=0)
        assert len(sessions.names(store)) == 1
    project.undo()
    assert (project / "third").exists()


@in_own_mounts
def test_a_change_that_found_no_room_is_undone_once_there_is_some(project):
    disk = Disk(project.box, project.box.folder(project.box.home / ".local"))
    project.file("a", "old")
    with disk.full(200):
        assert "no room" in project.pen("head -c 1000000 /dev/urandom > a").stderr
    project.undo()
    assert (project / "a").read_text() == "old"


def test_pruning_and_freeing_spare_a_running_session(project):
    project.file("a")
    pen = project.open_pen("rm a", "true")
    wait_for(lambda: project.changes() == {"a": "deleted"})
    with Store(str(project.store)) as store:
        pruning.prune(store, spare=0)
    assert not stores.free(str(project.store))
    pen.communicate("\n")
    project.undo()
    assert (project / "a").read_text() == CANARY


def test_pruning_keeps_what_redo_needs_and_whose_each_change_was(project):
    pen = project.open_pen("mkdir node_modules; cd node_modules; seq 2500 | xargs touch", "true")
    project.wait_for_rest()
    project.file("mine", "mine")
    project.wait_for_rest()
    pen.communicate("\n")
    after = project.picture()
    project.undo()
    assert os.listdir(project.box.project) == ["mine"]
    with Store(str(project.store)) as store:
        pruning.prune(store, spare=0)
    project.goosepen("redo", "--yes")
    assert project.picture() == after


@pytest.mark.parametrize(("bound", "value"), [("MOST_IN_ALL", 80_000), ("KEPT_DAYS", 1)])
def test_the_store_that_was_used_least_recently_goes(project, monkeypatch, bound, value):
    project.file("a", CANARY * 3000)
    project.pen("true")
    first, other = project.store, project.box.folder(project.box.home / "other")
    os.utime(first / "running", (time.time() - 2 * 86400,) * 2)
    project.box.pen("head -c 50000 /dev/urandom > a", cwd=other)
    own_state = str(project.box.home / ".local/state/goosepen")
    stores.sweep(own_state)
    assert len(stores.listed(own_state)) == 2
    monkeypatch.setattr(stores, bound, value)
    stores.sweep(own_state)
    assert [each.project for each in stores.listed(own_state)] == [str(other)]


def test_sessions_go_with_age(project, monkeypatch):
    project.file("a")
    project.pen("rm a")
    later = time.time_ns() + 31 * 86400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    with Store(str(project.store)) as store:
        pruning.prune(store)
    assert not project.holding(CANARY)


def test_clean_shows_and_frees_what_no_session_uses(project):
    project.file("a")
    pen = project.open_pen("mkdir -p ~/.cache; echo built > ~/.cache/f", "true")
    assert "in use" in project.goosepen("clean", "--yes") and project.holding(CANARY)
    pen.communicate("\n")
    shown = project.goosepen("clean")
    assert "checkpoints of 1 session" in shown and "cache" in shown and project.holding(CANARY)
    project.goosepen("clean", "--checkpoints", "--yes")
    assert not project.holding(CANARY)
    project.pen("cat ~/.cache/f; rm a")
    project.undo()
    assert (project / "a").exists()
    project.goosepen("clean", "--yes", "--project", ".")
    project.pen("! cat ~/.cache/f")


def test_many_sessions_share_the_store(project):
    project.file("a")
    pens = [project.box.start_pen(f"echo {n} > f{n}") for n in range(6)]
    assert [pen.wait() for pen in pens] == [0] * 6
    store = Store(str(project.store))
    assert [sessions.read(store, name).ended for name in sessions.names(store)] == [True] * 6


def test_whatever_reads_the_project_is_confined(box):
    secret, inside = box.file(box.outside / "secret"), box.file("inside")
    store = box.folder(box.home / "store")
    attempts = f"""if 1:
        import os, signal, socket, sys
        from goosepen.backends import confinement
        if sys.argv[1:]:
            confinement.to_files(["{box.project}"], ["{store}"])
        for attempt in (
            lambda: open("{inside}").read(), lambda: open("{store}/new", "w"),
            lambda: open("{secret}").read(), lambda: open("{inside}", "a"),
            socket.socket, lambda: os.kill(os.getpid(), signal.SIGCONT),
            lambda: os.waitpid(os.posix_spawn("/bin/true", ["true"], {{}}), 0)[1] == 0,
        ):
            try: print(int(attempt() is not False), end="", flush=True)
            except OSError: print(0, end="", flush=True)"""
    assert box.must(python(attempts)) == "1111111"
    assert box.must(python(attempts, "confined")) == "1100000"
    pen = box.start_pen("echo; read x", stdin=subprocess.PIPE)
    pen.stdout.readline()
    with open(f"/proc/{process_named(pen.pid, 'goosepen-checkpoints')}/status") as file:
        assert "Seccomp:\t2" in file.read()


def test_version_1_opens(project):
    project.file("kept", "kept\n")
    project.file("gone", "gone\n")
    project.pen("true")
    shutil.rmtree(store := project.store)
    shutil.copytree(SAMPLE, store)
    (store / "running").mkdir(exist_ok=True)
    for path in (store, *store.rglob("*")):
        project.box.own(path)
    project.goosepen("redo", "--yes")
    assert project.changes() == {"gone": "deleted", "new": "added"}
    project.undo()
    assert sorted(os.listdir(project.box.project)) == ["gone", "kept"]


NAMES = st.binary(min_size=1).filter(lambda name: b"\0" not in name).map(os.fsdecode)
ENTRIES = st.tuples(st.sampled_from("fdl"), st.integers(0, 0o7777), st.integers(0), st.just("ab"))


@given(st.dictionaries(NAMES, ENTRIES))
def test_any_name_survives_in_a_tree(tree):
    assert trees.decode(trees.encode(tree)) == tree


@pytest.mark.parametrize("form", ["sha1", "sha256"])
def test_a_tracked_folder_is_found_in_an_index_of_version_4(project, form):
    for name in ("lib/a", f"lib/{'long' * 50}", "lib/node_modules/a"):
        project.file(name, CANARY if "node" in name else "")
    project.file("node_modules/a", "not tracked")
    project.must(f"git init -q --object-format={form}; git -c index.version=4 add lib")
    project.pen("true")
    assert project.holding(CANARY) and not project.holding("not tracked")
