"""The guard's process: all the work on the user's files that one pen needs.

Before the pen starts, it separates hard links, opens the pen's stores, copies git's config and
fills the scratch folder. It then gives up all but the pen's writable folders, and runs the guard
until the pen has ended. If the monitor is killed, it still waits for that, and finishes.

The monitor stops when the command does, while the rest of the pen runs on. So the guard never waits
long for the monitor: notes and mounts are kept for later, and the checks go on.
"""

from __future__ import annotations

import os
import select
import sys
import time

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.helpers.guard import outside
from goosepen.helpers.guard.checking import Guard
from goosepen.helpers.guard.interface import PORT_MARK, Authorities, Order, adapted, brief
from goosepen.helpers.hardlinks.watch import HardLinks
from goosepen.helpers.storage import InUse
from goosepen.policy.model import COPY, WRITE, Policy
from goosepen.policy.plans import Changes, Cover

if sys.platform == "linux":
    from goosepen.backends.linux.inotify import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.storage.unsaved import Unsaved

_FIRST_CHECK_SECONDS = 0.02  # a command that is over by then needs only the last one
_PAUSE_SECONDS = 0.002  # lets the changes of a busy build gather
_ANSWER_SECONDS, _ORPHANED_SECONDS = 2, 90
_LATE = (
    "{} was written anew while goosepen was stopped or busy. Until it was covered again, the pen "
    "could have read or changed it"
)


def main(
    monitor: wire.Channel, order: Order, fds: list[int], rules: str, port: int, certificate: str
) -> None:
    os.dup2(fds[0], 2)
    policy = order.policy.replace(rules=wire.loads(rules, trusted=True))
    Work(monitor, order, policy).serve(port, certificate)
    monitor.send("done")


class Work:
    def __init__(self, monitor: wire.Channel, order: Order, policy: Policy) -> None:
        self._monitor, self._order, self._planned = monitor, order, policy
        self._links, self._storage = HardLinks(policy, self._tell), InUse(self._tell)
        self._guard: Guard | None = None
        self._scratch = ""
        self._unsaved: Unsaved | None = None
        self._untold: dict[str, None] = {}
        self._uncovered: dict[str, Cover] = {}  # by path
        self._asked: tuple[wire.Channel, Cover] | None = None  # a mounter that is late

    def serve(self, port: int, certificate: str) -> None:
        started = False
        try:
            self._prepare(port, certificate)
            self._narrow()
            kind, values, _ = self._monitor.receive()
            if started := kind == "started":
                self._follow(*values)
        finally:
            self._links.stop()
            self._note_late_covers()
            for note in self._untold:
                self._tell(note, "held")
            if self._guard and (started or self._guard.has_killed_peers):
                for note in self._guard.finish():
                    self._tell(note, "held")
            elif self._guard:
                self._guard.abandon()
            if self._scratch:
                from goosepen.backends import scratch

                for note in scratch.remove(self._scratch):
                    self._tell(note, "note")
            for note in self._unsaved.close() if self._unsaved else ():
                self._tell(note, "note")
            self._storage.close()

    def _prepare(self, port: int, certificate: str) -> None:
        order, policy, command = self._order, self._planned, self._order.command
        if policy.home_index:
            from goosepen.policy.home import index

            index.save(policy.folders, policy.home_index)
        if port:
            policy = _with_port(policy, port)
        if order.authorities:
            policy = _with_authorities(policy, order.authorities, certificate)
        if order.separates_links:
            policy = policy.with_rules(self._links.separate(mounts=order.mounts))
        policy = self._storage.open(policy)
        self._guard = guard = Guard(brief(policy, order.means))
        policy = adapted(policy, guard.rules, guard.lent)
        if order.scratch:
            from goosepen.backends import flat, scratch

            place, files = scratch.name(order.scratch), flat.Flat(policy, command, (), {})
            if not order.mounts:
                files = flat.flatten(policy, command, place)
            scratch.fill(place, files)
            self._scratch, policy, command = place, files.policy, tuple(files.command)
        if any(rule.asked and os.path.isfile(rule.path) for rule in policy.of_kind(WRITE)):
            policy = self._with_drafts(policy)
        before = self._planned.rules
        changed = tuple(rule for path, rule in policy.rules.items() if before.get(path) is not rule)
        removed = tuple(before.keys() - policy.rules.keys())
        changes = Changes(changed, removed, guard.sources, policy.folder, self._scratch)
        self._monitor.send("ready", changes, wire.dumps([command, policy.environment]))

    def _with_drafts(self, policy: Policy) -> Policy:
        if policy.method not in ("linux", "landlock"):
            return policy
        from goosepen.helpers.storage.unsaved import Unsaved

        try:
            self._unsaved = Unsaved(policy)
        except OSError as error:
            self._tell(f"the pen cannot save a granted file by a rename: {reason(error)}")
            return policy
        return policy.with_rules([self._unsaved.rule(mounts=self._order.mounts)])

    def _narrow(self) -> None:
        """Of the files outside, it still needs those that tell it what git would run."""
        needed = outside.needed(self._planned)
        confinement.to_files(["/proc", "/etc", *needed], self._order.kept_paths)

    def _follow(self, first: int, last: int) -> None:
        """All of the pen descends from the process `first`, and it is gone once `last` is."""
        from goosepen.base.portable import watch_end

        assert self._guard
        self._guard.started(first)
        ended = []
        try:
            ended.append(watch_end(last))
            self._watch(self._guard)
        except ProcessLookupError:
            pass  # the monitor still says when the rest of the pen has ended
        except Exception as error:  # the last check must wait for the pen's end all the same
            self._monitor.send("failed", reason(error))
            if not select.select([self._monitor.fileno()], [], [], _ANSWER_SECONDS)[0]:
                os._exit(1)  # the watchdog wakes the monitor, and a new guard makes that check
        if self._monitor.receive()[0] != "finish" and ended:
            select.select(ended, [], [], _ORPHANED_SECONDS)

    def _watch(self, guard: Guard) -> None:
        """Until the monitor says something, or has gone."""
        monitor = self._monitor
        if monitor.waiting or select.select([monitor.fileno()], [], [], _FIRST_CHECK_SECONDS)[0]:
            return
        if self._order.separates_links:
            self._links.watch()
        watcher = Watcher() if sys.platform == "linux" else None
        sources = [monitor.fileno(), *([watcher.fd] if watcher and watcher.fd >= 0 else [])]
        due = 0.0
        while True:
            ready = select.select(sources, [], [], max(0, due - time.monotonic()))[0]
            if monitor.fileno() in ready:
                return
            changes = watcher.changes() if watcher else []
            if any(guard.concerns(*change) for change in changes) or time.monotonic() >= due:
                outcome = guard.check()
                self._untold |= dict.fromkeys(outcome.notes)
                self._tell_without_waiting()
                if outcome.failure:
                    raise Refused(outcome.failure)
                self._uncovered |= {cover.path: cover for cover in outcome.covers}
                self._cover()
                # A folder may have changed between the guard's look and the start of its watch.
                unwatched = [watcher.watch(folder) for folder in outcome.folders] if watcher else []
                due = time.monotonic() + (0 if any(unwatched) else outcome.next_check)
            if ready:
                time.sleep(_PAUSE_SECONDS)

    def _cover(self) -> None:
        """One at a time. Where the pen had lost its protection, the user is told."""
        if self._asked and select.select([self._asked[0]], [], [], 0)[0]:
            (mounter, cover), self._asked = self._asked, None
            if _was_exposed(mounter, cover) and cover.note:
                self._untold[_LATE.format(cover.path)] = None
        while self._uncovered and not self._asked:
            cover, exposed = (
                self._uncovered.pop(next(iter(self._uncovered))),
                not self._order.means.protects,
            )
            if self._order.mounts:
                mounter = wire.ask_for_line(self._monitor, "cover", cover)
                if not select.select([mounter], [], [], _ANSWER_SECONDS)[0]:
                    self._asked = mounter, cover
                    break
                exposed = _was_exposed(mounter, cover)
            if exposed and cover.note:
                self._untold[cover.note] = None
        self._tell_without_waiting()

    def _note_late_covers(self) -> None:
        """The pen may end before the next check, or before the mounter has answered."""
        if not self._asked:
            return
        mounter, asked = self._asked
        late = [asked, *self._uncovered.values()]
        if select.select([mounter], [], [], 0)[0]:
            kind, values, _ = mounter.receive()
            if kind == "done" and not values[0]:
                late.remove(asked)
        self._untold |= {_LATE.format(cover.path): None for cover in late if cover.note}

    def _tell_without_waiting(self) -> None:
        while self._untold and select.select([], [self._monitor], [], 0)[1]:
            del self._untold[note := next(iter(self._untold))]
            self._tell(note, "held")

    def _tell(self, text: str, kind: str = "tell") -> None:
        if not self._monitor.send(kind, text):
            say(text)


def _was_exposed(mounter: wire.Channel, cover: Cover) -> bool:
    kind, values, _ = mounter.receive()
    if kind != "done":
        raise Refused(
            f"ended the pen: {cover.path} was replaced, and cannot be covered again. Check it, "
            "and start again"
        )
    return bool(values[0])


def _with_port(policy: Policy, port: int) -> Policy:
    """Each start of a pen has a gate of its own, whose port and authority the plan cannot know."""
    mark = PORT_MARK.encode()
    marked = (rule for rule in policy.of_kind(COPY) if mark in rule.content)
    copies = [rule.replace(content=rule.content.replace(mark, b"%d" % port)) for rule in marked]
    environment = {n: text.replace(PORT_MARK, str(port)) for n, text in policy.environment.items()}
    return policy.with_rules(copies).replace(environment=environment)


def _with_authorities(policy: Policy, wanted: Authorities, certificate: str) -> Policy:
    """`certificate` is the gate's, in base64."""
    from goosepen.helpers.gate import keystore, pem

    own, others = pem.of(certificate), pem.in_files(wanted.files)
    for_java = dict.fromkeys([own, *keystore.in_files(wanted.java_stores), *others])
    contents = {
        wanted.bundle: "".join([own, *others]).encode(),
        wanted.java_store: keystore.of([*for_java]),
    }
    return policy.with_rules(
        policy.rules[path].replace(content=contents[path]) for path in contents
    )
