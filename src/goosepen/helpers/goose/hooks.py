"""The plugin by which Goose says when each tool call begins and ends.

It is shown among the user's own plugins, in Goose's pen alone. Its name is new for each session,
so that a project's settings cannot switch it off.
"""

import os

from goosepen.base.paths import entries
from goosepen.helpers.checkpoints import steps


def write(parent: str, fd: int) -> str:
    """Returns its name."""
    name = f"goosepen-{os.urandom(6).hex()}"
    os.makedirs(folder := f"{parent}/{name}/hooks")
    with open(f"{folder}/hooks.json", "wb") as file:
        file.write(steps.hooks(fd))
    return name


def link_the_rest(agents: str, folder: str) -> None:
    """Where nothing can be mounted, `folder` has the plugin, and stands for `agents`."""
    for below in ("", "/plugins"):
        for entry in entries(agents + below):
            if not os.path.lexists(link := f"{folder}{below}/{entry.name}"):
                os.symlink(entry.path, link)
