import hashlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.policy import approvals, folders, settings, values
from goosepen.policy.model import Limits, Options

SAMPLES = Path(__file__).parents[1] / "samples/v1"
SAMPLE = (SAMPLES / "config.toml").read_text()
MEANING = Options(
    "file",
    method="auto",
    profile=values.PROFILES["restrictive-open"],
    read=("~/Downloads",),
    write=("$PROJECT/../out",),
    hide=(".env",),
    sockets=("~/agent.sock",),
    env=("CI_JOB_TOKEN", "DB_PASSWORD"),
    hosts=("api.example.com", "*.example.org:443", "127.0.0.1:5432"),
    secrets=("API_TOKEN@api.example.com",),
    publish=("3000", "8080:80"),
    limits=Limits(memory=512 << 20, pids=200, cpus=1.5, timeout=300),
)


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode(),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", " # note\n").encode(),
        SAMPLE.replace("[files]\nread", "[Files]\nREAD")
        .replace("restrictive", "Restrictive")
        .encode(),
        SAMPLE.replace("version = 1", "").replace('[".env"]', '".env"').encode(),
    ],
    ids=["version 1", "BOM", "CRLF", "comments", "case", "shorthand"],
)
def test_files_as_people_save_them(saved):
    assert settings.parse(saved, "file") == MEANING


def test_an_approval_of_version_1(tmp_path):
    path, content = "/home/user/project/.goosepen.toml", b'files.read = ["~/Downloads"]\n'
    stored = tmp_path / f"goosepen/approved/{hashlib.sha256(path.encode()).hexdigest()}.json"
    stored.parent.mkdir(parents=True)
    stored.write_bytes((SAMPLES / "approval.json").read_bytes())
    found = folders.find({"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)})
    assert approvals.is_approved(found, path, content)
    assert not approvals.is_approved(found, path, content + b" ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("profile = 'permissive-open'\nPROFILE = 'permissive-closed'", "set twice"),
        ("files = 1", "must be a table"),
        ("hide = []", "did you mean files.hide?"),
        ("files.read = [1]", "list of strings"),
        ("process.pids = [1]", "single word or number"),
        ("secrets.KEY = 'hunter2'", "never from this file"),
        ("a." * 5000 + "b = 1", "nested"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(Refused, match=words.replace("?", r"\?")) as caught:
        settings.parse(text.encode(), "file")
    assert "hunter2" not in str(caught.value)


VALUES = [
    "1",
    "-1",
    "1e999",
    "nan",
    "true",
    "''",
    '"\\u0000"',
    "[]",
    "[[]]",
    "{}",
    "{a=1}",
    "['a']",
]


@given(
    st.binary(max_size=40)
    | st.lists(
        st.tuples(st.sampled_from([*settings.KEYS, "secrets.A"]), st.sampled_from(VALUES))
    ).map(lambda pairs: "\n".join(map(" = ".join, pairs)).encode())
)
def test_any_file_is_read_or_refused_by_name(data):
    try:
        assert settings.parse(data, "file").origin == "file"
    except Refused as error:
        assert str(error).startswith("file")


@pytest.mark.parametrize(
    ("reader", "text", "value"),
    [
        (values.memory, "512M", 512 << 20),
        (values.memory, " 1.5 GiB", 3 << 29),
        (values.memory, "2048kb", 2 << 20),
        (values.timeout, "250ms", 0.25),
        (values.timeout, "2H", 7200),
        (values.cpus, ".5", 0.5),
        (values.method, "TRUE", "on"),
        (values.method, "", "off"),
    ],
)
def test_values(reader, text, value):
    assert reader(text, "flag") == value


@given(
    st.sampled_from(list(values.LIMITS.values())), st.text("0123456789.-+_e²٣ kmGinf", max_size=8)
)
def test_a_limit_is_positive_and_finite_or_refused(reader, text):
    try:
        assert 0 < reader(text, "flag") <= values.MAX_MEMORY
    except Refused as error:
        assert str(error).startswith("flag: ")


@given(st.integers(values.MIN_MEMORY, 1 << 50))
def test_a_size_reads_back_as_it_is_shown(size):
    assert values.memory(values.show_size(size), "flag") == size
