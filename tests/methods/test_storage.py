"""A write is kept, or it fails: caches, extensions' homes, and folders that are not there yet."""

import json

import pytest

CACHE = '"${XDG_CACHE_HOME:-$HOME/.cache}"'


@pytest.mark.parametrize("has_own", [False, True], ids=["no cache outside", "a cache outside"])
def test_a_cache_lasts_for_its_project_alone(method, has_own):
    box = method.box
    if has_own:
        box.file(box.home / ".cache/tool/own")
    method.must(f"mkdir -p {CACHE}/tool; echo built > {CACHE}/tool/f")
    assert not (box.home / ".cache/tool/f").exists()
    other = box.folder(box.home / "work/other")
    assert method.run(f"cat {CACHE}/tool/f", cwd=other).returncode == 1
    renamed = box.project.rename(box.home / "work/renamed")
    assert method.must(f"cat {CACHE}/tool/f", cwd=renamed) == "built\n"


def test_sources_and_programs_beside_a_cache_are_no_cache(method):
    box = method.box
    names = "go/src/lib/lib.go go/bin/tool .cargo/bin/tool .m2/toolchains.xml .gradle/init.d/a"
    for name in names.split():
        box.file(box.home / name)
    attempts = [*names.split(), "go/bin/new", ".cargo/bin/new", ".cargo/config.toml"]
    script = f"for f in {' '.join(attempts)}; do (echo x >> ~/$f) && echo $f; done; true"
    assert method.must(script) == ""
    assert box.must(script).split() == attempts


def test_an_extensions_dot_folders_last_and_its_other_writes_fail(method):
    box, env = method.box, {"GOOSE_SANDBOX": method.name}
    script = f"""for f in "$STORE" ~/.notes/a ~/memory.jsonl {box.project}/data; do
        echo x >> "$f" && while read -r line; do printf %s "$line"; done < "$f"; printf ,
    done"""
    command = json.dumps(["/bin/sh", "-c", f'echo "saved=$({script})" >&2'])
    manifest = f"command = {command}\nprocess.spawn = true\nvariables.STORE = '~/.config/store'"
    for name in ("notes", "other"):
        box.file(box.home / f".config/goosepen/extensions/{name}.toml", manifest)
    for name, saved in (("notes", "x,x,,,"), ("notes", "xx,xx,,,"), ("other", "x,,,,")):
        assert f"saved={saved}" in box.goosepen("ext", "run", name, env=env).stderr
    assert not (box.home / ".config/store").exists() and not (box.home / ".notes").exists()


def test_a_granted_folder_is_made(method):
    folder = method.box.home / "out/deep"
    method.box.goosepen("explain", "--allow-write", folder)
    assert not folder.parent.exists()
    assert not (method.box.home / ".local/state/goosepen/projects").exists()
    method.must("echo kept > ~/out/deep/f", "--allow-write", folder)
    assert (folder / "f").read_text() == "kept\n"


@pytest.mark.parametrize("name", ["notes.txt", ".toolrc"])
def test_no_folder_takes_the_name_of_a_missing_file(user_box, name):
    done = user_box.pen("true", "--allow-write", f"~/{name}")
    assert done.returncode == 125 and "Make the file first" in done.stderr
    assert user_box.pen("true", "--allow-write", f"~/{name}/").returncode == 0
    assert (user_box.home / name).is_dir()
