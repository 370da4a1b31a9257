import shutil

import pytest

from goosepen.base import projects


@pytest.fixture
def state(tmp_path):
    (tmp_path / "work/site").mkdir(parents=True)
    return str(tmp_path / "state")


def test_finding_makes_nothing(tmp_path, state):
    assert projects.find(state, str(tmp_path / "work/site")) is None
    assert not (tmp_path / "state").exists()


def test_a_renamed_project_keeps_its_folder_and_its_successor_gets_another(tmp_path, state):
    site, old = tmp_path / "work/site", tmp_path / "work/site.old"
    folder = projects.claim(state, str(site))
    site.rename(old)
    site.mkdir()
    assert projects.claim(state, str(site)) != folder
    assert projects.claim(state, str(old)) == folder
    assert projects.listed(state)[folder] == str(old)


def test_a_project_that_was_seen_elsewhere_leaves_nothing_at_its_old_path(tmp_path, state):
    site, moved = tmp_path / "work/site", tmp_path / "moved"
    folder = projects.claim(state, str(site))
    site.rename(moved)
    assert projects.claim(state, str(moved)) == folder
    site.mkdir()
    assert projects.find(state, str(site)) is None


def test_a_fresh_clone_at_the_same_path_takes_over(tmp_path, state):
    site = tmp_path / "work/site"
    folder = projects.claim(state, str(site))
    (tmp_path / "work/clone").mkdir()
    shutil.rmtree(site)
    (tmp_path / "work/clone").rename(site)
    assert projects.claim(state, str(site)) == folder
