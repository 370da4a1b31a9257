"""A running pen sees what the user changes, and nothing that was hidden comes to show."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from goosepen.backends.linux import plan
from goosepen.backends.linux.refresh import Refresher
from goosepen.plan.supply import reading
from goosepen.policy.model import READ, Options, Rule
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import gather
from support.patched import patched
from support.sandbox import CANARY, GOOSEPEN, python, wait_for

KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{CANARY}\n-----END OPENSSH PRIVATE KEY-----\n"
METHODS = ["linux", "landlock"]
SERVE = 'while read -r line; do (eval "$line") 2>&1 < /dev/null; echo; echo =; done'


class Running:
    """A pen that runs each line that it is sent."""

    def __init__(self, box, *flags):
        self._process = box.start_pen(SERVE, *flags, stdin=subprocess.PIPE)
        self("true")

    def __call__(self, line):
        print(line, file=self._process.stdin, flush=True)
        said = []
        while not (heard := self._process.stdout.readline()).startswith("="):
            assert heard, self._process.stderr.read()
            said.append(heard)
        return "".join(said).strip()

    def sees(self, line, wanted):
        wait_for(lambda: self(line) == wanted)


@pytest.fixture(autouse=True)
def pens_end_by_themselves(box):
    """One that is killed would still be cleaning up as its home folder is removed."""
    yield
    for process in box.started:
        process.communicate("", timeout=30)


@pytest.mark.parametrize("name", ["notes.txt", ".gitconfig", "documents/notes.txt"])
def test_a_save_in_place_or_by_a_rename_is_seen(box, name):
    box.file(box.home / name, "[a]\nb = 1\n")
    pen = Running(box)
    box.must(f"sed -i s/1/2/ ~/{name}")
    pen.sees(f"tail -1 ~/{name}", "b = 2")
    box.must(f"echo 'c = 3' >> ~/{name}")
    pen.sees(f"tail -1 ~/{name}", "c = 3")
    assert "Read-only" in pen(f"echo x >> ~/{name}")
    box.must(f"rm ~/{name}")
    pen.sees(f"test -e ~/{name} || echo gone", "gone")


def test_a_file_that_is_granted_for_reading_is_followed(box):
    file = box.file(box.outside / "notes.txt", "old")
    pen = Running(box, "--sandbox-profile=restrictive-closed", "--allow-read", file)
    box.must(f"echo other > {box.outside}/other; sed -i s/old/new/ {file}")
    pen.sees(f"cat {file}", "new")
    assert pen(f"ls {box.outside}") == "notes.txt"


def test_new_entries_show_but_no_secret_does(box):
    box.file(box.home / ".ssh/id_ed25519", KEY)
    box.file(box.home / ".netrc", f"machine a password {CANARY}")
    box.file(box.home / "notes.txt", "plain")
    box.file(box.home / ".bashrc", "alias a=b\n")
    pen = Running(box)
    box.must(
        f"""cd; cp .ssh/id_ed25519 copied; mv .ssh moved; ln -f .netrc notes.txt
        mkdir site.new; echo TOKEN={CANARY} > site.new/.env; mv site.new site
        echo {CANARY} > .tool-login; sed -i '$a export API_TOKEN={CANARY}' .bashrc
        mkdir folder; echo one > folder/a; echo two > zebra.txt"""
    )
    pen.sees("cat ~/folder/a ~/zebra.txt", "one\ntwo")
    assert pen(f"grep -rls {CANARY} ~") == ""
    assert "alias a=b" in pen("cat ~/.bashrc")
    assert len(box.must(f"grep -rls {CANARY} ~").split()) == 7


def test_a_secret_that_is_appended_to_a_start_up_file_is_covered(user_box):
    box = user_box
    box.file(box.home / ".bashrc", "alias a=b\n")
    pen = Running(box)
    box.must(f"printf 'export API_TOKEN={CANARY}\\nalias c=d\\n' >> ~/.bashrc")
    pen.sees("cat ~/.bashrc", 'alias a=b\nexport API_TOKEN="${API_TOKEN-}"\nalias c=d')


REPLACE = (
    "import os, sys, tempfile; f = sys.argv[1]; "
    "fd, t = tempfile.mkstemp(dir=os.path.dirname(f)); os.close(fd); "
    "print(open(f).read(), 'pen', file=open(t, 'w'), flush=True); "
    "os.chmod(t, 0o644); os.replace(t, f)"
)
SAVES = {
    "append": "echo pen >> $F",
    "sed": "sed -i '$a pen' $F",
    "mkstemp": f'python -c "{REPLACE}" $F',
    "from afar": "T=$(mktemp) && (cat $F; echo pen) > $T && mv $T $F && test ! -e $T",
    "mv": "T=$(mktemp $F.XXXXXX) && (cat $F; echo pen) > $T && mv $T $F",
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("folder", ["home", "outside"])
def test_a_granted_file_is_saved_by_a_rename_from_either_side(box, folder, method):
    file = box.file(box.root / folder / "todo.txt", "start\n")
    pen, lines = Running(box, f"--sandbox={method}", "--allow-write", file), ["start"]
    for how, save in SAVES.items():
        box.must(f"sed -i '$a user' {file}")
        pen.sees(f"tail -1 {file}", "user")
        if (how, method) == ("mv", "landlock"):
            assert "cannot stat" in pen(f"F={file}; {save}")
            lines += ["user"]
        else:
            assert pen(f"F={file}; {save}") == "", how
            lines += ["user", "pen"]
        assert file.read_text().split() == lines
    assert not list(file.parent.glob("todo.txt.*"))


@pytest.mark.parametrize("method", METHODS)
def test_a_granted_file_opens_nothing_beside_it(box, method):
    file, other = box.file(box.home / "todo.txt", "mine"), box.file(box.home / "other.tmp", "other")
    hidden = box.file(box.home / ".netrc")
    pen = Running(box, f"--sandbox={method}", "--allow-write", file)
    rename = "python -c 'import os, sys; os.rename(*sys.argv[1:])'"
    attempts = [f"{rename} {path} {file}" for path in (hidden, other)]
    attempts += [f"ln -s {hidden} a; {rename} a {file}", f"ln -s ~ b; {rename} b/other.tmp {file}"]
    attempts += [f"echo x > {other}", f"rm {other}", "echo x > ~/new.txt", f"cat {hidden}"]
    for attempt in attempts:
        assert pen(f"({attempt}) 2> /dev/null || echo refused") == "refused", attempt
    assert [path.read_text() for path in (file, other, hidden)] == ["mine", "other", CANARY]
    box.must(f"ln -sf {hidden} {file}")
    assert CANARY not in pen(f"cat {file}; echo x > {file}")
    assert hidden.read_text() == CANARY
    box.must(attempts[0])


def test_moves_that_fail_do_not_use_up_the_supervisors_descriptors(user_box):
    box, file = user_box, user_box.file(user_box.home / "todo.txt")
    source = f"""import os, contextlib
for _ in range(400):
    with contextlib.suppress(OSError):
        os.rename("folder", "{file}")
os.rename("new", "{file}")"""
    box.folder("folder")
    box.file("new", "saved")
    run = [GOOSEPEN, "run", "--allow-write", file, "--", *python(source)]
    box.must(["prlimit", "--nofile=300", *run])
    assert file.read_text() == "saved"


@pytest.mark.parametrize("method", METHODS)
def test_a_temporary_file_that_is_never_renamed_is_kept(user_box, method):
    box, file = user_box, user_box.file(user_box.home / "todo.txt")
    script = f"""echo draft > {file}.tmp; : > {file}.lock; sed -i s/^/new/ {file}
        for room in /dev/.drafts "$(dirname "$(readlink /proc/$$/fd/3)")"; do
            echo x > $room/.envrc; done 3< {file}.tmp"""
    done = box.pen(script, f"--sandbox={method}", "--allow-write", file)
    kept = Path(done.stderr.partition("never renamed is kept as ")[2].split()[0])
    assert kept.read_text() == "draft\n" and list(kept.parent.iterdir()) == [kept]
    assert file.read_text() == f"new{CANARY}"
    assert f"your data, in {kept.parents[1]}" in box.must("goosepen clean --yes") and kept.exists()


# The granted file is the second to be written, and the fault comes after its first bytes.
FAULTY = """
_whole_copy, _copies = _copy, []

def _copy(source, target):
    _copies.append(target)
    if len(_copies) == 2:
        os.pwrite(target, b"half of a longer text", 0)
        if os.pread(source, 4, 0) == b"kill":
            os._exit(1)
        raise OSError(errno.ENOSPC, "full")
    _whole_copy(source, target)
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_save_that_is_cut_short_loses_no_old_content(user_box, method):
    box, file = user_box, user_box.file(user_box.home / "todo.txt", "old\n")
    goosepen = patched({"backends.linux.saving": FAULTY}).goosepen
    run = [goosepen, "run", f"--sandbox={method}", "--allow-write", file, "--", "sed", "-i"]
    done = box.bare([*run, "s/old/full/", file])
    assert "No space left" in done.stderr and "cut short" not in done.stderr
    assert file.read_text() == "old\n"
    done = box.bare([*run, "s/old/kill/", file])
    assert Path(done.stderr.partition("old content is in ")[2].split()[0]).read_text() == "old\n"


def test_a_file_that_goosepen_has_granted_for_its_secret_stays_whole(user_box):
    """As Goose's login is, a config that is being audited, or an extension's own script."""
    box, path = user_box, str(user_box.file(user_box.home / ".tool/login", "token = old"))
    sources = gather(Options("test"), box.env, str(box.project))
    policies = [
        resolve(sources, (), grants=[Rule(READ, path, "test")]),
        resolve(sources, ()).with_rules([Rule(READ, path, "test")]),
        reading.policy(sources, [path], {}, 1),
    ]
    step = plan.Step(plan.READ, path, path)
    wanted = SimpleNamespace(open_folders=(), steps=[step], followed=[step])
    views = [Refresher(policy, wanted, lambda folder: None) for policy in policies]
    box.file(path, f'api_token = "{CANARY}1"')
    for view in views:
        assert [(entry.path, entry.shown) for entry in view.look([])] == [(path, True)]
