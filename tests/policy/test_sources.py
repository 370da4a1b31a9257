"""Precedence, and what a project's own settings may do."""

import json

import pytest

from goosepen.cli.flags import parse_policy
from goosepen.policy.sources import gather, method_of
from support.sandbox import CANARY, GOOSEPEN
from support.terminal import Terminal

CONFIG = ".config/goosepen/config.toml"


def explained(box, *flags, **more):
    done = box.goosepen("explain", "--json", *flags, **more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_flags_then_environment_then_project_then_user(user_box):
    box = user_box

    def profile(*flags, **env):
        return tuple(explained(box, *flags, env=env)["profile"].values())

    assert profile() == ("permissive-open", "the default")
    user = box.file(box.home / CONFIG, "profile = 'restrictive-open'")
    assert profile() == ("restrictive-open", str(user))
    own = box.file(".goosepen.toml", "profile = 'restrictive-closed'")
    assert profile() == ("restrictive-closed", str(own))
    env = {"SEATBELT_PROFILE": "Permissive-Closed"}
    assert profile(**env) == ("permissive-closed", "SEATBELT_PROFILE")
    flag = "--sandbox-profile=permissive-open"
    assert profile(flag, **env) == ("permissive-open", "the command line")


@pytest.mark.parametrize(
    ("flags", "variable", "method"),
    [
        ("--sandbox", "0", "podman"),
        ("--sandbox=true", "landlock", "landlock"),
        ("", "1", "podman"),
        ("--sandbox=docker --sandbox", "1", "docker"),
        ("--sandbox=auto", "1", "auto"),
    ],
)
def test_turning_the_sandbox_on_keeps_the_method(user_box, flags, variable, method):
    box = user_box
    box.file(box.home / CONFIG, "sandbox = 'podman'")
    box.file(".goosepen.toml", "sandbox = 'auto'")
    env = box.env | {"GOOSE_SANDBOX": variable}
    sources = gather(parse_policy(flags.split()), env, str(box.project))
    assert sources.method != "off" and method_of(sources.options)[0] == method


def test_run_is_sandboxed_whatever_the_environment_says(user_box):
    assert user_box.pen("touch ~/a", env={"GOOSE_SANDBOX": "0"}).returncode == 1


def test_a_project_narrows_by_itself_and_widens_nothing(user_box):
    box = user_box
    box.file(box.home / CONFIG, "profile = 'permissive-closed'\nprocess = {pids = 50, cpus = 2}")
    box.file(
        ".goosepen.toml",
        "profile = 'restrictive-open'\nfiles = {write = ['~'], hide = ['.env']}\n"
        "process = {pids = 500, cpus = 1, env = ['A_TOKEN']}\nnetwork.hosts = ['example.com']\n"
        "secrets.A_TOKEN.hosts = ['example.com']",
    )
    policy = explained(box, env={"A_TOKEN": CANARY})
    names = ("profile", "pids", "cpus", "network")
    assert [policy[name]["value"] for name in names] == ["restrictive-closed", 50, 1, "closed"]
    assert policy["variables"]["removed"] == ["A_TOKEN"]
    verdicts = {row["path"]: row["verdict"] for row in policy["paths"]}
    assert (verdicts[f"{box.project}/.env"], verdicts.get(str(box.home))) == ("hidden", None)


@pytest.mark.parametrize(
    ("user", "own", "flags", "hosts", "asks"),
    [
        ("", "['a.test']", [], ["a.test"], False),
        ("", "['a.test']", ["--sandbox-profile=permissive-closed"], [], True),
        ("", "['a.test']", ["--allow-host=b.test"], ["b.test"], True),
        ("network.hosts = ['u.test']", "['a.test']", [], ["u.test"], True),
        ("network.hosts = ['u.test']", "[]", [], [], False),
        ("network.hosts = []", "['a.test']", ["--allow-host=b.test"], ["b.test"], True),
        ("network.hosts = ['u.test']", None, ["--allow-host=b.test"], ["b.test", "u.test"], False),
    ],
)
def test_a_projects_hosts_count_only_where_they_narrow(user_box, user, own, flags, hosts, asks):
    user_box.file(user_box.home / CONFIG, user)
    user_box.file(".goosepen.toml", f"network.hosts = {own}" if own else "")
    done = user_box.goosepen("explain", "--json", *flags)
    policy = json.loads(done.stdout)
    assert policy["network"]["value"] != "open"
    assert [row["host"] for row in policy["hosts"]] == hosts
    assert ("goosepen approve" in done.stderr) == asks


def test_approval_is_of_the_exact_content_in_that_place(box):
    text, script = f"files.write = ['{box.outside}']\n", f"touch {box.outside}/a"
    file = box.file(".goosepen.toml", text)
    refused = box.pen(script)
    assert (refused.returncode, "goosepen approve" in refused.stderr) == (1, True)
    assert box.goosepen("approve").returncode == 125
    assert box.pen([GOOSEPEN, "approve", "--yes"]).returncode == 125
    assert f"write {box.outside}" in box.goosepen("approve", "--yes").stdout
    assert box.pen(script).returncode == 0
    assert box.pen(script, cwd=box.file("../copy/.goosepen.toml", text).parent).returncode == 1
    file.write_text(text + "#")
    assert box.pen(script).returncode == 1
    file.write_text(text)
    box.goosepen("approve", "--revoke")
    assert box.pen(script).returncode == 1


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_approve_asks_on_a_terminal(user_box, answer, status):
    user_box.file(".goosepen.toml", 'process.env = ["\\u001b[2J"]')
    with Terminal(user_box, [GOOSEPEN, "approve"]) as terminal:
        assert "\x1b" not in terminal.expect(r"\[y/N\]")
        terminal.type(f"{answer}\n")
        assert terminal.process.wait(20) == status


def test_a_repository_made_below_does_not_shed_the_projects_narrowing(user_box):
    user_box.file(".env")
    user_box.file(".goosepen.toml", "files.hide = ['.env']")
    user_box.pen("git init -q sub")
    assert user_box.pen("cat ../.env", cwd=user_box.project / "sub").stdout == ""
