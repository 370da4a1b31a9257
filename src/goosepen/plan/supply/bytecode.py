"""Which cached bytecode needs no place in a lock: that which its source compiles to.

Python believes a .pyc whose header fits its source's time and size, and anyone can write such a
header. So each one is compared with its source once, in a pen, and the verdict is kept.
"""

import os
from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import parent
from goosepen.plan.supply import reading
from goosepen.policy.sources import Sources

SECONDS = 600


def faithful(marks: Mapping[str, str], python: str, sources: Sources) -> set[str]:
    """`marks` are by the path of a .pyc. Returns those that the pen confirms."""
    script = read_bounded(f"{parent(__file__)}/inside/bytecode.py", 1 << 16)
    files = {"bytecode.py": script, "paths": b"\0".join(map(os.fsencode, marks))}
    tops = {path.rpartition("/__pycache__/")[0] for path in marks}
    reads = [top for top in tops if parent(top) not in tops]
    if len(reads) > 64:  # each is a mount
        reads = [os.path.commonpath(reads)]
    policy = reading.policy(sources, [*reading.needed_by(python), *reads], files, SECONDS)
    command = [python, "-I", "-S", *(f"{reading.INSIDE}/{name}" for name in files)]
    try:
        said = {line.decode("latin-1") for line in reading.lines(policy, command, 64 * len(marks))}
    except Refused as error:
        raise Refused(f"cannot compare its bytecode with its source: {error}") from None
    return said & set(marks.values())
