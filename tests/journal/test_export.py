"""The export: each record once, whatever stops it, and a copy that exposes a rewrite."""

import contextlib
import json
import os
import signal
import sqlite3

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.journal import lines, sessions
from goosepen.tools.export import copies, following, outputs
from support import rsyslog
from support.manual import blocks, typed
from support.sandbox import CANARY, GOOSEPEN, wait_for

ALL = ["log", "--all", "--format", "ocsf"]


def hashes(folder):
    texts = [path.read_text() for path in sorted(folder.glob("*.jsonl"))]
    return [line[-66:-2] for text in texts for line in text.split("\n")[:-1]]


def events(path):
    """Those that are whole."""
    whole = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in whole]


def uids(path):
    return [event["metadata"]["uid"] for event in events(path)]


def fill(journal, count):
    for number in range(count):
        journal.record("command", {"text": f"echo {number}"})
    return journal


def rewrite(path, old, new):
    """With a chain that holds."""
    digest, text = b"", b""
    for line in path.read_bytes().replace(old, new).splitlines(keepends=True):
        sealed, digest = lines.seal(digest, line[: -lines.SEAL_LENGTH])
        text += sealed
    path.write_bytes(text)


@pytest.fixture
def out(desk):
    return desk.box.outside / "ocsf.jsonl"


@pytest.fixture
def export(desk, out):
    def once():
        with contextlib.closing(outputs.File(str(out))) as output:
            export = following.Export(output)
            export.look(sessions.paths(str(desk.folder))[::-1])
        return export

    return once


def test_it_goes_on_where_it_stopped_through_rotation_and_pruning(desk, out, export):
    first = fill(desk.open(), 3)
    export()
    fill(first, 2).close()
    second = fill(desk.open(), 1)
    export()
    export()
    assert uids(out) == hashes(desk.folder) and out.stat().st_mode & 0o777 == 0o600
    out.rename(f"{out}.1")
    desk.path(first).unlink()
    second.close()
    export()
    assert uids(out) == hashes(desk.folder)[-1:]


def test_a_torn_line_waits_until_it_is_whole(desk, out, export):
    fill(journal := desk.open(), 2).close()
    whole = desk.path(journal).read_bytes()
    desk.path(journal).write_bytes(whole[:-30])
    assert not export().found_altered and len(uids(out)) == 4
    desk.path(journal).write_bytes(whole)
    assert not export().found_altered and uids(out) == hashes(desk.folder)


@pytest.mark.parametrize("part", [0, 0.37, 1])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_batch_that_was_cut_short_is_completed(desk, out, export, monkeypatch, part, rotated):
    def fails(fd, data):
        os.write(fd, data[: int(len(data) * part)])
        raise OSError(28, "No space left on device")

    journal = fill(desk.open(), 1)
    export()
    fill(journal, 5)
    with monkeypatch.context() as patch, pytest.raises(Refused, match="No space left"):
        patch.setattr(outputs, "_write_all", fails)
        export()
    if rotated:
        out.rename(f"{out}.1")
    fill(journal, 1)
    export()
    assert uids(out) == hashes(desk.folder)[3 if rotated else 0 :]


@pytest.mark.parametrize("damage", ["missing", "empty", "text", "cut", "values"])
def test_a_damaged_position_is_refused_and_nothing_is_doubled(desk, out, export, damage):
    fill(desk.open(), 1)
    export()
    before, position = out.read_bytes(), out.with_name("ocsf.jsonl.position")
    if damage == "missing":
        position.unlink()
    elif damage == "values":
        with contextlib.closing(sqlite3.connect(position)) as database, database:
            database.execute("UPDATE journals SET offset = 'far'")
    else:
        stored = position.read_bytes()
        position.write_bytes({"empty": b"", "text": b"{}" * 99, "cut": stored[:5000]}[damage])
    with pytest.raises(Refused, match=r"position is damaged|no position file"):
        export()
    assert out.read_bytes() == before


@pytest.mark.parametrize("name", ["ocsf.jsonl", "ocsf.jsonl.position"])
def test_no_link_is_written_through(desk, out, export, name):
    fill(desk.open(), 1)
    out.with_name(name).symlink_to(target := desk.box.file("empty", ""))
    with pytest.raises(OSError, match="not a regular file"):
        export()
    assert target.read_text() == ""


@pytest.mark.parametrize("change", ["rewritten", "cut", "stray line"])
def test_an_altered_journal_is_one_finding_and_the_export_goes_on(desk, out, export, change):
    path = desk.path(journal := fill(desk.open(), 3))
    export()
    if change == "rewritten":
        rewrite(path, b"echo 1", b"echo one")
    elif change == "cut":
        path.write_bytes(path.read_bytes()[:-300].rpartition(b"\n")[0] + b"\n")
    else:
        path.write_bytes(path.read_bytes() + CANARY.encode() + b"\n")
    assert export().found_altered
    fill(journal, 1)
    assert not export().found_altered
    finding, later = events(out)[5:]
    assert finding["metadata"]["event_code"] == "journal_altered" and finding["is_alert"]
    assert later["process"]["cmd_line"] == "echo 0" and CANARY not in out.read_text()


def test_an_unreadable_journal_stops_no_other(desk, out, export, capfd):
    fill(desk.open(), 1)
    expected = hashes(desk.folder)
    os.mkfifo(desk.folder / "20200101T000000.000000Z-0123456789ab.jsonl")
    assert export().found_unreadable and uids(out) == expected
    assert "not a regular file" in capfd.readouterr().err


def test_each_verdict_of_a_comparison(desk, out, export):
    names = ["same", "rewritten", "exported again", "cut", "ahead", "deleted"]
    journals = {name: fill(desk.open(), 3) for name in names}
    paths = {name: desk.path(journal) for name, journal in journals.items()}
    export()
    copy = out.read_bytes().splitlines(keepends=True)
    rewrite(paths["exported again"], b"echo 2", b"echo two")
    out.unlink()
    out.with_name("ocsf.jsonl.position").unlink()
    export()
    copy += out.read_bytes().splitlines(keepends=True)
    rewrite(paths["rewritten"], b"echo 1", b"echo one")
    paths["cut"].write_bytes(b"".join(paths["cut"].read_bytes().splitlines(keepends=True)[:3]))
    fill(journals["ahead"], 1)
    paths["deleted"].unlink()
    others = [b"sshd: {\xff\n", b'{"metadata": []}\n', b"{" * 9 + b"\n", b"\n"]
    out.write_bytes(b"".join([*others, *(b"Jan 1 a goosepen: " + line for line in copy[::-1])]))
    with out.open("rb") as file:
        found = list(copies.compare(file, sessions.paths(str(desk.folder))[::-1], every=True))
    assert [each.session for each in found] == [each.session for each in journals.values()]
    assert [f"{each.state}: {each.detail}" for each in found] == [
        "same: the copy has all 5 records",
        "altered: it differs from the copy at line 4",
        "altered: it differs from the copy at line 5",
        "altered: it ends at line 3, and the copy goes on",
        "incomplete: the copy lacks 1 of its 6 records",
        "gone: only the copy has it: it was pruned or deleted",
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--all", "--all needs --format ocsf"),
        ("--all --format ocsf nowhere", "nowhere is not a folder"),
        ("--format ocsf ./nowhere", "No such file"),
        ("--all --verify --against /dev/null", "the copy has no event"),
    ],
)
def test_bad_input(user_box, words, said):
    done = user_box.goosepen("log", *words.split())
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_following_one_session_ends_with_it_and_a_closed_pipe_ends_quietly(desk):
    journal = fill(desk.open(), 1)
    one = desk.box.start([GOOSEPEN, "log", "--format", "ocsf", "--follow", journal.session])
    every = desk.box.start([GOOSEPEN, *ALL, "--follow"])
    first, _ = one.stdout.readline(), every.stdout.readline()
    every.stdout.close()
    fill(journal, 1).close()
    got = [json.loads(line)["metadata"]["uid"] for line in [first, *one.stdout]]
    assert one.wait() == 0 and got == hashes(desk.folder)
    assert every.wait(30) in (141, -signal.SIGPIPE) and every.stderr.read() == ""


def test_the_manuals_commands_on_a_real_session(user_box):
    user_box.pen(f"echo {CANARY}", env={"API_TOKEN": CANARY})
    show, append, compare = typed("docs/export.md")
    shown = user_box.must(show)
    user_box.must(f"{append}; {append}; cp ~/.local/state/goosepen/ocsf.jsonl copy.jsonl")
    assert (user_box.project / "copy.jsonl").read_text() == shown
    assert "[secret API_TOKEN]" in shown and CANARY not in shown
    assert " same " in user_box.must(compare)
    read = "cat ~/.local/state/goosepen/ocsf.jsonl"
    assert user_box.must(read) == shown and user_box.pen(read).stdout == ""


def test_rsyslog_gets_each_event_once_and_its_copy_exposes_a_rewrite(desk):
    box, journal = desk.box, fill(desk.open(), 50)
    [unit] = blocks("docs/export.md", "ini")
    words = unit.partition("/goosepen ")[2].partition("\n")[0].replace("%h", str(box.home)).split()
    exporter, spool = box.start([GOOSEPEN, *words]), desk.folder.parent / "ocsf.jsonl"
    wait_for(lambda: uids(spool), 60)
    second = box.goosepen(*words)
    assert second.returncode == 2 and "another export is writing" in second.stderr
    link = box.root / "hers/.local/state/goosepen/ocsf.jsonl"
    box.link(link, box.file("private", f"{CANARY}\n"))
    sender, server, folder = rsyslog.both_ends(box)

    def arrives():
        wanted = set(hashes(desk.folder))
        wait_for(lambda: any(set(uids(copy)) >= wanted for copy in folder.iterdir()), 60)

    arrives()
    for how in (signal.SIGKILL, signal.SIGTERM):
        size = spool.stat().st_size
        fill(desk.open(), 600).close()
        wait_for(lambda size=size: spool.stat().st_size > size, 60)
        exporter.send_signal(how)
        exporter.wait()
        fill(journal, 5)
        exporter = box.start([GOOSEPEN, *words])
    arrives()
    for daemon in (sender, server):
        daemon.stop()
        journal.record("command", {"text": "\n<13>forged: \x1b[2J" + "é" * 8000})
        fill(journal, 20)
        wait_for(lambda: len(uids(spool)) == len(hashes(desk.folder)), 60)
        daemon.start()
        arrives()
    journal.close()
    arrives()
    for daemon in (sender, server):
        daemon.stop()
    [copy] = folder.iterdir()
    assert sorted(copy.read_text().splitlines()) == sorted(spool.read_text().splitlines())
    assert sorted(uids(copy)) == sorted(hashes(desk.folder))

    compare = ["log", "--all", desk.folder, "--verify", "--against", copy]
    box.file(copy, copy.read_text().partition("\n")[0] + "\n" + copy.read_text())  # as rsyslog may
    assert box.goosepen(*compare).returncode == 0
    rewrite(desk.path(journal), b'"echo 30"', b'"true"')
    assert box.goosepen("log", "--verify", journal.session).stdout.startswith("intact")
    done = box.goosepen(*compare)
    assert done.returncode == 1
    assert f"{journal.session}  altered  it differs from the copy at line 33" in done.stdout
