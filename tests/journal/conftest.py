import json
import os
from pathlib import Path

import pytest

from goosepen.helpers.journal.lines import folder_of
from goosepen.helpers.journal.writer import Journal
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather


class Desk:
    """Journals written by the test's own process, in a scratch home."""

    def __init__(self, box):
        self.box, self.opened = box, []
        self.policy = resolve(gather(Options(FLAGS), box.env, str(box.project)), ["true"])
        self.folder = Path(folder_of(self.policy.folders))

    def open(self, name=None, command=("true",), **changes):
        self.opened.append(Journal(self.policy.replace(**changes), command, name))
        return self.opened[-1]

    def path(self, journal):
        (path,) = self.folder.glob(f"*-{journal.session}.jsonl")
        return path

    def records(self, journal):
        return [json.loads(line) for line in self.path(journal).read_bytes().splitlines()]


@pytest.fixture
def desk(make_box):
    desk = Desk(make_box(os.geteuid()))
    yield desk
    for journal in desk.opened:
        journal.close()
