"""Older kernels, imitated by capping the Landlock ABI that goosepen sees."""

from support.sandbox import PYTHON

CAP = """
import sys
from goosepen.backends.linux import landlock
abi = min(landlock.abi(), int(sys.argv.pop(1)))
landlock.abi = lambda: abi
"""
MAIN = """
from goosepen.cli import main
sys.exit(main())
"""
CAPPED = CAP + MAIN
# As in a Docker container, whose filter refuses pidfd_getfd.
CANNOT_TAKE = """
from goosepen.backends.linux.sockets import caller
caller.can_take_sockets = lambda: False
"""


def goosepen(abi, more=""):
    return [PYTHON, "-c", more + CAPPED, str(abi)]


def doctor(abi):
    """Its pens are capped too. Limits, which owe nothing to Landlock, are left out."""
    driver = f"""{CAP}
from goosepen.tools.doctor import selftest, trial
trial.GOOSEPEN = {goosepen(abi)!r}
selftest.ROUNDS = [each for each in selftest.ROUNDS if each.claims[0].guarantee != "limits"]
{MAIN}"""
    return [PYTHON, "-c", driver, str(abi), "doctor"]


def without_namespaces(box):
    """What runs a command where no user namespace can be made."""
    return [box.need("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--"]
