"""The extensions that the person has not been asked about yet. A no is remembered."""

import hashlib
import os
from collections.abc import Mapping

from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.plan.extensions import commands, managed, shelf, wrapped
from goosepen.plan.extensions.configured import Configured
from goosepen.policy.folders import Folders


def among(programs: Mapping[str, Configured], folders: Folders) -> dict[str, Configured]:
    return {
        name: configured
        for name, configured in programs.items()
        if can_be_offered(name, configured, folders)
        and not os.path.exists(_mark(name, configured, folders))
    }


def can_be_offered(name: str, configured: Configured, folders: Folders) -> bool:
    """A remote one needs no rights here, and one that a project brings has its own approval."""
    command = configured.command
    if not (command and shelf.is_name(name)) or configured.name or shelf.is_projects(name):
        return False
    # With no name of its own, it goes by its launcher's, which the next one would have too.
    is_launched = commands.is_runner(command[0]) or commands.script_at(command)
    if is_launched and name.partition("_")[0] == os.path.basename(command[0]).partition(".")[0]:
        return False
    is_new = not (wrapped.read(command) or shelf.has(name, folders))
    return is_new and managed.may_run(name, command)


def decline(name: str, configured: Configured, folders: Folders) -> None:
    try:
        write_atomically(_mark(name, configured, folders), b"")
    except OSError as error:
        raise Refused(f"cannot remember the answer: {reason(error)}") from None


def _mark(name: str, configured: Configured, folders: Folders) -> str:
    digest = hashlib.sha256(ascii(configured.command).encode()).hexdigest()[:16]
    return f"{folders.own_state}/declined/{name}+{digest}"
