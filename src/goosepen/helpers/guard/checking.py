"""One pen's guard, from the pen's start to its end.

At the start it records the watched files as they are. Each check then compares them with that
record. A change that no running pen could have made is the user's, and is accepted. Any other
change waits until the file has settled, and is then judged under the project's lock: it stands if
it can run nothing new, and is otherwise held for `goosepen approve`. Accepting a config can add
files to watch, so the last check is repeated until nothing more is found. Checks are spaced out so
that they take only a small share of the time.
"""

from __future__ import annotations

import os
import time

from goosepen.base import projects
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import parent, within
from goosepen.helpers.guard import files
from goosepen.helpers.guard.changes import BRIEF_SETTLE_SECONDS, Changes, is_gits
from goosepen.helpers.guard.copies import Copies
from goosepen.helpers.guard.covers import Covers
from goosepen.helpers.guard.git import Reach
from goosepen.helpers.guard.git_folders import GitFolders
from goosepen.helpers.guard.interface import Brief, Outcome
from goosepen.helpers.guard.lock import Turn
from goosepen.helpers.guard.search import Repositories
from goosepen.helpers.guard.steps import keep_to_pens
from goosepen.helpers.guard.witness import Witness
from goosepen.policy.model import WRITE, Rule, is_writable
from goosepen.policy.watched import GIT_STEPS, LOCK, SETTINGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.guard.holding import Change, Quarantine

MAX_HOLDS, HOLD_SECONDS = 20, 120  # a pen that makes one path so often is trying to win a race
MAX_NOTES = 40
CHECK_SECONDS, SLOWEST_CHECK_SECONDS = 0.2, 2
TIME_SHARE = 0.02  # at most this much of the time goes to checks, and as much to searches
_SLOW_SECONDS = 0.2
_MAX_ROUNDS = 10  # an accepted config can name another, which is then watched and judged


class Guard:
    """Make it before planning the pen's mounts, and plan those by `adapted` and `sources`."""

    def __init__(self, brief: Brief) -> None:
        self._brief, self._roots = brief, _roots(brief)
        self._notes: list[str] = []
        self._told: set[str] = set()
        self._holds: dict[str, list[float]] = {}
        self._quarantine: Quarantine | None = None
        self._next_search = self._looked = 0.0
        self._unsearched, self._unpublished, self._underived = True, False, False
        self._too_large: dict[str, bool] = {}  # and whether a pen may have made it so
        self._state = _claim(brief) if self._roots else None
        self._copies = Copies(brief)
        with Turn(self._state):
            self._copies.make(self._state)
            self.rules, self.sources = self._copies.rules, self._copies.sources
            self.lent = self._copies.lent
            self._begin()

    @property
    def has_killed_peers(self) -> bool:
        return any(peer.pen.killed for peer in self._witness.peers)

    def started(self, pid: int) -> None:
        """`pid` is the process that all of the pen descends from."""
        self._witness.started(pid)

    def concerns(self, folder: str, name: str) -> bool:
        """Whether a change to this name in a folder that was asked for calls for a check."""
        if not name or self._covers.concerns(f"{folder}/{name}"):
            return True
        return not name.startswith(files.ASIDE) and self._changes.scanner.concerns(folder, name)

    def check(self) -> Outcome:
        self._git.check_other_trees()
        covers, watches = self._covers.check()
        self._changes.watch(watches, self._rules)
        if covers:
            return Outcome(0, covers)
        spent, failure = time.process_time(), None
        try:
            pause = self._check(at_end=False)
            pause = max(pause, min((time.process_time() - spent) / TIME_SHARE, pause * 10))
            if self._unsearched and time.monotonic() >= self._next_search:
                pause = 0 if self._search_if_urgent() else pause
        except Refused as error:
            pause, failure = 0, f"ended the pen: {error}"
        folders = (*self._changes.found.folders, *self._covers.folders(), *self._copies.folders())
        return Outcome(pause, (), folders, self._take_notes(), failure)

    def finish(self) -> list[str]:
        """Call when nothing in the pen is running. Returns what to say."""
        steps = (
            self._git.check_other_trees,
            lambda: self._changes.watch(self._covers.check()[1], self._rules),
            lambda: self._search(at_end=True),
            self._check_to_the_end,
            self._judge_what_is_left,
            self._git.check,
        )
        failed = False
        for step in steps:
            try:
                step()
            except Exception as error:  # a pen must not get one change past by way of another
                self._notes.append(f"not all that the pen changed could be judged: {reason(error)}")
                failed = True
        if not (failed or self._git.missed_tips):  # else the next guard goes on, as after a kill
            self._witness.leave()
        return self._take_notes()

    def abandon(self) -> None:
        """The pen was never started."""
        if self._witness.is_alone():
            self._release_marks(exclusions=False)
        self._witness.leave(for_others=False)
        self.close()

    def close(self) -> None:
        self._witness.close()

    def _check_to_the_end(self) -> None:
        for _ in range(_MAX_ROUNDS):
            if self._check(at_end=True):
                return

    def _judge_what_is_left(self) -> None:
        if self._changes.waiting:
            with Turn(self._state):
                for path in sorted(self._changes.waiting):
                    self._judge(path, at_end=True)

    def _begin(self) -> None:
        brief = self._brief
        self._covers = Covers(brief, self.rules)
        self._covers.sources = self.sources
        self._rules = self._covers.effective_rules() | _under_other_names(brief)
        self._witness = witness = Witness(brief, self._roots, self._covers.sealed())
        self._repositories = Repositories(brief, witness.peers)
        git_folders = self._repositories.git_folders
        self._git = GitFolders(brief, self._state, witness, git_folders, self._notes)
        self._changes = changes = Changes(self._roots)
        try:
            watches = self._repositories.watches(self._rules) if self._roots else []
            changes.watch((*watches, *self._covers.first_watches(watches)), self.rules)
            for _ in range(_MAX_ROUNDS):
                changes.begin(witness.peers, witness.vouches_for)
                if not changes.watch(changes.behind_links(), self._rules):
                    break
            self._refuse_unjudged_settings()
            self._release_marks(exclusions=True)
            self._copies.lent_hooks_changed()
            self._git.note_tips(by_user=not witness.peers)
            for copy in self._copies.due(at_once=True):
                self._notes += self._copies.merge(copy, self._holding, alone=witness.is_alone())
            self._publish()
        except BaseException:
            self.abandon()
            raise
        finally:
            self._let_go()

    def _refuse_unjudged_settings(self) -> None:
        """This pen's policy was worked out from them."""
        for path, waiting in list(self._changes.waiting.items()):
            if waiting.watch.form in (SETTINGS, LOCK) and self._judge(path):
                raise Refused(
                    f"another pen had just changed the settings: {self._notes[-1]}. Try again"
                )

    def _check(self, *, at_end: bool) -> float:
        """Returns how soon to check again."""
        changes, witness = self._changes, self._witness
        if not self._roots:
            return SLOWEST_CHECK_SECONDS
        busy = witness.begin_look() or at_end
        self._unsearched |= busy
        self._looked = time.time()  # another pen's guard may hold what this look finds
        try:
            changed, first_seen = changes.look(afresh=busy)
            self._sort(changed, first_seen)
            self._deal_with_too_large(at_end=at_end)
            self._git.follow(busy=busy, is_awaited=bool(changes.waiting))
            if self._due(at_end):  # only then, since it goes through all processes
                self._git.look_for_commit()
            due, copies = self._due(at_end), self._copies.due(at_once=at_end)
            lent = self._copies.lent_hooks_changed()
            if due or copies or lent or changed or at_end:
                with Turn(self._state):
                    if lent:
                        self._notes += self._holding().hold_lent_hooks()
                    for path in due:
                        self._judge(path, at_end=at_end, patient=not at_end)
                    alone = at_end and witness.is_alone()
                    for copy in copies:
                        self._notes += self._copies.merge(copy, self._holding, alone=alone)
                    self._release_marks(exclusions=False if alone else None)
        finally:
            self._let_go()
        if busy and not at_end:
            self._git.check(at_end=False)
        more = self._derive()
        if self._unpublished and not at_end:
            self._publish()
        hurried = any(not self._waits_for_the_end(path) for path in changes.waiting)
        if more or (at_end and hurried):
            return 0
        return BRIEF_SETTLE_SECONDS if hurried or self._copies.unsettled else CHECK_SECONDS

    def _sort(self, changed: list[str], first_seen: list[str]) -> None:
        """Accept what the user did, and have the rest wait."""
        changes = self._changes
        suspects = self._witness.suspects() if changed else []
        for path in (*changed, *first_seen):
            if path in first_seen:
                by_user = self._witness.vouches_for(path, changes.found.changed[path])
            elif self._covers.is_steady(path):
                by_user = not any(pen.reaches(path) for pen in suspects)
            else:
                by_user = not any(pen.replace(sealed=()).reaches(path) for pen in suspects)
            if not by_user:
                changes.doubt(path)
                continue
            entry = changes.found.entries.get(path)
            for version in (changes.kept.get(path), entry):
                self._holding().remember(changes.watch_of(path), path, version)
            self._accept(path, entry)
        stores = [
            path for path in changes.kept if not any(within(p, path) for p in changes.waiting)
        ]
        for top in self._covers.release(stores if changed or first_seen else ()):
            changes.unwatch(top)

    def _deal_with_too_large(self, *, at_end: bool) -> None:
        """Such a folder ends the pen. If a pen filled it, it then gives way to the user's files."""
        found = self._changes.found
        for top, watch in found.too_large.items():
            suspected = at_end or any(pen.reaches(top) for pen in self._witness.suspects())
            if self._too_large.setdefault(top, suspected) and at_end:
                self._notes.append(self._holding().hold_folder(top, watch))
        if not at_end:
            found.refuse_too_large()

    def _due(self, at_end: bool) -> list[str]:
        due = []
        for path, waiting in self._changes.waiting.items():
            in_git = self._repositories.git_folder_of(path) is not None
            settled = waiting.is_due(in_git_folder=in_git, git_worked=self._git.last_worked)
            if at_end or (settled and not self._waits_for_the_end(path)):
                due.append(path)
        return sorted(due)  # a link before what it has taken the place of

    def _waits_for_the_end(self, path: str) -> bool:
        """A file that is put back in a repository that is being removed would make that fail."""
        return self._changes.waiting[path].entry is None and self._repositories.is_nested(path)

    def _judge(self, path: str, *, at_end: bool = False, patient: bool = False) -> bool:
        """Under the project's lock. Returns whether the change was held."""
        quarantine, change = self._holding(), self._change(path)
        try:
            now = files.read_at(path)
            if now != change.new and (not at_end or quarantine.has_held(path, self._looked)):
                if not (change.new and now and not change.new.whole):
                    self._changes.waiting[path].entry = now
                    change = self._change(path)
            began, waiting = time.monotonic(), self._changes.waiting[path]
            if (ruling := quarantine.rule(change)) is None:
                self._let_stand(change)
                return False
            # Reading the history is slow only once. git or the file may have moved on meanwhile.
            if patient and not waiting.put_off and time.monotonic() - began > _SLOW_SECONDS:
                waiting.put_off = True
                return False
            self._notes += quarantine.hold(change, ruling, self._git.stasher_of(path))
            # Not what is there by now: the pen may have written it again, and that is a new change.
            self._accept(path, ruling.instead if ruling.instead and ruling.instead.whole else None)
        except Exception as error:
            problem = f"{path} ({change.watch.origin}) was changed, and that cannot be held"
            self._notes.append(f"{problem}: {reason(error)}. Check it before you use this folder")
            del self._changes.waiting[path]
            if not at_end:
                raise Refused(problem) from None
            return True
        moment = time.monotonic()
        recent = (each for each in self._holds.get(path, ()) if moment - each < HOLD_SECONDS)
        self._holds[path] = [*recent, moment]
        if len(self._holds[path]) >= MAX_HOLDS and not at_end:
            raise Refused(f"a change of its to {path} had to be held {MAX_HOLDS} times")
        return True

    def _change(self, path: str) -> Change:
        from goosepen.helpers.guard.holding import Change

        waiting, repositories = self._changes.waiting[path], self._repositories
        restrains = repositories.still_stands(path)
        if is_gits(waiting.watch) and not waiting.entry and not repositories.git_folder_of(path):
            restrains = False  # a checkout can remove a hook that the work tree holds
        old, is_users = self._changes.kept.get(path), repositories.was_there(path)
        return Change(path, waiting.watch, old, waiting.entry, restrains, is_users)

    def _let_stand(self, change: Change) -> None:
        old, new = change.old, change.new
        self._holding().remember(change.watch, change.path, old)
        if new and new.is_file and new.names > (old.names if old else 1):
            files.replace(change.path, new := new.replace(names=1))
        if new and new.is_file and change.watch.form == GIT_STEPS:
            new, notes = keep_to_pens(change.path, old, new)
            self._notes += notes
        self._accept(change.path, new, old if new and not new.content else None)

    def _accept(
        self, path: str, entry: files.Entry | None, kept: files.Entry | None = None
    ) -> None:
        self._changes.accept(path, entry, kept)
        self._unpublished = True
        self._underived |= is_gits(self._changes.watch_of(path)) or bool(entry and entry.is_link)

    def _derive(self) -> bool:
        """Watch what accepted configs and links lead to. Returns whether any of that is new."""
        changes = self._changes
        if not self._underived or any(
            w.entry and is_gits(w.watch) for w in changes.waiting.values()
        ):
            return False
        self._underived = False
        wanted = (*self._repositories.watches(self._rules), *changes.behind_links())
        return changes.watch(wanted, self._rules)

    def _search_if_urgent(self) -> bool:
        """An editor runs `git status` all day, so a new submodule cannot wait for the end."""
        started = time.monotonic()
        found = bool(self._roots) and self._repositories.could_be_submodules() and self._search()
        self._next_search = started + (time.monotonic() - started) / TIME_SHARE
        return found

    def _search(self, *, at_end: bool = False) -> bool:
        if not self._roots:
            return False
        self._unsearched = False
        self._rules = self._covers.effective_rules() | _under_other_names(self._brief)
        since = min(self._witness.since, self._brief.survey.started)
        unlock = self._unlock if at_end else None  # a running pen may have a use for the lock
        watches, moves, notes = self._repositories.search(self._rules, since, unlock)
        self._notes += notes
        for old, new in moves:
            self._changes.moved(old, new)
        found = self._changes.watch(watches, self._rules)
        self._underived = True  # some names are watched only in the subfolders that exist
        return found

    def _unlock(self, folder: str) -> bool:
        """A folder that a pen has locked could hide anything, and no later pen could remove it."""
        try:
            if self._witness.vouches_for(folder, os.lstat(folder).st_ctime_ns):
                return False
            fd = files.open_folder(folder)
            try:
                before = os.fstat(fd).st_mode
                files.unlock(fd)
                return os.fstat(fd).st_mode != before
            finally:
                os.close(fd)
        except OSError:
            return False

    def _publish(self) -> None:
        known = (*self._repositories.work_trees, *self._repositories.git_folders)
        self._witness.publish(self._changes.scanner.watches, self._changes.kept, known)
        self._unpublished = False

    def _holding(self) -> Quarantine:
        if self._quarantine is None:
            from goosepen.helpers.guard.holding import Quarantine

            reach = Reach(self._rules, self._brief.folders)
            self._quarantine = Quarantine(
                self._state, self._brief.project, reach, self._changes.kept
            )
        return self._quarantine

    def _let_go(self) -> None:
        if self._quarantine:
            self._quarantine.close()
            self._quarantine = None

    def _release_marks(self, *, exclusions: bool | None = None) -> None:
        """Under the project's lock."""
        if self._state and os.path.exists(f"{self._state}/{files.MARKS}"):
            self._holding().release_marks(exclusions)

    def _take_notes(self) -> list[str]:
        new = [note for note in dict.fromkeys(self._notes) if note not in self._told]
        room = max(0, MAX_NOTES - len(self._told))
        self._notes.clear()
        self._told.update(new)
        more = f"{len(new) - room} more changes were held or noted; `goosepen approve` lists them"
        return new[:room] + ([more] if len(new) > room else [])


def _roots(brief: Brief) -> list[str]:
    """The writable folders that lie in no other. goosepen's own installers have no survey."""
    rules = {**brief.rules, **_under_other_names(brief)}
    found = [path for path in rules if is_writable(path, rules) and os.path.isdir(path)]
    tops = [path for path in found if path == "/" or not is_writable(parent(path), rules)]
    return sorted(tops, key=len, reverse=True) if brief.survey.started else []


def _under_other_names(brief: Brief) -> dict[str, Rule]:
    """What a pen writes at another path counts too, since an index can lead there by `..`."""
    kept = (r.source for r in brief.rules.values() if r.kind == WRITE and r.source != r.path)
    return {path: Rule(WRITE, path, "") for path in kept if path}


def _claim(brief: Brief) -> str | None:
    try:
        return projects.claim(brief.folders.own_state, brief.project)
    except OSError:
        return None
