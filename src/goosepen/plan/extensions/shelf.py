"""The user's manifests on disk, and their approval.

No pen can write goosepen's config folder, so a file in it is the user's own word. A link there
leads to a file that others may change: that one counts only as far as its approved copy goes.
"""

import hashlib
import os
import re

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries, follow, within
from goosepen.policy.folders import Folders
from goosepen.policy.manifest import Manifest

SUFFIX = ".toml"
LONGEST_NAME = 48  # leaves room in a session's name for a process id
PROJECT_MARK, TEAM_MARK, MARK_DIGITS = ".p", ".t", 10


def is_name(name: str) -> bool:
    plain = name.replace("-", "").replace("_", "").replace(".", "")
    return len(name) <= LONGEST_NAME and name.isascii() and name[:1].isalnum() and plain.isalnum()


def in_project(label: str, project: str) -> str:
    """Rights go by the name, so no server of a project can have that of one of the user's."""
    mark = hashlib.sha256(os.fsencode(project)).hexdigest()[:MARK_DIGITS]
    return f"{as_name(label)}{PROJECT_MARK}{mark}"


def as_name(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", label).strip("-_")[:32] or "plugin"


def is_projects(name: str) -> bool:
    """Whether it ends in the mark that `protect` gives to the servers in a project's config."""
    return bool(_ending(name, PROJECT_MARK))


def team_of(name: str) -> str:
    """The mark of the project that carries its manifest, or nothing."""
    return _ending(name, TEAM_MARK)


def _ending(name: str, mark: str) -> str:
    _, found, digits = name.rpartition(mark)
    is_mark = found and len(digits) == MARK_DIGITS and not digits.strip("0123456789abcdef")
    return mark + digits if is_mark else ""


def name_of(manifest: Manifest) -> str:
    return os.path.basename(manifest.path).removesuffix(SUFFIX)


def checked(name: str) -> str:
    if not is_name(name):
        raise Refused(
            f"an extension's name is up to {LONGEST_NAME} letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit"
        )
    return name


def folder_of(folders: Folders) -> str:
    return f"{folders.own_config}/extensions"


def path_of(name: str, folders: Folders) -> str:
    return f"{folder_of(folders)}/{checked(name)}{SUFFIX}"


def names(folders: Folders) -> list[str]:
    files = (entry.name for entry in entries(folder_of(folders)) if entry.name.endswith(SUFFIX))
    return sorted(filter(is_name, (file.removesuffix(SUFFIX) for file in files)))


def has(name: str, folders: Folders) -> bool:
    """An error is not taken for absence: a manifest also narrows."""
    try:
        return is_name(name) and bool(os.lstat(path_of(name, folders)))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise Refused(f"cannot read the manifest: {reason(error)}") from None


def read(path: str) -> tuple[Manifest, bytes]:
    from goosepen.policy import manifest  # an extension with none is spared the TOML parser

    try:
        content = read_bounded(path, manifest.MAX_BYTES)
    except OSError as error:
        raise Refused(f"cannot read the manifest: {reason(error)}") from None
    return manifest.parse(content, path), content


def load(name: str, folders: Folders) -> tuple[Manifest, bytes]:
    """Approved or not."""
    if not has(name, folders):
        known = ", ".join(names(folders))
        others = f"those with one are {known}" if known else "add one with `goosepen ext add`"
        raise Refused(f"there is no manifest {path_of(name, folders)}; {others}")
    return read(path_of(name, folders))


def is_approved(name: str, content: bytes, folders: Folders) -> bool:
    if within(follow(path_of(name, folders))[0], follow(folders.own_config)[0]):
        return True
    approved = last_approved(name, folders)
    return approved is not None and approved[1] == content


def last_approved(name: str, folders: Folders) -> tuple[Manifest, bytes] | None:
    try:
        return read(_copy_of(name, folders))
    except Refused:
        return None


def approve(name: str, content: bytes, folders: Folders) -> None:
    _write(_copy_of(name, folders), content)


def store(name: str, content: bytes, folders: Folders) -> None:
    """The manifest comes last, so that a failure or a kill leaves it as it was."""
    approve(name, content, folders)
    _write(path_of(name, folders), content)


def keep_previous(name: str, folders: Folders) -> str | None:
    """Before a manifest that the user has edited is replaced. Returns where it is kept."""
    path, approved = path_of(name, folders), last_approved(name, folders)
    try:
        content = read_bounded(path, 1 << 24)
    except OSError:
        return None
    if approved and approved[1] == content and b"#" not in content:
        return None
    _write(f"{path}.previous", content)
    return f"{path}.previous"


def remove(name: str, folders: Folders) -> None:
    for path in (path_of(name, folders), _copy_of(name, folders)):
        if os.path.lexists(path):
            os.unlink(path)


def _copy_of(name: str, folders: Folders) -> str:
    return f"{folders.own_state}/approved/extensions/{checked(name)}{SUFFIX}"


def _write(path: str, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise Refused(f"cannot store the manifest: {reason(error)}") from None
