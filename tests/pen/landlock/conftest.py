import pytest

from support import kernels
from support.sandbox import words

# The newest kernel, one that scopes no signal or socket, and that one in a container.
KERNELS = {"new": (99,), "old": (2,), "old-container": (4, kernels.CANNOT_TAKE)}


class Pens:
    def __init__(self, box, kernel):
        self.box, self._goosepen = box, kernels.goosepen(*KERNELS[kernel])

    def command(self, command, *flags):
        return [*self._goosepen, "run", "--sandbox=landlock", *flags, "--", *words(command)]

    def run(self, command, *flags, **more):
        return self.box.bare(self.command(command, *flags), **more)

    def must(self, command, *flags, **more):
        return self.box.must(self.command(command, *flags), **more)


@pytest.fixture
def pens(box):
    """For each user."""
    return Pens(box, "new")


@pytest.fixture(params=KERNELS)
def pens_anywhere(request, user_box):
    return Pens(user_box, request.param)


@pytest.fixture
def user_pens(user_box):
    return Pens(user_box, "new")


@pytest.fixture
def old_pens(user_box):
    """Where Landlock neither holds the supervisor nor knows of truncation."""
    return Pens(user_box, "old")
