"""What the checkpoint helper is told, and what it says."""

import fcntl
import os

from goosepen.base.record import Record

PLACE = "checkpoints/v1"  # in a project's own folder
PROJECT = "."  # its name among the covered paths

# To the monitor, each with a text.
PROGRESS = "progress"  # how many files have been looked at
WARNING = "warning"  # for the user, terminal or not
SUMMARY = "summary"  # for the user, on a terminal
READY = "ready"  # the pen may start. With the mark, which the monitor keeps in case of a kill
DONE = "done"
CALL = "call"  # a tool's name, what it was called on, and the fields of its refusal, if any
TYPED = "typed"  # what the person has sent to the agent

HAND_OVER = "hand over"  # from the monitor, with a socket that leads to the successor


class Cover(Record):
    """What a session's checkpoints are of."""

    project: str  # where it is now
    roots: tuple[str, ...]
    bounded: tuple[str, ...] = ()  # those of them that are covered only if they are not large
    left_out: tuple[str, ...] = ()  # hidden paths, and roots that lie inside another

    def paths(self) -> list[str]:
        return [real_path(root, self.project) for root in self.roots]

    def folders(self) -> list[str]:
        """Where the roots are. For a file that is its folder, since a save may replace it."""
        return [path if os.path.isdir(path) else os.path.dirname(path) for path in self.paths()]


class Order(Record):
    cover: Cover
    session: str
    own_state: str
    command: tuple[str, ...]
    variables: dict[str, str]  # the user's, to be masked in labels
    secrets: tuple[str, ...]  # the names of those that are secret whatever they look like
    wanted: bool  # else it is only noted that the session has none
    other_hooks: bool  # some plugin's hook, such as a formatter, writes between the agent's calls
    agent: str = ""  # sealed: its own pen, by which its file tools are judged


def real_path(path: str, project: str) -> str:
    return project.rstrip("/") + path[1:] or "/" if path.startswith(PROJECT) else path


def open_session(project_folder: str, name: str) -> tuple[str, int]:
    """The store, and the mark of a new session in it.

    The session counts as running for as long as that descriptor is open anywhere. The mark's
    modification time says until when its pens may have run.
    """
    store = f"{project_folder}/{PLACE}"
    if not all(os.path.isdir(f"{store}/{part}") for part in ("objects", "undone")):
        for part in ("..", ".", "objects", "sessions", "running", "undone"):
            os.makedirs(os.path.normpath(f"{store}/{part}"), mode=0o700, exist_ok=True)
    mark = os.open(draft := f"{store}/running/.{name}", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(mark, fcntl.LOCK_EX)
    os.rename(draft, f"{store}/running/{name}")
    return store, mark


def note_off(store: str, name: str) -> None:
    """An empty record says that a session ran with no checkpoints."""
    os.close(os.open(f"{store}/sessions/{name}", os.O_WRONLY | os.O_CREAT, 0o600))
