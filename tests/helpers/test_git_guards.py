"""What the guard makes of git's index and of a change to where branches are pushed."""

import random
import subprocess

import pytest

from goosepen.helpers.guard import git, indexes
from goosepen.policy import folders

LONG = "/".join(["long" * 50] * 25)


@pytest.fixture(scope="module", params=[("sha1", 2), ("sha256", 3), ("sha1", 4)], ids=str)
def index(request, tmp_path_factory):
    """As git writes it, with the tables for reading by threads; and the size of a name."""
    (hashing, version), folder = request.param, tmp_path_factory.mktemp("index")

    def run(*words, text=""):
        command = ["git", "-c", "index.threads=3", "-C", folder, *words]
        options = {"input": text, "text": True, "env": {"PATH": "/usr/bin:/usr/local/bin"}}
        return subprocess.check_output(command, **options).strip()

    run("init", "-q", f"--object-format={hashing}")
    blob = run("hash-object", "-w", "--stdin")
    paths = ["..a", ".gitignore", "AAAA/b", "ZZ/x", LONG, *(f"src/{n}.py" for n in range(9))]
    run("update-index", "--index-info", text="".join(f"100644 {blob}\t{p}\n" for p in paths))
    if version > 2:
        run("update-index", "--skip-worktree", "src/1.py")
    run("update-index", f"--index-version={version}")
    return (folder / ".git/index").read_bytes(), len(blob) // 2


def test_an_index_of_gits_own_stays_inside_even_while_it_is_copied(index):
    data, size = index
    assert b"IEOT" in data and indexes.stays_inside(data, size)
    assert all(indexes.stays_inside(data[:end], size) for end in range(400, len(data), 7))


@pytest.mark.parametrize(("old", "new"), [(b"ZZ/", b"../"), (b"ZZ/", b"/Z/"), (b"AAAA", b".Git")])
def test_a_path_that_git_would_refuse_is_found(index, old, new):
    data, size = index
    assert not indexes.stays_inside(data.replace(old, new), size)


@pytest.mark.parametrize(("table", "place"), [(b"EOIE", 11), (b"IEOT", 15)])
def test_no_table_leads_to_other_entries(index, table, place):
    data, size = bytearray(index[0]), index[1]
    data[data.index(table) + place] ^= 1
    assert not indexes.stays_inside(bytes(data), size)


def test_a_damaged_index_gets_a_verdict(index):
    chance, verdicts = random.Random(1), set()
    for _ in range(300):
        data = bytearray(index[0])
        for _ in range(3):
            data[chance.randrange(400)] = chance.randrange(256)
        verdicts.add(indexes.stays_inside(bytes(data), index[1]))
    assert verdicts == {True, False}


REMOTES = """[remote "origin"]\nurl = https://a.test/mine\n[remote "up"]\nurl = https://a.test/up
[branch "main"]\nremote = origin\nmerge = refs/heads/main\n"""


@pytest.mark.parametrize(
    ("new", "held"),
    [
        (REMOTES.replace("remote = origin", "remote = up"), {"branch.main.remote"}),
        (REMOTES + "pushRemote = up\n", {"branch.main.pushremote"}),
        (REMOTES + "[remote]\npushDefault = up\n", {"remote.pushdefault"}),
        (REMOTES.replace("/mine", "/up"), {"remote.origin.url"}),
        (REMOTES + '[remote "origin"]\npushurl = https://a.test/up\n', {"remote.origin.pushurl"}),
        (REMOTES + '[branch "new"]\nremote = up\n', set()),
        (REMOTES + "pushRemote = origin\n", set()),
        (REMOTES.replace("origin", "mine"), set()),
        (REMOTES.partition("[branch")[0], set()),
    ],
)
def test_a_branch_keeps_the_address_that_it_is_pushed_to(new, held):
    reach = git.Reach({}, folders.find({"HOME": "/home/me"}))
    harmless, rest = git.sort_change("/p/.git/config", REMOTES.encode(), new.encode(), reach)
    assert {each.name for each in (*rest.added, *rest.removed)} == held
    assert not (held and harmless)


@pytest.mark.parametrize(
    ("name", "content", "is_plain"),
    [
        ("strategy", "ort\n", True),
        ("opts", "[options]\nstrategy = resolve\nstrategy-option = ours\n", True),
        ("opts", "[options]\nstrategy = ./program\n", False),
        ("apply-opt", " '--whitespace=fix' '-C1'\n", True),
        ("apply-opt", " '--build-fake=/outside'\n", False),
    ],
)
def test_the_options_of_an_unfinished_command(name, content, is_plain):
    assert git.has_plain_options(name, content.encode()) == is_plain
