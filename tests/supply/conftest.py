import json
import shlex
import subprocess

import pytest

from goosepen.plan.supply import find, parse
from goosepen.policy import folders
from support.registry import Registry
from support.sandbox import BIN, python

# Installs the command line in its arguments, as a program that embeds goosepen would.
CALLER = """
import json, os, signal, sys
from goosepen import Refused
from goosepen.plan import supply
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, gather

def state():
    return os.listdir("/proc/self/fd"), [signal.getsignal(n) for n in signal.valid_signals()]

said, before = [], state()
try:
    wanted = supply.recognise(sys.argv[1:]) or supply.parse(sys.argv[1])
    sources = gather(Options(FLAGS), os.environ, os.getcwd())
    answer = vars(supply.install(wanted, sources, say=said.append))
except Refused as error:
    answer = {"refused": str(error)}
assert state() == before
print(json.dumps(answer | {"said": said, "stdin": sys.stdin.read()}))
"""

# Starts an install as an extension's pen does.
HOST = """
import json, os, sys
from goosepen.helpers.journal.interface import Report
from goosepen.monitor import session
from goosepen.plan import pens
from goosepen.policy.model import READ, Options, Rule
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather
from goosepen.policy.values import PROFILES

installed = json.loads(sys.argv[1])
options = Options(FLAGS, profile=PROFILES["restrictive-closed"])
policy = resolve(gather(options, os.environ, os.getcwd()), installed["command"])
shown = [Rule(READ, path, "a test") for path in (installed["folder"], *installed["runtime"])]
policy = policy.with_rules(shown).replace(spawn=False)
report = Report("", command=tuple(installed["command"]))
sys.exit(session.run(lambda new: pens.alone(new, policy, report)).status)
"""


class Supply:
    def __init__(self, box, registry):
        self.box, self.registry = box, registry
        self.store = box.home / ".local/share/goosepen/installs"
        box.env |= registry.env

    def without_uv(self):
        self.box.env["PATH"] = self.box.env["PATH"].replace(f"{BIN}:", "")

    def start(self, line, **more):
        return self.box.start(python(CALLER, *shlex.split(line)), **more)

    def answer(self, process, text=None):
        output, errors = process.communicate(text, timeout=100)
        assert (process.returncode, errors) == (0, "")
        return json.loads(output)

    def attempt(self, line, **more):
        answer = self.answer(self.start(line, stdin=subprocess.PIPE, **more), "the protocol's")
        assert answer["stdin"] == "the protocol's"
        return answer

    def install(self, line, **more):
        answer = self.attempt(line, **more)
        assert "refused" not in answer, answer["refused"]
        return answer

    def refusal(self, line, **more):
        """Of an install that must leave nothing behind."""
        before = self.kept()
        answer = self.attempt(line, **more)
        assert "refused" in answer and self.kept() == before, answer
        return answer["refused"]

    def output(self, installed):
        return self.box.must(installed["command"]).strip()

    def confined(self, installed, **more):
        return self.box.start(python(HOST, json.dumps(installed)), **more)

    def found(self, text):
        return find(parse(text), folders.find(self.box.env))

    def kept(self):
        return sorted(self.store.glob("*/*/*"))


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def make_supply(registry):
    return lambda box: Supply(box, registry)


@pytest.fixture
def supply(make_supply, user_box):
    return make_supply(user_box)


@pytest.fixture
def any_supply(make_supply, box):
    """Also as root."""
    return make_supply(box)
