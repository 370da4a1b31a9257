"""The folder that holds a pen's private files, where no mount can."""

from __future__ import annotations

import os

from goosepen.base import beneath, leftovers
from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.base.paths import follow, parent, within
from goosepen.policy.model import Policy, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.flat import Flat
    from goosepen.policy.folders import Folders


def start(folders: Folders, temporary: str = "/tmp", longest: int = 4096) -> str:
    """How its path begins: in goosepen's own folders, which no pen gets, or in `temporary`.

    The path goes into scripts and lists of options, so it must need no quoting.
    """
    own = follow(folders.own_state)[0]
    nearest = own
    while not os.path.exists(nearest):
        nearest = parent(nearest)
    place, plain = f"{own}/pens/", all(c.isalnum() or c in "/._-@+" for c in own)
    if os.access(nearest, os.W_OK) and plain and len(os.fsencode(name(place))) <= longest:
        return place
    return f"{follow(temporary)[0]}/goosepen-"


def name(start: str) -> str:
    return start + leftovers.unique()


def out_of_reach(policy: Policy, what: str) -> str:
    """As `start`, for a method that keeps `what` there, which its pen must not change."""
    place = start(policy.folders)
    if is_writable(parent(place), policy.rules):
        raise Refused(
            f"{what} would lie in {parent(place)}, which this pen may write. Set "
            "XDG_STATE_HOME to a folder of yours whose path has no space or quote in it"
        )
    return place


def fill(scratch: str, flat: Flat) -> None:
    try:
        if parent(scratch).endswith("/pens"):
            os.makedirs(parent(parent(scratch)), mode=0o700, exist_ok=True)
            os.makedirs(parent(scratch), mode=0o700, exist_ok=True)
            leftovers.sweep(parent(scratch))
        else:
            leftovers.sweep(parent(scratch), "goosepen-")
        os.mkdir(scratch, 0o700)
        for folder in flat.folders:
            os.mkdir(folder, 0o700)
        for path, content in flat.files.items():
            if content is None:
                erase(path)
            elif within(path, scratch):
                os.makedirs(parent(path), mode=0o700, exist_ok=True)
                mode = 0o500 if content.startswith(b"#!") else 0o400
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    file.write(content)
            else:  # in a folder of a store, which other pens may be reading
                write_atomically(path, content)
        for folder, path, target in flat.links:
            top = os.open(folder, beneath.FOLDER)
            try:
                beneath.make_link(top, path, target)
            finally:
                os.close(top)
    except OSError as error:
        if not isinstance(error, FileExistsError):
            remove(scratch)
        error.filename = error.filename or scratch
        raise Refused(f"cannot make the pen's scratch folder: {reason(error)}") from None


def remove(scratch: str) -> list[str]:
    """Returns what to say."""
    try:
        erase(scratch)
    except OSError as error:
        return [f"cannot remove {scratch}: {reason(error)}"]
    return []
