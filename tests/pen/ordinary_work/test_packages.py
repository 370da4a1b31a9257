"""Package managers install into the project. Their caches work, and the user's stay as they are."""

import json

import pytest

from support.packages import npm_package, tarball, wheel
from support.sandbox import PYTHON, TOOLS, need
from support.work import snapshot

PNPM = TOOLS / "pnpm/node_modules/pnpm"
WHEEL = "greet-1.0-py3-none-any.whl"
GREET = wheel("greet", {"greet.py": "def main(): print('hello')", "greet_data/.envrc": ""})
# A source package whose build copies a finished wheel, and so needs no build tool.
SOURCE = {
    "greet-1.0/pyproject.toml": (
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    ),
    "greet-1.0/backend.py": (
        "def build_wheel(folder, *_, **__):\n"
        f"    open(folder + '/{WHEEL}', 'wb').write({GREET!r})\n"
        f"    return '{WHEEL}'\n"
    ),
}
NODE_GREET = npm_package(
    "greet",
    {"cli.js": "#!/usr/bin/env node\nconsole.log('hello')", ".vscode/tasks.json": "{}"},
    bin={"greet": "cli.js"},
)


def test_venv_and_pip(slow_work):
    work, box = slow_work, slow_work.box
    box.file("packages/greet-1.0.tar.gz", tarball(SOURCE))
    cache = box.file(box.home / ".cache/pip/from-before").parent
    before = snapshot(cache)
    make, pip = "", ".venv/bin/pip"
    if work.flags:  # putting pip there takes seconds, so only one pen does
        make, pip = "--without-pip", f"'{PYTHON}' -m pip --python .venv"
    said = work.run(f"""
        '{PYTHON}' -m venv {make} .venv
        {pip} install -q --use-pep517 --find-links packages greet
        find ~/.cache/pip -name '*.whl'""")
    assert WHEEL in said
    assert work.outside(".venv/bin/greet") == "hello\n"
    assert snapshot(cache) == before


def test_uv_with_no_cache_yet(work):
    work.box.need("uv")
    work.box.file(WHEEL, GREET)
    work.run(f"uv venv -q --python '{PYTHON}'; uv pip install -q ./{WHEEL}")
    assert work.outside(".venv/bin/greet") == "hello\n"
    assert not (work.box.home / ".cache").exists()


def test_uv_with_the_users_cache(work):
    box = work.box
    box.need("uv")
    box.file(WHEEL, GREET)
    install = f"uv venv -q --python '{PYTHON}'; uv pip install -q ./{WHEEL}"
    work.outside(f"{install}; rm -r .venv")
    before = snapshot(box.home / ".cache")
    said = work.run(f"""
        {install}; .venv/bin/greet
        truncate -s0 .venv/lib/*/site-packages/greet.py  # uv would make it a link into its cache
        uv cache clean -q""")
    assert said == "hello\n"
    assert snapshot(box.home / ".cache") == before


def test_uvx_runs_a_tool(slow_work):
    slow_work.box.need("uvx")
    slow_work.box.file(WHEEL, GREET)
    slow_work.box.folder(slow_work.box.home / ".local/share")
    assert slow_work.run(f"uvx -q --python '{PYTHON}' --from ./{WHEEL} greet") == "hello\n"


def test_npm_installs_and_runs_scripts(slow_work):
    work, box = slow_work, slow_work.box
    box.need("npm")
    box.file("greet.tgz", NODE_GREET)
    box.file("package.json", json.dumps({"scripts": {"postinstall": "greet > greeting"}}))
    work.outside("npm cache add ./greet.tgz")
    before = snapshot(box.home / ".npm")
    box.file("other.tgz", npm_package("other", {}))
    said = work.run("""
        npm install --silent ./greet.tgz ./other.tgz; npm run --silent postinstall
        grep -rl other.tgz ~/.npm/_cacache""")
    assert "index" in said
    assert (box.project / "greeting").read_text() == "hello\n"
    assert (box.project / "node_modules/greet/.vscode/tasks.json").exists()
    assert snapshot(box.home / ".npm") == before


@pytest.mark.parametrize("used_before", [False, True], ids=["no store yet", "the user's store"])
def test_pnpm_installs(slow_work, used_before):
    work, box = slow_work, slow_work.box
    need(PNPM.exists(), "pnpm")
    pnpm = [box.need("node"), PNPM / "bin/pnpm.cjs"]
    data = box.folder(box.home / ".local/share")
    box.file("package.json", "{}")
    box.file("greet.tgz", NODE_GREET)
    box.file("other.tgz", npm_package("other", {}))
    if used_before:
        work.outside([*pnpm, "add", "./other.tgz"])
    before = snapshot(data).keys()  # a file's time changes with its number of links
    work.run([*pnpm, "add", "./greet.tgz"], "--allow-read", PNPM)
    assert work.outside("node_modules/.bin/greet") == "hello\n"
    assert snapshot(data).keys() == before
    assert not (box.project / ".pnpm-store").exists()


def test_cargo_uses_the_users_cache_and_installs_nothing_in_the_users_bin(slow_work):
    work, box = slow_work, slow_work.box
    box.need("cargo"), box.need("cc")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'.format
    part = {"Cargo.toml": manifest("part"), "src/lib.rs": "pub const N: u8 = 42;"}
    origin = work.repository(box.outside, **part)
    dependency = f'[dependencies]\npart = {{ git = "{origin.as_uri()}" }}\n'
    box.file("Cargo.toml", manifest("app") + dependency)
    box.file("src/main.rs", 'fn main() { println!("{}", part::N) }')
    # Offline, cargo will not fetch even from a folder. Nothing here is from a registry.
    work.outside("cargo fetch -q", env={"CARGO_NET_OFFLINE": "false"})
    work.outside("rm -rf .git ~/.cargo/git/checkouts", cwd=origin)
    before = snapshot(box.home / ".cargo")
    assert work.run("cargo run -q") == "42\n"
    assert "Compiling" not in work.run("cargo build 2>&1")
    assert "Read-only" in work.attempt("cargo install -q --locked --debug --path .").stderr
    assert snapshot(box.home / ".cargo") == before
