import json

import pytest

from support.sandbox import python

GET = """
import json, os, sys
from goosepen import Refused
from goosepen.policy import folders
from goosepen.plan.secrets import ring, store
ring.PATIENCE = float(sys.argv[2])
try:
    print(json.dumps(store.get(sys.argv[1], folders.find(os.environ))))
except Refused as error:
    print(json.dumps({"refused": str(error)}))
"""


class Secrets:
    """A box names no session bus, so it has no keyring until a test gives it one."""

    def __init__(self, box):
        self.box, self.file = box, box.home / ".local/share/goosepen/secrets.json"

    def run(self, *arguments, **more):
        return self.box.goosepen("secret", *arguments, **more)

    def set(self, name, value, *flags, **more):
        done = self.run("set", *flags, name, input=value, **more)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def get(self, name, patience=60, **more):
        return json.loads(self.box.must(python(GET, name, patience), **more))

    def listed(self):
        return {each["name"]: each["in"] for each in json.loads(self.run("list", "--json").stdout)}


@pytest.fixture
def secrets(user_box):
    return Secrets(user_box)


@pytest.fixture
def make_secrets():
    return Secrets
