"""What the launcher gives the container's first process, over a socket that serves only once.

So the engine learns neither the command nor its variables, and carries none of its streams.
"""

from __future__ import annotations

from goosepen.backends.container import OWN
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.policy.model import Limits

SOCKET = f"{OWN}/launcher"
CONSOLE = "/dev/console"
SHUT_OUT = 77  # the first process's status if its user may not reach the launcher


class Mount(Record):
    source: str
    path: str
    rights: int  # what Landlock allows beyond reading
    identity: tuple[int, int]  # device and inode


class Handover(Record):
    mounts: tuple[Mount, ...]
    limits: Limits  # that the engine was told to set
    spare_pids: int  # the part of that limit which is for the first process
    reopened: Mapping[str, str]  # streams to open again, at these paths of the pen
    python: tuple[str, ...]  # how goosepen's own is started there
    own_python: tuple[str, ...]  # its paths outside
    encoding: str  # of the user's paths and variables
