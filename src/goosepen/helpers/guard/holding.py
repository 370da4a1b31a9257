"""Judging a pen's change, and holding it if it may not stand.

What is held goes to the project's state folder, and what the user had comes back. This module is
loaded only when a watched file has changed.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from goosepen.base.errors import reason
from goosepen.base.paths import ancestors, parent, within
from goosepen.helpers.guard import files, git, judge, lending, own_git
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.git_folders import OUTSIDE, PREK
from goosepen.helpers.guard.history import Absence, History, Memo
from goosepen.helpers.guard.own_git import Kept
from goosepen.helpers.guard.store import Held, Store
from goosepen.helpers.guard.tracking import Marks
from goosepen.policy.gitconfig import Setting
from goosepen.policy.repositories import checkout_of
from goosepen.policy.watched import (
    FIXED,
    GIT_CONFIG,
    GIT_HOOK,
    GIT_POINTER,
    LOCK,
    SETTINGS,
    STORE,
    Watch,
)

_MEMO = Memo()
_ASK = "`goosepen approve` shows it and applies it"


@dataclass(frozen=True)
class Change:
    path: str
    watch: Watch
    old: Entry | None
    new: Entry | None
    restrains: bool = True  # whether the old one still has a repository or a project to restrain
    is_users: bool = True  # whether its repository was there before the pen


@dataclass(frozen=True)
class Ruling:
    why: str
    instead: Entry | None
    settings: git.Change | None = None


class Quarantine:
    """For one look. With no state folder, nothing counts as had, and nothing leaves the project."""

    def __init__(
        self, state: str | None, project: str, reach: git.Reach, accepted: Mapping[str, Entry]
    ) -> None:
        self._store = Store(state, project) if state else None
        self._history = History(reach.folders.own_state, state, _MEMO) if state else None
        self._marks = Marks(state, project, reach.writable) if state else None
        self._state, self._reach, self._accepted = state, reach, accepted

    def close(self) -> None:
        if self._history:
            self._history.close()

    def versions(self, path: str) -> Iterator[Entry]:
        if self._store and self._history:
            yield from self._store.had(path)
            yield from self._in_main_work_tree(path)
            # The user may have committed a held version unawares, from an index that a pen left.
            held = (self._store.entry_of(each) for each in self._store.held(path))
            refused = {entry.content for entry in held if entry}
            yield from (v for v in self._history.versions(path) if v.content not in refused)

    def has_held(self, path: str, since: float) -> bool:
        return any(held.time >= since for held in self._store.held(path)) if self._store else False

    def release_marks(self, exclusions: bool | None) -> None:
        """Let git see the files that have changed since a hold put them back."""
        with contextlib.suppress(OSError):  # the next look tries again
            if self._marks:
                self._marks.release_changed()
                if exclusions is not None:
                    self._marks.set_exclusions(on=exclusions)

    def hold_lent_hooks(self) -> list[str]:
        """Returns what to say."""
        assert self._store and self._state  # they lie in the state folder
        try:
            new = lending.collect(self._store, self._state)
        except OSError as error:
            return [f"cannot hold a git hook that the pen wrote: {reason(error)}"]
        return [f"{_note(held.path, held.origin, held.why)}. {_ASK}" for held in new]

    def remember(self, watch: Watch, path: str, entry: Entry | None) -> None:
        try:
            if entry and self._store and watch.form != STORE:
                self._store.remember(path, entry)
        except OSError:
            pass  # a later change to this version is then held

    def rule(self, change: Change) -> Ruling | None:
        """None if the change may stand. If that cannot be told, it may not."""
        path, form, old, new = change.path, change.watch.form, change.old, change.new
        if (old and old.essence) == (new and new.essence) or not (new or change.restrains):
            return None
        try:
            if new is None and form in (GIT_CONFIG, GIT_HOOK):
                why = "it was removed" if self._is_restraint(change) else None
            elif new and form == GIT_POINTER:
                why = git.pointer_objection(path, new, self._reach)
                if why and new.is_link and not path.endswith(("/.git", "/commondir")):
                    why = None if judge.had(new, self.versions(path)) else why
            elif new and new.is_file and form == GIT_CONFIG:
                return self._rule_on_config(change, new)
            else:
                why = judge.objection(form, path, old, new, self)
            # goosepen's own restraints hold on every branch.
            if why and new is None and form not in (SETTINGS, LOCK, FIXED):
                why = None if self._absence(change) is Absence.USERS else why
        except Exception as error:  # a parser of a pen's bytes can raise anything
            why = f"it cannot be judged ({reason(error)})"
        return Ruling(why, old) if why else None

    def hold(self, change: Change, ruling: Ruling, stasher: str | None = None) -> list[str]:
        """Returns what to say. Raises OSError if the change is still in place.

        `stasher` is the hook manager that has checked the file out, and is still running.
        """
        path, instead, notes = change.path, ruling.instead, []
        self.remember(change.watch, path, instead)
        blocking = (each for each in ancestors(path) if not os.path.isdir(each))
        for folder in filter(os.path.lexists, blocking if instead else ()):
            in_the_way = Change(folder, change.watch, None, files.read_at(folder))
            notes += self.hold(in_the_way, Ruling(f"it is in the way of {path}", None))
        self._lend_first(change, ruling)
        checkout = checkout_of(path)
        # prek checks a file out again only if git shows it as changed. One outside may outlast
        # the pen, and then nobody would take the mark away.
        marked = stasher not in (PREK, OUTSIDE)
        if self._marks and marked and not instead:
            with contextlib.suppress(OSError):  # git then shows the file as removed
                self._marks.cover_ahead(path)
        note = _note(path, change.watch.origin, ruling.why)
        try:
            if instead and not instead.whole:
                raise OSError(0, "it was too large to keep")
            aside = files.swap(path, instead) if instead else files.set_aside(path)
        except OSError as error:
            aside = files.set_aside(path)
            note += f". The earlier file cannot be put back: {reason(error)}"
            if (
                self._store
                and instead
                and os.path.exists(copy := self._store.place_of(path, instead))
            ):
                note += f"; it is in {copy}, after the first byte"
        if aside and checkout and self._reach.writable(checkout.git_folder):
            aside = files.move_into(checkout.git_folder, aside)  # or `git add -A` would take it
        if marked:
            self._mark(change, instead, aside, is_stashed=bool(stasher))
        try:
            self._keep(change, ruling, aside)
        except OSError as error:
            place = f"is now {aside}" if aside else "is undone"
            return [*notes, f"{note}. It cannot be stored ({reason(error)}), and {place}"]
        return [*notes, f"{note}. {_ASK}"]

    def hold_folder(self, top: str, watch: Watch) -> str:
        """For one that is too large to judge, or to store. Returns what to say."""
        note = _note(top, watch.origin, "it is too large to judge")
        try:
            aside = files.set_aside(top)
        except OSError as error:
            return f"{top} is too large to judge, and cannot be moved: {reason(error)}. Check it"
        try:
            for path, entry in self._accepted.items():
                if within(path, top) and entry.whole:
                    files.replace(path, entry)
        except OSError as error:
            note += f". Your earlier files cannot all be put back: {reason(error)}"
        return f"{note}. What the pen left is now {aside}"

    def _in_main_work_tree(self, path: str) -> Iterator[Entry]:
        """An installer, such as husky, writes the same files in each work tree."""
        checkout = checkout_of(path)
        if checkout and checkout.common != checkout.git_folder:
            same = parent(checkout.common) + path.removeprefix(checkout.tree)
            if checkout.common.endswith("/.git") and same in self._accepted:
                yield self._accepted[same]

    def _absence(self, change: Change) -> Absence | None:
        """Whether a checkout explains that a file of the user's commits is gone."""
        if self._history is None or change.old is None:
            return None
        if not judge.had(change.old, self._history.versions(change.path)):
            return None
        return self._history.absence(change.path)

    def _mark(
        self, change: Change, instead: Entry | None, aside: str | None, *, is_stashed: bool
    ) -> None:
        if self._marks is None or self._history is None:
            return
        committed = self._history.versions(change.path, pens_too=True)
        if instead and not judge.had(instead, committed):
            return  # git must see an edit that is in no commit, or it would overwrite it
        with contextlib.suppress(OSError):  # git then shows the file as changed
            if aside:
                self._marks.cover_change(change.path, os.lstat(aside), is_stashed=is_stashed)
            elif self._absence(change):
                self._marks.cover_removal(change.path)

    def _lend_first(self, change: Change, ruling: Ruling) -> None:
        """So that there is no moment in which the pen's git finds the hook or setting nowhere."""
        new, form = change.new, change.watch.form
        if self._store and self._state and new and new.is_file and form in (GIT_CONFIG, GIT_HOOK):
            held = Held(change.path, change.watch.origin, ruling.why, ruling.settings)
            with contextlib.suppress(OSError):  # it is held all the same
                self._store.hold(held, None if ruling.settings else new)
                lending.lend(self._store, self._state)

    def _keep(self, change: Change, ruling: Ruling, aside: str | None) -> None:
        """Store what was taken, which may have been saved again since it was judged."""
        taken = files.read_at(aside) if aside else None
        if self._store is None or (aside and taken is None):
            raise OSError(0, "goosepen has no place for it")
        held = Held(change.path, change.watch.origin, ruling.why)
        if ruling.settings and (later := self._changed_since(change, taken)) is not None:
            harmless, rest = later
            try:
                own_git.apply(change.path, harmless)
                harmless = git.Change()
            except (own_git.BusyError, OSError, ValueError):
                pass  # it is held too, so that it is not lost
            for settings in filter(None, (ruling.settings, rest, harmless)):
                self._store.hold(replace(held, why=settings.objection(), change=settings), None)
        else:
            self._store.hold(held, taken, aside)
        if aside:
            files.replace(aside, None)

    def _changed_since(
        self, change: Change, taken: Entry | None
    ) -> tuple[git.Change, git.Change] | None:
        """What git saved to a config while it was judged: the harmless part, and the rest."""
        if not (change.new and taken and taken.is_file):
            return None
        try:
            return git.sort_change(change.path, change.new.content, taken.content, self._reach)
        except ValueError:
            return None

    def hold_in_copy(self, git_folder: str, own_hooks: str, kept: Kept) -> list[str]:
        """Record what stays in the pens' own copy. Returns what to say of all that is new."""
        assert self._store  # the copy lies in it
        before = {
            held.record: held
            for held in self._store.held()
            if held.in_copy
            and held.path.startswith((f"{git_folder}/hooks/", f"{git_folder}/config"))
        }
        wanted: list[tuple[Held, Entry | None, str | None]] = []
        if kept.change:
            why = kept.change.objection()
            wanted.append(
                (Held(f"{git_folder}/config", GIT_CONFIG, why, kept.change, True), None, None)
            )
        for name, hook in kept.hooks.items():
            why = "it can run a program" if hook else "it was removed"
            held = Held(f"{git_folder}/hooks/{name}", GIT_HOOK, why, None, True)
            wanted.append((held, hook, f"{own_hooks}/{name}"))
        notes = []
        for held, entry, source in wanted:
            if before.pop(self._store.hold(held, entry, source), None) is None:
                note = _note(held.path, held.origin, held.why)
                notes.append(f"{note}. It works in this project's pens, and {_ASK}")
        for held in before.values():
            self._store.forget(held)
        return notes

    def _rule_on_config(self, change: Change, new: Entry) -> Ruling | None:
        old = change.old if change.old and change.old.is_file else None
        base = old.content if old and change.restrains else b""
        sides = (change.path, base, new.content, self._reach)
        harmless, rest = git.sort_change(*sides, is_users=change.is_users)
        if rest:
            had: set[Setting] = set()
            for version in (*([old] if old else []), *self.versions(change.path)):
                if version.content == new.content:
                    return None
                had.update(_settings_if_valid(version.content))
            harmless, rest = git.sort_change(*sides, had, is_users=change.is_users)
        if not rest:
            return None
        return Ruling(rest.objection(), files.regular(harmless.applied_to(base), old or new), rest)

    @staticmethod
    def _is_restraint(change: Change) -> bool:
        """A hook may be a check, and a filter may encrypt."""
        if change.watch.form == GIT_HOOK or change.old is None:
            return change.old is not None
        return not all(setting.inert for setting in _settings_if_valid(change.old.content))


def _note(path: str, origin: str, why: str) -> str:
    return f"held a change to {path} ({origin}): {why}"


def _settings_if_valid(content: bytes) -> list[Setting]:
    try:
        return git.settings(content)
    except ValueError:
        return []
