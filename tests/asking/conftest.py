import json

import pytest

from support.hosts import Network


@pytest.fixture
def net(user_box):
    with Network(user_box) as network:
        yield network


@pytest.fixture
def records():
    def of(box, kind):
        latest = max((box.home / ".local/state/goosepen/journal").glob("*.jsonl"))
        found = map(json.loads, latest.read_text().split("\n")[:-1])
        return [record for record in found if record["kind"] == kind]

    return of
