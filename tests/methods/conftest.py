"""One suite for every method of this platform."""

import os

import pytest

from goosepen.backends import choice
from support.engines import docker, podman  # noqa: F401
from support.sandbox import GOOSEPEN, PYTHON, UNPRIVILEGED, wait_for, words

ENGINES = ("podman", "docker")


class Method:
    def __init__(self, request, box):
        self.name, self.box, self.python = request.param.removesuffix("-root"), box, PYTHON
        self.flags = [f"--sandbox={self.name}"]
        self.engine = request.getfixturevalue(self.name) if self.name in ENGINES else None
        if self.engine:
            box.env |= self.engine.env
            self.python = "python3"

    def command(self, command, *flags):
        return [GOOSEPEN, "run", *self.flags, *flags, "--", *words(command)]

    def containers(self):
        return self.engine.containers(self.box) if self.engine else []

    def run(self, command, *flags, **more):
        return self.box.bare(self.command(command, *flags), **more)

    def must(self, command, *flags, **more):
        return self.box.must(self.command(command, *flags), **more)


@pytest.fixture(params=choice.available())
def method(request, user_box):
    yield Method(request, user_box)
    scratch = user_box.home / ".local/state/goosepen/pens"
    wait_for(lambda: not (scratch.exists() and os.listdir(scratch)), 60)


# tests/pen/container has the engines as root.
AS_ROOT = [
    f"{name}-root" for name in choice.available() if name not in ENGINES and not os.geteuid()
]


@pytest.fixture(params=choice.available() + AS_ROOT)
def method_for_each_user(request, make_box):
    return Method(
        request, make_box(0 if request.param in AS_ROOT else os.geteuid() or UNPRIVILEGED)
    )
