import hashlib
import json
import os
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.cli import log
from goosepen.helpers.journal import wording
from goosepen.helpers.journal.reader import verify

SAMPLE = Path(__file__).with_name("version-1.jsonl")  # as first written; never to be made again
DATA = SAMPLE.read_bytes()
LINES = DATA.splitlines(keepends=True)
BODIES = [line[:-76] for line in LINES]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    def write(data, name="journal.jsonl"):
        (folder / name).unlink(missing_ok=True)  # ext4 syncs a file that is overwritten
        (folder / name).write_bytes(data)
        return str(folder / name)

    folder = tmp_path_factory.mktemp("journals")
    return write


def chained(bodies):
    """The format as documented, without goosepen's code."""
    data = digest = b""
    for body in bodies:
        digest = hashlib.sha256(digest + body).hexdigest().encode()
        data += body + b',"hash":"' + digest + b'"}\n'
    return data


def test_version_1_is_still_read(capsys):
    assert chained(BODIES) == DATA
    assert (verify(str(SAMPLE)).state, verify(str(SAMPLE)).records) == ("intact", 9)
    assert log.main([str(SAMPLE)]) == 0
    shown = capsys.readouterr().out
    for text in [
        "start       make deploy 'TOKEN=[secret API_TOKEN]'\n",
        "write /home/ada/app (the project)\n",
        "host api.example.com:443 (--allow-host)\n",
        "connection  api.example.com:443, at 192.0.2.7,",
        "with API_TOKEN, sent 812 B, received 5120 B\n",
        "refusal     connection cdn.example.net:443: not a listed host\n",
        "to allow: --allow-host cdn.example.net\n",
        "note        café \\x1b[2J\n",
        'weather     sky="clear blue" wind=3\n',
        "exit        status 2\n",
    ]:
        assert text in shown


def test_the_script_in_the_docs_checks_what_is_written_today(desk, file):
    docs = (Path(__file__).parents[2] / "docs/journal.md").read_text()
    script = docs.split("```sh\n")[1].split("```")[0]
    journal = desk.open()
    journal.record("note", {"text": 'é\\ ,"hash":"', "hash": "mine"})
    journal.close()

    def check(path):
        return subprocess.run(["sh", "-c", script, "-", path], capture_output=True).stdout.decode()

    assert check(desk.path(journal)) == verify(str(desk.path(journal))).hash + "\n"
    assert check(file(DATA.replace(b"4312", b"4313"))) == "altered\n"


def test_a_change_to_any_byte_is_found_on_its_line(file):
    for at in range(len(DATA) - 1):
        changed = DATA[:at] + bytes([DATA[at] ^ (1 + at % 3)]) + DATA[at + 1 :]
        verdict = verify(file(changed))
        assert (verdict.state, verdict.records) == ("altered", DATA.count(b"\n", 0, at)), at
    assert verify(file(DATA.replace(b'"v":1', b'"v":2', 1))).state == "altered"


def test_a_cut_anywhere_is_neither_intact_nor_altered(file):
    for at in range(len(DATA)):
        expected = "unfinished" if DATA[:at][-1:] in (b"", b"\n") else "torn"
        assert verify(file(DATA[:at])).state == expected, at


@given(st.lists(st.sampled_from(LINES), max_size=3), st.integers(0, 9), st.integers(0, 3))
def test_lines_cannot_be_added_removed_or_moved(file, added, at, removed):
    lines = [*LINES[:at], *added, *LINES[at + removed :]]
    assert (verify(file(b"".join(lines))).state == "altered") == (lines != LINES[: len(lines)])


def body(seq, more=b"", kind=b"note"):
    return b'{"v":1,"seq":%d,"time":"t","kind":"%s"%s' % (seq, kind, more)


@pytest.mark.parametrize(
    ("data", "detail"),
    [
        (DATA + b"x", "there are bytes after the end"),
        (chained([*BODIES, body(9)]), "line 10 follows the end"),
        (chained([BODIES[0], body(2)]), "line 2 is out of sequence"),
        (chained([body(0)]), "line 1 is not a start"),
        (chained([BODIES[0], body(1, kind=b"start")]), "line 2 is a start out of place"),
        (chained([BODIES[0], body(1, b',"kind":"end"')]), "line 2 is not a record"),
        (chained([BODIES[0], body(1, b',"a":NaN')]), "line 2 is not a record"),
        (chained([BODIES[0], body(1, b',\r"a":1')]), "line 2 is not a record"),
        (b"[" * 100000 + b"\n", "line 1 is not a record"),
        (b"9" * 100000 + b"\n", "line 1 is not a record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_goosepen_cannot_have_written(file, data, detail):
    verdict = verify(file(data))
    assert (verdict.state, verdict.detail) == ("altered", detail)


def test_one_journal_cannot_pass_for_another(file):
    session = json.loads(LINES[0])["session"]
    assert verify(file(DATA, f"20200101T000000.000000Z-{session}.jsonl")).state == "intact"
    assert verify(file(DATA, f"20200101T000000.000000Z-{'0' * 12}.jsonl")).state == "altered"


def test_a_later_version_is_not_called_altered(file):
    with pytest.raises(Refused, match="upgrade goosepen"):
        verify(file(chained([BODIES[0].replace(b'"v":1', b'"v":2')])))


def test_a_huge_file_is_read_in_bounded_memory(file, capfd):
    os.truncate(path := file(LINES[0]), 1 << 32)
    tracemalloc.start()
    try:
        assert log.main([path]) == log.main([path, "--verify"]) == 1
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert "line 2 is over 1 MiB" in capfd.readouterr().err


def test_log_shows_what_follows_a_bad_line_but_gives_up_on_rubbish(file, capfd):
    assert log.main([file(DATA.replace(b"4312", b"4313"))]) == 1
    shown, warned = capfd.readouterr()
    assert "status 2" in shown and warned.count("\n") == 1 and "line 3 does not match" in warned
    assert log.main([file(b"rubbish\n" * 9999)]) == 1
    assert capfd.readouterr().err.endswith("stopped after 20 bad lines\n")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("host"), inner),
    max_leaves=3,
)


@given(st.sampled_from(LINES), VALUES, st.data())
def test_any_field_may_hold_anything_and_no_new_one_goes_unseen(line, value, data):
    record = json.loads(line) | {"spare": 0, "extra": "seen"}
    record[data.draw(st.sampled_from(sorted(record.keys() - {"kind", "extra"})))] = value
    assert wording.describe(record)[0].endswith("extra=seen")
