"""Long output, through the user's pager if it goes to a terminal."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import IO

from goosepen.base.paths import within


@contextlib.contextmanager
def output(writable: Sequence[str], *, paged: bool) -> Iterator[IO[str]]:
    """No program is taken from `writable`, where a pen may have left one of the pager's name."""
    folders = [
        folder
        for folder in os.environ.get("PATH", os.defpath).split(":")
        if folder.startswith("/") and not any(within(os.path.realpath(folder), w) for w in writable)
    ]
    path = ":".join(folders) or os.defpath
    command = os.environ.get("PAGER", "less" if shutil.which("less", path=path) else "")
    encoding = sys.stdout.encoding if paged else "utf-8"
    if not (paged and command and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        with open(1, "w", encoding=encoding, errors="backslashreplace", closefd=False) as stream:
            yield stream
        return
    environment = {"LESS": "FRX", **os.environ, "PATH": path}
    if "R" not in environment["LESS"].upper():
        environment["LESS"] += " -R"
    pager = subprocess.Popen(
        ["/bin/sh", "-c", command],
        stdin=subprocess.PIPE,
        env=environment,
        cwd="/",
        encoding=encoding,
        errors="backslashreplace",
    )
    assert pager.stdin
    try:
        with contextlib.suppress(BrokenPipeError), pager.stdin:
            yield pager.stdin
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pager has its own use for Ctrl-C
        pager.wait()
