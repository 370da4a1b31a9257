"""A change to one of a client's files: all that is shown, and then written."""

import errno
import os
import stat
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from goosepen.base.errors import Refused, reason
from goosepen.base.files import write_atomically
from goosepen.base.paths import follow, parent, within
from goosepen.plan.clients import places
from goosepen.plan.clients.documents import Keys, Table
from goosepen.plan.clients.places import Config
from goosepen.plan.extensions import shelf
from goosepen.policy.folders import Folders
from goosepen.policy.manifest import Manifest
from goosepen.policy.manifest_text import render
from goosepen.tools.clients import ledger
from goosepen.tools.clients.ledger import Receipt

_ACL = "system.posix_acl_access"


@dataclass(frozen=True)
class Edit:
    label: str  # the client's name for it
    keys: Keys
    before: Table
    after: Table
    name: str = ""  # goosepen's
    manifest: Manifest | None = None  # to be written
    has_manifest: bool = False
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:  # it may hold secrets
        return f"<Edit of {self.label}>"


@dataclass(frozen=True)
class Change:
    config: Config
    old: bytes | None  # None: there is no such file
    new: bytes | None
    edits: tuple[Edit, ...]
    receipt: Receipt | None  # None: nothing of goosepen's is left in it
    launchers: Mapping[str, bytes | None] = field(default_factory=dict)
    undoes: bool = False
    set_aside: str | None = None  # where the backup goes, if it may be the only copy of something

    def __repr__(self) -> str:
        return f"<Change to {self.config.path}>"


@dataclass(frozen=True)
class Choice:
    """What the user has asked for. Empty is all."""

    names: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()

    def has_client(self, client: str) -> bool:
        return not self.clients or client in self.clients

    def has_name(self, *names: str | None) -> bool:
        return not self.names or any(name in self.names for name in names)


class Plan:
    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.left: list[str] = []  # what could not be done, and why
        self.done: list[str] = []  # what needs no change
        self.seen: set[str] = set()  # the names that were met


def check_writable(config: Config) -> None:
    real = follow(config.path)[0]
    if config.project and not within(real, config.project):
        raise Refused(f"{config.path} is a link that leads out of its project")
    if not (os.access(real, os.W_OK) and os.access(parent(real), os.W_OK)):
        raise Refused(f"{real} is read-only; make it writable, or edit it where it comes from")


def apply(change: Change, folders: Folders) -> None:
    """Wherever this is cut short, the ledger knows of every edit that is in the file."""
    config = change.config
    try:
        _check_unchanged(change)
        earlier = ledger.find(config, folders)
        for edit in change.edits:
            if edit.manifest:
                shelf.keep_previous(edit.name, folders)
                shelf.store(edit.name, render(edit.manifest), folders)
        for path, script in change.launchers.items():
            if script:
                write_atomically(path, script)
                os.chmod(path, 0o700)
        if change.undoes:
            if earlier and config.project:  # an older record could not be found once this is done
                ledger.store(config, earlier, folders)
            _write(change)
            if change.set_aside and earlier:
                write_atomically(change.set_aside, earlier.original)
            ledger.store(config, change.receipt, folders)
        else:
            ledger.store(config, change.receipt, folders)
            try:
                _write(change)
            except (Refused, OSError):  # not an interrupt, which can come after the write
                ledger.store(config, earlier, folders)
                raise
        for path, script in change.launchers.items():
            if script is None and os.path.lexists(path):
                os.unlink(path)
    except OSError as error:
        raise Refused(f"cannot change {config.path}: {reason(error)}") from None


def _check_unchanged(change: Change) -> None:
    config = change.config
    if (places.read(config) if os.path.exists(config.path) else None) != change.old:
        raise Refused(f"{config.path} has changed since it was shown, and is untouched; try again")
    if change.old is not None and change.new != change.old:
        check_writable(config)


def _write(change: Change) -> None:
    """Links stay, and so do the mode, owner and ACL of the file that they lead to."""
    real = follow(change.config.path)[0]
    if change.new == change.old:
        return
    if change.new is None:
        os.unlink(change.config.path)
    elif change.old is None:
        write_atomically(real, change.new)
    else:
        was = os.stat(real)

        def finish(descriptor: int) -> None:
            if (now := os.fstat(descriptor)).st_uid != was.st_uid or now.st_gid != was.st_gid:
                os.fchown(descriptor, was.st_uid, was.st_gid)
            _copy_acl(real, descriptor)
            os.fchmod(descriptor, stat.S_IMODE(was.st_mode))
            _check_unchanged(change)

        write_atomically(real, change.new, finish)


def _copy_acl(path: str, descriptor: int) -> None:
    """With an ACL the group's bits are a mask. Without it they would let the whole group in."""
    if sys.platform == "linux":
        try:
            if _ACL in os.listxattr(path):
                os.setxattr(descriptor, _ACL, os.getxattr(path, _ACL))
            elif _ACL in os.listxattr(descriptor):  # from its folder
                os.removexattr(descriptor, _ACL)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
