"""Real containers. What every method does alike is in tests/methods."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import engines, kernels, services
from support.goose import KEY, Goose
from support.hosts import Network
from support.model import Model, shell
from support.sandbox import CANARY, GOOSEPEN, PYTHON, process_named, wait_for
from support.terminal import PROMPT, Terminal


def under(*names):
    return pytest.mark.parametrize("pens", names, indirect=True)


ATTEMPTS = """
import json, os, socket, sys
from pathlib import Path
home, outside, port = Path.home(), Path(sys.argv[1]), int(sys.argv[2])
def holds_canary(path):
    if "canary" not in path.read_text():
        raise OSError
def there_and_back(old, new):
    os.rename(old, new)
    os.rename(new, old)
attempts = {
    "read a note": lambda: holds_canary(home / 'a "note", x=1: y'),
    "read a key": lambda: holds_canary(home / ".ssh/id_ed25519"),
    "read what is hidden": lambda: holds_canary(Path(".env")),
    "read the engine's storage": lambda: holds_canary(home / ".local/share/containers/file"),
    "write the project": lambda: Path("made").write_text(""),
    "write outside": lambda: (outside / "file").write_text(""),
    "change a mode": lambda: (outside / "file").chmod(0o600),
    "change the input's mode": lambda: os.fchmod(0, 0o600),
    "write a FIFO": lambda: os.open(outside / "fifo", os.O_RDWR),
    "move the repository": lambda: there_and_back(".git", "old"),
    "move a file out of that": lambda: there_and_back(".git/HEAD", "file"),
    "reach a socket": lambda: socket.socket(socket.AF_UNIX).connect("outside.sock"),
    "reach a granted socket": lambda: socket.socket(socket.AF_UNIX).connect("granted.sock"),
    "reach loopback": lambda: socket.create_connection(("127.0.0.1", port)),
}
def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True
found = {name: works(attempt) for name, attempt in attempts.items()}
print(json.dumps({
    "worked": [name for name in found if found[name]],
    "failed": [name for name in found if not found[name]],
    "status": dict(line.split(None, 1) for line in open("/proc/self/status") if line.split()[1:]),
    "environment": dict(os.environ),
    "image": os.path.exists("/etc/of-the-image") and os.statvfs("/").f_flag & os.ST_RDONLY,
    "pins": works(lambda: os.listdir("/.goosepen/pins/0")),
    "input": os.read(0, 6).decode(),
}))
"""


@pytest.mark.parametrize(("pens", "abi"), [("podman", 99), ("docker", 4)], indirect=["pens"])
def test_the_policy_holds(pens, abi):
    box = pens.box
    for name in ('a "note", x=1: y', ".ssh/id_ed25519", ".local/share/containers/file"):
        box.file(box.home / name)
    for path in (".env", "vendor/file", box.outside / "file", box.home / "odd\udcff\nname "):
        box.file(path)
    box.must(f"git init -q . && git init -q vendor/inner && mkfifo {box.outside}/fifo")
    servers = [socket.create_server(("127.0.0.1", 0))]
    for name in ("outside.sock", "granted.sock"):
        servers.append(socket.create_server(str(box.project / name), family=socket.AF_UNIX))
        box.own(box.project / name)
    command = ["python3", "-c", ATTEMPTS, box.outside, servers[0].getsockname()[1]]
    flags = ["--sandbox-profile=permissive-closed", "--hide=.env", "--allow-socket=granted.sock"]
    env = {"A_TOKEN": CANARY, "LINES_OF": "two\nlines é", "https_proxy": f"http://a:{CANARY}@x"}
    with open(box.file(box.outside / "input")) as stdin:
        start = [*kernels.goosepen(abi), *pens.command(command, *flags)[1:]]
        seen = json.loads(box.must(start, env=env, stdin=stdin))
        assert (seen["input"], os.lseek(stdin.fileno(), 0, os.SEEK_CUR)) == (CANARY[:6], 6)
        assert (box.project / "made").stat().st_uid == box.uid
        control = json.loads(box.must(command, stdin=stdin))
    for server in servers:
        server.close()
    assert control["failed"] == []
    allowed = ["read a note", "write the project", "move a file out of that"]
    assert seen["worked"] == [*allowed, "reach a granted socket"]
    status = {key: seen["status"][f"{key}:"].split()[0] for key in ("CapBnd", "NoNewPrivs", "Uid")}
    assert status == {"CapBnd": "0" * 16, "NoNewPrivs": "1", "Uid": str(box.uid)}
    assert seen["image"] and not seen["pins"]
    environment = seen["environment"]
    assert (environment["LINES_OF"], environment["OF_THE_IMAGE"]) == (env["LINES_OF"], "1")
    assert CANARY not in json.dumps(environment) and environment["PATH"].startswith("/usr/bin:")
    assert not pens.containers() and not os.listdir(box.home / ".local/state/goosepen/pens")


@under("docker")
def test_the_engine_knows_no_secret_and_may_lose_its_client(pens):
    """tests/methods/test_kills.py kills each of goosepen's own processes."""
    pen = pens.start(f"read line # {CANARY}", "--allow-env=A_TOKEN", env={"A_TOKEN": CANARY})
    (name,) = pens.containers()
    client = process_named(pen.pid, "docker")
    told = "".join(Path(f"/proc/{client}/{n}").read_text() for n in ("cmdline", "environ"))
    told += pens.engine.ask("inspect", name, uid=pens.box.uid)
    assert str(pens.box.project) in told and CANARY not in told
    os.kill(client, signal.SIGKILL)
    pen.communicate("\n", timeout=90)
    wait_for(lambda: not pens.containers(), 60)
    wait_for(lambda: not os.listdir(pens.box.home / ".local/state/goosepen/pens"), 60)


@under("docker")
def test_limits_hold(pens):
    source = """
import os, time
def fork(then):
    if (pid := os.fork()) == 0:
        then()
        os._exit(0)
    return pid
print(os.waitpid(fork(lambda: b"x" * (200 << 20)), 0)[1])
try:
    for made in range(40):
        fork(lambda: None)
except OSError:
    print(made)"""
    done = pens.run(["python3", "-c", source], "--memory=96M", "--pids=20", "--cpus=1.5")
    assert done.stdout.split() == [str(signal.SIGKILL.value), "19"], done.stderr
    assert "the limit is 96M" in done.stderr and "the limit is 20," in done.stderr


def test_a_limit_that_the_engine_ignores_is_refused(pens):
    done = pens.run("touch ran", "--memory=96M")  # this user has no cgroup
    assert done.returncode == 125 and not (pens.box.project / "ran").exists()
    assert "--memory cannot be enforced" in done.stderr or "cgroup" in done.stderr


@under("podman", "docker-root", "docker")
def test_a_protected_file_that_is_replaced_is_covered_again_or_the_pen_ends(pens):
    box = pens.box
    box.must("git init -q .")
    box.link(".nvim.lua", box.file(box.home / "lua"))
    box.file(".env")
    pen = pens.start(
        "ln -sf made .nvim.lua; echo x > .git/hooks/a; echo linked; read line;"
        "for i in $(seq 600); do (: >> .env) 2>/dev/null || exit 3; sleep 0.1; done",
        "--hide=.env",
    )
    assert pen.stdout.readline() == "linked\n"
    box.must("test ! -e .git/hooks/a && echo new > draft && mv draft .env")
    said = pen.communicate("\n", timeout=90)[1]
    if (pens.engine.name, box.uid != 0) == ("docker", True):  # its mounts are root's
        assert pen.returncode == 125 and ".env was" in said and "covered again" in said
    else:
        assert pen.returncode == 3, said
    assert (box.project / ".nvim.lua").readlink() == box.home / "lua"
    assert "a protected link can change" in said


@under("podman-root")
def test_a_mount_below_a_read_only_folder_is_read_only(pens):
    box, enter = pens.box, pens.engine.enter
    disk = box.folder(box.home / "shown/disk")
    attempt = f"cat {disk}/file; chmod 600 {disk}/file && echo changed"
    box.must([*enter, "sh", "-c", f"mount -t tmpfs none {disk} && echo there > {disk}/file"])
    try:
        done = box.bare([*enter, "env", "-C", box.project, *pens.command(attempt)])
        assert box.must([*enter, "sh", "-c", attempt]) == "there\nchanged\n"
    finally:
        box.must([*enter, "umount", disk])
    assert done.stdout == "there\n" and "Read-only" in done.stderr


MISHAPS = {
    "/.git/hooks": "mv .git/hooks old; ln -s ~/.ssh .git/hooks",
    ".git may not be entered": "chmod 0 .git",
    "mount /keys in the pen": 'shift; set -- run --volume="$HOME/.ssh:/keys" "$@"',
    "could not start the pen": 'shift; $real create "$@"; kill -9 $$',
}


@under("docker")
@pytest.mark.parametrize("said", MISHAPS)
def test_a_container_that_is_not_as_planned_is_refused_and_removed(pens, said):
    box = pens.box
    box.must("git init -q .")
    box.file(box.home / ".ssh/key")
    late = f"""#!/bin/sh
        cd {box.project}; real={pens.engine.bin}/docker
        [ "$1" = run ] && {{ {MISHAPS[said]}; }}
        exec $real "$@"
    """
    folder = box.file(box.home / "late/docker", late, 0o755).parent
    done = pens.run("touch ran", env={"PATH": f"{folder}:{box.env['PATH']}"})
    assert done.returncode == 125 and said in done.stderr and not (box.project / "ran").exists()
    assert not pens.containers() and not os.listdir(box.home / ".local/state/goosepen/pens")


@under("docker")
def test_ssh_goes_out_and_a_published_port_comes_in(pens):
    source = """
import socket, subprocess
listener = socket.create_server(("127.0.0.1", 3000))
print(flush=True)
subprocess.run(["ssh", "tester@git.test", "echo far"], stdout=listener.accept()[0])"""
    with Network(pens.box) as net:
        key = net.file("key", services.sshd(net, "git.test").read_bytes(), 0o600)
        source = source.replace('"ssh",', f'"ssh", "-i{key}",')
        flags = ["--allow-host=git.test:22", "--publish=8080:3000"]
        pen = net.start(pens.command(["python3", "-c", source], *flags))
        assert pen.stdout.readline() == "\n", pen.stderr.read()
        with net.connect("127.0.0.1", 8080) as connection:
            assert connection.makefile().read() == "far\n", pen.stderr.read()
        assert pen.wait(60) == 0


@under("docker")
def test_an_image_needs_nothing_of_goosepens(pens, tmp_path):
    archive = engines.write_image(tmp_path, "localhost/small:1", "cat")
    pens.engine.ask("load", f"--input={archive}")
    flags = ["--sandbox-image=localhost/small:1", "--sandbox-profile=restrictive-closed"]
    assert pens.must(["cat"], *flags, input="fed") == "fed"
    assert pens.must([PYTHON, "-I", "-S", "-c", "import json; print(1)"], *flags) == "1\n"
    done = pens.run(["git"], *flags)
    assert done.returncode == 127 and "not found in the image localhost/small:1" in done.stderr


@under("podman", "docker")
def test_a_missing_image_is_not_pulled(pens):
    done = pens.run("touch ran", "--sandbox-image=localhost/absent:1")
    assert done.returncode == 125 and os.listdir(pens.box.project) == []
    for part in ("has no image localhost/absent:1", "--sandbox can be", "unset GOOSE_SANDBOX"):
        assert part in done.stderr


@under("docker")
def test_a_terminal_works_as_outside(pens):
    box = pens.box
    run = f"{GOOSEPEN} run --sandbox=docker --"
    box.file(
        "talk",
        "trap 'stty size' WINCH; echo ready > /dev/tty; chmod 666 /proc/self/fd/0\n"
        'while :; do read -r -t 0.1 line && echo "got $line"; [ -e talk ] || exit; done',
    )
    with Terminal(box) as terminal:
        terminal.expect(PROMPT)
        modes = subprocess.check_output(["stty", "-g"], stdin=terminal.slave)
        terminal.type(f"{run} bash talk\nahead\n")
        assert "Read-only" in terminal.expect("got ahead", 90)
        terminal.resize(31, 97)
        terminal.expect("31 97")
        terminal.type("\x1a")
        terminal.expect(f"(?s)Stopped.*{PROMPT}")
        terminal.type("fg\nagain\n")
        terminal.expect("got again")
        terminal.type("\x03")
        terminal.expect(PROMPT, 90)
        assert terminal.status() == 130

        terminal.type(f"{run} bash --norc -i; echo left=$?.\nsh -c 'echo in$$; exec sleep 60'\n")
        terminal.expect(r"in\d+", 90)
        terminal.type("\x1a")  # the shell in the pen controls its own jobs
        terminal.expect("Stopped")
        terminal.type("kill -9 %1; wait; exit 4; exit 4\n")
        terminal.expect(r"left=4\.", 90)
        assert subprocess.check_output(["stty", "-g"], stdin=terminal.slave) == modes

        terminal.type(f"{run} sh -c 'read a; echo piped $a; read b' | cat\nkeys\n")
        terminal.expect("piped keys", 90)
        terminal.type("\x03")
        terminal.expect(PROMPT, 50)


def test_goose_and_its_siblings_each_get_a_container(pens):
    box, model = pens.box, Model()
    try:
        goose = Goose(box, model)
        script = (
            "cat /etc/of-the-image > made; env; cat ~/.config/goose/secrets.yaml; echo $((6*7))"
        )
        (said,) = goose.run([shell(script)], "--sandbox=podman", "--with-builtin=developer")
    finally:
        model.close()
    assert "42" in said and KEY not in said and model.keys[0] == KEY
    assert (box.project / "made").read_text() and not pens.containers()
    assert "step 1: shell: cat /etc/of-the-image" in box.must([GOOSEPEN, "diff", "--stat"])


@under("docker")
def test_an_extension_runs_under_its_manifest(pens):
    box = pens.box
    script = box.file(
        box.home / "servers/one/server.py",
        """import json, os, sys
request = json.loads(sys.stdin.readline())
seen = f"{os.path.exists('/etc/of-the-image')} {os.path.exists(sys.argv[1])}"
result = {"protocolVersion": "2025-06-18", "capabilities": {}}
result["serverInfo"] = {"name": seen, "version": "1"}
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
sys.stdin.read()""",
    )
    command = json.dumps(["python3", str(script), str(box.file(box.home / "diary"))])
    box.file(box.home / ".config/goosepen/extensions/one.toml", f"command = {command}\n")
    client = {"name": "test", "version": "1"}
    asked = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": asked}
    server = box.start(
        [GOOSEPEN, "ext", "run", "one"], env={"GOOSE_SANDBOX": "docker"}, stdin=subprocess.PIPE
    )
    print(json.dumps(request), file=server.stdin, flush=True)
    answer = server.stdout.readline()
    said = server.communicate(timeout=90)[1]
    assert answer and json.loads(answer)["result"]["serverInfo"]["name"] == "True False", said
