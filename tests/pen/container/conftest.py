import os

import pytest

from support.engines import docker, podman  # noqa: F401
from support.sandbox import GOOSEPEN, UNPRIVILEGED, words


class Pens:
    """Pens of one engine, for one user."""

    def __init__(self, engine, box):
        self.engine, self.box = engine, box
        box.env |= engine.env

    def command(self, command, *flags):
        return [GOOSEPEN, "run", *self.engine.flags, *flags, "--", *words(command)]

    def run(self, command, *flags, **more):
        return self.box.bare(self.command(command, *flags), **more)

    def must(self, command, *flags, **more):
        return self.box.must(self.command(command, *flags), **more)

    def start(self, script, *flags, **more):
        """Returns once the script runs. It can `read` a line that the test sends."""
        reader, writer = os.pipe()
        pen = self.box.start(self.command(f"echo up; {script}", *flags), stdin=reader, **more)
        os.close(reader)
        pen.stdin = open(writer, "w")  # noqa: SIM115 - closed with the process
        assert pen.stdout.readline() == "up\n", pen.stderr.read()
        return pen

    def containers(self):
        return self.engine.containers(self.box)


@pytest.fixture
def pens(request, make_box):
    """Rootless Podman, unless the test is parametrised with `ENGINE` or `ENGINE-root`."""
    name, _, root = getattr(request, "param", "podman").partition("-")
    return Pens(request.getfixturevalue(name), make_box(0 if root else UNPRIVILEGED))
