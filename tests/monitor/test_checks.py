"""Each invariant refuses, beside a plan or a change that differs only in the point at issue."""

import os
from types import SimpleNamespace

import pytest

from goosepen.base.errors import Refused
from goosepen.monitor.checks import Checks
from goosepen.policy.model import CACHE, HIDE, PROTECT, READ, SOCKET, TEMP, WRITE, Layer, Rule
from goosepen.policy.plans import Changes, Cover, Entry, PenPlan
from support.patched import patched

OWN = (".config/goosepen", ".local/share/goosepen", ".local/state/goosepen")


def rule(kind, path, **more):
    return Rule(kind, str(path), "a test", **more)


@pytest.fixture
def at(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", home := str(tmp_path.resolve()))
    os.mkdir(project := f"{home}/project")
    state, keys = f"{home}/{OWN[2]}", f"{home}/.ssh"
    rules = [rule(READ, "/"), rule(WRITE, project), rule(HIDE, keys)]
    rules += [rule(PROTECT, f"{project}/.git/config"), rule(SOCKET, f"{home}/granted.sock")]
    rules += [rule(PROTECT, f"{project}/.envrc")]
    rules += [rule(HIDE, f"{home}/{name}") for name in OWN]
    rules = {each.path: each for each in rules}
    lent = f"{state}/projects/a/caches"
    return SimpleNamespace(
        home=home, project=project, state=state, keys=keys, lent=lent, rules=rules
    )


def check_plan(rules, *more, **fields):
    Checks(rules | {each.path: each for each in more}).plan(PenPlan("", "", **fields))


@pytest.mark.parametrize("name", OWN)
def test_each_own_folder_must_be_hidden(at, name):
    check_plan(at.rules)
    del at.rules[f"{at.home}/{name}"]
    with pytest.raises(Refused, match=f"no pen may have .*{name}"):
        check_plan(at.rules)


@pytest.mark.parametrize("kind", [READ, WRITE, PROTECT, CACHE])
def test_only_the_lent_parts_of_an_own_folder_may_be_shown(at, kind):
    check_plan(at.rules, rule(kind, at.lent))
    for path in (f"{at.state}/journal", f"{at.state}/projects", at.state):
        with pytest.raises(Refused, match="no pen may have"):
            check_plan(at.rules, rule(kind, path))


@pytest.mark.parametrize("kind", [READ, WRITE, TEMP])
def test_nor_may_one_be_shown_at_another_path(at, kind):
    check_plan(at.rules, rule(kind, "/elsewhere", source=at.project))
    for source in (at.home, f"{at.state}/journal"):
        with pytest.raises(Refused, match="no pen may have"):
            check_plan(at.rules, rule(kind, "/elsewhere", source=source))


def test_a_granted_folder_must_be_the_one_that_was_planned(at):
    info = os.stat(at.project)
    identities = {at.project: (info.st_dev, info.st_ino)}
    check_plan(at.rules, identities=identities)
    os.rename(at.project, moved := f"{at.home}/moved")
    with pytest.raises(Refused, match="No such file"):
        check_plan(at.rules, identities=identities)
    os.symlink(moved, at.project)
    with pytest.raises(Refused, match="was replaced"):
        check_plan(at.rules, identities=identities)


def adding(*arguments, **more):
    return {"rules": (rule(*arguments, **more),)}


# What the guard may ask for, and what it may not.
CHANGES = {
    "a hidden path stays": lambda at: (
        {"removed": (f"{at.project}/.git/config",)},
        {"removed": (at.keys,)},
    ),
    "git's copy is lent": lambda at: ({"sources": {"/a": at.lent}}, {"sources": {"/a": at.keys}}),
    "scratch is lent": lambda at: ({"scratch": f"{at.state}/pens/1"}, {"scratch": at.home}),
    "no way up": lambda at: ({"scratch": at.lent}, {"scratch": f"{at.lent}/../../../journal"}),
    "a layer is lent": lambda at: (
        adding(CACHE, f"{at.home}/.npm", layer=Layer(at.lent, at.lent, at.lent)),
        adding(CACHE, f"{at.home}/.npm", layer=Layer(at.lent, at.lent, at.keys)),
    ),
    "a cache shows nothing hidden": lambda at: (
        adding(CACHE, f"{at.home}/.npm", source=at.lent),
        adding(CACHE, at.keys, source=at.lent),
    ),
    "a protected path stays": lambda at: ({}, {"removed": (f"{at.project}/.envrc",)}),
    "and stays protected": lambda at: (
        adding(READ, f"{at.project}/.envrc"),
        adding(WRITE, f"{at.project}/.envrc"),
    ),
    "only a rule can go": lambda at: ({}, {"removed": ("/none",)}),
    "no second way to a hidden path": lambda at: (
        adding(READ, "/a", source=at.lent),
        adding(READ, "/a", source=at.home),
    ),
    "a source is no excuse": lambda at: (
        adding(PROTECT, f"{at.project}/a", source=at.lent),
        adding(PROTECT, at.keys, source=at.lent),
    ),
    "no unknown kind": lambda at: (adding(HIDE, at.keys), adding("other", at.keys)),
    "a private folder is lent": lambda at: (
        adding(TEMP, "/tmp", source=at.lent),
        adding(TEMP, "/tmp", source=at.home),
    ),
    "no more is read": lambda at: (adding(READ, f"{at.home}/a"), adding(READ, f"{at.keys}/a")),
    "no more is written": lambda at: (adding(WRITE, f"{at.project}/a"), adding(WRITE, at.home)),
    "nor by a detour": lambda at: (
        adding(WRITE, f"{at.project}/a"),
        adding(WRITE, f"{at.project}/../.ssh"),
    ),
    "no other socket": lambda at: (
        adding(SOCKET, f"{at.home}/granted.sock"),
        adding(SOCKET, f"{at.home}/other.sock"),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_guard_cannot_widen_a_pen(at, name):
    nothing = Changes((), (), {}, at.project, "")
    allowed, refused = (nothing.replace(**fields) for fields in CHANGES[name](at))
    Checks(at.rules).changes(allowed)
    with pytest.raises(Refused, match="the pen's plan does not have"):
        Checks(at.rules).changes(refused)


def test_only_what_is_lent_is_mounted_in_a_running_pen(at):
    checks, path = Checks(at.rules), f"{at.project}/.git/config"
    checks.cover(Cover(path, 1))
    checks.cover(Cover(path, 1, source=at.lent))
    with pytest.raises(Refused):
        checks.cover(Cover(path, 1, source=at.keys))


def test_a_running_pen_is_shown_no_more_than_its_plan_has(at):
    checks, notes = Checks(at.rules), f"{at.home}/notes"
    checks.entries([Entry(at.keys), Entry(notes, shown=True)])
    granted = Checks(at.rules | {notes: rule(WRITE, notes)})
    granted.entries([Entry(notes, shown=True, writable=True)])
    for entry in (
        Entry(at.keys, shown=True),
        Entry(at.home, shown=True),
        Entry(notes, shown=True, writable=True),
        Entry(f"{at.project}/.envrc"),
    ):
        with pytest.raises(Refused):
            checks.entries([entry])


def test_a_session_applies_them_and_runs_nothing(user_box):
    wider = "changed += (next(iter(policy.of_kind('write'))).replace(path=policy.folders.home),)"
    line = "        removed = tuple("
    misled = patched({"helpers.guard.entry": (line, f"        {wider}\n{line}")})
    done = user_box.bare([misled.goosepen, "run", "touch", "ran"])
    assert done.returncode == 125 and f"a helper asked for {user_box.home}," in done.stderr
    assert not (user_box.project / "ran").exists()
