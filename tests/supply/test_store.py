"""Lookups, from a sample of the stored format."""

import subprocess
from pathlib import Path

import pytest

from goosepen import Refused
from goosepen.plan import supply
from goosepen.plan.supply import records
from goosepen.policy import folders
from support.sandbox import python

SAMPLE = Path(__file__).parents[1] / "samples/v1/install.record"
WANTED = supply.recognise(["uvx", "--with", "drum", "greet[loud]>=1", "x"])


@pytest.fixture
def home(tmp_path):
    return folders.find({"HOME": str(tmp_path)})


@pytest.fixture
def record(home):
    folder = Path(home.own_data, "installs/pypi/greet/1.5-0a1b2c3d")
    folder.mkdir(parents=True)
    Path(f"{folder}.record").write_bytes(SAMPLE.read_bytes())
    return Path(f"{folder}.record")


def test_the_sample_is_read_and_written_as_it_is(home, record):
    found = supply.find(WANTED, home)
    assert found.command == (f"{found.folder}/bin/python", f"{found.folder}/bin/greet", "x")
    assert found.pinned == ("uvx", "--with", "drum==4.0", "greet[loud]==1.5", "x")
    assert (found.version, found.screened) == ("1.5", True)
    assert found.runtime == ("/opt/python/bin", "/opt/python/lib")
    records.write(records.read(str(record)))
    assert record.read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "greet[loud]",
        "--with drum greet",
        "--with drum==5 greet[loud]",
        "--with drum greet[loud]>=2",
        "--with drum --python 3.12 greet[loud]",
    ],
)
def test_another_request_does_not_get_it(home, record, line):
    assert supply.find(supply.recognise(["uvx", *line.split()]), home) is None


def test_remove(home, record):
    found = supply.find(WANTED, home)
    for _ in range(2):
        supply.remove(found)
    assert supply.find(WANTED, home) is None and not record.parent.exists()


@pytest.mark.parametrize(
    ("text", "words"), [("version\t2\n", "later goosepen"), ("version\t1\n", "damaged")]
)
def test_a_record_that_cannot_be_read_is_named(home, record, text, words):
    record.write_text(text)
    with pytest.raises(Refused, match=f"{record.name} is .*{words}"):
        supply.find(WANTED, home)


def test_a_lookup_imports_nothing_slow(home, record):
    source = """
import sys
before = set(sys.modules)
from goosepen.plan import supply
from goosepen.policy import folders
wanted = supply.recognise(["uvx", "--with", "drum", "greet[loud]"])
assert supply.find(wanted, folders.find({"HOME": sys.argv[1]}))
print(*set(sys.modules) - before)
"""
    imported = subprocess.check_output(python(source, home.home), text=True).split()
    assert not {"subprocess", "hashlib", "goosepen.plan.supply.caller"} & {*imported}
