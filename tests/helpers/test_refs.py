"""Reading refs. git 2.56 wrote the sample, with small blocks, a tag and a deleted branch."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers import reftable
from goosepen.helpers.guard import refs

SAMPLE = Path(__file__).parents[1] / "samples/reftable"
TABLE = max((path.read_bytes() for path in SAMPLE.glob("reftable/*.ref")), key=len)


def test_a_reftable_is_read_as_git_reads_it():
    head, *tips = (SAMPLE / "expected").read_text().split()
    assert (refs.head(str(SAMPLE), str(SAMPLE)), refs.tips(str(SAMPLE))) == (head, set(tips))


def test_a_symbolic_ref_a_shared_prefix_and_a_deletion():
    records = b"\x00\x23HEAD\x00\x0crefs/heads/a" + b"\x00\x60refs/heads/a\x00"
    records += b"\x0b\x09b\x00" + b"\xbb" * 20
    head = b"REFT\x01\x00\x10\x00" + bytes(16) + b"r" + (28 + len(records) + 5).to_bytes(3)
    assert reftable.refs(head + records + b"\x00\x00\x1c\x00\x01REFT") == {
        b"HEAD": b"ref: refs/heads/a",
        b"refs/heads/a": b"",
        b"refs/heads/b": b"bb" * 20,
    }


@given(st.integers(0, 600), st.binary(max_size=4), st.integers(0, len(TABLE)))
def test_a_damaged_reftable_is_read_or_refused(at, damage, length):
    try:
        found = reftable.refs((TABLE[:at] + damage + TABLE[at + len(damage) :])[:length])
    except ValueError:
        return
    assert all(len(name) <= 4096 for name in found)
