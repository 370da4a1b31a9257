import gc
import os
import signal
import tempfile

import pytest
from hypothesis import settings

from support.long import pytest_addoption, pytest_collection_modifyitems  # noqa: F401 - hooks
from support.namespaces import keep_to_loopback
from support.oauth import _sdk, sdk  # noqa: F401 - fixtures
from support.sandbox import TOOLS, UNPRIVILEGED, Box

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

keep_to_loopback()  # the tests run other people's agents and servers

# Under `nohup` or `&`, every program that a test starts would inherit these as ignored.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # exec turns a handler into the default
signal.pthread_sigmask(signal.SIG_SETMASK, [])

USERS = {"user": UNPRIVILEGED, "root": 0} if os.geteuid() == 0 else {"user": os.geteuid()}


def pytest_collection_finish():
    """Else each full collection walks all the tests, and stalls whichever one is running."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def make_box():
    boxes = []

    def make(uid, parent=TOOLS / "scratch"):  # not in /tmp, which a pen does not see
        os.makedirs(parent, exist_ok=True)
        boxes.append(Box(tempfile.mkdtemp(dir=parent), uid))
        return boxes[-1]

    yield make
    for box in boxes:
        box.close()


@pytest.fixture(params=USERS)
def uid(request):
    return USERS[request.param]


@pytest.fixture
def box(make_box, uid):
    """A scratch home: once for an unprivileged user and, if the tests run as root, for root."""
    return make_box(uid)


@pytest.fixture
def user_box(make_box):
    """A scratch home for an unprivileged user, where being root would add nothing."""
    return make_box(USERS["user"])
