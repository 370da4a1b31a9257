"""Finding a session's checkpoints, and confining this process before it reads any of them."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from goosepen.backends import confinement
from goosepen.base import projects
from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors
from goosepen.helpers.checkpoints import changes, sessions
from goosepen.helpers.checkpoints.cache import NEVER
from goosepen.helpers.checkpoints.messages import PLACE, Cover
from goosepen.helpers.checkpoints.overview import count
from goosepen.helpers.checkpoints.scanner import Scan
from goosepen.helpers.checkpoints.sessions import Checkpoint, Session
from goosepen.helpers.checkpoints.store import Damaged, Store
from goosepen.helpers.checkpoints.taking import Taker
from goosepen.helpers.journal import files, lines
from goosepen.helpers.journal import sessions as journals
from goosepen.policy import protected
from goosepen.policy.folders import Folders

_ENDING_SECONDS = 15  # for the helper of a killed session to take its last checkpoint


@dataclass(frozen=True)
class Found:
    store: Store
    project: str  # where it is now
    name: str  # of the session's record


def of_project(folders: Folders, folder: str) -> tuple[Store, str] | None:
    """The store of the nearest project at or above `folder`, which may have lost its `.git`."""
    for path in (folder, *ancestors(folder)[:-1]):
        if (own := projects.find(folders.own_state, path)) is not None:
            if sessions.names(store := Store(f"{own}/{PLACE}")):
                return store, path
    return None


def find(folders: Folders, folder: str, wanted: str | None) -> Found:
    """With no `wanted`, the latest session of the project around `folder`."""
    here = of_project(folders, folder)
    if wanted is None:
        if here is None:
            raise Refused(
                f"no session has checkpoints of {folder}: none has run in this project, "
                "or its checkpoints were freed"
            )
        return Found(*here, sessions.names(here[0])[0])
    try:
        wanted = files.session_of(journals.find(lines.folder_of(folders), wanted)) or wanted
    except Refused:
        pass  # checkpoints can outlast a journal
    places = {f"{own}/{PLACE}": path for own, path in projects.listed(folders.own_state).items()}
    matches = [
        (place, name)
        for place in places
        for name in sessions.names(Store(place))
        if wanted and sessions.id_of(name).startswith(wanted)
    ]
    if len(matches) != 1:
        several = f"{len(matches)} sessions' ids start with {wanted!r}; give more of it"
        none = f"no session with the id or name {wanted!r} has checkpoints; see `goosepen ps --all`"
        raise Refused(several if matches else none)
    ((place, name),) = matches
    if here and here[0].folder == place:
        return Found(*here, name)
    if _store_of(folders, places[place]) != place:
        raise Refused(f"that session's project is no longer at {places[place]}; run this inside it")
    return Found(Store(place), places[place], name)


def _store_of(folders: Folders, path: str) -> str | None:
    try:
        return f"{projects.find(folders.own_state, path)}/{PLACE}"
    except OSError:
        return None


class Opened:
    """A session with an end. For one that still runs, that is the project as it is now."""

    def __init__(self, found: Found, folders: Folders, *, frozen: bool = False) -> None:
        self.store, self.project, self.folders = found.store, found.project, folders
        self.state = found.store.folder.removesuffix(f"/{PLACE}")  # the project's own folder
        self.journal = next(
            (
                path
                for path in journals.paths(lines.folder_of(folders))
                if files.session_of(path) == sessions.id_of(found.name)
            ),
            None,
        )
        self._frozen = frozen  # its helper is too, and may not have seen the pens run
        self.running = frozen or self._is_running(found.name)
        self.session = session = sessions.read(found.store, found.name)
        if not session.checkpoints:
            raise Refused(
                f"session {session.id} has no checkpoints: it ran with --no-checkpoint, or its "
                f"first could not be taken{self.earlier_hint('diff')}"
            )
        self.cover = Cover(found.project, session.roots, session.bounded, session.left_out)
        self._taker = Taker(self.store, self.cover, lambda count: None)
        self.parts: list[changes.Part] = []

    def confine(self, *, to_write: bool) -> None:
        roots, store = self.cover.folders(), self.store.folder
        home, direnv = self.folders.home, f"{self.folders.config}/direnv"
        git_settings = protected.git_settings(protected.user_git_files(self.folders), home)[0]
        to_judge = [*git_settings, direnv, f"{self.state}/had"]  # see `watching`
        read = [*roots, *filter(None, [self.journal]), *to_judge]
        confinement.to_files(read, [store, *roots] if to_write else [store])

    def load(self, *, up_to_now: bool = True) -> None:
        """Without `up_to_now`, it takes no checkpoint, and so does not wait for the store."""
        if up_to_now and not self.session.ended:
            with self.store:
                tree = self.now()
                self.session = session = sessions.read(self.store, self.session.name)
                if session.roots != self.cover.roots:
                    raise Refused("that session has just been granted a path; run this again")
                if not session.ended:
                    ran = sessions.last_ran(self.store, session.name)
                    idle = [(ran, NEVER)] if ran and not self._frozen else []
                    outside = self._taker.outside(session.checkpoints[-1], tree, idle)
                    step, label = sessions.call_under_way(self.store, session.name)
                    last = Checkpoint(sessions.END, time.time_ns(), step, tree, outside, label)
                    self.session = session.replace(checkpoints=(*session.checkpoints, last))
        self.parts = changes.parts(self.store, self.session)
        if up_to_now and self.store.damaged:  # the project may still have what was lost
            with self.store:
                self.now()
            self.parts = changes.parts(self.store, self.session)

    def now(self, hold: Collection[str] = ()) -> str:
        """Take a checkpoint. The caller holds the store."""
        tree = self._taker.take(Scan(hold=hold))
        self._taker.save()
        return tree

    @property
    def steps(self) -> int:
        return max((part.step for part in self.parts), default=0)

    def check_step(self, step: int | None) -> None:
        if step is not None and not 1 <= step <= self.steps:
            steps = count(self.steps, "step")
            raise Refused(f"--step {step}: session {self.session.id} made its changes in {steps}")

    def others(self) -> list[Session]:
        """This project's other sessions that changed something, latest first."""
        found = []
        for name in sessions.names(self.store):
            try:
                if name != self.session.name and (other := sessions.read(self.store, name)).changed:
                    found.append(other)
            except (Damaged, FileNotFoundError):
                continue
        return found

    def earlier_hint(self, command: str) -> str:
        earlier = next((s for s in self.others() if s.name < self.session.name), None)
        if earlier is None:
            return ""
        return f". For the one before that changed something, run `goosepen {command} {earlier.id}`"

    def _is_running(self, name: str) -> bool:
        deadline = time.monotonic() + _ENDING_SECONDS
        while sessions.unfinished(self.store).get(name, 0) is None:
            if not self.journal or files.is_running(self.journal) or time.monotonic() > deadline:
                return True
            time.sleep(0.05)
        return False
