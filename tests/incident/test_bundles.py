"""The sealed file: every change is found, and a hostile one is opened safely."""

import contextlib
import io
import itertools
import json
import os
import random
import tarfile
from pathlib import Path

import pyrage
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.cli import incident
from goosepen.tools.incident.bundle import keys, layout, reader, unpacking
from goosepen.tools.incident.bundle.writer import Writer
from goosepen.tools.incident.credentials import kinds
from goosepen.tools.incident.credentials.ledger import MOST, Ledger, assignments
from goosepen.tools.incident.credentials.scanner import Scanner
from support.incidents import AWS, GITHUB

KEY = pyrage.x25519.Identity.generate()
SAMPLE = Path(__file__).parents[1] / "samples/v1/bundle.tar"
HEAD = (layout.HEAD, b'{"version": 1}')


def write(path, *items):
    writer = Writer(str(path), [KEY.to_public()], contextlib.nullcontext())
    for name, data in items:
        writer.add(name, len(data), [data])
    return writer.close({"complete": True})


def sealed(path, archive):
    path.write_bytes(pyrage.encrypt(zstandard.compress(archive), [KEY.to_public()]))
    return str(path)


def archive_of(path):
    packed = pyrage.decrypt(path.read_bytes(), [KEY])
    return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read()


def state_of(path, **more):
    try:
        return reader.read(str(path), [KEY], **more).state
    except Refused:
        return "refused"


@pytest.fixture
def command(tmp_path, capfd):
    (key := tmp_path / "key").write_text(f"{KEY}\n")

    def run(*words):
        status = incident.main([*map(str, words), "--identity", str(key)])
        return status, "".join(capfd.readouterr())

    return run


def test_any_change_is_found(tmp_path):
    bundle, other, chance = tmp_path / "bundle", tmp_path / "other", random.Random(0)
    seal = write(bundle, HEAD, ("a", b"one"), ("long/" * 30 + "b", chance.randbytes(70_000)))
    data, archive = bundle.read_bytes(), archive_of(bundle)
    assert state_of(bundle, seal=seal) == state_of(sealed(other, archive), seal=seal) == "intact"

    def flipped(content, at):
        return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]

    places = [0, 30, 100, len(data) - 1, *chance.sample(range(len(data)), 4)]
    for changed in (*(flipped(data, at) for at in places), data[:-1], data[:40_000], data + b"x"):
        other.write_bytes(changed)
        assert state_of(other) in ("altered", "refused")
    # Anyone with the public key can seal again.
    for at in (*range(100, 4096, 256), *range(len(archive) - 2600, len(archive), 256)):
        assert state_of(sealed(other, flipped(archive, at)), seal=seal) != "intact", at
    assert (
        "a was changed" in reader.read(sealed(other, archive.replace(b"one", b"two")), [KEY]).detail
    )
    assert state_of(sealed(other, archive + b"x")) == "altered"
    sealed(other, archive.replace(b"one", b"two")[:4096])
    assert (state_of(other), state_of(other, seal=seal)) == ("unfinished", "altered")
    other.unlink()
    write(other, HEAD, ("a", b"two"))
    assert (state_of(other), state_of(other, seal=seal)) == ("intact", "altered")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../out", tarfile.REGTYPE),
        ("{}/out", tarfile.REGTYPE),
        ("x/.GIT/config", tarfile.REGTYPE),
        ("\x1b[2J", tarfile.REGTYPE),
        (layout.HEAD, tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("fifo", tarfile.FIFOTYPE),
    ],
)
def test_only_plain_files_are_unpacked_and_only_inside(tmp_path, command, name, kind):
    info = tarfile.TarInfo(name.format(tmp_path))
    info.type, info.mode, info.linkname = kind, 0o600, "" if kind == tarfile.REGTYPE else ".."
    first = layout.header(HEAD[0], len(HEAD[1]), 0) + HEAD[1].ljust(512, b"\0")
    bundle = sealed(tmp_path / "bundle", first + info.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    status, said = command("open", bundle, "--to", tmp_path / "to")
    assert status == 1 and "\x1b" not in said and "does not end with" not in said
    assert {p.name for p in tmp_path.rglob("*")} == {"key", "bundle", "to", layout.HEAD}
    assert (tmp_path / "to").stat().st_mode & 0o777 == 0o700


def test_bad_input_is_named(tmp_path, command):
    write(odd := tmp_path / "odd", HEAD, (layout.ROTATION, b"[1]"))
    write(later := tmp_path / "later", (layout.HEAD, b'{"version": 2}'))
    stranger = pyrage.x25519.Identity.generate().to_public()
    (foreign := tmp_path / "foreign").write_bytes(pyrage.encrypt(b"", [stranger]))
    for words, message in [
        (["verify", tmp_path / "key"], "is not a bundle"),
        (["verify", tmp_path / "absent"], "No such file"),
        (["verify", foreign], "sealed to another key"),
        (["verify", later], "later format"),
        (["report", odd], "not as goosepen writes them"),
        (["report", odd, "--output", odd], "names the bundle itself"),
        (["open", odd], "--to DIR"),
        (["open", odd, "--to", tmp_path], "a new folder"),
    ]:
        status, said = command(*words)
        assert status == 2 and message in said


def test_a_key_file_reads_as_editors_save_it(tmp_path):
    for encoding in ("utf-8-sig", "utf-8"):
        (path := tmp_path / "key").write_text(f"# mine\r\n\r\n {KEY} \r\n".lower(), encoding)
        assert [str(key) for key in keys.identities(str(path))] == [str(KEY)]


def test_version_1_is_read(tmp_path, command):
    bundle = sealed(tmp_path / "old.tar.zst.age", SAMPLE.read_bytes())
    status, said = command("verify", bundle, "--json")
    assert (status, json.loads(said)["state"]) == (0, "intact")
    status, said = command("report", bundle)
    assert status == 0 and "2. GH_TOKEN" in said and "helper: changed misbehaving.py" in said
    assert "build.sh" in (tmp_path / "old.html").read_text()


@settings(max_examples=60)
@given(st.lists(st.binary(min_size=1) | st.sampled_from([b"..", b".git", b"x" * 255]), min_size=1))
def test_any_path_gets_a_safe_name_that_tar_reads_back(parts):
    name = layout.name_for("project", os.fsdecode(b"/".join(parts)))
    assert layout.is_safe(name) and max(len(part.encode()) for part in name.split("/")) <= 255
    with tarfile.open(fileobj=io.BytesIO(layout.header(name, 0, 0) + bytes(1024))) as archive:
        assert archive.getnames() == [name]


@settings(max_examples=60)
@given(st.lists(st.integers(0, 400), max_size=6))
def test_a_credential_is_found_wherever_the_chunks_end(cuts):
    key = "KEY-----\n" + "".join(f"{random.Random(n).randbytes(32).hex()}\n" for n in range(3))
    decoys = f"task-{'a1b2c3d4e5f6' * 3} ghp_{'x' * 36}"
    data = f"\0{GITHUB} {decoys} a password!\0-----BEGIN PRIVATE {key}-{AWS}".encode()
    data = bytes(range(0x80, 0xC0)) + data  # the scanner seeks these too, only for speed
    edges, found = [0, *sorted(cuts), len(data)], []
    chunks = [data[start:end] for start, end in itertools.pairwise(edges)]
    scanner = Scanner([b"a password!", b"password", b"not in there"], pytest.fail)
    assert b"".join(scanner.watch(chunks, found.append)) == data
    pieces = {value for value in found if key.encode().startswith(value)}
    assert key.encode() in pieces
    assert set(found) - pieces == {GITHUB.encode(), AWS.encode(), b"a password!", b"password"}


def test_kinds_and_assignments():
    assert kinds.kind_of(GITHUB.encode(), "AWS_THING").what == "GitHub token"
    assert kinds.kind_of(b"sk-" + b"a" * 40, "OPENAI_API_KEY").what == "OpenAI key"
    assert kinds.kind_of(b"anything", "MY_SECRET") is kinds.UNKNOWN
    text = "\ufeffA=1\r\n# B=2\r\n  export c = 'x y' # note\r\nD=\"z\"\nE=$(program)\n"
    assert assignments(text.encode()) == {"A": "1", "c": "x y", "D": "z"}


def test_names_that_collide_do_not_spoil_a_bundle(tmp_path, command):
    long = next(n for i in range(9999) if "%25" in layout.name_for("p", n := f"{'x' * 250}{i}"))
    name = layout.name_for("p", long)
    assert layout.name_for("p", name.removeprefix("p/").replace("%25", "%")) == name
    write(bundle := tmp_path / "bundle", HEAD, (name, b"one"), (name, b"two"), ("last", b""))
    assert command("open", bundle, "--to", to := tmp_path / "to")[0] == 0
    assert {p.read_text() for p in (to / "p").rglob("*") if p.is_file()} == {"one", "two"}


def test_a_name_is_safe_by_the_unicode_of_any_python():
    assert layout.name_for("p", "\xe9\U0001f600") == "p/\xe9%F0%9F%98%80"


def test_a_link_that_appears_while_unpacking_is_not_followed(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    folder = unpacking.Folder(str(to := tmp_path / "to"))
    folder.take("first", 0, iter([]))
    (to / "project").symlink_to(outside), (to / "file").symlink_to(outside / "file")
    folder.take("project/file", 1, iter([b"x"])), folder.take("file", 1, iter([b"x"]))
    assert len(folder.left_out) == 2 and not list(outside.iterdir())
    with pytest.raises(Refused, match="a new folder"):
        unpacking.Folder(f"{to}/project/")
    if os.geteuid() == 0:
        os.chown(outside, 54321, 54321)
        with pytest.raises(Refused, match="of your own"):
            unpacking.Folder(str(outside))


def test_floods_of_look_alikes_are_bounded_and_owned_up_to(monkeypatch):
    ledger, tried = Ledger(), []
    ledger.in_environment({f"T{n}_TOKEN": f"a-decoy-{n}-x" for n in range(MOST + 1)}, "", "it")
    ledger.know("REAL", "the-real-value", trusted=True)
    assert ledger.overflowed and ledger.masker()("the-real-value") == "[secret]"
    monkeypatch.setattr(kinds, "token_at", lambda *words: tried.append(words[1]))
    assert list(ledger.in_memory([b"sk-" * 80_000], "", "it"))
    assert ledger.skimmed and len(tried) <= 3000
