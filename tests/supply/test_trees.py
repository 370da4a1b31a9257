"""The names and hashes that a lock has for a folder, and the file that holds them."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.plan.supply import digests, lockfile, portable, trees, versions
from goosepen.plan.supply.lockfile import AGENTS, EXTENSIONS, Lock, Locked
from goosepen.plan.supply.trees import Tree
from goosepen.policy import folders

SAMPLE = Path(__file__).parent.parent / "samples/v1/goosepen.lock"
BY_PIP = r"""#!{0}/bin/python
# -*- coding: utf-8 -*-
import re
import sys
from greet import main
if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\.pyw|\.exe)?$', '', sys.argv[0])
    sys.exit(main())
"""
BY_UV = """#!/bin/sh
'''exec' '{0}/bin/python3' "$0" "$@"
' '''
import sys
from greet import main
if __name__ == "__main__":
    sys.exit(main())
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def memory(tmp_path):
    own = folders.find({"HOME": str(tmp_path / "home")})
    return lambda afresh=False: digests.Digests("a test", own, afresh=afresh)


@pytest.fixture
def files_of(memory):
    def files_of(root):
        ask = {"is_runtime": lambda path: path.startswith("/usr/"), "is_wide": "/".__eq__}
        return Tree({str(root): ""}, memory(), is_safe=lambda *_: False, **ask).files

    return files_of


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def environment(root, script, python):
    site = f"lib/{python}/site-packages"
    files = {
        "pyvenv.cfg": f"home = /usr/bin\ninclude-system-site-packages = false\ncommand = {root}\n",
        "bin/greet": script.format(root),
        "bin/activate": str(root),
        f"{site}/greet-1.0.dist-info/RECORD": script,
        f"{site}/greet.pth": f"{root.parent}/src\n",
    }
    write(root, files)
    (root / "bin" / python).symlink_to("/usr/bin/python3")
    (root / "lib64").symlink_to("lib")
    return root


def test_installers_and_places_make_no_difference_but_edits_do(tmp_path, files_of):
    one = environment(tmp_path / "a/env", BY_PIP, "python3.11")
    locked = files_of(one)
    assert locked == files_of(environment(tmp_path / "b c/env", BY_UV, "python3.13"))
    assert sorted(locked) == ["bin/greet", "lib/python/site-packages/greet.pth", "pyvenv.cfg"]
    for name, old, new in [
        ("bin/greet", "import sys", "import sys, other"),
        ("bin/greet", "/bin/python", "/bin/python -cpass"),
        ("bin/greet", f"{one}", f"{tmp_path}"),
        ("pyvenv.cfg", "/usr/bin", str(tmp_path)),
        ("pyvenv.cfg", "false", "true"),
        ("lib/python3.11/site-packages/greet.pth", "/src", "/other"),
    ]:
        text = (one / name).read_text()
        (one / name).write_text(text.replace(old, new))
        assert files_of(one) != locked, new
        (one / name).write_text(text)
    write(one, {"bin/activate.fish/__init__.py": ""})
    assert files_of(one).keys() - locked.keys() == {"bin/activate.fish/__init__.py"}


def test_only_an_environments_own_python_is_passed_over(tmp_path, files_of):
    root = environment(tmp_path / "env", BY_PIP, "python3.11")
    for name, target in (("bin/git", "python3"), ("bin/python", "sh"), ("lib/python3", "python3")):
        (root / name).symlink_to(f"/usr/bin/{target}")
        assert name in files_of(root)
        (root / name).unlink()


def test_bytecode_without_assertions_does_not_pass_under_the_plain_name(tmp_path, memory):
    names = ("a.py", "__pycache__/a.cpython-312.pyc", "__pycache__/a.cpython-312.opt-1.pyc")
    root = write(tmp_path / "top", dict.fromkeys(names, ""))
    ask = {"is_safe": lambda *_: False, "is_runtime": bool, "is_wide": bool}
    marks = Tree({str(root): ""}, memory(), **ask).bytecode()
    assert len(set(marks.values())) == 2
    (root / "a.py").chmod(0o755)
    assert Tree({str(root): ""}, memory(), **ask).bytecode() == marks


def test_a_lock_gives_an_installer_only_names_and_versions():
    assert versions.checked({"a-b": "1.0rc1"}, "pypi") == (("a-b", "1.0rc1"),)
    assert versions.checked({"node_modules/@a/b/node_modules/c": "1.0.0-rc.1"}, "npm")
    for name, version, ecosystem in [
        ("--index-url", "1", "pypi"),
        ("a", "1\n--index-url=x", "pypi"),
        ("node_modules/../a", "1.0.0", "npm"),
        *(("node_modules/a", v, "npm") for v in ("npm:b@1.0.0", "file:..", "1.0.0-a.tgz", "1")),
    ]:
        with pytest.raises(Refused, match="not a name with a version"):
            versions.checked({name: version}, ecosystem)


@pytest.mark.parametrize(
    ("module", "limit"), [(trees, "MAX_FILES"), (trees, "MAX_DEPTH"), (digests, "MAX_BYTES")]
)
def test_past_a_limit_nothing_is_locked(tmp_path, files_of, monkeypatch, module, limit):
    root = write(tmp_path / "top", {"a/b/c": "one", "d": "two"})
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises((Refused, OSError), match=r"more than 1|past the limit"):
        files_of(root)


def test_links_and_special_files(tmp_path, files_of):
    write(tmp_path, {"package/index.js": "a", "package/.env": "KEY=1", "shared/lib.js": "b"})
    root = tmp_path / "package"
    links = {"inner": "index.js", "outer": "../shared", "all": "/", "none": "gone", "loop": "loop"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "shared/back").symlink_to(root)
    os.mkfifo(root / "fifo")
    assert files_of(root) == {
        "index.js": sha256("a"),
        "outer/lib.js": sha256("b"),
        "fifo": "special file",
        "inner": "link to index.js",
        "outer/back": "link to .",
        "all": "link to /",
        "none": "link to gone",
        "loop": "link to loop",
    }


def test_a_remembered_hash_does_not_outlast_a_change_with_a_forged_mtime(
    tmp_path, memory, monkeypatch
):
    path, read, real = tmp_path / "file", [], digests.Digests._read
    monkeypatch.setattr(digests.Digests, "_read", lambda *given: read.append(1) or real(*given))

    def digest(safe=True, **more):
        read.clear()
        found = (kept := memory(**more)).of(str(path), path.stat(), safe=safe)
        kept.save()
        return found, bool(read)

    path.write_text("one")
    assert digest() == digest() == (sha256("one"), True)  # too young to be remembered
    monkeypatch.setattr(digests, "_SETTLED", 0)
    assert [digest(), digest()] == [(sha256("one"), True), (sha256("one"), False)]
    assert digest(afresh=True)[1] and digest(safe=False)[1] and digest()[1]
    before = path.stat()
    time.sleep(0.02)
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest() == (sha256("two"), True)


def test_the_first_format_is_read_however_it_was_saved(tmp_path):
    text, path = SAMPLE.read_text(), tmp_path / "saved"
    lock = lockfile.read(str(SAMPLE))
    assert lockfile.render(lock).decode() == text
    assert lock.parts[EXTENSIONS]["greet"].files["main.js"] == sha256("")
    for data in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode()):
        path.write_bytes(data)
        assert lockfile.read(str(path)).parts == lock.parts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 3}', "a later goosepen"),
        ('{"version": 1, "extension": {}}', "unknown key"),
        ('{"version": 1, "agents": {}, "agents": {}}', "duplicate key"),
        ('{"version": 1, "agents": {"goose": {"files": {"a": 1}}}}', "not a string"),
        ('{"version": 1, "agents": {"goose": {}}}', "not an object"),
        ("[" * 100_000, "recursion limit"),
        ("", "EOF"),
    ],
    ids=range(7),
)
def test_a_bad_lock_is_refused(tmp_path, text, cause):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(Refused, match=cause):
        lockfile.read(str(tmp_path / "lock"))


@given(st.lists(st.binary(min_size=1, max_size=8).filter(lambda name: b"\0" not in name)))
def test_any_file_name_survives(tmp_path_factory, names):
    parts = {AGENTS: {}, EXTENSIONS: {"x": Locked({os.fsdecode(name): "0" for name in names})}}
    path = tmp_path_factory.getbasetemp() / "names.lock"
    path.write_bytes(data := lockfile.render(Lock("", parts)))
    assert json.loads(data) and lockfile.read(str(path)).parts == parts


@given(st.binary(max_size=60), st.sampled_from(["pyvenv.cfg", "bin/a", "a.pth"]))
def test_any_content_can_be_rewritten(data, name):
    assert isinstance(portable.rewritten(name, data, "/env", bool), bytes)


def test_the_second_format_has_what_is_loaded():
    path = SAMPLE.parent.parent / "v2/goosepen.lock"
    lock = lockfile.read(str(path))
    assert lock.parts["loaded"]["own-files"].files == {"~/.config/goose/.goosehints": sha256("")}
    assert lockfile.render(lock) == path.read_bytes()
