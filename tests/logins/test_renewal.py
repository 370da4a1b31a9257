"""The stored form, and when a sign-in is renewed. No server is involved."""

import json
import shutil
from pathlib import Path

import pytest

from goosepen.base.errors import Refused
from goosepen.helpers.logins import store
from goosepen.helpers.logins.model import Answer, Ended, Failed, Issuer, Login, Tokens
from goosepen.helpers.logins.renewal import Renewal
from goosepen.plan.goose import remotes
from goosepen.policy.hosts import Kept

SAMPLE = Path(__file__).parents[1] / "samples/v1/login.json"
LOGIN = Login("here", Issuer("https://a.test/token", "me"), Tokens("a0", "r0", 1000, 4600))


class Scene:
    def __init__(self, folder, login=LOGIN):
        self.folder, self.now, self.spent, self.outcomes = str(folder), 1000, [], []
        store.write(self.folder, login)

    def session(self):
        return Renewal(Kept(self.folder, "here", ""), self._refresh, lambda: self.now)

    def _refresh(self, issuer, token):
        self.spent.append(token)
        count = len(self.spent)
        usual = Tokens(f"a{count}", f"r{count}", self.now, self.now + 3600)
        outcome = self.outcomes.pop(0) if self.outcomes else usual
        if isinstance(outcome, Exception):
            raise outcome
        return (outcome() or usual) if callable(outcome) else outcome


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def test_the_sample_opens_whole(tmp_path):
    Path(shutil.copy(SAMPLE, tmp_path)).chmod(0o600)
    login = store.read(str(tmp_path))
    assert login.tokens.refresh == "the-refresh-token" and login.issuer.hosts == ("example.com",)
    assert "the-" not in repr([login, *vars(login).values()])
    store.write(str(tmp_path), login)
    assert (tmp_path / "login.json").read_text() == SAMPLE.read_text()


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"version": 1', '"version": 2', "later goosepen"),
        ('"the-access-token"', '"a\\r\\nX: y"', "damaged"),
        ('"the-refresh-token"', "null", "damaged"),
        ("1798707600", "1e999", "damaged"),
        ("1798707600", "1e18", "damaged"),
        ('"none"', '"other"', "damaged"),
        ("}\n}", "", "damaged"),
    ],
)
def test_a_bad_file_is_named(tmp_path, old, new, why):
    assert old in SAMPLE.read_text()
    (file := tmp_path / "login.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(Refused, match="chmod 600"):
        store.read(str(tmp_path))
    file.chmod(0o600)
    with pytest.raises(Refused, match=why):
        store.read(str(tmp_path))


@pytest.mark.parametrize(("life", "due"), [(3600, 3540), (10, 5)])
def test_a_token_is_renewed_shortly_before_its_end(tmp_path, life, due):
    scene = Scene(tmp_path, LOGIN.replace(tokens=Tokens("a0", "r0", 1000, 1000 + life)))
    scene.now += due - 1
    assert scene.session().current() == Answer("a0")
    scene.now += 1
    assert scene.session().current() == Answer("a1", renewed=True)


def test_a_refusal_of_an_older_token_renews_nothing(scene):
    assert scene.session().current("a0").token == "a1"
    scene.now += 100
    assert scene.session().current("a0") == Answer("a1") and scene.spent == ["r0"]


def test_a_refresh_token_that_is_not_rotated_is_kept(scene):
    scene.outcomes = [Tokens("new")]
    scene.session().current("a0")
    assert store.read(scene.folder).tokens == Tokens("new", "r0")


def test_a_dead_refresh_token_is_tried_once_and_the_access_token_stays(scene):
    scene.outcomes, scene.now = [Ended("no")], 4590
    for _ in range(3):
        assert scene.session().current() == Answer("a0")
        scene.now += 100
    assert scene.spent == ["r0"]


@pytest.mark.parametrize("change", [5, -500])
def test_a_pause_is_shared_and_ends_even_if_the_clock_is_set_back(scene, change):
    scene.outcomes = [Failed("busy")]
    assert [scene.session().current("a0") for _ in range(2)] == [Answer("a0", trouble="busy")] * 2
    scene.now += change
    assert scene.session().current("a0").token == "a2" and scene.spent == ["r0", "r0"]


def test_a_full_disk_loses_no_token(scene, monkeypatch):
    def no_room(path, data):
        raise OSError(28, "No space left on device")

    def fill():
        monkeypatch.setattr(store, "write_atomically", no_room)

    session = scene.session()
    fill()
    assert "No space" in session.current("a0").trouble and scene.spent == []
    monkeypatch.undo()
    scene.outcomes = [fill]  # while the server answers
    assert [session.current(each).token for each in ("a0", None)] == ["a1", "a1"]
    monkeypatch.undo()
    session.save()
    assert store.read(scene.folder).tokens.refresh == "r1" and scene.spent == ["r0"]


def test_a_token_that_goose_has_stored_goes_to_no_other_url(tmp_path):
    (tmp_path / "secrets.yaml").write_text(
        json.dumps({"oauth_creds_far": {"token_response": {"access_token": "t"}}})
    )
    own = {"type": "streamable_http", "name": "far", "uri": "https://own.test/"}
    entries = [own, own | {"uri": "https://other.test/"}]
    found = remotes.stored_tokens(entries, [own], str(tmp_path), False)
    assert found == {("far", "https://own.test/"): "t"}
