"""The copies of a project's approved plugins, which Goose loads in place of the project's own.

A copy lies in the project's history, where no pen can write, and is named after its content. So a
server's command is the same in each session, and what the user allowed it lasts until it changes.
"""

import hashlib
import os
from collections.abc import Mapping

from goosepen.base.erasing import erase

Files = Mapping[str, tuple[bytes, bool, str]]  # the fields of each `brought.File`


def store(history: str, name: str, files: Files) -> str:
    """Returns where the copy is."""
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    place = f"{history}/plugins/{name}-{digest[:32]}"
    if os.path.isdir(place):
        return place
    import tempfile

    os.makedirs(os.path.dirname(place), mode=0o700, exist_ok=True)
    draft = tempfile.mkdtemp(dir=os.path.dirname(place))
    try:
        # The links come last, so that nothing is written through one.
        for path, (content, executable, link) in sorted(files.items(), key=lambda row: row[1][2]):
            os.makedirs(os.path.dirname(f"{draft}/{path}"), exist_ok=True)
            if link:
                os.symlink(link, f"{draft}/{path}")
                continue
            with open(f"{draft}/{path}", "xb") as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o700 if executable else 0o600)
        os.rename(draft, place)
    except OSError:
        erase(draft)
        if not os.path.isdir(place):  # else another session was quicker
            raise
    return place
