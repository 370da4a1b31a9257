"""Has a session's hard links to outside files separated: before its pen starts, and while it runs.

What cannot be separated before the start is made read-only, or else the command is refused. A link
that the user makes during the run is found by searching again, in a small share of one CPU's time.
"""

from __future__ import annotations

import _thread
import os
import time

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.signals import signal
from goosepen.helpers.hardlinks.search import Search, Shared
from goosepen.policy.model import READ, Policy, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.helpers.hardlinks.separation import Failures

_ORIGIN = "a hard link to a file outside"
_ATTEMPTS = 3
_MANY = 2000  # files, whose copying takes long enough to be worth a word
_MOST_READ_ONLY = 200  # each is a mount
_PAUSE_SECONDS = 0.5
_BRIEF_SHARE, _EXACT_SHARE = 0.03, 0.01  # of the time, for each kind of search


class HardLinks:
    def __init__(self, policy: Policy, tell: Callable[[str], object]) -> None:
        self._policy, self._tell = policy, tell
        self._search = Search(policy.rules, self._cache)
        self._stuck: set[Shared] = set()  # at the start
        self._failures: Failures = {}  # during the run
        self._stopped = False
        self._changing = _thread.allocate_lock()

    def separate(self, *, mounts: bool) -> list[Rule]:
        """Returns the rules that the pen needs for the files that are still shared."""
        failures: Failures = {}
        if self._search.find() or self._search.abandoned:
            turn = self._take_turn()
            try:
                failures = self._separate()
            finally:
                if turn is not None:
                    os.close(turn)
        self._search.save()
        self._stuck = set(failures)
        paths = [path for shared in failures for path in shared.paths]
        if not paths:
            return []
        if not mounts or len(paths) > _MOST_READ_ONLY:
            raise Refused(
                f"{_describe(failures)}, so a write would change both. Mend that, or remove "
                f"the link {quoted(paths[0])}"
            )
        self._tell(f"{_describe(failures)}, so this pen can only read it")
        return [Rule(READ, path, _ORIGIN) for path in paths if path not in self._policy.rules]

    def watch(self) -> None:
        """Until `stop`. Call it once the pen has started, since it starts a thread."""
        if self._search.roots:
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                _thread.start_new_thread(self._watch, ())
            except RuntimeError:
                self._tell("at the limit on processes, hard links made from now on go unnoticed")
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        """Nothing is touched once this has returned."""
        self._stopped = True
        with self._changing:
            if self._failures:
                self._tell(f"{_describe(self._failures)}, so the pen could change both")

    def _separate(self) -> Failures:
        from goosepen.helpers.hardlinks import separation

        found = self._search.find(exact=True)
        self._sweep()
        if self._search.abandoned:  # names in those were taken for outside ones
            found = self._search.find(exact=True)
        if len(found) >= _MANY:
            self._tell(
                f"copying {len(found):,} files that are hard links to files outside, so that the "
                "pen cannot change those; later runs need not"
            )
        if separation.separate_in_parallel(found):
            found = self._search.find(exact=True)
        failures: Failures = {}
        for _ in range(_ATTEMPTS):
            if not (failures := separation.separate(found)):
                break
            found = self._search.find(exact=True)
        return failures

    def _sweep(self) -> None:
        from goosepen.helpers.hardlinks import separation

        for staging in self._search.abandoned:
            for path in separation.sweep(staging):
                self._tell(
                    f"{path} was saved just as an earlier run was killed; see if you need it"
                )

    def _watch(self) -> None:
        pause, exact_due = _PAUSE_SECONDS, 0.0
        while True:
            time.sleep(pause)
            if self._stopped:
                return
            exact, started = time.monotonic() >= exact_due, time.thread_time()
            try:
                found = self._new(self._search.find(exact=exact, brief=not exact))
                cost = time.thread_time() - started
                if found or self._failures:
                    self._separate_meanwhile(found)
            except OSError:
                continue  # a folder that cannot be read just now
            if exact:
                exact_due = time.monotonic() + cost / _EXACT_SHARE
            if not exact or self._failures:
                pause = max(_PAUSE_SECONDS, cost / _BRIEF_SHARE)

    def _separate_meanwhile(self, found: Sequence[Shared]) -> None:
        """A name that moves during one search is missed by it, so two must agree."""
        from goosepen.helpers.hardlinks import separation

        again = set(self._search.find(exact=True))
        with self._changing:
            if self._stopped:
                return
            sure = [shared for shared in found if shared in again]
            failures = separation.separate(sure, lambda: self._stopped)
            self._failures = {s: why for s, why in failures.items() if separation.lasts(why)}

    def _new(self, found: Sequence[Shared]) -> list[Shared]:
        """To replace a protected file now would be taken for a change of it."""
        return [each for each in found if not each.protected and each not in self._stuck]

    def _cache(self) -> str | None:
        from goosepen.base import projects

        try:
            folder = projects.claim(self._policy.folders.own_state, self._policy.project)
        except OSError:
            return None
        return f"{folder}/hardlinks/listings"

    def _take_turn(self) -> int | None:
        """The pens of a session start together, and only one of them need do the copying."""
        import fcntl

        if (cache := self._cache()) is None:
            return None
        try:
            os.makedirs(os.path.dirname(cache), mode=0o700, exist_ok=True)
            fd = os.open(f"{cache}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError:
            return None
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
        except OSError:
            pass  # it would only have saved work
        return fd


def _describe(failures: Failures) -> str:
    shared, error = next(iter(failures.items()))
    more = f" (and {len(failures) - 1:,} more)" if len(failures) > 1 else ""
    return (
        f"{shared.paths[0]}{more} is a hard link to a file outside and cannot be replaced by a "
        f"copy ({error.strerror})"
    )
