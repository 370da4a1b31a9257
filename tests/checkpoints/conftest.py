import json
import subprocess
import time

import pytest

from support.patched import patched
from support.sandbox import GOOSEPEN, wait_for
from support.trees import picture

OLD = "--date=2020-01-01T12:00"  # a commit of the same second would pass for an amended one
TICK = 30 * 10**6  # nanoseconds, by which a file's time may lag
# It tells until when it has seen the pens idle, once it has a checkpoint from that span.
TELLING = """
_is_due = Recorder._idle_one_is_due
def _telling(self):
    if self._idleness.idle and not self._idleness.began_after(self._last.time):
        with open(f"{self._store.folder}/idle-until", "ab") as file:
            file.write(b"%d\\n" % self._idleness._spans[-1][1])
    return _is_due(self)
Recorder._idle_one_is_due = _telling"""


class Project:
    def __init__(self, box):
        self.box, self.file, self.must = box, box.file, box.must

    def __truediv__(self, name):
        return self.box.project / name

    def pen(self, script, *flags):
        done = self.box.pen(script, *flags)
        assert done.returncode == 0, done.stderr
        return done

    def open_pen(self, before, after, *flags, eager=False):
        """A pen that runs `before`, and is then idle until it is given a line."""
        script = f"{before}; echo up; read x; {after}"
        command = [self.telling(eager), "run", *flags, "--", "/bin/sh", "-c", script]
        pen = self.box.start(command, stdin=subprocess.PIPE)
        assert pen.stdout.readline() == "up\n"
        return pen

    def telling(self, eager=False):
        """The goosepen for which `wait_for_rest` works.

        While its pens are idle it takes one checkpoint, or one after another if it is `eager`.
        """
        pace = f"_IDLE_SHARE, _IDLE_SECONDS = 1, {0 if eager else 1e12}"
        return patched({"helpers.checkpoints.recorder": f"{pace}\n{TELLING}"}).goosepen

    def wait_for_rest(self):
        """Until the recorder has seen the pens idle, later than all that has happened so far."""
        then, told = time.time_ns() + TICK, self.store / "idle-until"
        wait_for(lambda: told.exists() and any(int(n) > then for n in told.read_text().split()))
        self.wait_out_marks()

    def wait_for_a_checkpoint(self):
        """That began after all that has happened so far. An eager recorder takes one each time."""
        self.wait_for_rest()
        self.wait_for_rest()

    def wait_out_marks(self):
        """A session's mark says until when its pens count as running, which can be the future."""
        marks = [mark.stat().st_mtime_ns for mark in self.store.glob("running/*")]
        wait_for(lambda: time.time_ns() > max(marks, default=0) + TICK)

    def wait_for_a_step(self):
        (record,) = self.store.glob("sessions/*")
        wait_for(lambda: b"\tstep\t" in record.read_bytes())

    def goosepen(self, *arguments, **more):
        return self.must([GOOSEPEN, *arguments], **more)

    def undo(self, *flags, **more):
        return self.goosepen("undo", "--yes", *flags, **more)

    def report(self, *flags):
        return json.loads(self.goosepen("diff", "--format", "json", *flags))

    def changes(self, *flags):
        return {f["path"]: f["change"] for f in self.report(*flags)["listing"]["files"]}

    def picture(self):
        return picture(self.box.project)

    def commit(self, name, text="text\n"):
        self.file(name, text)
        self.must(f"git init -q -b main && git add -A && git commit -qm 'add {name}' {OLD}")

    @property
    def store(self):
        (store,) = self.box.home.glob(".local/state/goosepen/projects/*-*/checkpoints/v1")
        return store

    def holding(self, text):
        return [path for path in self.store.glob("objects/*") if text.encode() in path.read_bytes()]


@pytest.fixture
def project(user_box):
    return Project(user_box)


@pytest.fixture
def either_users_project(box):
    return Project(box)
