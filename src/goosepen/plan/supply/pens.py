"""Running one script of `inside/` in a pen that has the system's folders and what its job names."""

from __future__ import annotations

import json
import os
import select
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from goosepen.base.errors import TIMED_OUT, Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import follow, parent, within
from goosepen.plan.gate import authorities
from goosepen.plan.supply import failures, reading
from goosepen.plan.supply.logins import Login
from goosepen.plan.supply.order import Order
from goosepen.policy import mirrors, toolchains, values
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import (
    COPY,
    HIDE,
    OWN,
    READ,
    WRITE,
    Limits,
    Options,
    Policy,
    Rule,
    Survey,
    kind_at,
    rule_for,
)
from goosepen.policy.project import NAMED
from goosepen.policy.resolve import resolve
from goosepen.policy.rules import Namer, named
from goosepen.policy.sources import Layer, Sources

ORIGIN = "an install"
_INSIDE = "/run/goosepen-install"
_PRIVATE = ("/tmp", "/var/tmp", "/dev/shm")
_ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/bin"}
_MOST_KEPT = 64 * 1024  # bytes: the start of a pen's output, and the end of its errors
_LONGEST_LINE = 1200


@dataclass(frozen=True)
class Job:
    script: str
    python: str
    hosts: tuple[HostRule, ...]
    reads: tuple[str, ...]
    settings: Mapping[str, object]  # the script finds these in a file beside itself
    logins: tuple[Login, ...] = ()
    step: str = ""
    seconds: int = 0
    writes: str | None = None

    def doing(self, step: str, seconds: int, **settings: object) -> Job:
        return replace(self, step=step, seconds=seconds, settings={**self.settings, **settings})


@dataclass(frozen=True)
class Result:
    """All of it is untrusted."""

    lines: list[str]
    error: Refused | None  # why the script failed, in one sentence

    @property
    def failure(self) -> str:
        return str(self.error or "")

    def checked(self) -> list[str]:
        if self.error:
            raise self.error
        return self.lines


def run(order: Order, job: Job) -> Result:
    policy = _policy(order, job)
    command = [job.python, "-I", f"{_INSIDE}/{job.script}", job.step, str(order.wanted)]
    output, errors = os.pipe(), os.pipe()
    if (monitor := os.fork()) == 0:
        reading.be_monitor(policy, command, order.caller, output[1], errors[1])
    os.close(output[1])
    os.close(errors[1])
    said, complained = _drain(output[0], errors[0])
    status = os.waitstatus_to_exitcode(os.waitpid(monitor, 0)[1])
    error = None
    if status == TIMED_OUT:
        error = Refused(f"it had not finished after {job.seconds} s")
    elif status:
        error = failures.explained(
            [*filter(None, complained)] or [f"it ended with status {status}"]
        )
    return Result([line[:_LONGEST_LINE] for line in said if line], error)


def _drain(output: int, errors: int) -> tuple[list[str], list[str]]:
    kept = {output: b"", errors: b""}
    unfinished = [output, errors]
    while unfinished:
        for fd in select.select(unfinished, [], [])[0]:
            if data := os.read(fd, _MOST_KEPT):
                both = kept[fd] + data
                kept[fd] = both[:_MOST_KEPT] if fd == output else both[-_MOST_KEPT:]
            else:
                unfinished.remove(fd)
                os.close(fd)
    said, complained = (kept[fd].decode(errors="replace").split("\n") for fd in (output, errors))
    return said, complained


def _policy(order: Order, job: Job) -> Policy:
    strictest = _strictest(order)
    rules = _rules(strictest, order, job)
    files = {
        job.script: read_bounded(f"{parent(__file__)}/inside/{job.script}", _MOST_KEPT),
        "settings.json": json.dumps(job.settings).encode(),
    }
    environment = dict(_ENVIRONMENT)
    believed = _believed(strictest, order)
    # The gate verifies the registry, and finds npm's and pip's authorities here.
    if named_there := list(authorities.in_registry_settings(believed)):
        files["pip.conf"] = os.fsencode("".join(f"cert={path}\n" for path in named_there))
    if trusted := authorities.trusted(believed):
        files["authorities.pem"] = "".join(trusted).encode()
        environment |= dict.fromkeys(authorities.VARIABLES, f"{_INSIDE}/authorities.pem")
    for name, content in files.items():
        rules[f"{_INSIDE}/{name}"] = Rule(COPY, f"{_INSIDE}/{name}", ORIGIN, content=content)
    return strictest.replace(
        project=job.writes or "/tmp",
        folder="/tmp",
        rules=rules,
        survey=Survey(),
        environment=environment,
        hosts=job.hosts,
        secrets=tuple(login.rule for login in job.logins),
        given={**strictest.given, **{login.rule.name: login.value for login in job.logins}},
        limits=Limits(timeout=job.seconds),
        notes=(),
    )


def _strictest(order: Order) -> Policy:
    options = Options(ORIGIN, order.method, values.PROFILES["restrictive-closed"])
    with tempfile.TemporaryDirectory() as made:  # every policy starts with a project
        empty = follow(made)[0]
        layers = (Layer(options, empty, empty),)
        sources = Sources(layers, order.environment, empty, order.folders, empty, NAMED, None, True)
        return resolve(sources, ())


def _rules(strictest: Policy, order: Order, job: Job) -> dict[str, Rule]:
    """Less the project, toolchains, settings and caches that even the strictest profile shows."""
    system = (*toolchains.SYSTEM_FOLDERS, *toolchains.IN_RUN, "/etc/resolv.conf")
    shown, private = _real(system), _real(_PRIVATE)
    unseen = _real((*order.folders.homes, *order.projects, *order.hidden)) - {"/"}
    rules = {}
    for path, rule in strictest.rules.items():
        if rule.kind == READ:
            if _in_any(path, shown) and not _in_any(path, unseen):
                rules[path] = rule
        elif rule.kind == OWN or path in private:
            rules[path] = rule
        elif not within(path, strictest.project):
            rules[path] = rule.derived(HIDE, path)
    for rule in (named(READ, path, ORIGIN) for path in job.reads):
        above = rule_for(rule.path, strictest.rules)
        in_store = above is not None and above.kind == HIDE
        if not in_store and kind_at(rule.path, rules) != READ:
            rules[rule.path] = rule
    for path in sorted(unseen):
        if kind_at(path, rules) == READ:
            rules[path] = Rule(HIDE, path, ORIGIN)
    if job.writes:
        rules[job.writes] = Rule(WRITE, job.writes, ORIGIN, source=job.writes)
    return rules


def _believed(strictest: Policy, order: Order) -> Policy:
    """As for a pen in the user's project, which is what decides whose files are believed."""
    copies = mirrors.copies(order.folders, Namer(), order.environment)
    rules = [rule for rule in copies if not _in_any(rule.path, order.projects)]
    rules += [Rule(WRITE, project, ORIGIN) for project in order.projects]
    return strictest.with_rules(rules)


def _real(paths: Iterable[str]) -> set[str]:
    return {follow(path)[0] for path in paths}


def _in_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)
