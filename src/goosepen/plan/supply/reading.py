"""A pen for parsing what nobody trusts yet.

It has no network, no variables of the user's and nowhere lasting to write. It reads the system's
programs and libraries, what its job names, and nothing else.
"""

import os
import select
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

from goosepen.base import messages
from goosepen.base.errors import REFUSED, TIMED_OUT, Refused, reason
from goosepen.base.messages import say
from goosepen.base.paths import follow, parent, within
from goosepen.helpers.journal.interface import Report
from goosepen.monitor import session
from goosepen.plan import pens
from goosepen.policy import resolve, stores, values
from goosepen.policy.baseline import Baseline
from goosepen.policy.model import COPY, HIDE, READ, Limits, Policy, Rule, Survey, kind_at
from goosepen.policy.rules import Namer, named
from goosepen.policy.sources import Sources, method_of

ORIGIN = "a pen that only reads"
INSIDE = "/run/goosepen-reading"  # where the job's own files are
LONGEST_LINE = 1 << 20

_PROFILE = values.PROFILES["restrictive-closed"]
_LIBRARIES = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/nix", "/gnu")
_ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8"}
_LAST_WORDS = 600  # bytes of its errors


def own_python() -> str:
    return follow(getattr(sys, "_base_executable", sys.executable))[0]


def needed_by(python: str) -> list[str]:
    """What an interpreter reads. Its prefix may be a home folder, so that is not all shown."""
    prefix = parent(parent(python))
    return [python, *filter(os.path.isdir, (f"{prefix}/lib", f"{prefix}/lib64"))]


def policy(
    sources: Sources, reads: Iterable[str], files: Mapping[str, bytes], seconds: float
) -> Policy:
    """A credential store stays hidden unless one of `reads` is that store, or in it."""
    rules: dict[str, Rule] = {}
    namer = Namer()
    Baseline(rules, sources, namer).add_system(_PROFILE)
    system = [follow(path)[0] for path in _LIBRARIES]
    for path in [path for path, rule in rules.items() if rule.kind == READ]:
        if not any(within(path, folder) for folder in system):
            del rules[path]
    if kind_at(sources.project, rules) == READ and sources.project.count("/") > 2:
        if not within(sources.project, "/usr/lib") and sources.project != "/usr/local/bin":
            rules[sources.project] = Rule(HIDE, sources.project, ORIGIN)  # as /usr/src/app is
    wanted = filter(os.path.exists, ("/etc/ld.so.cache", *reads))
    granted = {rule.path: rule for rule in (named(READ, path, ORIGIN) for path in wanted)}
    for path, rule in granted.items():
        known = rules.get(path, rule)
        rules[path] = rule.replace(links=tuple({*rule.links, *known.links}))
    nowhere = sources.replace(project="/nonexistent")
    resolve.hide_stores(rules, granted, nowhere, namer)
    resolve.hide_fully(rules, stores.own_folders(sources.folders), {}, nowhere.project)
    rules |= {path: rule for path, rule in granted.items() if path not in rules}
    for name, content in files.items():
        rules[f"{INSIDE}/{name}"] = Rule(COPY, f"{INSIDE}/{name}", ORIGIN, content=content)
    return Policy(
        method=method_of(sources.options)[0],
        profile=_PROFILE,
        project="/tmp",
        folder="/tmp",
        rules=rules,
        survey=Survey(),
        environment=_ENVIRONMENT,
        removed=(),
        allowed={},
        limits=Limits(timeout=seconds),
        origins=dict.fromkeys(("method", "profile", "project", "timeout"), ORIGIN),
        folders=sources.folders,
        given=sources.environment,
    )


def lines(policy: Policy, command: Sequence[str], most: int) -> Iterator[bytes]:
    """What the command prints, as it comes. Raises `Refused` if it fails or prints over `most`."""
    output, errors, caller = os.pipe(), os.pipe(), os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (monitor := os.fork()) == 0:
        be_monitor(policy, command, caller, output[1], errors[1])
    os.close(output[1])
    os.close(errors[1])
    unfinished, rest, complaint = [output[0], errors[0]], b"", b""
    try:
        while unfinished:
            for fd in select.select(unfinished, [], [])[0]:
                if not (data := os.read(fd, 1 << 16)):
                    unfinished.remove(fd)
                elif fd == errors[0]:
                    complaint = (complaint + data)[-_LAST_WORDS:]
                else:
                    *whole, rest = (rest + data).split(b"\n")
                    if (most := most - len(data)) < 0 or len(rest) > LONGEST_LINE:
                        raise Refused("its pen sent more than is allowed")
                    yield from whole
    finally:
        if unfinished:
            os.kill(monitor, signal.SIGKILL)  # its watchdog then ends the pen
        os.close(output[0])
        os.close(errors[0])
        status = os.waitstatus_to_exitcode(os.waitpid(monitor, 0)[1])
    if status == TIMED_OUT:
        raise Refused(f"its pen had not finished after {policy.limits.timeout:g} s")
    if status:
        last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refused(last.removeprefix("goosepen: ") or f"its pen ended with status {status}")


def be_monitor(
    policy: Policy, command: Sequence[str], owner: int, output: int, errors: int
) -> NoReturn:
    status = REFUSED
    try:
        os.setsid()  # the pen gets no terminal
        messages.sink = None
        for target, fd in enumerate((os.open(os.devnull, os.O_RDONLY), output, errors)):
            os.dup2(fd, target)
            os.close(fd)
        report = Report("", command=tuple(command), own_work=True)
        outcome = session.run(lambda new: pens.alone(new, policy, report), owner=owner)
        if outcome.failure:
            say(outcome.failure)
        status = outcome.status
    except Exception as error:
        say(reason(error))
    finally:
        os._exit(status)
