"""Reading npx and uvx command lines."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.plan.supply import parse, recognise
from goosepen.plan.supply.launchers import command_line
from support.sandbox import CANARY

COMMIT = "abcde01234" * 4


@pytest.mark.parametrize(
    ("line", "name", "version", "arguments", "plain"),
    [
        ("npx -y @a/b@1.2.3 -y x", "@a/b", "1.2.3", "-y x", "npx -y @a/b@1.2.3"),
        ("/usr/bin/npx --yes --quiet b@latest", "b", None, "", "npx -y b"),
        ("npx --loglevel error -- b@v1.0.0-rc --", "b", "1.0.0-rc", "--", "npx -y b@1.0.0-rc"),
        ("npx b@1.2", "b", None, "", "npx -y b@1.2"),
        ("npx -p a --package=b c d", "a", None, "d", "npx -y --package a --package b c"),
        ("uvx Some_Server@latest --from x", "some-server", None, "--from x", "uvx some-server"),
        ("uvx -q a@1.0", "a", "1.0", "", "uvx a==1.0"),
        ("uvx 'a[Y, x] == 1!2.post1'", "a", "1!2.post1", "", "uvx a[x,y]==1!2.post1"),
        ("uvx a==1.*", "a", None, "", "uvx a==1.*"),
        ("uvx --from a==1 a", "a", "1", "", "uvx a==1"),
        ("uvx --from=a python -m a", "a", None, "-m a", "uvx --from a python"),
        ("uvx --with 'b>1,<3,c[x,y]' a", "a", None, "", "uvx --with b>1,<3 --with c[x,y] a"),
        ("uv tool run -p python3.12.1 a", "a", None, "", "uvx --python 3.12 a"),
        ("uv run --with b --with a -p 3.10 a c", "a", None, "c", "uvx --python 3.10 --with b a"),
        (
            "uvx --from git+https://h/a.git@v1 b",
            "git+https://h/a.git",
            None,
            "",
            "uvx --from git+https://h/a.git@v1 b",
        ),
        (
            f"uvx 'a @ git+https://h/a/@{COMMIT}'",
            "git+https://h/a",
            COMMIT,
            "",
            f"uvx git+https://h/a@{COMMIT}",
        ),
        (
            "npx github:a/b#c/d e",
            "git+https://github.com/a/b",
            None,
            "e",
            "npx -y git+https://github.com/a/b#c/d",
        ),
        ("uvx -i https://h/s a", "a", None, "", "uvx --index-url=https://h/s a"),
        (
            "npx --@a:registry https://h @a/b",
            "@a/b",
            None,
            "",
            "npx -y --@a:registry=https://h @a/b",
        ),
        ("pipx run --spec a==2 b c", "a", "2", "c", "uvx --from a==2 b"),
    ],
)
def test_usual_forms(line, name, version, arguments, plain):
    wanted = recognise(shlex.split(line))
    assert (wanted.name, wanted.version) == (name, version)
    assert wanted.ecosystem == ("npm" if "npx" in line else "pypi")
    assert list(wanted.arguments) == arguments.split()
    assert list(command_line(wanted)) == plain.split() + arguments.split()


@pytest.mark.parametrize("line", ["", "node a.js", "uv run a", "uv tool", "pipx list", "my-npx a"])
def test_other_commands_are_left_alone(line):
    assert recognise(line.split()) is None


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"uvx --from git+https://{CANARY}@host.invalid/a a", "move the login"),
        ("uvx --from git+ssh://git@host.invalid/a a", "SSH keys"),
        ("uvx --from git+file:///a a", "write git\\+https"),
        ("uvx git+https://host.invalid/a#subdirectory=../b", "write git\\+https"),
        ("uvx git+https://host.invalid/a@--upload-pack=b", "write git\\+https"),
        (f"uv run --env-file={CANARY} a", "Leave that option out"),
        (f"uvx 'a @ https://{CANARY}@host.invalid/a.whl'", "install it yourself"),
        (f"uvx --index-url=https://{CANARY}@host.invalid a", "your own settings"),
        (f"uvx -ihttps://{CANARY}@host.invalid a", "Leave that option out"),
        (f"npx --@a:registry=https://{CANARY}@host.invalid @a/b", "your own settings"),
        ("uvx --with-requirements r.txt a", "Leave that option out"),
        ("uvx --python /bin/python a", "such as 3.12"),
        ("uvx python a.py", "--from"),
        ("uvx --with a==2 a==1", "name it once"),
        ("uvx --from a ../b", "name of a program"),
        ("uvx --from", "needs the name"),
        ("npx -c 'a b'", "Leave that option out"),
        *(
            (f"npx {a}", "cannot pin")
            for a in ["./a", "/a", "a/b", "a.tgz", "a@npm:b", "a@..", "@a"]
        ),
        *((f"uvx {a}", "cannot pin") for a in [".", "a.whl", "a[x", "a;b", "a@main", "a==1;x"]),
    ],
)
def test_what_cannot_be_pinned_says_what_to_do(line, advice):
    with pytest.raises(Refused, match=advice) as refusal:
        recognise(shlex.split(line))
    assert CANARY not in str(refusal.value)


def test_a_repository_keeps_its_subdirectory_and_extras():
    wanted = recognise(["uvx", "--from", "A_b[y,x] @ git+https://h/r@v1#subdirectory=src/c", "d"])
    assert command_line(wanted)[2] == "a-b[x,y] @ git+https://h/r@v1#subdirectory=src/c&egg=a-b"
    assert recognise(command_line(wanted)) == wanted
    assert wanted.packages[0].short_name == "c"
    assert parse(f"pypi:{wanted.name.partition('&')[0]}@{COMMIT}").version == COMMIT  # a lock's


def test_parse():
    assert parse("pypi:A.b==1.0") == recognise(["uvx", "a-b@1.0"])
    assert parse("npm:@a/b@1.0.0") == recognise(["npx", "@a/b@1.0.0"])
    for text in ("a", "cargo:a", "pypi:", "npm:-a", "npm:@../a"):
        with pytest.raises(Refused):
            parse(text)


PIECES = [
    "a",
    "B",
    "1",
    "1.2.3",
    "@",
    "/",
    "..",
    "-",
    "=",
    "==",
    ">",
    ",",
    "[",
    "]",
    "latest",
    "-p",
    "--from",
    "--with",
    "--",
    ":",
    "\t",
    "é",
]
WORD = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)


@given(st.sampled_from(["npx", "uvx"]), st.lists(WORD, min_size=1, max_size=4))
def test_whatever_is_accepted_is_written_back_and_names_no_path(launcher, words):
    try:
        wanted = recognise([launcher, *words])
    except Refused:
        return
    assert recognise(command_line(wanted)) == wanted
    assert all(part.removeprefix("@")[0].isalnum() for part in wanted.name.split("/"))
