"""A write in the project never reaches a file outside through a hard link, and nothing is lost."""

import errno
import os
import subprocess
import time

import pytest

from goosepen.helpers.hardlinks import copying, search, separation
from goosepen.policy.model import PROTECT, WRITE, Rule
from stress.disks import Disk, in_own_mounts
from support.packages import wheel
from support.patched import patched
from support.sandbox import wait_for

CHANGE = "echo changed >>{0}; chmod 600 {0}; touch -d 2001-01-01 {0}"
KILLED_AT = """
def _last(*arguments, real={0}):
    if "{0}" == "exchange":  # an editor saves at the worst moment
        with open(f"{{PROJECT}}/draft", "w") as file:
            file.write("saved")
        os.rename(f"{{PROJECT}}/draft", f"{{PROJECT}}/lib/mod.py")
    real(*arguments)
    os._exit(137)
{0}, PROJECT = _last, "{1}"
"""


@pytest.fixture(params=["linux", "landlock"])
def method(request):
    return f"--sandbox={request.param}"


def linked(box, *names, outside="cached", content="clean\n", mode=0o644):
    file = box.file(box.outside / outside, content, mode)
    for name in names:
        box.folder((box.project / name).parent)
        os.link(file, box.project / name)
    return file


def state(path):
    info = path.stat()
    return path.read_bytes(), info.st_mode, info.st_mtime_ns, info.st_uid, info.st_gid


def find(box, *rules, cache=None):
    rules = [Rule(WRITE, str(box.project), "test"), *rules]
    return search.Search({rule.path: rule for rule in rules}, lambda: cache).find()


def test_content_mode_and_times_stay_as_they_were_outside(box, method):
    before = state(cached := linked(box, ".venv/lib/mod.py"))
    assert box.pen(CHANGE.format(".venv/lib/mod.py"), method).returncode == 0
    assert state(cached) == before
    assert (box.project / ".venv/lib/mod.py").read_text() == "clean\nchanged\n"
    assert os.listdir(box.project) == [".venv"]
    control = linked(box, "other", outside="control")
    box.must(CHANGE.format("other"))
    assert control.read_text() == "clean\nchanged\n"


def test_the_copy_is_exact(box):
    cached = linked(box, "read-only/tool", mode=0o2551)
    os.setxattr(cached, "user.note", b"kept")
    os.link(box.link(box.outside / "link", "target"), box.project / "link", follow_symlinks=False)
    (box.project / "read-only").chmod(0o555)
    assert box.pen("touch -h -d 2001-01-01 link").stderr == ""
    copy = box.project / "read-only/tool"
    assert not copy.samefile(cached) and state(copy) == state(cached)
    assert os.getxattr(copy, "user.note") == b"kept"
    assert copy.parent.stat().st_mode & 0o777 == 0o555
    assert os.readlink(box.project / "link") == "target"
    assert (box.outside / "link").lstat().st_mtime > 1.5e9


def test_links_within_the_writable_folders_stay(user_box, method):
    box = user_box
    cached = linked(box, "a", "deep/b")
    granted = linked(box, "c", outside="granted/c")
    inode = granted.stat().st_ino
    done = box.pen("echo 1 >>a; echo 2 >>c", method, "--allow-write", granted.parent)
    assert done.returncode == 0, done.stderr
    assert (box.project / "deep/b").read_text() == "clean\n1\n" != cached.read_text()
    assert (granted.read_text(), granted.stat().st_ino) == ("clean\n2\n", inode)


def test_a_granted_folder_is_separated_and_a_granted_file_is_not(user_box):
    box = user_box
    cached, named = linked(box, box.home / "notes/a"), linked(box, "b", outside="named")
    flags = ["--allow-write", box.home / "notes", "--allow-write", named]
    assert box.pen("echo 1 >>~/notes/a; echo 2 >>b", *flags).returncode == 0
    assert (cached.read_text(), named.read_text()) == ("clean\n", "clean\n2\n")


def test_a_second_name_is_no_way_to_write_a_protected_or_hidden_file(user_box):
    box = user_box
    box.must("git init -q; echo x >.git/hooks/pre-push; ln .git/hooks/pre-push hook")
    box.must("echo x >secret; ln secret plain")
    assert box.pen("echo y >>hook; echo y >>plain", "--hide", "secret").returncode == 0
    assert box.must("cat .git/hooks/pre-push secret") == "x\nx\n"


def test_a_local_clone_leaves_the_other_repository_whole_from_either_side(user_box, method):
    box = user_box
    ruin = "for f in .git/objects/??/*; do chmod u+w $f; echo >$f; done"
    box.must("git init -q; echo 1 >a; git add a; git commit -qm a")
    assert box.pen("git gc -q; git fsck", method).returncode == 0
    box.must("echo 2 >a; git commit -qam b; git clone -q . ../clone; git clone -q . ../third")
    assert box.pen(ruin, method, cwd=box.project / "../clone").returncode == 0
    box.must("git fsck")
    assert box.pen(ruin, method).returncode == 0
    assert box.bare("git fsck").returncode != 0
    box.must("git -C ../third fsck")


def test_uvs_cache_is_not_poisoned(user_box, method):
    box = user_box
    box.need("uv")
    box.file("greet-1.0-py3-none-any.whl", wheel("greet", {"greet.py": "print('hello')"}))
    install = "uv venv -q --clear; uv pip install -q --offline --link-mode hardlink greet-*.whl"
    box.must(install)
    (module,) = box.project.glob(".venv/lib/*/site-packages/greet.py")
    assert module.stat().st_nlink == 2
    done = box.pen(f"echo 'print(1)' >{module}; .venv/bin/python -m greet", method)
    assert done.stdout == "1\n"
    assert box.must(f"{install}; .venv/bin/python -m greet") == "hello\n"


def test_a_link_made_while_the_pen_runs_is_separated(user_box, method):
    box = user_box
    pen = box.start_pen("echo up; read _; echo x >>new/a", method, stdin=subprocess.PIPE)
    assert pen.stdout.readline() == "up\n"
    cached = linked(box, "new/a")
    wait_for(lambda: cached.stat().st_nlink == 1)
    pen.communicate("\n")
    assert (pen.returncode, cached.read_text()) == (0, "clean\n")
    assert os.listdir(box.project) == ["new"]


def test_a_file_that_is_being_written_is_read_only_or_refused(user_box):
    box = user_box
    cached = linked(box, "log")
    with open(box.project / "log", "a") as log:
        done = box.pen("echo pen >>log", "--sandbox=linux")
        assert done.returncode not in (0, 125) and "open for writing" in done.stderr
        done = box.pen("echo pen >>log", "--sandbox=landlock")
        assert done.returncode == 125 and "remove the link" in done.stderr
        assert box.pen("true", "--sandbox=landlock", "--allow-write", "log").returncode == 0
        log.write("user\n")
    assert cached.read_text() == (box.project / "log").read_text() == "clean\nuser\n"


@in_own_mounts
def test_a_full_disk_loses_nothing(user_box):
    box = user_box
    Disk(box, box.home)
    size = os.statvfs(box.home).f_bavail * os.statvfs(box.home).f_frsize * 2 // 3
    os.link(cached := box.file(box.home / "cached", "x" * size), box.project / "big")
    done = box.pen("echo >big")
    assert done.returncode not in (0, 125) and "too little room" in done.stderr
    assert cached.stat().st_size == size and os.listdir(box.project) == ["big"]
    subprocess.run(["umount", "-l", box.home], check=True)


@pytest.mark.parametrize("step", ["copy_content", "copy_metadata", "hold", "exchange"])
def test_a_kill_at_any_step_loses_nothing(user_box, step):
    box = user_box
    box.must("git init -q")
    cached = linked(box, "lib/mod.py")
    dying = patched({"helpers.hardlinks.copying": KILLED_AT.format(step, box.project)})
    killed = box.bare([dying.goosepen, "run", "true"])
    assert killed.returncode == 125 and "guard process ended" in killed.stderr
    assert box.must("git status --porcelain") == "?? lib/\n"
    done = box.pen("echo changed >>lib/mod.py")
    assert cached.read_text() == "clean\n"
    assert (box.project / "lib/mod.py").read_text() == "clean\nchanged\n"
    others = [path for path in box.project.iterdir() if path.name not in (".git", "lib")]
    assert [path.read_text() for path in others] == (["saved"] if step == "exchange" else [])
    assert all(str(path) in done.stderr for path in others)


@pytest.mark.parametrize("step", ["copy_metadata", "hold", "exchange"])
@pytest.mark.parametrize("by_rename", [True, False], ids=["by rename", "in place"])
def test_an_editors_save_meanwhile_is_kept(make_box, monkeypatch, step, by_rename):
    box = make_box(os.geteuid())
    linked(box, "a")
    real, editors = getattr(copying, step), []

    def save_first(*arguments):
        monkeypatch.undo()
        editors.append(box.start("echo saved >b; mv b a" if by_rename else "echo saved >a"))
        try:
            editors[0].wait(0.5)
        except subprocess.TimeoutExpired:
            pass  # it waits for the lease
        return real(*arguments)

    monkeypatch.setattr(copying, step, save_first)
    assert len(separation.separate(find(box))) == 1
    assert editors[0].wait() == 0
    assert box.must("cat a; ls -A") == "saved\na\n"


def test_a_folder_swapped_for_a_symbolic_link_is_not_followed(make_box):
    box = make_box(os.geteuid())
    inode = (cached := linked(box, "lib/cached")).stat().st_ino
    found = find(box)
    box.must(f"mv lib old; ln -s {box.outside} lib")
    assert len(separation.separate(found)) == 1 and cached.stat().st_ino == inode


def test_another_pen_cannot_change_the_copy_of_a_protected_file(make_box, monkeypatch):
    box = make_box(os.geteuid())
    linked(box, "hook")
    real = copying.exchange

    def tamper_first(*arguments):
        monkeypatch.undo()
        box.must(f"for f in {search.STAGING}*/*; do echo other >$f; done")
        return real(*arguments)

    monkeypatch.setattr(copying, "exchange", tamper_first)
    (error,) = separation.separate(find(box, Rule(PROTECT, f"{box.project}/hook", ""))).values()
    assert error.errno == errno.EAGAIN and box.must("cat hook") == "clean\n"


def test_many_files_are_separated_and_then_not_looked_at_again(make_box, monkeypatch):
    box = make_box(os.geteuid())
    for number in range(2400):
        box.file(box.outside / f"{number % 24}/{number}.js", str(number))
    box.file("src/one"), box.file("src/two")
    box.must(f"cp -al {box.outside} node_modules")
    assert "copying 2,400 files" in box.pen("true").stderr
    box.must(f"diff -r node_modules {box.outside}")
    assert box.must("find . -type f -links +1") == ""
    time.sleep(0.1)
    assert box.pen("true").stderr == ""
    (cache,) = box.home.glob(".local/state/goosepen/projects/*/hardlinks/listings")

    listed, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda fd: listed.append(fd) or real(fd))
    assert find(box, cache=cache) == [] and len(listed) <= 13
    for number in range(24):
        box.must(f"cp -al node_modules/{number} {box.outside}/backup")  # no folder here changes
        assert len(find(box, cache=cache)) == 100
        box.must(f"rm -r {box.outside}/backup")
    box.must(f"ln src/one src/two {box.outside}")
    linked(box, *(f"node_modules/{number}/new" for number in range(24)))
    assert sorted(len(shared.paths) for shared in find(box, cache=cache)) == [1, 1, 24]
    cache.write_bytes(b"damaged")
    assert len(find(box, cache=cache)) == 3
