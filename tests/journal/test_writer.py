import errno
import os
import subprocess
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.helpers.journal import lines, pruning, writer
from goosepen.helpers.journal.reader import verify
from goosepen.policy.model import WRITE, Rule
from support.sandbox import python

TEXT = st.text(st.characters() | st.sampled_from('\udc80"\\\n\x7f'), max_size=20)
NAMES = TEXT | st.sampled_from([*lines.ENVELOPE, *lines.OWN_KINDS, "\udc80", "\\udc80"])
FIELDS = st.dictionaries(NAMES, TEXT | st.integers() | st.booleans() | st.none(), max_size=20)


def kinds(desk, journal):
    return [record["kind"] for record in desk.records(journal)]


def state(desk, journal):
    return verify(str(desk.path(journal))).state


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NAMES, FIELDS), max_size=4), st.lists(TEXT, max_size=3))
def test_whatever_is_recorded_makes_a_sound_journal(desk, records, command):
    journal = desk.open(command=command)
    for kind, fields in records:
        journal.record(kind, fields)
    assert journal.close() == []
    assert state(desk, journal) == "intact"
    found = kinds(desk, journal)
    assert len(found) == len(records) + 3 and not set(found[2:-1]) & set(lines.OWN_KINDS)


def test_values_come_back_as_they_went_in(desk):
    fields = {"a": 'é😀"\\\n\x1b', "b": -5, "c": True, "d": None}
    journal = desk.open()
    journal.record("odd", fields | {"e": "\udc80", "f": 10**5000, "seq": 9})
    expected = fields | {"e": "\\udc80", "f": "[out of range]", "seq": 2, "seq_": 9}
    assert desk.records(journal)[2].items() >= expected.items()


def test_the_largest_records_can_still_be_read(desk):
    huge = "😀" * 20000
    rules = [Rule(WRITE, f"/{n}{huge[:1000]}", "--allow-write") for n in range(200)]
    journal = desk.open(command=[huge] * 9, rules={rule.path: rule for rule in rules})
    journal.record(huge, {"text": huge} | {f"{n}{huge}": huge for n in range(99)})
    journal.close()
    assert state(desk, journal) == "intact"
    _, policy, large, _ = desk.records(journal)
    assert policy["paths"][-1].endswith(" more]") and large["more_fields"] == 84
    assert large["text"] == f"{huge[:4076]}[11848 characters left out]{huge[:4076]}"


def test_the_built_in_rules_are_only_counted(desk):
    policy = desk.records(desk.open())[1]
    assert [rule["path"] for rule in policy["paths"]] == [str(desk.box.project)]
    assert sum(policy["built_in"].values()) == len(desk.policy.rules) - 1 > 20


def test_a_malformed_record_is_counted_and_raises_nothing(desk):
    journal = desk.open()
    for kind, fields in [(None, {}), ([], {}), ("odd", None), ("odd", {1: 2})]:
        journal.record(kind, fields)
    assert journal.close() == ["records left out of the journal: 4 other"]
    journal.record("note", {"text": "too late"})
    assert journal.close() == []
    assert kinds(desk, journal) == ["start", "policy", "dropped", "end"]


def test_a_flood_crowds_out_nothing_else(desk):
    journal = desk.open()
    for n in range(20000):
        journal.record("refusal", {"what": "read", "path": f"/{n}" + "x" * 900})
    assert desk.records(journal)[-1].items() >= {"kind": "dropped", "what": "refusal"}.items()
    journal.record("connection", {"host": "host.test"})
    journal.record("exit", {"status": 3})
    notes = journal.close()
    found = kinds(desk, journal)
    lost = 20000 - found.count("refusal")
    assert found[-4:] == ["dropped", "connection", "exit", "end"]
    assert desk.records(journal)[-1]["dropped"] == {"refusal": lost}
    assert notes == [f"records left out of the journal: {lost} refusal"]
    assert desk.path(journal).stat().st_size < writer.SHARES["refusal"] + 8192
    assert state(desk, journal) == "intact"


def test_one_refusal_over_and_over_leaves_room_for_the_next(desk):
    journal = desk.open()
    for path in ["/same"] * 500 + ["/new"]:
        journal.record("refusal", {"path": path})
    paths = [record.get("path") for record in desk.records(journal)]
    assert paths.count("/same") == writer.MOST_REPEATS and paths[-1] == "/new"


def test_the_last_exit_is_kept_after_a_flood_of_exits(desk, monkeypatch):
    monkeypatch.setitem(writer.SHARES, "exit", 1000)
    journal = desk.open()
    for status in range(100):
        journal.record("exit", {"status": status})
    journal.close()
    *_, last, end = desk.records(journal)
    assert last["status"] == 99
    assert end["dropped"] == {"exit": 100 - kinds(desk, journal).count("exit")} != {"exit": 0}


def fill_up(patch, room):
    """Make the disk take `room` more bytes of each line."""
    real = os.write

    def write(fd, data):
        if not data.startswith(b'{"v"'):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(fd, data[:room])

    patch.setattr(os, "write", write)


def test_the_chain_goes_on_once_the_disk_has_room_again(desk, monkeypatch):
    journal = desk.open()
    with monkeypatch.context() as patch:
        fill_up(patch, 30)
        journal.record("note", {"text": "lost"})
        journal.record("exit", {"status": 1})
    journal.record("note", {"text": "kept"})
    assert journal.close() == [
        "the journal is incomplete: No space left on device",
        "records left out of the journal: 1 note",
    ]
    assert kinds(desk, journal) == ["start", "policy", "note", "exit", "end"]
    assert state(desk, journal) == "intact"


def test_nothing_follows_a_torn_line(desk, monkeypatch):
    journal = desk.open()
    with monkeypatch.context() as patch:
        fill_up(patch, 30)
        patch.setattr(os, "ftruncate", lambda *_: os.close(-1))
        journal.record("note", {"text": "torn"})
    torn = desk.path(journal).read_bytes()
    journal.record("note", {"text": "later"})
    assert "its last line is torn" in journal.close()[0]
    assert desk.path(journal).read_bytes() == torn and state(desk, journal) == "torn"


@pytest.mark.parametrize("name", ["", ".", "../up", "a/b", "-a", "a b", "é", "a\n", "a" * 65])
def test_a_bad_name_is_refused_before_anything_is_made(desk, name):
    with pytest.raises(Refused, match="--name takes"):
        desk.open(name)
    assert not desk.folder.exists()


def test_a_name_cannot_hold_a_secret(desk):
    with pytest.raises(Refused, match=r"--name my-\[secret A_TOKEN\]"):
        desk.open("my-hunter22", given={"A_TOKEN": "hunter22"})


def old_journal(desk, number, age, size=100):
    path = desk.folder / f"20200101T000000.000000Z-{number:012x}.jsonl"
    with desk.box.file(path, "").open("wb") as file:
        file.truncate(size)
    return aged(path, age)


def aged(path, age):
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_old_journals_go_but_never_a_running_one_or_a_strangers_file(desk):
    running, long_ago = desk.open("busy"), pruning.OLDEST + 60
    kept = [desk.path(running), desk.folder / "busy.name", desk.box.file(desk.folder / "a.jsonl")]
    kept = [aged(path, long_ago) for path in kept]
    kept += [old_journal(desk, 1, pruning.OLDEST - 60), old_journal(desk, 2, 1, size=0)]
    old_journal(desk, 3, long_ago)
    old_journal(desk, 4, 7200, size=0)
    aged(desk.box.file(desk.folder / "killed.name"), 7200)
    kept += [aged(desk.folder / lines.STAMP, 7200)]
    kept += [desk.path(desk.open())]
    assert sorted(desk.folder.iterdir()) == sorted(kept)


def test_large_journals_push_out_only_large_ones(desk, monkeypatch):
    monkeypatch.setattr(pruning, "MOST_SMALL", 3)
    large = [old_journal(desk, n, n, size=16 << 20) for n in range(20)]
    small = [old_journal(desk, n, n) for n in range(100, 105)]
    pruning.prune(str(desk.folder))
    assert sorted(desk.folder.glob("*.jsonl")) == large[:16] + small[:3]


def test_a_start_prunes_only_when_due_or_after_a_large_journal(desk, monkeypatch):
    monkeypatch.setattr(os, "urandom", lambda n, real=os.urandom: b"\1" + real(n - 1))
    first = desk.open()
    old = old_journal(desk, 1, pruning.OLDEST + 60)
    desk.open()
    assert old.exists()
    for _ in range(40):
        first.record("command", {"text": "x" * 8000})
    desk.open()
    assert not old.exists()


def test_the_writer_imports_nothing_slow():
    source = "import sys, goosepen.helpers.journal.writer; print(*sys.modules)"
    before = subprocess.check_output(python("import sys; print(*sys.modules)"), text=True)
    new = set(subprocess.check_output(python(source), text=True).split()) - set(before.split())
    others = {name for name in new if not name.startswith(("goosepen", "_"))}
    assert "goosepen.helpers.journal.writer" in new and others <= {"errno", "fcntl"}
