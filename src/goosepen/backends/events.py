"""What the tracer tells the journal. Every path in it was chosen by the pen."""

import errno

from goosepen.base.record import Record

# The subject is a path, with the links that the pen can see resolved.
LOOK = "look"  # at its metadata
READ = "read"  # a file, or the listing of a folder
RUN = "run"
MAY_WRITE = "may-write"  # only asked
CHANGE = "change"  # the content or metadata of what is there
WRITE = "write"  # a file, which is made if it is not there
MAKE = "make"  # a folder
ADD = "add"  # any other name, which may replace one
REMOVE = "remove"
MOVE = "move"  # to the subject from `other`, which is on another mount
CONNECT = "connect"  # to a unix socket
# The subject is not a path.
ABSTRACT = "abstract"  # connect to the unix socket of this name
REACH = "reach"  # ADDRESS:PORT, to which the pen's own network has no way
CALL = "call"  # a system call that the pen refuses
SPAWN = "spawn"  # the command started another process or program
LOST = "lost"  # why the trace is not complete

READS = (LOOK, READ, RUN)
WRITES = (CHANGE, WRITE, MAKE, ADD, REMOVE)

# An overlay cannot copy up another user's file. Before Linux 6.6, when tmpfs got user
# attributes, it also cannot make a folder in the place of something that was removed.
OF_OVERLAYS = (errno.EOVERFLOW, errno.EIO)

FOREIGN_CALL = "of another architecture"  # in place of a call's name
MAX_BYTES = 4000  # a pipe keeps 4096 bytes together


class Event(Record):
    action: str
    error: int  # 0 for success
    subject: str
    other: str = ""  # but for MOVE: the path as the program spelled it, if that differs

    def encode(self) -> str:
        return f"{self.action} {self.error} {len(self.subject)} {self.subject}{self.other}"


def decode(text: str) -> Event:
    """Never fails: what cannot be read is a gap in the trace."""
    try:
        action, error, length, rest = text.split(" ", 3)
        return Event(action, int(error), rest[: int(length)], rest[int(length) :])
    except ValueError:
        return Event(LOST, 0, "the tracer sent a report that cannot be read")
