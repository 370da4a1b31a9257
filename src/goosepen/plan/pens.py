"""From a policy and a command to the plan of one pen, and of the session around it."""

from __future__ import annotations

import os
import stat

from goosepen.backends import choice
from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.base.paths import parent, within
from goosepen.helpers.checkpoints import messages as checkpoints
from goosepen.helpers.guard.interface import Authorities, Order
from goosepen.helpers.journal.interface import Report
from goosepen.plan import programs
from goosepen.policy import allowed
from goosepen.policy.model import CONTAINERS, HIDE, OFF, OWN_FOLDER, READ, WRITE, is_writable
from goosepen.policy.plans import Job, PenPlan, SessionPlan
from goosepen.policy.sources import ceiling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from goosepen.backends.interface import Method
    from goosepen.helpers.checkpoints.messages import Cover
    from goosepen.policy.model import Policy


class Recorded(Refused):
    """A refusal that also goes into a journal."""

    def __init__(self, why: str, report: Report) -> None:
        super().__init__(why)
        self.report = report


def alone(session: str, policy: Policy, report: Report, *filters: Job) -> SessionPlan:
    """A session with one pen. `report` has its command."""
    policy = policy.replace(session=session)
    plan = SessionPlan(pen(policy, report, *filters), journal(policy, pins=bool(report.brokered)))
    return plan if report.own_work else plan.replace(checkpoints=checkpoints_of(policy, report))


def refused(session: str, error: Recorded) -> SessionPlan:
    """A session that only records why it did not start."""
    assert error.report.policy
    policy = error.report.policy.replace(session=session)
    report = error.report.replace(policy=policy.replace(rules={}))
    plan = PenPlan("", wire.dumps(report), str(error), rules=wire.dumps(policy.rules))
    return SessionPlan(plan, journal(policy))


def pen(policy: Policy, report: Report, *filters: Job, runs: tuple[str, ...] = ()) -> PenPlan:
    """`runs` is what really starts, if the command that the user is shown has a launcher."""
    policy = below_ceiling(policy)
    method, command = _method_for(policy, own_work=report.own_work), runs or report.command
    policy = policy.replace(method=method.name)
    notes = [*policy.notes, *filter(None, [programs.why_it_will_fail(policy, command)])]
    if not (report.label or report.own_work or report.is_again) and (lacks := method.lacks(policy)):
        notes.insert(0, f"in this {method.name} pen, {'; '.join(lacks.values())}")
    debug(f"method {method.name}, profile {policy.profile.name}, project {policy.project}")
    debug(f"variables removed: {', '.join(policy.removed) or 'none'}")
    new = [r for r in policy.of_kind(WRITE) if r.to_make and not os.path.isdir(r.path)]
    notes += [f"made the folder {rule.path} ({rule.origin})" for rule in new]
    messages = (*report.messages, *((note,) for note in notes))
    report = report.replace(policy=policy.replace(rules={}, home_index=b""), messages=messages)
    owner = report.owner or allowed.project(policy.project)
    report = report.replace(owner=owner, scratch=method.scratch(policy))

    is_guarded = policy.flows != OFF and any(rule.host == "*" for rule in policy.hosts or ())
    if is_guarded or (policy.asks and not report.brokered):
        from goosepen.plan import asking

        report = report.replace(registries=asking.registries(policy))
    policy, gate, trusted = programs.accommodate(policy), None, None
    if policy.hosts is not None:
        from goosepen.plan import gate as gates

        gate, policy, words, trusted = gates.plan(policy, command, is_shell=report.label == "shell")
        command = tuple(words)
    setup = method.setup(policy).replace(watches_errors=report.lists_refusals)
    if gate:
        setup = setup.replace(granted_ports=gates.ports.granted(policy))
    policy, rules = setup.policy, wire.dumps(setup.policy.rules)
    # Beyond this point, no process needs the user's own variables, or the names of the hosts.
    bare = policy.replace(rules={}, given={}, hosts=policy.hosts and (), secrets=(), published=())
    bare = bare.replace(ceiling=None)
    return PenPlan(
        report.label,
        wire.dumps(report),
        method=method.name,
        rules=rules,
        identities=_identities(policy),
        to_make=(*(rule.path for rule in new), *_own_folders_to_make(policy)),
        limits=method.cgroups(policy),
        setup=wire.dumps(setup.replace(policy=bare.replace(environment={}, home_index=b""))),
        guard=_guard(policy, bare, command, method, trusted, own_work=report.own_work),
        gate=gate,
        keeper=gates.keeper(policy) if gate else None,
        filters=filters,
        inherited=() if report.label else pipes_named_in(command),
        ending_seconds=method.ending_seconds,
        owner=report.owner,
    )


def below_ceiling(policy: Policy) -> Policy:
    """With no more than the administrator's policy allows."""
    if (limit := ceiling()) is None:
        return policy
    from goosepen.plan import managed

    return managed.held(policy, limit)


def journal(policy: Policy, *, pins: bool = False) -> Job:
    """To explain what a pen was refused, it has to look at the files outside."""
    state = policy.folders.own_state
    write = (f"{state}/journal/", *([f"{state}/pins/", f"{state}/tmp/"] if pins else []))
    return Job("journal", read=("/",) if policy.trace else (), write=write)


def checkpoints_of(
    policy: Policy,
    report: Report,
    more: Iterable[str] = (),
    *,
    other_hooks: bool = False,
    agent: str = "",
) -> Job:
    """`more` is what the pen's siblings can write."""
    cover = _cover(policy, more)
    state, secrets = policy.folders.own_state, tuple(rule.name for rule in policy.secrets)
    masked = (report.command, dict(policy.given), secrets)
    order = checkpoints.Order(
        cover, policy.session, state, *masked, policy.checkpoints, other_hooks, agent
    )
    write = (f"{state}/projects/", f"{state}/running/")
    return Job("checkpoints", wire.dumps(order), (*cover.folders(), "/proc"), write)


def pipes_named_in(command: Sequence[str]) -> tuple[int, ...]:
    """A shell's `<(...)` is an inherited pipe, with an argument that names it."""
    found = set()
    for number in (word.rpartition("/fd/")[2] for word in command[1:] if "/fd/" in word):
        try:
            if number.isdecimal() and len(number) < 8 and (fd := int(number)) > 2:
                info = os.fstat(fd)
                unnamed = info.st_nlink == 0 or os.readlink(f"/proc/self/fd/{fd}")[:5] == "pipe:"
                if stat.S_ISFIFO(info.st_mode) and unnamed and os.get_inheritable(fd):
                    found.add(fd)
        except OSError:
            continue  # no such descriptor
    return tuple(sorted(found))


def _method_for(policy: Policy, *, own_work: bool) -> Method:
    # goosepen's own work runs this machine's programs, which an image does not have.
    method = choice.choose("auto" if own_work and policy.method in CONTAINERS else policy.method)
    if policy.trace and not method.traces:
        raise Refused(
            f"the {method.name} method cannot watch what a command does; `goosepen explain PATH` "
            "says whether a path is allowed, and `goosepen doctor` how to get the linux method"
        )
    return method


def _guard(
    policy: Policy,
    bare: Policy,
    command: tuple[str, ...],
    method: Method,
    trusted: Authorities | None,
    *,
    own_work: bool,
) -> Job:
    state, scratch = policy.folders.own_state, method.scratch(policy)
    paths = [rule.source or rule.path for rule in policy.of_kind(WRITE)]
    paths += [f"{state}/projects/", f"{state}/running/"]
    homes = {rule.store for rule in policy.rules.values() if rule.store and rule.store[0] == "/"}
    paths += [f"{parent(home)}/" for home in homes]
    if scratch:
        paths.append(scratch if scratch.endswith("/") else parent(scratch))
    order = Order(
        bare, command, method.means, method.mounts, scratch, not own_work, tuple(paths), trusted
    )
    index = [f"{state}/home/"] if policy.home_index else []
    return Job("guard", wire.dumps(order), ("/",), (*paths, *index))


def _identities(policy: Policy) -> dict[str, tuple[int, int]]:
    """Of the folders that were granted. Editors replace files, and the system its own folders."""
    found = {}
    for rule in policy.of_kind(READ, WRITE):
        if rule.source is None and (rule.kind == WRITE or rule.asked):
            try:
                if stat.S_ISDIR((info := os.lstat(rule.path)).st_mode):
                    found[rule.path] = (info.st_dev, info.st_ino)
            except OSError:
                continue  # it is yet to be made
    return found


def _own_folders_to_make(policy: Policy) -> list[str]:
    """Only what exists can be covered, and a pen that could make these would own the next run."""
    own = (rule.path for rule in policy.of_kind(HIDE) if rule.cause == OWN_FOLDER)
    return [p for p in own if is_writable(parent(p), policy.rules) and not os.path.lexists(p)]


def _cover(policy: Policy, more: Iterable[str]) -> Cover:
    """What the session can write of the user's."""
    project, rules = policy.project, policy.rules
    granted = {*(rule.path for rule in policy.of_kind(WRITE) if rule.source is None), *more}
    paths = {path for path in granted if not within(path, "/dev") or within(path, "/dev/shm")}
    has_project = is_writable(project, rules)
    others = [
        path
        for path in sorted(paths - {project} if has_project else paths)
        if path == "/" or not any(within(parent(path), above) for above in paths)
    ]

    def name(path: str) -> str:
        inside = has_project and within(path, project)
        return checkpoints.PROJECT + path[len(project.rstrip("/")) :] if inside else path

    hidden = [name(r.path) for r in policy.of_kind(HIDE) if is_writable(parent(r.path), rules)]
    # A folder above the project is covered apart from it, so that its bound cannot apply to both.
    if has_project and any(within(project, path) for path in others):
        hidden.append(project)
    roots = (checkpoints.PROJECT, *others) if has_project else tuple(others)
    bounded = tuple(path for path in others if path not in policy.survey.git_folders)
    return checkpoints.Cover(project, roots, bounded, tuple(hidden))
