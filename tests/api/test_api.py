import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import goosepen
from support.sandbox import CANARY, python


@pytest.fixture
def here(make_box, monkeypatch):
    """This very process, moved into a scratch home."""
    box = make_box(os.geteuid())
    for name in [name for name in os.environ if name.startswith(("XDG_", "GOOSE", "SEATBELT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.chdir(box.project)
    return box


def test_the_public_names():
    assert goosepen.__all__ == ["Refused", "__version__", "run"]


def test_streams_and_status(here):
    command = ["sh", "-c", "cat; echo e >&2; touch made ~/no 2>&-; exit 3"]
    done = goosepen.run(command, input="é", text=True, capture_output=True)
    assert (done.args, done.returncode, done.stdout, done.stderr) == (command, 3, "é", "e\n")
    assert ((here.project / "made").exists(), (here.home / "no").exists()) == (True, False)
    assert (
        goosepen.run(["echo", here.home], stdout=subprocess.PIPE).stdout
        == f"{here.home}\n".encode()
    )
    assert goosepen.run(["sh", "-c", "kill $$"]).returncode == -signal.SIGTERM


def test_policy_keywords(here):
    secret, note = here.file("secret"), here.file(here.home / "notes/a")
    done = goosepen.run(
        ["sh", "-c", f"cat {secret} {note}; echo $A_KEY$B_KEY; touch {here.outside}/a"],
        profile="restrictive-closed",
        hide=[secret],
        allow_read=str(note),
        allow_write=[here.outside],
        allow_env=["A_KEY"],
        env={"A_KEY": "a", "B_KEY": "b"},
        capture_output=True,
        check=True,
    )
    assert done.stdout == f"{CANARY}a\n".encode()
    assert (here.outside / "a").exists()


def test_env_is_the_commands_alone(here):
    key = here.file(here.home / ".ssh/id")
    here.file("json.py", "raise SystemExit('the project shadowed a module')")
    env = {"PYTHONPATH": str(here.project)}
    assert goosepen.run(["/usr/bin/env"], env=env, capture_output=True).stdout.count(b"\n") == 1
    assert goosepen.run(["/bin/cat", key], env={}, capture_output=True).stdout == b""


def test_errors(here):
    with pytest.raises(goosepen.Refused, match="unknown profile"):
        goosepen.run(["touch", "ran"], profile="strict")
    with pytest.raises(TypeError, match="shell"):
        goosepen.run(["touch", "ran"], shell=True)
    with pytest.raises(TypeError, match="list of words"):
        goosepen.run("touch ran")
    assert not (here.project / "ran").exists()
    with pytest.raises(FileNotFoundError, match="no-such"):
        goosepen.run(["no-such"])
    with pytest.raises(subprocess.CalledProcessError) as failed:
        goosepen.run(["sh", "-c", "exit 125"], check=True)
    assert failed.value.returncode == 125
    with pytest.raises(subprocess.TimeoutExpired) as late:
        goosepen.run(["sh", "-c", "echo so far; sleep 30"], timeout=1, capture_output=True)
    assert (late.value.timeout, late.value.stdout) == (1, b"so far\n")


def test_many_threads_each_get_their_own_pen(here):
    def job(number):
        folder = here.folder(here.outside / str(number))
        script = "cat > mine; cat mine; touch ../other 2>&-"
        return goosepen.run(
            ["sh", "-c", script], cwd=folder, input=b"%d" % number, stdout=-1
        ).stdout

    before = (os.listdir("/proc/self/fd"), signal.getsignal(signal.SIGINT))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(job, range(16))) == [b"%d" % number for number in range(16)]
    assert not (here.outside / "other").exists()
    assert (os.listdir("/proc/self/fd"), signal.getsignal(signal.SIGINT)) == before


def test_the_pen_ends_with_its_caller(box):
    caller = box.start(
        python("import goosepen; goosepen.run(['sh', '-c', 'echo; exec sleep 500'])")
    )
    caller.stdout.readline()
    caller.kill()
    assert caller.communicate(timeout=30)[0] == ""


def test_another_home_in_env_hides_more_and_never_less(here):
    keys = [here.file(home / ".ssh/id") for home in (here.home, here.outside)]
    here.file(here.home / ".config/goosepen/config.toml", "files.hide = ['.env']")
    command = ["/bin/cat", *keys, here.file(".env")]
    assert goosepen.run(command, env={"HOME": str(here.outside)}, capture_output=True).stdout == b""
