"""What is audited: files, under the names that the report gives them."""

import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.plan.supply import Wanted, archive
from goosepen.plan.supply.launchers import command_line
from goosepen.policy.manifest import Manifest
from goosepen.policy.sources import Sources
from goosepen.tools.audit.findings import NotExamined

PACKAGES = ("pypi:", "npm:")
_NOT_FILES = ("/proc", "/sys", "/dev", "/run")


@dataclass(frozen=True)
class Target:
    name: str
    kind: str  # folder, file, package, extension, configs, loaded or process
    roots: Mapping[str, str] = field(default_factory=dict)  # the names of real files and folders
    installed: Mapping[str, str] = field(
        default_factory=dict
    )  # the same for its dependencies, where they lie apart
    configs: Mapping[str, tuple[str, str | None]] = field(
        default_factory=dict
    )  # by name: the client, and the project
    is_packed: bool = False  # a root that is an archive stands for its members
    extension: str = ""  # its name, if it is one
    command: tuple[str, ...] = ()  # that starts it, if that is known
    manifest: Manifest | None = None  # its rights, if it has a pen
    outside: bool = False  # a client starts it with no pen
    left_out: tuple[NotExamined, ...] = ()
    apart: tuple[NotExamined, ...] = ()  # its dependencies, which are not its own code
    python: str | None = None  # that runs it, and is no part of it
    pid: int = 0
    follow_from: tuple[str, ...] = ()  # if any, the pen only says which files these lead to
    is_users: bool = False  # these are the user's own hints, skills, recipes and plugins


def of_path(text: str, sources: Sources) -> Target:
    path = follow(text, sources.folder)[0]
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        raise Refused(f"cannot audit {text}: {error.strerror}") from None
    special = path == "/" or any(within(path, top) for top in _NOT_FILES)
    if path in ("/tmp", "/var/tmp") or (special and not within(path, "/run/media")):
        raise Refused(
            f"cannot audit {text}: a pen has its own {path}; copy what you mean elsewhere"
        )
    if stat.S_ISDIR(mode):
        above = re.fullmatch(r"(.*/node_modules)/(?:@[^/]+/)?[^/]+", path)
        return Target(text, "folder", {path: ""}, {above[1]: "node_modules"} if above else {})
    if not stat.S_ISREG(mode):
        raise Refused(f"cannot audit {text}: it is neither a file nor a folder")
    # A link's name may lack the ending that says the language, and so may its target's.
    names = (os.path.basename(path), os.path.basename(text))
    return Target(text, "file", {path: max(names, key=lambda name: "." in name)}, is_packed=True)


def of_package(wanted: Wanted, sources: Sources, folder: str) -> Target:
    """Its archive is saved in `folder`, which must outlast the audit."""
    version, path = archive.fetch(wanted, sources, folder)
    exact = wanted.replace(packages=(wanted.packages[0].replace(version=version, range=""),))
    roots = {path: os.path.basename(path)}
    return Target(str(exact), "package", roots, is_packed=True, command=command_line(exact))
