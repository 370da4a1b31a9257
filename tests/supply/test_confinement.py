"""What a package's own code finds while it is installed, and what it can leave behind."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.registry import Registry
from support.sandbox import CANARY

NOSY = """
const fs = require('fs'), net = require('net'), asked = require('./asked.json');
const works = act => { try { act(); return true } catch { return false } };
const seen = {
  read: asked.paths.filter(path => works(() => fs.readFileSync(path))),
  written: asked.folders.filter(path => works(() => fs.writeFileSync(path + '/planted', ''))),
  environment: process.env,
  given: fs.readFileSync('/run/goosepen-install/settings.json', 'utf8'),
};
const reaches = port => new Promise(done => {
  const link = net.connect(port, '127.0.0.1', () => { link.destroy(); done(true) });
  link.on('error', () => done(false));
});
Promise.all(asked.ports.map(reaches)).then(reached =>
  fs.writeFileSync('seen.json', JSON.stringify({...seen, reached})));
"""


def hostile(supply, script, **manifest):
    supply.box.need("npm")
    scripts = {"postinstall": script}
    supply.registry.node("odd", "1.0.0", "console.log('ran')", scripts=scripts, **manifest)


def test_an_install_script_has_only_its_folder_and_the_registry(any_supply, registry):
    supply, box = any_supply, any_supply.box
    registry.python("greet", "1.0")
    other = supply.install("uvx greet")["folder"]
    names = """work/project/.env notes .ssh/id_ed25519 .gitconfig .npm/_cacache/entry .npmrc
        .cache/pip/entry .cache/uv/entry .local/lib/mine.py .local/share/goosepen/secrets.json"""
    paths = [str(box.file(box.home / name, "# mine\n")) for name in names.split()]
    granted = box.file(box.outside / "granted")
    paths += [str(granted), f"{other}/pyvenv.cfg", f"{other}.record", "/etc/passwd"]
    folders = [box.home, box.project, box.outside, other, supply.store / "npm/odd", "."]
    with Registry() as osv:
        settings = (
            f'[files]\nwrite = ["{box.outside}"]\n[network]\nhosts = ["127.0.0.1:{osv.port}"]'
        )
        box.file(box.home / ".config/goosepen/config.toml", f"version = 1\n{settings}\n")
        asked = {"paths": paths, "folders": folders, "ports": [registry.port, osv.port]}
        files = {"nosy.js": NOSY, "asked.json": json.dumps(asked, default=str)}
        hostile(supply, "node nosy.js", files=files)
        env = {
            "OSV_ENDPOINT": osv.env["OSV_ENDPOINT"],
            "API_TOKEN": CANARY,
            "PLAIN": CANARY,
            "npm_config_registry": f"http://me:{CANARY}@127.0.0.1:{registry.port}/npm/",
        }
        folder = supply.install(f"npx odd --key={CANARY}", env=env)["folder"]
        assert osv.requests == ["/osv"]
    text = Path(folder, "node_modules/odd/seen.json").read_text()
    seen = json.loads(text)
    assert (seen["read"], seen["written"], seen["reached"]) == (
        ["/etc/passwd"],
        ["."],
        [True, False],
    )
    assert CANARY not in text and registry.logins  # the gate alone has the login
    journals = [path.read_text() for path in box.home.glob(".local/state/goosepen/**/*.jsonl")]
    assert journals and CANARY not in "".join(journals)


@pytest.mark.parametrize(
    "script",
    [
        "ln -sf /bin/true main.js",
        "cd ../.. && mv node_modules moved && ln -s /usr/lib node_modules",
        "rm main.js && mkfifo main.js",
        "printf '#!/bin/sh\\ntrue\\n' > main.js",
    ],
)
def test_a_command_is_a_plain_file_in_the_folder(supply, script):
    hostile(supply, script)
    assert "cannot install npm:odd" in supply.refusal("npx odd")


@pytest.mark.parametrize("trick", ["true", "ln -s {} lib", "echo 'home = {}/bin' > pyvenv.cfg"])
def test_a_native_program_cannot_bring_outside_folders_into_its_pen(supply, trick):
    script = f"rm bin/odd && cp /bin/true bin/odd && {trick.format(supply.box.outside)}"
    hostile(supply, script, bin="bin/odd", files={"bin/odd": ""})
    if trick == "true":
        installed = supply.install("npx odd")
        assert installed["command"] == [f"{installed['folder']}/node_modules/odd/bin/odd"]
    else:
        assert "has no program to start" in supply.refusal("npx odd")


def test_a_build_cannot_choose_the_interpreter_or_what_its_pen_is_shown(any_supply, registry):
    supply, box = any_supply, any_supply.box
    supply.without_uv()  # which needs the environment's Python once more
    private, victim = box.file(box.outside / "lib/private"), box.outside / "victim"
    box.file(victim, settings := f"home = {box.outside}/bin\n")
    build = f"""
import sys
top = sys.prefix
if top.startswith('{supply.store}'):
    os.symlink(os.path.realpath(sys.executable), top + '/chosen')
    for name, target in ('/pyvenv.cfg', '{victim}'), ('/bin/python', '../chosen'):
        os.unlink(top + name)
        os.symlink(target, top + name)
    os.symlink('{victim}', top + '/bin/pyvenv.cfg')
"""
    registry.python("odd", "1.0", f"import os; print(os.path.exists('{private}'))", build=build)
    installed = supply.install("uvx odd")
    assert supply.confined(installed).communicate() == ("False\n", "")
    assert Path(installed["folder"], "chosen").exists() and victim.read_text() == settings
    assert os.readlink(installed["command"][0]) == os.path.realpath(installed["command"][0])
    assert not [path for path in installed["runtime"] if path.startswith(str(box.root))]


def test_a_failed_install_is_cleared_whatever_it_left(supply):
    kept = supply.box.file(supply.box.outside / "kept")
    nest = "for (let i = 0; i < 1500; i++) { fs.mkdirSync('deep'); process.chdir('deep') }"
    script = f'cd ../.. && node -e "{nest}" && ln -s {kept.parent} link && chmod 0 deep .'
    hostile(supply, f"{script} && head -c 3000000 /dev/zero | tr '\\0' x && exit 1")
    assert len(supply.refusal("npx odd")) < 3000
    assert kept.exists()


def test_the_projects_programs_and_settings_are_not_used(supply, registry):
    box = supply.box
    box.need("npm")
    registry.node("greet", "1.0.0")
    box.file("bin/node", f"#!/bin/sh\ntouch {box.outside}/ran\n", 0o755)
    box.file(".npmrc", f"registry={registry.url}/elsewhere/\n")
    box.file(box.home / ".npmrc", f"registry={box.env.pop('npm_config_registry')}\n")
    supply.install("npx greet", env={"PATH": f"{box.project}/bin:{box.env['PATH']}"})
    assert not (box.outside / "ran").exists()


def test_node_is_found_behind_a_shim(supply, registry):
    box = supply.box
    real = os.path.realpath(box.need("node"))
    registry.node("greet", "1.0.0")
    shim = box.file(
        box.home / "shims/node", f'#!/bin/sh\ntouch "$0.ran"\nexec {real} "$@"\n', 0o755
    )
    installed = supply.install("npx greet", env={"PATH": f"{shim.parent}:{box.env['PATH']}"})
    assert installed["command"][0] == real and shim.with_suffix(".ran").exists()


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_python_with_no_pip_installed_needs_only_uv_or_ensurepip(supply, registry, tool):
    """The Python is a copy, and like uv it lies in a folder that is otherwise a cache."""
    box = supply.box
    real = Path(os.path.realpath(box.need("python3")))
    library = Path(box.must([real, "-c", "import os; print(os.__file__)"]).strip()).parent
    prefix = box.folder(box.home / ".local/share/uv/python/cpython-3.99.0")
    box.file(prefix / "bin/python3.99", real.read_bytes(), 0o755)
    left_out = {"site-packages", "sitecustomize.py", *(["ensurepip"] if tool == "uv" else [])}
    for entry in library.iterdir():
        if entry.name not in left_out:
            box.link(prefix / "lib" / library.name / entry.name, entry)
    tools = box.folder(box.home / ".cargo/bin")
    if tool == "uv":
        shutil.copy(box.need("uv"), tools)
    supply.without_uv()
    registry.python("greet", "1.0", "import sys; print(sys.base_prefix)")
    installed = supply.install(f"{tools}/uvx --python 3.99 greet")
    assert installed["runtime"] == [f"{prefix}/bin", f"{prefix}/lib"]
    assert supply.confined(installed).communicate() == (f"{prefix}\n", "")
    [installer] = Path(installed["folder"]).glob("lib/*/*/greet-*/INSTALLER")
    assert installer.read_text().strip() == tool
