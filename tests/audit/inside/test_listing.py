"""Archives and folders as lists of files, and what is said to be left out of them."""

import gzip
import io
import os
import py_compile
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen.tools.audit.findings import File, Finding, NotExamined
from goosepen.tools.audit.inside import archives, folders, languages
from support.packages import tarball, wheel


def sort(found):
    """The files' contents, the paths of the findings, and the reasons for what was left out."""
    found = list(found)
    return (
        {each.path: each.read(100).decode() for each in found if isinstance(each, File)},
        [each.place.path for each in found if isinstance(each, Finding)],
        {each.path: each.reason for each in found if isinstance(each, NotExamined)},
    )


@pytest.fixture(scope="module")
def unpack(tmp_path_factory):
    def unpack(name, data, dependencies=False):
        top = tmp_path_factory.mktemp("archive")
        (top / "into").mkdir()
        (top / name).write_bytes(data)
        archive = File(name, str(top / name), len(data), 0)
        found = archives.unpack(archive, str(top / "into"), dependencies=dependencies)
        assert sorted(os.listdir(top)) == sorted(["into", name])
        assert all(p.name.isdigit() and not p.is_symlink() for p in (top / "into").iterdir())
        return found

    return unpack


def tar_of(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, fields in members:
            vars_, member = dict(fields), tarfile.TarInfo(name)
            data = vars_.pop("data", b"")
            for key, value in {"size": len(data), **vars_}.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def test_no_member_gets_out(unpack, tmp_path):
    link = {"type": tarfile.SYMTYPE, "linkname": str(tmp_path)}
    data = tar_of(
        *((name, {"data": b"x"}) for name in ("../up.js", f"{tmp_path}/abs.js", "twice.js")),
        *[("twice.js", {"data": b"y", "mode": 0o4755}), ("link", link), ("link/through.js", {})],
        ("fifo", {"type": tarfile.FIFOTYPE}),
    )
    found = unpack("a.tar", data)
    files, escapes, missed = sort(found)
    assert escapes == ["up.js", f"{tmp_path}/abs.js"[1:], "link"] and not os.listdir(tmp_path)
    assert (files["twice.js"], files["3+twice.js"], list(missed)) == ("x", "y", ["fifo"])
    assert [f.path for f in found if isinstance(f, File) and f.mode & 0o4000] == ["3+twice.js"]

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("..\\up.py", "x")
    assert sort(unpack("a.whl", buffer.getvalue()))[:2] == ({"up.py": "x"}, ["up.py"])


def test_members_after_an_empty_block_are_seen(unpack):
    data = tar_of(("p/a.js", {}))[:1024] + tar_of(("p/hidden.js", {}))
    assert list(sort(unpack("a.tar", data))[0]) == ["a.js", "hidden.js"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 5000), ("MAX_MEMBERS", 1)])
def test_limits(unpack, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    members = {"a.py": "x", "b.py": "0" * 5000}
    for name, data in (("a.tgz", tarball(members)), ("a.whl", wheel("a", members))):
        files, _, missed = sort(unpack(name, data))
        assert list(files) == ["a.py"] and "limit" in missed[name]


def test_data_under_a_link_named_as_code_is_not_passed_over(unpack, tmp_path):
    link = {"type": tarfile.LNKTYPE, "linkname": "notes.txt"}
    assert list(sort(unpack("a.tar", tar_of(("notes.txt", {}), ("a.py", link))))[2]) == ["a.py"]
    (tmp_path / "notes.txt").write_text("x")
    (tmp_path / "a.py").symlink_to("notes.txt")
    assert sort(folders.walk(str(tmp_path), "", dependencies=False))[0]["a.py"] == "x"


def test_bundled_dependencies(unpack):
    data = tarball({"package/a.js": "", "package/node_modules/b/node_modules/c/c.js": ""})
    assert sort(unpack("a.tgz", data)) == ({"a.js": ""}, [], {"node_modules": folders.SKIPPED})
    assert len(sort(unpack("a.tgz", data, dependencies=True))[0]) == 2


@settings(max_examples=40)
@given(st.sampled_from(["a.whl", "a.tgz"]), st.integers(0, 70))
def test_a_cut_archive_is_never_taken_for_whole(unpack, name, length):
    members = {"p/a.py": "print(1)\n" * 9}
    data = wheel("a", members) if name == "a.whl" else tarball(members)
    assert any(isinstance(each, NotExamined) for each in unpack(name, data[:length]))


def test_a_folder(tmp_path):
    top = tmp_path / "top"
    texts = {
        "a.py": "x = 1",
        "tool": "#!/usr/bin/env node",
        "run": "#!/usr/bin/perl",
        "b.py": "x = 2",
    }
    empty = ".git/HEAD sub/.git/x.py node_modules/x.js env/pyvenv.cfg m.go lone.pyc in.zip a.md"
    for name, text in (texts | dict.fromkeys(empty.split(), "")).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    (top / "inner").symlink_to("a.py")
    (top / "outer").symlink_to(tmp_path)
    os.mkfifo(top / "fifo")
    py_compile.compile(top / "a.py")
    planted = py_compile.compile(top / "b.py")
    (top / "b.py").write_text("x = 3")

    found = list(folders.walk(str(top), "", dependencies=False))
    files = [each for each in found if isinstance(each, File)]
    missed = [each.path for each in found if isinstance(each, NotExamined)]
    assert missed == ["env", "fifo", "node_modules", "outer"]
    read = [file.path for file in files if languages.is_read(file)]
    assert read == ["a.py", "b.py", "sub/.git/x.py", "tool"]
    unread = [each.path for each in languages.check(files, 0, len)]
    assert unread == [os.path.relpath(planted, top), "in.zip", "lone.pyc", "m.go", "run"]


@pytest.mark.parametrize(
    ("name", "text", "understood"),
    [
        ("a.bin", "data", False),
        ("mcp.json", "{", False),
        ("mcp.json", '{"mcpServers": {}}', True),
        ("a.json", '{"a": 1}', False),
    ],
)
def test_a_target_with_nothing_to_read_is_not_clean(tmp_path, name, text, understood):
    (tmp_path / name).write_text(text)
    files = list(folders.walk(str(tmp_path), "", dependencies=False))
    assert bool(list(languages.check(files, 0, len))) != understood


def test_padding_counts_towards_the_limit(unpack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 50_000)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    files, _, missed = sort(unpack("a.tgz", gzip.compress(tar_of(("a.js", {})) + bytes(100_000))))
    assert list(files) == ["a.js"] and "expands past the limit" in missed["a.tgz"]


@pytest.mark.parametrize(("limit", "said"), [("MAX_FILES", "2 files"), ("MAX_DEPTH", "2 folders")])
def test_a_folders_limits(tmp_path, monkeypatch, limit, said):
    (tmp_path / "a/b/c/d/e").mkdir(parents=True)
    monkeypatch.setattr(folders, limit, 2)
    [missed] = folders.walk(str(tmp_path), "", dependencies=False)
    assert said in missed.reason
