"""`uv run`, and a command in Goose's own search paths."""

import shlex

import pytest

from goosepen import Refused
from goosepen.plan.extensions import checkouts, mentions
from goosepen.plan.supply import uv_run

PYPROJECT = """
[project]
name = "My.Server"
version = "2.0"
dependencies = ["helper >=1; python_version >= '3'"]
scripts.serve = "my_server.cli:main"
"""
LOCK = '[[package]]\nname = "helper"\nversion = "{}"\nsource = {{ registry = "x" }}\n'
CLI = """
import importlib.metadata, os, sys
from . import other
def main():
    versions = map(importlib.metadata.version, ("my-server", "helper"))
    print("said", *versions, other.WORD, os.path.exists("notes"), *sys.argv[1:], file=sys.stderr)
"""


def test_uv_run_starts_a_checkout_with_the_versions_of_its_lock(user_ext, registry):
    ext, top = user_ext, user_ext.box.home / "my server"
    for version in ("1.0", "1.1", "1.2"):
        registry.python("helper", version)
    files = {"pyproject.toml": PYPROJECT, "uv.lock": LOCK.format("1.0"), "notes": "mine"}
    files |= {"src/my_server/cli.py": CLI, "src/my_server/other.py": "WORD = 'hello'"}
    for name, text in files.items():
        ext.box.file(top / name, text)
    ext.write(name="mine", command=["uv", "--directory", top, "run", "serve", "-x"])

    assert "said 2.0 1.0 hello False -x" in ext("run", "mine", input="").stderr
    ext.box.file(top / "uv.lock", LOCK.format("1.1"))
    assert ext.box.goosepen("lock").returncode == 0
    assert "said 2.0 1.1 hello" in ext("run", "mine", input="").stderr
    ext.box.file(top / "uv.lock", LOCK.format("1.2"))
    assert "differs from the lock" in ext("run", "mine", input="").stderr


@pytest.fixture
def top(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "a.py").write_text("")
    (tmp_path / "b.py").write_text('# /// script\n# dependencies = [\n#   "inline",\n# ]\n# ///\n')
    return tmp_path


def found(line, top):
    return checkouts.find(uv_run.anchored(shlex.split(line.format(top)), str(top)), None)


@pytest.mark.parametrize(
    ("line", "program", "needs", "script"),
    [
        ("uv run a.py", "python", ["helper"], "a.py"),
        ("uv run --frozen python -u a.py", "python", ["helper"], "a.py"),
        ("uv run {}/b.py", "python", ["inline"], "b.py"),
        ("uv run --no-project a.py", "python", [], "a.py"),
        ("uv run --project={} -m a", "python", ["helper"], "a.py"),
        ("uv run --with mcp[cli] mcp run {}/a.py:app", "mcp", ["helper", "mcp[cli]"], "a.py"),
    ],
)
def test_the_usual_forms_of_uv_run(top, line, program, needs, script):
    checkout = found(line, top)
    wanted = checkouts.wanted_for(checkout)
    listed = [row.split()[1] for row in wanted.wheel[0][1].splitlines() if "-Dist:" in row]
    assert (wanted.program, listed, checkout.files) == (program, needs, (f"{top}/{script}",))
    assert checkouts.own_environment(checkout) is None


@pytest.mark.parametrize(
    "more",
    [
        "dynamic = ['dependencies']",
        "[tool.uv.sources]\nhelper = {path = '../helper'}",
        "[build-system]\nbuild-backend = 'maturin'",
        'optional-dependencies.x = ["a\\nRequires-Dist: b @ file:///"]',
    ],
)
def test_what_only_uv_can_install_runs_from_its_own_environment(top, more):
    (top / "pyproject.toml").write_text(PYPROJECT + more)
    checkout = found("uv run --all-extras a.py", top)
    with pytest.raises(Refused, match="uv sync"):
        checkouts.own_environment(checkout)
    (top / ".venv/bin").mkdir(parents=True)
    (top / ".venv/bin/python").write_text("")
    assert checkouts.own_environment(checkout) == f"{top}/.venv"


def test_files_from_windows_are_read_and_broken_ones_are_named(top):
    plain = [checkouts.wanted_for(found(f"uv run {name}", top)) for name in ("a.py", "b.py")]
    for path in top.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [checkouts.wanted_for(found(f"uv run {n}", top)) for n in ("a.py", "b.py")] == plain
    for content in (b"[project", b"\xff", b"a = " + b"[" * 9999):
        (top / "pyproject.toml").write_bytes(content)
        with pytest.raises(Refused, match=r"pyproject\.toml"):
            found("uv run a.py", top)


def test_its_own_code_is_not_offered_as_a_folder_to_work_in():
    command = shlex.split("uv --directory /a run --with mcp mcp run /a/b.py:app --notes /c")
    assert [each.value for each in mentions.settings(command, {}) if "/" in each.value] == ["/c"]


def test_a_projects_config_cannot_name_another_checkout(user_ext):
    ext, name = user_ext, "a.p0123456789"
    top = ext.box.file(ext.box.home / "other/a.py").parent
    done = ext("run", name, "--", "uv", "--directory", top, "run", "a.py", input="")
    assert "outside that project" in done.stderr


def test_a_projects_config_cannot_name_a_registry(user_ext):
    command = ("uvx", "--index", "http://127.0.0.1:9/simple", "greet")
    done = user_ext("run", "a.p0123456789", "--", *command, input="")
    assert done.returncode == 125 and "names a registry of its own" in done.stderr


def test_a_command_is_found_where_goose_looks(user_ext):
    ext, box = user_ext, user_ext.box
    for folder, name in (("own", "first"), (".local/bin", "first"), (".local/bin", "second")):
        box.file(box.home / folder / name, f"#!/bin/sh\necho from {folder} >&2\n").chmod(0o755)
    ext.goose_has(first={"cmd": "first"}, second={"cmd": "second"})
    box.env["GOOSE_SEARCH_PATHS"] = '["~/own"]'
    assert "from own" in ext("run", "first", input="").stderr
    ext.must("add", "second", "--yes", "--no-audit")
    assert "from .local/bin" in ext("run", "second", input="").stderr
