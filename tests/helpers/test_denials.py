"""Explanations for reports that no test should provoke, and the bounds on all of them."""

import errno
import os
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.backends import events
from goosepen.backends.events import Event
from goosepen.base.messages import quoted
from goosepen.helpers import denials
from goosepen.helpers.denials import Denials, summary
from goosepen.helpers.denials.places import Places
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather
from goosepen.policy.values import PROFILES

NAMES = st.binary(min_size=1, max_size=20).filter(lambda b: b"\0" not in b).map(os.fsdecode)


@pytest.fixture
def own_box(make_box):
    return make_box(os.geteuid())


def policy(box, profile="permissive-open", **options):
    asked = Options(FLAGS, profile=PROFILES[profile], **options)
    return resolve(gather(asked, box.env, str(box.project)), ())


def report(action, error, subject):
    return Event(action, error, str(subject)).encode()


@given(NAMES, NAMES)
def test_a_report_carries_any_two_paths(subject, other):
    event = Event(events.MOVE, errno.EXDEV, subject, other)
    assert events.decode(event.encode()) == event


@given(st.lists(NAMES, min_size=10, max_size=10))
def test_a_shell_reads_back_exactly_what_was_quoted(names):
    words = " ".join(map(quoted, names))
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {words}"])
    assert words.isprintable() and os.fsdecode(printed).split("\0")[:-1] == names


@pytest.mark.parametrize("text", ["", "read", "read x 1 /", "read 2 x /"])
def test_a_report_that_cannot_be_read_is_a_gap(own_box, text):
    found = Denials(policy(own_box))
    assert found.add(text) is None
    assert "incomplete" in found.summary()[-1]


def test_no_route_suggests_the_same_profile_with_a_network(own_box):
    found = Denials(policy(own_box, "restrictive-closed"))
    assert found.add(report(events.REACH, errno.ENETUNREACH, "192.0.2.1:443")) == {
        "what": "connect to",
        "address": "192.0.2.1:443",
        "reason": "no network (the profile restrictive-closed)",
        "flag": "--sandbox-profile restrictive-open",
    }
    assert found.add(report(events.REACH, 0, "127.0.0.53:53"))["what"] == "look up a name at"
    assert found.add(report(events.REACH, errno.ENETUNREACH, "192.0.2.1:0")) is None


def test_no_flag_helps_what_has_no_route_to_the_gate(own_box):
    found = Denials(policy(own_box, hosts=("192.0.2.1",)))
    record = found.add(report(events.REACH, errno.ENETUNREACH, "192.0.2.1:443"))
    assert "only TCP" in record["reason"] and "flag" not in record


def test_no_flag_opens_goosepens_own_folders(own_box):
    file = own_box.file(own_box.home / ".local/state/goosepen/file")
    for action, error in (events.READ, errno.ENOENT), (events.WRITE, errno.ENOENT):
        record = Denials(policy(own_box)).add(report(action, error, file))
        assert "goosepen's own folder" in record["reason"] and "flag" not in record


def test_the_home_folder_is_never_suggested(own_box):
    found = Denials(policy(own_box, "restrictive-open"))
    assert "flag" not in found.add(report(events.ADD, errno.EROFS, own_box.home / "link"))
    listing = found.add(report(events.READ, 0, own_box.home))
    assert listing["flag"] == "--sandbox-profile permissive-open"
    files = [str(own_box.home / name) for name in "abcdefgh"]
    assert Places(policy(own_box)).collapse(files) == files


def test_no_flag_is_suggested_for_a_store_or_for_the_folder_around_it(own_box):
    found = Denials(policy(own_box))
    own_box.folder(own_box.home / ".fly")
    record = found.add(report(events.WRITE, errno.EROFS, own_box.home / ".fly/config.yml"))
    assert "flag" not in record and found.listing()[1].startswith("  not advised: it is in a cred")


def test_a_new_file_is_suggested_alone_if_its_folder_holds_a_secret(own_box):
    new = own_box.file(own_box.home / "other/.env").with_name("report.md")
    record = Denials(policy(own_box)).add(report(events.WRITE, errno.EROFS, new))
    assert (record["first"], record["flag"]) == (f"touch {new}", f"--allow-write {new}")


def test_a_socket_that_is_only_looked_at_gets_the_flag_for_a_socket(own_box):
    found = Denials(policy(own_box, "restrictive-open"))
    for name in ("db", "docker.sock"):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(own_box.outside / name))
        found.add(report(events.LOOK, errno.ENOENT, own_box.outside / name))
    assert found.listing()[1::2] == [
        f"  to allow: --allow-socket {own_box.outside}/db",
        "  not advised: that socket controls containers or virtual machines",
    ]


def test_root_is_told_that_it_has_no_privilege(make_box):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    box = make_box(0)
    os.chown(file := box.file("theirs", mode=0o600), 12345, 12345)
    assert "root has no privilege" in box.pen(["cat", file], "--trace").stderr


def test_the_summary_and_the_records_are_bounded(own_box, monkeypatch):
    monkeypatch.setattr(denials, "MAX_REFUSALS", 50)
    found = Denials(policy(own_box))
    paths = [own_box.file(own_box.home / f"folder-{n}" / "file") for n in range(60)]
    records = [found.add(report(events.CHANGE, errno.EROFS, path)) for path in paths * 2]
    assert len(list(filter(None, records))) == 50
    text = "\n".join(found.summary())
    assert text.count("--allow-write") == summary.MAX_FLAGS
    assert "44 more flags" in text and "only the first 50" in text


def test_a_refused_push_suggests_the_whole_bare_repository(own_box):
    remote = own_box.home / "remotes/site.git"
    own_box.must(f"git init -q --bare {remote}")
    grant = Places(policy(own_box)).to_write(events.MAKE, f"{remote}/objects/incoming")
    assert grant.value == str(remote)
