"""One command in one pen, from start to end. This takes over the calling process's signals."""

from __future__ import annotations

import errno
import os

from goosepen import backends as pens
from goosepen.backends.interface import Start
from goosepen.base.errors import Refused, reason
from goosepen.base.files import to_null
from goosepen.base.messages import debug, quoted, say
from goosepen.base.paths import parent
from goosepen.base.signals import signal
from goosepen.base.version import __version__
from goosepen.helpers.activity import AGENT
from goosepen.helpers.hardlinks.watch import HardLinks
from goosepen.helpers.journal.writer import Journal
from goosepen.helpers.storage import InUse
from goosepen.host.hearing import Hearing, Outcome
from goosepen.monitor.jobs import JobControl
from goosepen.plan import programs
from goosepen.policy import grants
from goosepen.policy.home import index
from goosepen.policy.model import CONTAINERS, HIDE, is_writable
from goosepen.policy.stores import OWN_FOLDERS
from goosepen.policy.toolchains import find_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.helpers.journal.brokers import Broker
    from goosepen.host.hearing import Fields
    from goosepen.host.siblings import Siblings
    from goosepen.host.siblings.link import Link
    from goosepen.policy.model import Policy

__all__ = ["Outcome", "run", "supervise"]


def run(
    policy: Policy,
    command: Sequence[str],
    *,
    last_act: bool = False,
    name: str | None = None,
    siblings: Siblings | None = None,
) -> int:
    """The status to exit with, or minus the signal to die by."""
    outcome = supervise(policy, command, last_act=last_act, name=name, siblings=siblings)
    if outcome.not_started:
        say(_why_not_started(policy, command[0], outcome.not_started))
    elif outcome.out_of_time:
        say(f"ended the pen at its time limit of {policy.limits.timeout:g} s (--timeout)")
    elif outcome.interrupted and os.getsid(0) != os.getpid():
        return -signal.SIGINT  # a shell leaves a loop only if the command really died of Ctrl-C
    return outcome.status


def supervise(
    policy: Policy,
    command: Sequence[str],
    *,
    name: str | None = None,
    last_act: bool = False,
    owner: int | None = None,
    own_work: bool = False,
    siblings: Siblings | None = None,
    link: Link | None = None,
    on_trace: Callable[[str], None] | None = None,
    on_event: Callable[[str, Fields], None] | None = None,
    broker: Callable[[], Broker] | None = None,
) -> Outcome:
    """With `last_act`, only the command keeps stdin and stdout. The pen ends if `owner` does.

    With `own_work`, the command is goosepen's, and nobody is told what the method lacks.
    `siblings` are the pens that this one may ask for; with `link`, this pen is such a sibling.
    `on_trace` takes what the tracer saw, and `on_event` what the gate did.
    `broker` starts what is to stand between the command and this process's stdin and stdout.
    """
    # goosepen's own work runs this machine's programs, which an image does not have.
    method = pens.choose("auto" if own_work and policy.method in CONTAINERS else policy.method)
    policy = policy.replace(method=method.name)
    if policy.trace and not method.traces:
        raise Refused(
            f"the {method.name} method cannot watch what a command does; `goosepen explain PATH` "
            "says whether a path is allowed, and `goosepen doctor` how to get the linux method"
        )
    tell = link.tell if link else say
    if not (link or own_work) and (lacks := method.lacks(policy)):
        tell(f"in this {method.name} pen, {'; '.join(lacks.values())}")
    for note in policy.notes:
        tell(note)
    if why := programs.why_it_will_fail(policy, command):
        tell(why)
    journal = link.begin(policy, command) if link else _journal(policy, command, name, own_work)
    hearing = Hearing(journal, siblings, on_trace, on_event)
    hearing.tell_now = link.tell_now if link else say
    debug(f"method {method.name}, profile {policy.profile.name}, project {policy.project}")
    debug(f"variables removed: {', '.join(policy.removed) or 'none'}")
    hard_links = HardLinks(policy, tell)
    storage = InUse(tell)
    policy = policy.replace(session=journal.session, role=AGENT if siblings else "")
    try:
        _make_own_folders(policy)
        if policy.home_index:
            index.save(policy.folders, policy.home_index)
        for note in grants.make_folders(policy):
            tell(note)
        policy = programs.accommodate(policy)
        if not own_work:
            policy = policy.with_rules(hard_links.separate(mounts=method.mounts))
        if not (link or own_work):
            hearing.start_checkpoints(policy, command)
        passed = siblings.start(journal.session) if siblings else []
        hearing.broker = broker() if broker else None
        policy = hearing.prepare(policy)
        if siblings:
            siblings.wait_for_shell(journal.record)
        if hearing.checkpoints:
            hearing.checkpoints.wait_for_first()
        control = JobControl()
        door = hearing.gateway.door if hearing.gateway else None
        command = hearing.gateway.for_command(command) if hearing.gateway else command
        owners = link.owners if link else [owner] if owner else []
        policy = storage.open(policy)
        pen = hearing.start(method, Start(policy, command, control.job, door, owners, passed))
        if last_act:
            to_null(0, 1)
        if not own_work:
            hard_links.watch()
        hearing.follow(pen, control)
        control.take_back_terminal()
        hearing.end_the_rest()
        return hearing.outcome()
    except (Refused, OSError) as error:
        hearing.end_the_rest()
        journal.record("failure", {"reason": reason(error)})
        raise
    finally:
        hard_links.stop()
        storage.close()
        for lines in hearing.messages():
            tell(*lines)
        if hearing.checkpoints:
            hearing.checkpoints.say()


def _journal(policy: Policy, command: Sequence[str], name: str | None, own_work: bool) -> Journal:
    if not policy.freeze_on_alarm:
        return Journal(policy, command, name, __version__, own_work=own_work)
    from goosepen.host.alarms import FreezingJournal

    return FreezingJournal(policy, command, name, __version__)


def _make_own_folders(policy: Policy) -> None:
    """Only what exists can be covered, and a pen that could make these would own the next run."""
    for rule in policy.of_kind(HIDE):
        if rule.origin == OWN_FOLDERS and is_writable(parent(rule.path), policy.rules):
            if not os.path.lexists(rule.path):
                os.makedirs(rule.path, mode=0o700, exist_ok=True)


def _why_not_started(policy: Policy, name: str, number: int) -> str:
    if number != errno.ENOENT:
        return f"{name}: cannot run it: {os.strerror(number)}"
    if policy.method in CONTAINERS:
        return f"{name}: command not found in the image {policy.image}, or its interpreter is not"
    outside = find_program(name, policy.environment, policy.folder)
    if outside is None:
        return f"{name}: command not found"
    from goosepen.policy import verdict

    found = verdict.on(outside, policy)
    if found.read:
        return f"{name}: its interpreter is missing, or out of the pen's sight (see --allow-read)"
    fix = f"; pass {found.allow[0]} {quoted(found.path)}" if found.allow else ""
    return f"{name}: {found.path} is out of the pen's sight ({found.origin}){fix}"
