import json
import subprocess

import pytest

from support.sandbox import GOOSEPEN
from support.trees import picture

OLD = "--date=2020-01-01T12:00"  # a commit of the same second would pass for an amended one


class Project:
    def __init__(self, box):
        self.box, self.file, self.must = box, box.file, box.must

    def __truediv__(self, name):
        return self.box.project / name

    def pen(self, script, *flags):
        done = self.box.pen(script, *flags)
        assert done.returncode == 0, done.stderr
        return done

    def open_pen(self, before, after, *flags):
        """A pen that runs `before`, and is then idle until it is given a line."""
        script = f"{before}; echo up; read x; {after}"
        pen = self.box.start_pen(script, *flags, stdin=subprocess.PIPE)
        assert pen.stdout.readline() == "up\n"
        return pen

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
