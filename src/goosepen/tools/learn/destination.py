"""Where a learned policy goes. The command cannot add to it, or send it elsewhere."""

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.base.paths import follow, parent


class Destination:
    """Make it before the command runs. With no file, the command's stdout becomes stderr."""

    def __init__(self, file: str | None) -> None:
        self._path = None if file is None else _checked(file)
        if file is None:
            self._stdout = os.dup(1)
            os.dup2(2, 1)

    def write(self, text: str) -> None:
        if self._path is None:
            with open(self._stdout, "wb") as stdout:
                stdout.write(os.fsencode(text))
        elif follow(parent(self._path))[1]:
            raise Refused(f"--output: a folder above {self._path} became a link while the pen ran")
        else:
            try:
                write_atomically(self._path, os.fsencode(text))
            except OSError as error:
                raise Refused(f"--output: cannot write {self._path}: {reason(error)}") from None


def _checked(file: str) -> str:
    """A link at the end, which an earlier pen may have made, is replaced and not followed."""
    folder, name = os.path.split(file)
    path = os.path.join(os.path.realpath(folder), name)
    if (
        not name
        or (os.path.exists(path) and not os.path.isfile(path))
        or path.startswith("/dev/std")
    ):
        raise Refused(f"--output: {file} is not a regular file")
    if not (os.path.isdir(parent(path)) and os.access(parent(path), os.W_OK)):
        raise Refused(f"--output: {parent(path)} is not a folder that you can write")
    return path
