"""The caches that start with the user's content, and the bounds on what is kept."""

import os
import subprocess
import time

import pytest

from goosepen.helpers import storage
from goosepen.helpers.storage import upkeep
from goosepen.policy import folders
from support.sandbox import CANARY, GOOSEPEN, wait_for


@pytest.fixture
def cached(box):
    box.file(box.home / ".cache/torch/tool/own", "own\n")
    box.run = lambda script, *flags: box.must([GOOSEPEN, "run", *flags, "--", "sh", "-ec", script])
    return box


def started(box, script):
    """A pen that has run `script`, and ends when its input is closed."""
    pen = box.start_pen(f"{script}; echo ready; cat", stdin=subprocess.PIPE)
    assert pen.stdout.readline() == "ready\n"
    return pen


def test_every_kind_of_change_lasts(cached):
    cached.run("""cd ~/.cache/torch; mkdir -p a/locked b c; echo 1 > a/locked/f; chmod 555 a/locked
        touch b/old c/old d; rm tool/own""")
    cached.run("""cd ~/.cache/torch; chmod 755 a/locked; echo 2 > a/locked/g; chmod 555 a/locked
        rm -r b c d; mkdir b d; touch b/new c""")
    listing = cached.run("cd ~/.cache/torch; find . -type f | sort; stat -c %a a/locked")
    assert listing.split() == ["./a/locked/f", "./a/locked/g", "./b/new", "./c", "555"]
    assert os.listdir(cached.home / ".cache/torch/tool") == ["own"]


def test_pens_that_run_at_once_all_keep_their_changes(cached):
    pens = [
        started(cached, f"mkdir -p ~/.cache/torch/new; touch ~/.cache/torch/new/{n}")
        for n in range(4)
    ]
    assert [pen.communicate("")[1] for pen in pens] == [""] * 4
    assert cached.run("ls ~/.cache/torch/new").split() == ["0", "1", "2", "3"]


def test_what_a_killed_pen_cached_is_kept(cached):
    pen = started(cached, "echo built > ~/.cache/torch/tool/f")
    pen.kill()
    pen.communicate()
    wait_for(lambda: cached.pen("cat ~/.cache/torch/tool/f").stdout == "built\n")


def test_the_users_later_changes_show_and_their_cleaning_counts(cached):
    cached.run("touch ~/.cache/torch/tool/part")
    cached.must("cd ~/.cache/torch/tool; echo new > draft; mv draft own")
    assert cached.run("cd ~/.cache/torch/tool; ls; cat own").split() == ["own", "part", "new"]
    cached.must("rm -r ~/.cache/torch/tool")
    assert cached.run("ls ~/.cache/torch") == ""


def test_the_users_newer_index_takes_the_place_of_the_pens(cached):
    index = cached.file(cached.home / ".cache/torch/index", "one\n")
    cached.run(f"echo pen >> {index}")
    assert cached.run(f"cat {index}") == "one\npen\n"
    cached.must(f"echo two >> {index}")
    assert cached.run(f"cat {index}") == "one\ntwo\n"


def test_what_a_pen_copied_stays_under_a_later_policy(cached):
    cached.file(cached.home / ".cache/torch/tool/notes")
    cached.run("touch ~/.cache/torch/tool/notes")
    for flags in (["--hide", "~/.cache/torch/tool/notes"], ["--sandbox-profile=restrictive-open"]):
        assert CANARY not in cached.pen("cat ~/.cache/torch/tool/notes", *flags).stdout
    assert cached.run("cat ~/.cache/torch/tool/notes") == CANARY


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-open"])
def test_a_link_that_a_pen_left_is_not_followed(cached, profile):
    flag = f"--sandbox-profile={profile}"
    cached.run(f"ln -s {cached.outside} ~/.cache/pip; ln -s {cached.outside} ~/.cache/out", flag)
    cached.file(cached.home / ".cache/pip/own")
    granted = cached.folder(cached.home / ".cache/out/deep")
    cached.run("touch ~/.cache/out/deep/f", flag, "--allow-write", granted)
    assert os.listdir(granted) == ["f"]
    assert os.listdir(cached.outside) == []


def test_a_store_is_listed_and_freed_but_not_while_in_use(cached):
    pen = started(cached, "head -c 100000 /dev/zero > ~/.cache/torch/tool/f")
    [store] = upkeep.listed(folders.find(cached.env))
    assert (store.kind, store.whose, store.in_use) == (upkeep.CACHE, str(cached.project), True)
    assert store.size > 100000 and not store.is_data
    assert not upkeep.free(store.path)
    pen.communicate("")
    assert upkeep.free(store.path)
    assert cached.run("ls ~/.cache/torch/tool") == "own\n"


def test_caches_are_bounded_by_age_and_size_and_data_is_not(user_box, monkeypatch):
    box, paths = user_box, {}
    for name in ("old", "large", "small"):
        project = box.folder(box.home / "work" / name)
        size = 2 << 20 if name == "large" else 1
        box.pen(f"head -c {size} /dev/zero > ~/.cache/f", cwd=project)
    known = folders.find(box.env)
    os.close(storage.hold(home := f"{known.own_data}/homes/notes"))
    paths = {os.path.basename(store.whose): store.path for store in upkeep.listed(known)}
    for path in (paths["old"], home):
        os.utime(f"{path}.lock", (0, time.time() - 31 * 24 * 3600))
    monkeypatch.setattr(upkeep, "MOST_BYTES", 1 << 20)
    [note] = upkeep.bound(known.own_state, paths["large"])
    assert "work/large" in note
    assert {store.path for store in upkeep.listed(known)} == {paths["small"], home}
