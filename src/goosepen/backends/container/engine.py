"""Finding the engine, and what it is told. Its command line holds only paths and limits."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from goosepen.backends.choice import OFF, instead_of
from goosepen.backends.container import FOR_ENGINE, engines_own
from goosepen.backends.container.handover import Mount
from goosepen.backends.linux import landlock
from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent
from goosepen.base.record import Record
from goosepen.policy.model import Limits, Policy, is_writable
from goosepen.policy.toolchains import find_program, search_path
from goosepen.policy.values import default_pids

_ALWAYS = (
    *("--rm", "--pull=never", "--read-only", "--cap-drop=ALL", "--ipc=private", "--init=false"),
    *("--security-opt=no-new-privileges", "--security-opt=label=disable", "--workdir=/"),
    # The first process installs goosepen's allowlist, which is the stricter one.
    "--security-opt=seccomp=unconfined",
    *("--no-healthcheck", "--log-driver=none", "--label=goosepen", "--shm-size=1g"),
)
_FOR = {
    "podman": (
        *("--read-only-tmpfs=false", "--image-volume=ignore", "--http-proxy=false"),
        *("--systemd=false", "--sdnotify=ignore", "--pid=private"),
    ),
    "docker": ("--userns=host",),  # a remapped user would not own the project's files
}
_ELSEWHERE = (  # Podman follows these even when told never to pull
    *("dir:", "oci:", "oci-archive:", "docker-archive:", "docker-daemon:", "ostree:", "sif:"),
    "tarball:",
)
_NO_IMAGE = ("image not known", "No such image")


def require(name: str) -> None:
    if not _find(name, search_path(os.environ)):
        raise Refused(
            f"the {name} method is for Linux with {name} installed, and there is no {name} on "
            f"PATH. {instead_of(name)}. {OFF}"
        )


def find(name: str, policy: Policy) -> Engine:
    if not policy.image:
        raise Refused(
            f"the {name} method needs an image that {name} already has. Name it with "
            "--sandbox-image, GOOSE_SANDBOX_IMAGE, or `image` in your config.toml. "
            f"{instead_of(name)}. {OFF}"
        )
    if name == "podman" and policy.image.startswith(_ELSEWHERE):
        raise Refused(
            f"podman would load {policy.image} from a file or another engine. Load it "
            "yourself, and give goosepen its name"
        )

    def exposed(path: str) -> bool:
        real, links = follow(path)
        return any(is_writable(p, policy.rules) for p in (real, *map(parent, links)))

    # The engine has all of the user's rights, so it runs nothing that a pen could have left.
    path = [folder for folder in search_path(os.environ) if not exposed(folder)]
    program = _find(name, path)
    if not program or exposed(program):
        raise Refused(f"the {name} on PATH is in a folder that the pen can write; use another")
    own = {k[len(FOR_ENGINE) :]: v for k, v in os.environ.items() if k.startswith(FOR_ENGINE)}
    environment = engines_own({**os.environ, **own}) | {"PATH": ":".join(path)}
    return Engine(name, program, environment, policy.image, policy.shares_network, instead_of(name))


class Engine(Record):
    name: str
    program: str
    environment: dict[str, str]
    image: str
    shares_network: bool
    instead: str  # the other methods, in words

    def run(
        self, container: str, mounts: Sequence[Mount], limits: Limits, first: Sequence[str]
    ) -> Iterator[list[str]]:
        """The command, and then another for a rootless engine in which the user is only root."""
        network = "host" if self.shares_network else "none"
        words = [self.program, "run", f"--name={container}", *_ALWAYS, *_FOR[self.name]]
        words += [f"--network={network}", f"--hostname={os.uname().nodename}", *_limits(limits)]
        words += map(_mount, mounts)
        last = [f"--entrypoint={first[0]}", self.image, *first[1:]]
        keep_id = ["--userns=keep-id"] if self.name == "podman" and os.geteuid() else []
        yield [*words, *keep_id, f"--user={os.geteuid()}:{os.getegid()}", *last]
        if os.geteuid():
            yield [*words, "--user=0:0", *last]

    def remove(self, container: str) -> list[str]:
        at_once = ["--time=0", "--ignore"] if self.name == "podman" else []
        return [self.program, "rm", "--force", "--volumes", *at_once, container]

    def failure(self, said: str) -> Refused:
        if any(words in said for words in _NO_IMAGE):
            why = (
                f"{self.name} has no image {self.image}, and goosepen never pulls one. "
                f"Get it with `{self.name} pull {self.image}`"
            )
        else:
            lines = [line for line in said.splitlines() if line.strip() and "--help" not in line]
            lines = [line for line in lines if "error" in line.lower()] or lines
            why = (
                f"{self.name} could not start the pen: {' '.join(lines[-3:]) or 'it said nothing'}"
                f". The {self.name} method is for Linux, with the engine running on this machine"
            )
        return Refused(f"{why}. {self.instead}. {OFF}")


def _find(name: str, path: Sequence[str]) -> str | None:
    return find_program(name, {"PATH": ":".join(path)}, "/")


def _limits(limits: Limits) -> list[str]:
    unnamed = default_pids() if os.geteuid() == 0 else -1  # see `linux.forks`
    words = [f"--pids-limit={limits.pids or unnamed}"]
    if limits.memory:
        words += [f"--memory={limits.memory}", f"--memory-swap={limits.memory}"]
    if limits.cpus:
        words += [f"--cpus={limits.cpus:.5f}"]
    if limits.memory or limits.cpus or limits.pids:
        words.append("--cgroupns=private")
    return words


def _mount(mount: Mount) -> str:
    """Both engines read this as a line of CSV."""
    fields: Mapping[str, str] = {"source": mount.source, "target": mount.path}
    quoted = ('"' + f"{key}={path}".replace('"', '""') + '"' for key, path in fields.items())
    mode = "" if mount.rights == landlock.WRITE else ",readonly"
    return f"--mount=type=bind,{','.join(quoted)}{mode}"
