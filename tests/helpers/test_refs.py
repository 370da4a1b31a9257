"""Reading refs. git 2.56 wrote the sample, with small blocks, a tag and a deleted branch."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.guard import refs, reftable

SAMPLE = Path(__file__).parents[1] / "samples/reftable"
TABLE = max((path.read_bytes() for path in SAMPLE.glob("reftable/*.ref")), key=len)


def test_a_reftable_is_read_as_git_reads_it():
    head, *tips = (SAMPLE / "expected").read_text().split()
    assert (refs.head(str(SAMPLE), str(SAMPLE)), refs.tips(str(SAMPLE))) == (head, set(tips))


@given(st.integers(0, 600), st.binary(max_size=4), st.integers(0, len(TABLE)))
def test_a_damaged_reftable_is_read_or_refused(at, damage, length):
    try:
        found = reftable.refs((TABLE[:at] + damage + TABLE[at + len(damage) :])[:length])
    except ValueError:
        return
    assert all(len(name) <= 4096 for name in found)
