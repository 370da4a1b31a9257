"""What a target is: a check, and the seeds that its inputs grow from."""

import atexit
import functools
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

SAMPLES = Path(__file__).parents[1] / "samples"
TARGETS = {}
THEN = b"\n~\n"  # between the parts of an input that has several


class Fuzzed(NamedTuple):
    check: object
    seeds: tuple

    def words(self):
        """For libFuzzer's dictionary: those of the seeds, and values at the edges."""
        found = re.findall(rb'"[ !#-~]{1,40}"|[\w./-]{3,40}', b" ".join(self.seeds))
        edges = rb"null true [] {} -1 1.0 1e999 inf nan \u0000 \ud800 \u200b %2e /../ [::1] xn--"
        return sorted({*found, *edges.split(), b"\r\n", "\u0130".encode(), "\xb2".encode()})


def target(*seeds):
    def register(check):
        TARGETS[check.__name__] = Fuzzed(check, seeds)
        return check

    return register


@functools.cache
def scratch(name):
    """A folder for a parser that reads only files."""
    return Path(tempfile.mkdtemp(prefix=name, dir=scratch_root()))


@functools.cache
def scratch_root():
    atexit.register(shutil.rmtree, root := tempfile.mkdtemp(prefix="fuzz-"), ignore_errors=True)
    return Path(root).resolve()
