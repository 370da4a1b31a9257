"""What the session has changed so far, from its checkpoints, as `goosepen diff` would show it.

That takes a checkpoint and reads the suspect's repositories, so a confined child does it. It comes
after the working directory is captured, since a checkpoint may have to unlock a folder.
"""

import json
import os
import signal
from collections.abc import Callable, Iterator
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.files import close_all_but
from goosepen.helpers.checkpoints import changes, overview, trees
from goosepen.tools.incident.bundle import layout
from goosepen.tools.incident.bundle.reader import MOST_LOADED
from goosepen.tools.incident.credentials.ledger import is_env_file
from goosepen.tools.incident.scene import Scene
from goosepen.tools.review import data, opening, report
from goosepen.tools.review.report import Listing, Report

MOST_FILES = 10_000  # that are listed, for the whole session and again for all of its steps
MOST_CHARACTERS = 4 << 20  # of all diffs
_MOST_ENV_BYTES = 1 << 20
_WHAT = "deletions and diffs"
_BUSY = "it was frozen while it took a checkpoint; `goosepen diff` shows them once it has ended"


def collect(scene: Scene) -> None:
    if not scene.target.session:
        scene.miss(_WHAT, "goosepen did not start this process")
        return
    answer = json.loads(_in_child(lambda: _review(scene)))
    if "problem" in answer:
        scene.miss(_WHAT, answer["problem"])
        return
    if not answer["current"]:
        scene.miss(f"the latest {_WHAT}", _BUSY)
    found = data.load(answer["report"])
    for path, text in (*answer["env_files"].items(), *_diffs(found)):
        real = os.path.join(found.project, path)
        for _ in scene.ledger.on_disk([os.fsencode(text)], real):
            pass  # the suspect could read what it then deleted
    scene.record(layout.REVIEW, _masked(answer["report"], scene.ledger.text_masker()))


def _in_child(work: Callable[[], object]) -> bytes:
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            close_all_but([writer])
            try:
                answer = work()
            except Exception as error:
                answer = {"problem": reason(error)}
            with open(writer, "w") as pipe:
                json.dump(answer, pipe)
        finally:
            os._exit(0)
    try:
        os.close(writer)
        with open(reader, "rb") as source:
            said = source.read(MOST_LOADED)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    if not 0 < len(said) < MOST_LOADED:
        raise Refused("they are too many to hold; `goosepen diff` shows them")
    return said


def _review(scene: Scene) -> dict[str, object]:
    found = opening.find(scene.folders, scene.account.project or "/", scene.target.session)
    opened = opening.Opened(found, scene.folders, frozen=True)
    opened.confine(to_write=False)
    current = opened.store.is_free()
    opened.load(up_to_now=current)
    shown = report.of(opened, None, patches_of_steps=True)
    _shorten(shown)
    env_files, room = {}, _MOST_ENV_BYTES
    for change in changes.net(opened.parts):
        if (old := change.old) and old.kind == trees.FILE and is_env_file(change.path):
            if old.size <= room and opened.store.has(old.ref):
                room -= old.size
                env_files[overview.shown(change.path)] = os.fsdecode(opened.store.get(old.ref))
    return {"report": data.dump(shown), "env_files": env_files, "current": current}


def _shorten(shown: Report) -> None:
    """The diffs are in the steps, so the whole session's listing needs none."""
    for file in shown.listing.files:
        file.patch.lines = []
    _keep_first(shown, shown.listing, MOST_FILES, "the session")
    files, characters = MOST_FILES, MOST_CHARACTERS
    for step in shown.steps:
        _keep_first(shown, step.listing, max(files, 10), f"step {step.number}")
        files -= len(step.listing.files)
        for file in step.listing.files:
            if (size := sum(len(line) + 16 for line in file.patch.lines)) > characters:
                file.patch.lines, file.patch.note = [], "`goosepen diff` has its lines"
            else:
                characters -= size


def _keep_first(shown: Report, listing: Listing, most: int, whose: str) -> None:
    if (count := len(listing.files)) > most:
        shown.notes.append(f"{whose} changed {count:,} files, and only {most:,} are listed here")
        del listing.files[most:]


def _diffs(shown: Report) -> Iterator[tuple[str, str]]:
    for step in shown.steps:
        for file in step.listing.files:
            if file.patch.lines:
                yield f"{file.path} (in a diff)", "\n".join(file.patch.lines)


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _masked(each, mask) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value
