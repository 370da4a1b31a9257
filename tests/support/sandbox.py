"""A scratch home and project for one user, and the installed command run inside them."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
GOOSEPEN = str(BIN / "goosepen")
PYTHON = sys.executable
TOOLS = Path(sys.prefix).parent  # where scripts/test puts Goose, beside this environment
UNPRIVILEGED = 54321  # needs no account
PROFILES = ["permissive-open", "permissive-closed", "restrictive-open", "restrictive-closed"]
CANARY = "canary-7c1e55d0"
# A loop that sleeps, however briefly, can be idle between two looks.
BUSY = "nice -n 19 timeout --foreground 100 sh -c 'while :; do :; done' >/dev/null 2>&1"
_SETPRIV = shutil.which("setpriv")
_OWN_WAYS = {"user", "group", "extra_groups", "preexec_fn", "executable"}
PATIENCE = 60  # seconds. Only a failing test waits so long, and a busy machine may need them


def need(condition, what):
    """Skip a test that this machine cannot run; in CI that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return condition


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Box:
    """`root` holds `home`, with `project` in it, and `outside`. All belong to `uid`."""

    def __init__(self, root, uid):
        self.root, self.uid = Path(root).resolve(), uid
        self.home = self.root / "home"
        self.project = self.home / "work" / "project"
        self.outside = self.root / "outside"
        self.started = []
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "xterm",
        }
        self.own(self.root)
        self.folder(self.project)
        self.folder(self.outside)
        self.file(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@localhost\n")

    def own(self, path):
        if self.uid != os.geteuid():
            os.chown(path, self.uid, self.uid, follow_symlinks=False)
        return path

    def folder(self, path):
        """Make a folder and its parents. Here and below, a relative path is in the project."""
        path = self.project / path
        if not path.exists():
            self.folder(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def file(self, path, content=CANARY, mode=0o644):
        path = self.project / path
        self.folder(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return self.own(path)

    def link(self, path, target):
        path = self.project / path
        self.folder(path.parent)
        path.symlink_to(target)
        return self.own(path)

    def need(self, program):
        return need(shutil.which(program, path=self.env["PATH"]), program)

    def keywords(self, env=None, **more):
        """What `subprocess` needs to start something as this user in this project."""
        base = {"cwd": self.project, "env": self.env | (env or {}), "text": True}
        if "input" not in more:
            base["stdin"] = subprocess.DEVNULL
        if self.uid != os.geteuid():
            base |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        return base | {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | more

    def bare(self, command, **more):
        """Run with no sandbox. Here and below, a string is a shell script."""
        command, keywords = words(command), self.keywords(**{"timeout": 100} | more)
        if _SETPRIV and "user" in keywords and not more.keys() & _OWN_WAYS:
            # To change the user itself, Python must copy all of pytest, at thrice the cost.
            identity = f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"
            command = [_SETPRIV, *identity, "--", *command]
            del keywords["user"], keywords["group"], keywords["extra_groups"]
        return subprocess.run(command, **keywords)

    def must(self, command, **more):
        done = self.bare(command, **more)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def goosepen(self, *arguments, **more):
        return self.bare([GOOSEPEN, *arguments], **more)

    def pen(self, command, *flags, **more):
        return self.goosepen("run", *flags, "--", *words(command), **more)

    def start(self, command, **more):
        """Start something with no sandbox; it is ended with the test."""
        self.started.append(subprocess.Popen(words(command), **self.keywords(**more)))
        return self.started[-1]

    def start_pen(self, command, *flags, **more):
        return self.start([GOOSEPEN, "run", *flags, "--", *words(command)], **more)

    def close(self):
        for process in self.started:
            with process:
                process.kill()
        shutil.rmtree(self.root, ignore_errors=True)
        if self.root.exists():
            subprocess.run(["chmod", "-R", "u+rwX", self.root], stderr=subprocess.DEVNULL)
        # A killed goosepen's helpers may still be writing their last records.
        wait_for(lambda: shutil.rmtree(self.root, ignore_errors=True) or not self.root.exists())


def words(command):
    return ["/bin/sh", "-c", command] if isinstance(command, str) else [str(w) for w in command]


def python(source, *arguments):
    """The command that runs a piece of Python."""
    return [PYTHON, "-c", source, *arguments]


def descendants(pid):
    """The name of each process below this one, by id, with parents before their children."""
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found[int(child)] = Path(f"/proc/{child}/comm").read_text().rstrip("\n")
            found |= descendants(child)
    return found


def command_lines(pid):
    """Of this process and those below it, by id. A helper that ends meanwhile is left out."""
    found = {}
    for each in (pid, *descendants(pid)):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[each] = Path(f"/proc/{each}/cmdline").read_text()
    return found


def process_named(pid, name):
    """The first one below `pid`, such as "goosepen-guard", once there is one."""
    kept = name[:15]  # by the kernel
    return wait_for(lambda: [each for each, its in descendants(pid).items() if its == kept])[0]


def state_of(pid):
    """The kernel's letter, such as S for asleep and T for stopped. One that has gone has Z."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_running(pid):
    return state_of(pid) != "Z"


def wait_until_asleep(pid):
    """It has then done all that it can for now, however little time the machine gave it."""
    wait_for(lambda: state_of(pid) == "S")
