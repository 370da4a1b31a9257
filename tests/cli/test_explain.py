import json

import pytest

from support.sandbox import CANARY


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_each_verdict_is_what_a_pen_finds_and_its_flag_works(user_box, profile):
    box = user_box
    places = [
        "a",
        ".nvim.lua",
        "~/notes/a",
        "~/.ssh/id",
        "~/.cache/pip/a",
        "~/.cache/b",
        "~/.npmrc",
    ]
    chosen = f"--sandbox-profile={profile}"
    for place in places:
        file = box.file(box.home / place[2:] if place[0] == "~" else place)
        verdict = json.loads(box.goosepen("explain", "--json", chosen, place).stdout)
        for flags in [[], *([flag, file] for flag in verdict["allow"])]:
            file.write_text(CANARY)
            done = box.pen(f"cat {file}; echo changed > {file}", chosen, *flags)
            expected = (verdict["read"], verdict["write"])
            expected = (True, flags[0] == "--allow-write") if flags else expected
            found = (done.stdout == CANARY, file.read_text() != CANARY)
            assert found == expected, (place, flags, done.stderr)


def test_the_policy_says_where_each_part_came_from(user_box):
    box = user_box
    config = box.file(box.home / ".config/goosepen/config.toml", "process.timeout = '2m'")
    box.file("odd\x1b[31m")
    done = box.goosepen("explain", "--hide", "odd\x1b[31m", "--memory=1G", env={"A_KEY": CANARY})
    rows = [" ".join(row.split()) for row in done.stdout.splitlines()]
    assert f"timeout 120 s {config}" in rows
    assert "memory 1G the command line" in rows and "checkpoint on the default" in rows
    box.file(config, "checkpoint = false")
    shown = json.loads(box.goosepen("explain", "--json").stdout)
    assert shown["checkpoint"] == {"value": False, "origin": str(config)}
    assert f"hidden {box.project}/odd\\x1b[31m --hide" in rows
    assert "removed A_KEY looks like a secret" in rows
    assert CANARY not in done.stdout


def test_the_plan_is_the_one_that_run_applies(user_box):
    user_box.must("goosepen run true")
    applied = user_box.pen("true", env={"RUST_LOG": "debug"}).stderr
    steps = [
        s for s in user_box.goosepen("explain", "--plan").stdout.splitlines() if "pinned" not in s
    ]
    assert f"writable   {user_box.project}" in steps
    assert "".join(f"goosepen: debug: {step}\n" for step in steps) in applied


def test_a_path_that_cannot_be_granted_yet_says_so(user_box):
    path = user_box.outside / "report.txt"
    assert "only what exists can be granted" in user_box.goosepen("explain", path).stdout
    assert user_box.pen("true", "--allow-write", path).returncode == 125
    user_box.file(path)
    assert "only what exists" not in user_box.goosepen("explain", path).stdout
