"""Podman and Docker engines of the tests' own, each with one image made from this machine's files.

    from support.engines import docker, podman

    box.pen("id", *podman.flags, env=podman.env)

Each serves root and the unprivileged user, for whom Podman is rootless. Its storage, sockets and
/run are private, and its cgroups are below the tests' own. Docker also has a network of its own,
which is the one that its open pens share: put `docker.enter` before a command to run it there.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from support.goose import GOOSE
from support.sandbox import BIN, TOOLS, UNPRIVILEGED, need, wait_for

IMAGE = "localhost/goosepen-test:1"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = """sh bash python3 cat dd chmod cp echo env false git grep head id ln ls mkdir mv rm
    sleep seq ssh stat stty touch true tty"""
_UNUSED = re.compile(r"/(config-3[^/]*|test|idlelib|lib2to3|pydoc_data|ensurepip|distutils)$")


class Engine:
    def __init__(self, name, stack):
        need(os.geteuid() == 0, "root, to start an engine in namespaces of its own")
        self.name, self._stack = name, stack
        self.program = need(shutil.which(name, path=_PATH), name)
        self.data = self._folder("/tmp")  # which no pen sees
        self.bin = self._folder(TOOLS / "scratch")
        self.cgroup = f"/goosepen-test-{self.data.name}"
        self.flags = [f"--sandbox={name}"]
        self.env = {
            "PATH": f"{self.bin}:{BIN}:/usr/local/bin:/usr/bin:/bin",
            "GOOSE_SANDBOX_IMAGE": IMAGE,
        }
        self.enter = []
        stack.callback(self._remove_cgroups)

    def ask(self, *words, uid=0, enter=()):
        """What the engine's own command prints."""
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        done = subprocess.run(
            [*enter, *become, self.bin / self.name, *words],
            env={"PATH": _PATH},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self, box):
        """Those of this box: another test may be using the engine."""
        listed = self.ask(
            "ps", "--all", "--no-trunc", "--format={{.Names}} {{.Mounts}}", uid=box.uid
        )
        return [line.split()[0] for line in listed.splitlines() if str(box.root) in line]

    def isolate(self, script, *namespaces):
        """Make the engine's namespaces, run `script` in them, and return the way in."""
        lines = ["set -e", "mount -t tmpfs none /run"]
        mounts = _cgroup_mounts()
        lines += ["umount -R /sys/fs/cgroup"]  # mounted anew, each has the tests' own at its top
        if "/sys/fs/cgroup" not in mounts:
            lines += ["mount -t tmpfs -o mode=755 none /sys/fs/cgroup"]
        for point, (kind, options) in mounts.items():
            lines += [f"mkdir -p {point}", f"mount -t {kind} -o {options} none {point}"]
        lines += [script, "echo ready", "read -r _"]
        namespaces = ("--mount", "--cgroup", *namespaces)
        holder = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", "\n".join(lines)],
            env={"PATH": _PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._stack.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n"
        return ["/usr/bin/nsenter", f"--target={holder.pid}", *namespaces]

    def serve(self, *command):
        with open(self.data / "log", "a") as log:
            server = subprocess.Popen(
                [*self.enter, "setpriv", "--pdeathsig=TERM", *command],
                env={"PATH": _PATH},
                stdout=log,
                stderr=log,
            )
        self._stack.enter_context(server)
        self._stack.callback(server.terminate)

    def wrap(self, script):
        (self.bin / self.name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / self.name).chmod(0o755)

    def _folder(self, parent):
        os.makedirs(parent, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="e", dir=parent))
        folder.chmod(0o755)
        self._stack.callback(shutil.rmtree, folder)
        return folder

    def _remove_cgroups(self):
        mounts = _cgroup_mounts()
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            for point, (kind, options) in mounts.items():
                if controllers in options.split(",") or (kind, controllers) == ("cgroup2", ""):
                    for folder, _, _ in os.walk(point + own + self.cgroup, topdown=False):
                        wait_for(lambda folder=folder: _removed(folder))


def _removed(folder):
    with contextlib.suppress(OSError):
        os.rmdir(folder)
    return not os.path.exists(folder)


def _cgroup_mounts():
    rows = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return {
        row[1]: (row[2], row[3])
        for row in rows
        if row[2] in ("cgroup", "cgroup2") and row[1].startswith("/sys/fs/cgroup")
    }


def write_image(folder, name=IMAGE, programs=_PROGRAMS):
    """An archive for `load`, which unlike `import` spends no time on compressing it."""
    layer = _write_layer(folder / "layer.tar", programs)
    digest = hashlib.sha256(layer.read_bytes()).hexdigest()
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {
            "Env": ["PATH=/usr/bin", "OF_THE_IMAGE=1"],
            "Entrypoint": ["/bin/false"],
            "Volumes": {"/of-the-image": {}},
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(folder / "image.tar", "w") as tar:
        for part in ("manifest.json", "config.json", "layer.tar"):
            tar.add(folder / part, part)
    return folder / "image.tar"


def _write_layer(path, programs):
    """A root file system with some of this machine's programs, and the libraries that they load."""
    files = [need(shutil.which(name, path=_PATH), name) for name in programs.split()]
    trees, modules = [], []
    if "python3" in programs:
        trees = [Path("/usr/lib", Path("/usr/bin/python3").resolve().name)]
        modules = list(trees[0].glob("lib-dynload/*.so"))
        modules += [GOOSE] * GOOSE.exists()  # the pen finds it where it is, but not its libraries
    loaded = subprocess.run(["ldd", *files, *modules], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", loaded))
    with tarfile.open(path, "w", dereference=True, format=tarfile.GNU_FORMAT) as tar:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
        for file in sorted({*files, *libraries}):
            tar.add(file, file if file.startswith("/usr/") else f"/usr{file}")
        for tree in trees:
            tar.add(tree, filter=lambda entry: None if _UNUSED.search(entry.name) else entry)
        tar.add("/etc/os-release", "etc/of-the-image")
    return path


@contextlib.contextmanager
def start_podman():
    with contextlib.ExitStack() as stack:
        engine = Engine("podman", stack)
        need(shutil.which("newuidmap", path=_PATH), "newuidmap")
        data, user = engine.data, UNPRIVILEGED
        (data / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = []\n[engine]\nruntime = "runc"\n'
            'cgroup_manager = "cgroupfs"\nevents_logger = "none"\nlock_type = "file"\n'
        )
        for uid in (0, user):
            for folder in (data / str(uid), data / str(uid) / "run"):
                folder.mkdir(0o700)
                os.chown(folder, uid, uid)
        # Rootless Podman wants an account with further ids. Only its own namespace has that one.
        (data / "passwd").write_text(
            f"root:x:0:0::/root:/bin/sh\ntest:x:{user}:{user}::/:/bin/sh\n"
        )
        (data / "group").write_text(f"root:x:0:\ntest:x:{user}:\n")
        (data / "subuid").write_text("test:1000000:65536\n")
        engine.enter = engine.isolate(
            f"""mount --bind {data}/passwd /etc/passwd
            mount --bind {data}/group /etc/group
            mount --bind {data}/subuid /etc/subuid
            mount --bind {data}/subuid /etc/subgid
            mount -t tmpfs none /var/lib
            mount -t tmpfs none /dev/shm
            mount --bind {data}/0/run /etc/cni/net.d 2>/dev/null || true"""
        )
        engine.wrap(
            f"""own={data}/{user}
            [ -O {data} ] && own={data}/0
            export HOME=$own XDG_RUNTIME_DIR=$own/run CONTAINERS_CONF={data}/containers.conf
            export PATH={_PATH}
            unset XDG_CONFIG_HOME XDG_DATA_HOME CONTAINER_HOST CONTAINER_CONNECTION
            podman="{engine.program} --root $own/root --runroot $own/run/root --tmpdir $own/run/tmp"
            [ -O {data} ] || exec $podman "$@"
            [ "$1" = run ] && shift && set -- run --cgroup-parent={engine.cgroup} "$@"
            exec {shlex.join(engine.enter)} $podman "$@" """
        )
        image = write_image(data)
        stack.callback(_end_pause_process, data / str(user))
        engine.ask("load", f"--input={image}")
        # Every later command of this user joins the namespaces that the first one leaves.
        engine.ask("load", f"--input={image}", uid=user, enter=engine.enter)
        for uid in (0, user):
            stack.callback(engine.ask, "rm", "--all", "--force", "--time=0", uid=uid)
        yield engine


def _end_pause_process(own):
    for path in (own / "run/tmp/pause.pid", own / "run/libpod/tmp/pause.pid"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(path.read_text()), signal.SIGKILL)


@contextlib.contextmanager
def start_docker():
    with contextlib.ExitStack() as stack:
        engine = Engine("docker", stack)
        need(shutil.which("dockerd", path=_PATH), "dockerd")
        data = engine.data
        engine.enter = engine.isolate(
            """ip link set lo up
            [ ! -d /etc/docker ] || mount -t tmpfs none /etc/docker
            for top in kernel fs vm; do mount -Br /proc/sys/$top /proc/sys/$top; done""",
            "--net",
        )
        (data / "containerd.toml").write_text(
            f'version = 2\nroot = "{data}/containerd"\ndisabled_plugins = '
            '["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        )
        engine.serve("containerd", f"--config={data}/containerd.toml", f"--address={data}/c.sock")
        wait_for((data / "c.sock").exists, 60)
        engine.serve(
            *("dockerd", f"--host=unix://{data}/docker.sock", f"--containerd={data}/c.sock"),
            *(f"--data-root={data}/root", f"--exec-root={data}/run", f"--pidfile={data}/pid"),
            *("--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false"),
            *("--ip-masq=false", f"--group={UNPRIVILEGED}", f"--cgroup-parent={engine.cgroup}"),
            *("--exec-opt=native.cgroupdriver=cgroupfs", "--shutdown-timeout=1"),
        )
        engine.wrap(
            f"""unset DOCKER_CONTEXT
            export DOCKER_HOST=unix://{data}/docker.sock DOCKER_CONFIG={data}/client
            exec {engine.program} "$@" """
        )
        image = write_image(data)
        wait_for(lambda: "API listen on" in (data / "log").read_text(), 60)
        engine.ask("load", f"--input={image}")
        yield engine


_running = {}  # each module that imports a fixture has a copy of it, and all share one engine


def _shared(request, start):
    if start not in _running:
        stack = contextlib.ExitStack()
        _running[start] = stack.enter_context(start())
        request.config.add_cleanup(stack.close)
    return _running[start]


@pytest.fixture(scope="session")
def podman(request):
    return _shared(request, start_podman)


@pytest.fixture(scope="session")
def docker(request):
    return _shared(request, start_docker)
