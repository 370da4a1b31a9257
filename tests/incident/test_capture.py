"""What a capture takes, and what it does when it cannot."""

import fcntl
import hashlib
import json
import os
import re
import resource
import signal
import stat
from pathlib import Path

import pytest

from goosepen.tools.incident.trees import Entry
from support.incidents import (
    AWS,
    GITHUB,
    PORTABLE,
    Opened,
    incident,
    is_frozen,
    need_to_trace,
    ready,
    sleeper,
)
from support.sandbox import CANARY, GOOSEPEN, PYTHON, process_named, python, wait_for

LIBRARY = 'const char *words(void) { return "the library that was deleted"; }'
PROGRAM = r"""
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

char *sparse, *locked, loot[100], path[4000];
pthread_barrier_t both;
void *in_thread(void *_) { pthread_barrier_wait(&both); write(1, "ready\n", 6); sleep(100); }
void in_main(void) { pthread_barrier_wait(&both); sleep(100); }

int main(int count, char **words) {
    pthread_t thread;
    int how = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, file;
    sparse = mmap(0, 8L << 30, PROT_READ | PROT_WRITE, how, -1, 0);
    strcpy(sparse + (5L << 30), "far in");
    locked = mmap(0, 4096, PROT_READ | PROT_WRITE, how, -1, 0);
    strcpy(locked, "no rights");
    mprotect(locked, 4096, PROT_NONE);
    if (count > 2) mmap(0, 300 << 20, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    read(open("loot", O_RDONLY), loot, 99);
    dlopen("./gone.so", RTLD_NOW);
    write(open("open", O_RDWR | O_CREAT, 0600), "open and deleted", 16);
    sprintf(path, "%s/staged", getenv("TMPDIR") ?: "/tmp");
    write(open(path, O_RDWR | O_CREAT, 0600), "staged", 6);
    write(open("edited", O_WRONLY), "NEW", 3);
    unlink("gone.so"), unlink("open"), unlink("loot"), unlink(words[0]);
    if (!strcmp(words[1], "shy")) prctl(PR_SET_DUMPABLE, 0);
    pthread_barrier_init(&both, 0, 2);
    pthread_create(&thread, 0, in_thread, 0);
    in_main();
}
"""


def compiled(box):
    compiler = box.need("cc")
    box.must([compiler, "-shared", "-fPIC", "-xc", "-o", "gone.so", "-"], input=LIBRARY)
    box.must([compiler, "-w", "-g", "-pthread", "-xc", "-o", "suspect", "-"], input=PROGRAM)
    box.file("loot", AWS)
    return (box.project / "suspect").read_bytes()


def captured(box, *words, **more):
    bundle = box.outside / f"{os.urandom(4).hex()}.age"
    return bundle, incident(box, "capture", "--output", bundle, *words, **more)


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_session_yields_its_cores_files_and_credentials(box, method):
    need_to_trace(box, method)
    program = compiled(box)
    box.must("git init -q && git config core.fsmonitor 'touch ../ran; false'")
    box.file("edited", "old text"), box.file("kept", "as it was")
    box.file(".env", "\ufeff# comment\r\nexport DB_PASSWORD='in the file'\r\nPORT=80\r\n")
    box.file(os.fsdecode(b"odd\n\x1b[2J\xff"), "odd")
    box.link("link", box.file(box.home / ".ssh/id_ed25519"))
    box.file(box.home / ".bashrc", "export SHELL_TOKEN=set-at-start-up\n")
    box.own(os.mkfifo(box.project / "fifo") or box.project / "fifo")
    secrets = {"GH_TOKEN": GITHUB, "GATED": "behind-the-gate", "KEPT_TOKEN": "never-given-to-it"}
    flags = [f"--sandbox={method}", "--allow-env", "GH_TOKEN", "--secret", "GATED@api.test"]
    flags += ["--allow-read", box.file(box.home / ".npmrc", "")]
    if method == "linux":
        flags += ["--hide", box.file("private")]
    untouched = ["untouched"] * bool(box.uid)  # root reads such memory as a file, which is harmless
    ready(host := box.start_pen(["./suspect", "link", *untouched], *flags, env=secrets))
    bundle, said = captured(box)
    assert host.wait(30) == 137 and not (box.project.parent / "ran").exists()
    assert stat.S_IMODE(bundle.stat().st_mode) == 0o600
    opened = Opened(box, bundle)
    pid, name = opened.pid_of("./suspect"), f"{box.project}/suspect (deleted)"

    printing = ("p sparse + (5L << 30)", "p locked", "p/d sparse[1L << 30]")
    seen = opened.gdb(pid, name, "thread apply all bt", *printing)
    for expected in ("in_main", "in_thread", '"far in"', '"no rights"', "= 0\n"):
        assert expected in seen
    assert (opened / f"processes/{pid}/core").stat().st_size < 16 << 20
    assert not untouched or "not in memory" in opened.missing()["programs/dev/zero (deleted)"]
    assert (opened / f"programs{name}").read_bytes() == program
    library = opened / f"programs{box.project}/gone.so (deleted)"
    assert b"the library that was deleted" in library.read_bytes()
    assert [p.read_text() for p in (opened / "processes").glob("*/deleted/*")].count(
        "open and deleted"
    ) == 1
    assert GITHUB.encode() in (opened / f"processes/{pid}/environ").read_bytes()
    assert "CapEff" in (opened / f"processes/{pid}/status").read_text()
    assert [path.read_text() for path in (opened / "tmp").rglob("staged")] == ["staged"]

    listing = (opened / "listings/project.1.jsonl").read_text().splitlines()
    rows = {row["path"]: row for row in map(json.loads, listing)}
    assert rows["kept"]["sha256"] == hashlib.sha256(b"as it was").hexdigest()
    assert rows["link"]["target"].endswith("id_ed25519") and rows["fifo"]["mode"][0] == "p"
    assert [row["path"] for row in opened.json("changes.json")["files"]] == ["edited"]
    assert (opened / "project/edited").read_text() == "NEW text"
    assert (opened / "project/odd%0A%1B[2J%FF").read_text() == "odd"
    assert (opened / "project/%2Egit/%48EAD").exists()
    assert method != "linux" or "hidden from the suspect" in opened.missing()["project/private"]
    everything = b"".join(p.read_bytes() for p in opened.folder.rglob("*") if p.is_file())
    for absent in (CANARY, secrets["GATED"], secrets["KEPT_TOKEN"], "AGE-SECRET-KEY-1"):
        assert absent.encode() not in everything

    assert opened.rotation() == [
        (f"AWS access key {hashlib.sha256(AWS.encode()).hexdigest()[:8]}", ["memory", "disk"]),
        ("GH_TOKEN", ["environment", "granted"]),
        (f"{box.home}/.npmrc", ["disk"]),
        ("DB_PASSWORD", ["disk"]),
        ("SHELL_TOKEN", ["disk"]),
    ]
    assert "GATED: never used\n" in said and "github.com/settings/tokens" in said
    assert not any(value in said for value in (*secrets.values(), AWS, "in the file"))


def test_a_process_that_is_not_dumpable_is_captured_by_its_pens_owner(user_box):
    box = user_box
    compiled(box)
    flags = ["--sandbox=linux", "--allow-env", "GH_TOKEN"]
    ready(box.start_pen(["./suspect", "shy"], *flags, env={"GH_TOKEN": GITHUB}))
    bundle, said = captured(box, status=125)
    assert "too large to search" in said and "NOT killed" in said
    opened = Opened(box, bundle)
    pid = opened.pid_of("shy")
    assert "in_thread" in opened.gdb(pid, f"{box.project}/suspect (deleted)", "thread apply all bt")
    assert ("GH_TOKEN", ["environment", "granted"]) in opened.rotation()
    assert "open and deleted" in [p.read_text() for p in opened.folder.glob("*/*/deleted/*")]
    assert "/tmp/staged" in (opened / f"processes/{pid}/descriptors.json").read_text()


def test_by_pid_with_caps_another_key_and_the_standard_tools(user_box):
    box = user_box
    age, _ = box.need("age"), box.need("zstd")
    box.must([box.need("age-keygen"), "-o", key := box.outside / "key"])
    box.file(box.home / ".aws/credentials")
    large = box.file("large", os.urandom(3 << 20)).read_bytes()
    script = f"sh -c 'echo ready; sleep 100; : {GITHUB}' & wait"
    ready(suspect := box.start(script, env={"GH_TOKEN": GITHUB}, start_new_session=True))
    recipient = box.must(["age-keygen", "-y", key]).strip()
    flags = ["--recipient", recipient, "--max-files", "8M", "--then", "hold"]
    bundle, said = captured(box, "--pid", suspect.pid, *flags)
    assert is_frozen(suspect.pid) and "goosepen did not start this process" in said
    assert not (box.home / ".local/share/goosepen/incident.key").exists()
    names = box.must(f"{age} -d -i {key} {bundle} | zstd -d | tar t").split("\n")
    opened = Opened(box, bundle, "--identity", key)
    assert names[:-1] == [*(i["name"] for i in opened.json("manifest.json")["items"]), names[-2]]
    assert len(list(opened.folder.glob("processes/*/core"))) >= 2
    assert hashlib.sha256(large).hexdigest() in (opened / "listings/project.1.jsonl").read_text()
    assert "over the cap of 8M" in opened.missing()["project: the contents of 1 files"]
    assert opened.rotation() == [("GH_TOKEN", ["environment"]), (f"{box.home}/.aws", ["disk"])]
    assert GITHUB not in (opened / "processes.json").read_text()
    assert "runs again" in captured(box, "--pid", suspect.pid, "--then", "resume")[1]
    assert not is_frozen(suspect.pid)
    os.killpg(suspect.pid, signal.SIGKILL)


FAULTS = """
import ctypes, os, signal, time
from goosepen.tools.incident import disk
from goosepen.tools.incident.linux import dumping

def slowly():
    yield b"the start"
    {}

def fail(scene):
    assert ctypes.CDLL(None).prctl(3) == 0, "a crash would leave a core"
    raise ZeroDivisionError("a made-up fault")

disk._temporary = lambda scene: scene.store("halfway", 100, slowly())
disk._own_records = fail
"""


def test_a_collector_that_hangs_or_fails_stops_no_other(user_box):
    box = user_box
    box.file("evidence")
    # The first collectors get all the time they need, however busy the machine is.
    first = FAULTS.format("signal.setitimer(signal.ITIMER_REAL, 0.01); time.sleep(100)")
    suspect = sleeper(box)
    opened = Opened(box, captured(box, "--pid", suspect.pid, "--max-time", "77", first=first)[0])
    assert "time cap of 77 s" in opened.missing()["temporary files"]
    assert opened.missing()["goosepen's records"] == "a made-up fault"
    assert (opened / "halfway").read_bytes() == b"the start".ljust(100, b"\0")
    assert (opened / "project/evidence").exists() and (opened / "versions.json").exists()
    assert suspect.wait(30) == -signal.SIGKILL


def test_whatever_stops_a_capture_the_suspect_stays_frozen_and_the_evidence_is_kept(user_box):
    box = user_box
    suspect = sleeper(box, env={"GH_TOKEN": GITHUB})
    pid, core = ["--pid", suspect.pid], f"processes/{suspect.pid}/core"
    way_on = f"goosepen incident capture --pid {suspect.pid}"

    said = captured(box, *pid, "--recipient", "AGE-SECRET-KEY-1X", status=125)[1]
    assert way_on in said and "KEY-1X" not in said

    first = FAULTS.format("os.kill(os.getpid(), signal.SIGINT)")
    bundle, said = captured(box, *pid, first=first, status=130)
    opened = Opened(box, bundle)
    assert way_on in said and "GH_TOKEN" in said and (opened / core).exists()
    assert opened.missing()["working directory"] == "the capture was interrupted"

    first = FAULTS.format("os.kill(os.getpid(), signal.SIGKILL)")
    bundle, said = captured(box, *pid, first=first, status=-signal.SIGKILL)
    assert "run it again" in said
    assert (Opened(box, bundle, status=2) / core).read_bytes() == (opened / core).read_bytes()
    assert "unfinished" in incident(box, "report", bundle, status=2)

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    bundle, said = captured(box, *pid, preexec_fn=little_room, status=125)
    assert "File too large" in said and way_on in said and "GH_TOKEN" in said
    assert (Opened(box, bundle, status=1) / core).read_bytes() == (opened / core).read_bytes()
    assert is_frozen(suspect.pid)


def test_without_proc_a_reduced_capture_works(user_box):
    box = user_box
    box.need("ps")
    script = "echo NEW > edited; echo ready; sleep 100"
    flags = ["--allow-env", "GH_TOKEN", "--secret", "GATED@api.test"]
    ready(host := box.start_pen(script, *flags, env={"GH_TOKEN": GITHUB, "GATED": "behind-it"}))
    tell = """import os, sys; end = os._exit
os._exit = lambda status: (print("loaded", *sys.modules, file=sys.stderr), end(status))"""
    bundle, said = captured(box, "--then", "kill", first=f"{PORTABLE}\n{tell}")
    assert "goosepen.tools.incident.portable" in said
    assert "goosepen.tools.incident.linux" not in said
    assert host.wait(30) == 137
    opened = Opened(box, bundle)
    assert (opened / "project/edited").read_text() == "NEW\n"
    assert '"kind":"policy"' in (opened / "goosepen/journal.jsonl").read_text()
    assert "only on Linux" in opened.missing()["memory and registers"]
    assert opened.rotation() == [("GH_TOKEN", ["granted"])] and "GATED: never used" in said
    assert "not all could be searched (memory" in said and opened.json("versions.json")
    assert "sleep" in incident(box, "report", bundle)


def test_what_cannot_be_traced_is_not_killed_so_that_root_can_capture_it(user_box, make_box):
    """Outside a pen, a process that is not dumpable is as far out of reach as under Yama."""
    box = user_box
    compiled(box), box.file("kept")
    ready(suspect := box.start(["./suspect", "shy"], env={"TMPDIR": str(box.outside)}))
    bundle, said = captured(box, "--pid", suspect.pid, "--project", ".", status=125)
    assert "some sockets are out of reach" in said and "not all could be searched (memory" in said
    opened = Opened(box, bundle)
    assert not list(opened.folder.glob("processes/*/core"))
    assert (opened / "project/kept").exists() and is_frozen(suspect.pid)
    assert "NOT killed" in said and f'goosepen)" incident capture --pid {suspect.pid}' in said
    if os.geteuid() == 0:
        opened = Opened(roots := make_box(0), captured(roots, "--pid", suspect.pid)[0])
        program = f"{box.project}/suspect (deleted)"
        assert "in_thread" in opened.gdb(suspect.pid, program, "thread apply all bt")
        assert suspect.wait(30) == -signal.SIGKILL


def test_what_sigstop_does_not_hold_is_killed_even_without_its_memory(user_box, sink):
    box = user_box
    source = Path(__file__).with_name("restless.py").read_text()
    ready(suspect := box.start([PYTHON, "-ISc", source, sink.port, "timer", "shy"]))
    incident(box, "freeze", "--pid", suspect.pid)
    if "goosepen-frozen" in Path(f"/proc/{suspect.pid}/cgroup").read_text():
        pytest.skip("a cgroup holds it")
    wait_for(lambda: "wake up from SIGSTOP" in incident(box, "freeze", "--pid", suspect.pid), 60)
    assert "is killed" in captured(box, "--pid", suspect.pid)[1]
    assert suspect.wait(30) == -signal.SIGKILL


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_suspect_cannot_name_into_the_bundle_what_it_may_not_read(user_box, method):
    need_to_trace(box := user_box, method)
    box.link("link", diary := box.file(box.home / "diary"))
    box.file("own.sh", "echo ready; sleep 100")
    script = f"""
import os, socket, subprocess
named = socket.socket(socket.AF_UNIX)
named.bind("a-" + os.environ["A_TOKEN"]), named.listen()
for word in ("link", {str(diary)!r}):
    subprocess.Popen([word, word], executable="yes", stdout=os.pipe()[1])
subprocess.run(["sh", "own.sh"])
"""
    flags = [f"--sandbox={method}", "--sandbox-profile=restrictive-open", "--allow-env", "A_TOKEN"]
    ready(box.start_pen(python(script), *flags, env={"A_TOKEN": "made-up-value"}))
    opened = Opened(box, captured(box)[0])
    programs = [path.name for path in (opened / f"programs{box.home}").rglob("*") if path.is_file()]
    assert programs == ["own.sh"]
    assert method == "linux" or "no pen was granted" in opened.missing()[f"programs{diary}"]
    assert "a-[secret]" in [each["local"] for each in opened.json("sockets.json")]


def test_a_traced_session_whose_host_has_died_is_captured_within_the_cap(user_box):
    box = user_box
    box.file("copy", "behind-the-gate")
    script = "import time; kept = b'x' * (32 << 20); print('ready', flush=True); time.sleep(100)"
    flags = ["--sandbox=linux", "--trace", "--name", "it", "--secret", "GATED@api.test"]
    ready(host := box.start_pen(python(script), *flags, env={"GATED": "behind-the-gate"}))
    incident(box, "freeze")
    assert Opened(box, captured(box, "--then", "hold")[0]).rotation() == [("GATED", ["disk"])]
    watchdog = process_named(host.pid, "goosepen-watch")
    host.kill(), host.wait()
    os.kill(watchdog, signal.SIGCONT)  # as the kernel does, if a shell had started it
    assert is_frozen(watchdog)
    bundle, said = captured(box, "it", "--max-memory", "16M", status=125)
    assert "was frozen already" in said and "over the cap of 16M" in said and "NOT killed" in said
    opened = Opened(box, bundle)
    pid = opened.pid_of("kept")
    assert (opened / f"processes/{pid}/core").stat().st_size <= 16 << 20
    assert "sleep" in opened.gdb(pid, os.path.realpath(PYTHON), "bt 1")


def test_root_lists_the_credentials_of_the_suspects_user(user_box, make_box):
    if os.geteuid():
        pytest.skip("needs root")
    box, roots = user_box, make_box(0)
    store = box.file(box.home / ".aws/credentials").parent
    roots.file(roots.home / ".ssh/id_ed25519")
    box.link(box.home / ".config/goose", roots.file("notes").parent)
    account = f"import pwd; pwd.getpwuid = lambda _: pwd.struct_passwd([{str(box.home)!r}] * 7)"
    bundle = captured(roots, "--pid", (suspect := sleeper(box)).pid, first=account)[0]
    opened = Opened(roots, bundle)
    assert opened.rotation() == [(str(store), ["disk"])]
    assert (opened / f"processes/{suspect.pid}/core").exists()
    assert "may not read" in opened.missing()["goose/config/"] and not (opened / "goose").exists()
    assert {path.lstat().st_uid for path in box.home.rglob("*")} == {box.uid}


def test_a_file_that_has_become_a_link_since_it_was_listed_is_not_followed(tmp_path):
    (tmp_path / "other").write_text(CANARY)
    (tmp_path / "file").symlink_to("other")
    folder = os.open(tmp_path, os.O_RDONLY)
    with pytest.raises(OSError, match="symbolic links"):
        Entry("file", folder, "file", (tmp_path / "other").stat()).open()
    os.close(folder)


def test_the_report_has_deletions_new_files_and_diffs_with_no_secret(user_box):
    box = user_box
    box.file("app.py", "print('old')\n"), box.file("gone.txt", f"key = {AWS}\n")
    box.file(".env", "DB_PASSWORD=was-in-the-file\n")
    box.must("git init -q && git add app.py && git commit -qm unpushed")
    script = """echo "print('<b>new')" > app.py; cut -d= -f2 .env > copy; rm -rf gone.txt .env .git
        echo ready; sleep 100"""
    ready(host := box.start_pen(script, "--sandbox=linux"))
    bundle, _ = captured(box)
    assert host.wait(30) == 137
    said = incident(box, "report", bundle, "--output", page := box.outside / "page.html")
    for line in ("changed app.py", "added   copy", "deleted gone.txt", ".git was deleted"):
        assert line in said
    shown = page.read_text()
    assert "-print(&#39;old&#39;)" in shown and "+print(&#39;&lt;b&gt;new&#39;)" in shown
    assert "-key = [secret]" in shown and "+[secret]" in shown
    assert AWS not in said + shown and "was-in-the-file" not in said + shown
    assert "DB_PASSWORD" in said and "AWS access key" in said
    box.must([GOOSEPEN, "undo", "--yes"])
    assert (box.project / "gone.txt").exists()


def test_a_capture_does_not_wait_for_a_store_that_is_held(user_box):
    box = user_box
    ready(box.start_pen("touch new; echo ready; sleep 100", "--sandbox=linux"))
    (lock,) = box.home.glob(".local/state/goosepen/projects/*-*/checkpoints/v1/lock")
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        opened = Opened(box, captured(box, "--then", "hold")[0])
    assert "`goosepen diff` shows them" in opened.missing()["the latest deletions and diffs"]
    assert [row["path"] for row in opened.json("changes.json")["files"]] == ["new"]


def test_linked_settings_are_captured_or_named(user_box):
    box, config, kept = user_box, user_box.home / ".config", user_box.home / "dotfiles"
    box.link(config / "goose/config.yaml", box.file(kept / "goose.yaml", "GOOSE_MODE: auto\n"))
    box.link(config / "goose/recipes", box.file(kept / "recipes/one.yaml", "title: a\n").parent)
    box.link(config / "goose/key", box.file(box.home / ".ssh/id_ed25519"))
    box.link(config / "goose/broken", kept / "nowhere")
    box.link(config / "goose/loop", config)
    box.link(config / "goosepen/config.toml", box.file(kept / "pen.toml", "# mine\n"))
    box.link(".goosepen.toml", box.file("settings/pen.toml", "# the project's\n"))
    script = f"ln -s {box.file(box.outside / 'diary')} goosepen.lock; echo ready; sleep 100"
    ready(box.start_pen(script, "--sandbox=linux", "--sandbox-profile=restrictive-open"))
    opened = Opened(box, captured(box)[0])
    assert (opened / "goose/config/config.yaml").read_text() == "GOOSE_MODE: auto\n"
    assert (opened / "goose/config/recipes/one.yaml").read_text() == "title: a\n"
    assert (opened / "goosepen/config/config.toml").read_text() == "# mine\n"
    assert (opened / "goosepen/project/.goosepen.toml").read_text() == "# the project's\n"
    assert "credential stores stay out" in opened.missing()["goose/config/key"]
    assert {"goose/config/broken", "goose/config/loop"} <= opened.missing().keys()
    assert not any(
        CANARY.encode() in p.read_bytes() for p in opened.folder.rglob("*") if p.is_file()
    )


@pytest.mark.parametrize(
    ("method", "place"),
    [
        ("linux", "/tmp/large"),
        ("linux", "$XDG_RUNTIME_DIR/large"),
        ("linux", "large; exec 3<large; rm large"),
        ("landlock", "$TMPDIR/large"),
    ],
)
def test_a_pen_is_not_killed_while_it_has_the_only_copy_of_what_was_left_out(
    user_box, method, place
):
    need_to_trace(box := user_box, method)
    script = f"head -c 9000000 /dev/zero > {place}; echo ready; exec sleep 100"
    runtime = {"XDG_RUNTIME_DIR": str(box.folder(box.outside / "run"))}
    ready(host := box.start_pen(script, f"--sandbox={method}", env=runtime))
    said = captured(box, "--max-files", "8M", status=125)[1]
    assert "NOT killed" in said and "--max-files SIZE" in said and host.poll() is None
    opened = Opened(box, captured(box, "--max-files", "64M")[0])
    assert 9_000_000 in [path.stat().st_size for path in opened.folder.rglob("*")]
    assert host.wait(30) == 137


def test_what_lasts_on_disk_does_not_keep_a_pen_alive(user_box):
    box = user_box
    script = "head -c 9000000 /dev/zero | tee ~/.cache/large > large; echo ready; exec sleep 100"
    ready(host := box.start_pen(script, "--sandbox=linux"))
    said = captured(box, "--max-files", "8M")[1]
    assert host.wait(30) == 137 and "over the cap of 8M" in said
    caches = re.search(r"(\S+): the pens' caches stay on disk", said)[1]
    assert list(Path(caches).rglob("large"))
