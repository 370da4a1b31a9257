"""Writes a session's journal. No failure to write ever stops the command.

The writer holds a lock on the file for as long as the session runs. The kernel releases it however
the writer ends, so nothing here depends on a pid.
"""

from __future__ import annotations

import errno
import fcntl
import os
import time

from goosepen.base.errors import reason
from goosepen.base.files import make_private_folder
from goosepen.helpers.journal import lines
from goosepen.helpers.journal.masking import Mask
from goosepen.policy.model import SOCKET, USERS, WRITE, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.helpers.journal.names import Claim

    Fields = Mapping[str, str | int | bool | None]

# The bytes that each kind of record may take, so that a flood of one crowds out no other.
SHARES = {
    "command": 3 << 20,
    "connection": 3 << 20,
    "refusal": 2 << 20,
    "exit": 256 << 10,
    "failure": 256 << 10,
    "note": 256 << 10,
    "pen": 256 << 10,
    "stray": 256 << 10,
    "closed": 2 << 20,
    "secret": 1 << 20,
    "alarm": 256 << 10,
    "grant": 256 << 10,
    "flow": 256 << 10,
    "call": 3 << 20,
    "other": 2 << 20,
}
MOST_REPEATS = 100  # of one refusal: a program that retries must not use up the share
MOST_FIELDS = 16
LONGEST_NAME = 40  # characters, like the next two
LONGEST_VALUE = 1024
LONGEST_TEXT = 8192  # a command, or the field `text`
_LAST_WORDS = ("failure", "exit")  # the latest of each is kept, share or no share
_PRUNE_EVERY = 3600  # seconds


class Journal:
    def __init__(
        self,
        policy: Policy,
        command: Sequence[str],
        name: str | None,
        version: str = "unknown",
        *,
        own_work: bool = False,
        pid: int | None = None,
    ) -> None:
        """`version` is goosepen's, and with `own_work` so is the command, as for an install.

        `pid` is the session's monitor. Raises `Refused` for a bad name, or one that is in use.
        """
        self.session = policy.session or os.urandom(lines.ID_LENGTH // 2).hex()
        self._folder = lines.folder_of(policy.folders)
        self._mask = Mask(policy.given, {secret.name for secret in policy.secrets})
        self._pid = pid or os.getpid()
        self._fd: int | None = None
        self._claim: Claim | None = None
        self._size, self._count, self._hash = 0, 0, b""
        self._torn = False
        self._problem: str | None = None
        self._room = dict(SHARES)
        self._repeats: dict[str, int] = {}
        self._dropped: dict[str, int] = {}
        self._announced: set[tuple[str, str]] = set()
        self._held_back: dict[str, tuple[str, str]] = {}
        if name is not None:
            from goosepen.helpers.journal import names

            names.check(name, self._mask)
        try:
            make_private_folder(self._folder)
            self._prune_if_due()
            if name is not None:
                self._claim = names.Claim(self._folder, name)
            self._begin(policy, command, name, version, own_work)
        except OSError as error:
            self._problem = f"this session has no journal: {reason(error)}"

    def record(self, kind: str, fields: Fields) -> None:
        """Never raises."""
        if self._fd is None:
            return
        share = "other"
        try:
            share = kind if kind in SHARES else share
            self._record(share, kind, fields)
        except Exception as error:
            if isinstance(error, OSError):
                self._problem = f"the journal is incomplete: {reason(error)}"
            self._drop(share, reason(error) if isinstance(error, OSError) else "malformed")

    def close(self) -> list[str]:
        """Write the last record and let go of the name. Returns what the user should hear."""
        notes = []
        if (fd := self._fd) is not None:
            try:
                for kind, (when, members) in self._held_back.items():
                    self._append(kind, members, when)
                    self._dropped[kind] -= 1
                dropped = {share: count for share, count in self._dropped.items() if count}
                self._append(lines.END, lines.members({"dropped": dropped}, str))
                self._problem = self._problem if dropped else None
            except OSError as error:
                self._problem = f"the journal is incomplete: {reason(error)}"
            self._fd = None
            os.close(fd)
            if counts := [f"{n} {share}" for share, n in self._dropped.items() if n]:
                notes.append(f"records left out of the journal: {', '.join(counts)}")
        if self._claim:
            self._claim.release()
        problem, self._problem, self._claim = self._problem, None, None
        return [problem, *notes] if problem else notes

    def _begin(
        self, policy: Policy, command: Sequence[str], name: str | None, version: str, own_work: bool
    ) -> None:
        started = lines.now()
        path = f"{self._folder}/{lines.file_name(started, self.session)}"
        start = {"session": self.session, "name": name, "pid": self._pid, "goosepen": version}
        if own_work:
            start["own_work"] = True
        places = {"project": policy.project, "folder": policy.folder}
        words = {"command": self._mask.words(command, LONGEST_TEXT)}
        members = [lines.members(start, str), lines.members(places, self._clean)]
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            # Readers leave the lock of an empty file alone, so nobody else can have it.
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._append(lines.START, ",".join([*members, lines.members(words, str)]), started)
            self._append(lines.POLICY, lines.members(_summary(policy), self._clean))
        except OSError as error:
            fd, self._fd = self._fd, None
            os.close(fd)
            os.unlink(path)
            raise OSError(error.errno, error.strerror, self._folder) from None

    def _record(self, share: str, kind: str, fields: Fields) -> None:
        if self._room[share] <= 0 and kind not in _LAST_WORDS:
            self._drop(share, "too many")
            return
        kind, members = self._name(kind, lines.OWN_KINDS), self._members(fields)
        if kind == "refusal":
            self._repeats[members] = self._repeats.get(members, 0) + 1
            if self._repeats[members] > MOST_REPEATS:
                self._drop(share, "repeated")
                return
        if kind in _LAST_WORDS:
            self._held_back[kind] = (lines.now(), members)
        if self._room[share] <= 0:
            self._drop(share, "too many")
            return
        self._room[share] -= len(members)  # even if the write fails: this bounds `_repeats`
        self._room[share] -= self._append(kind, members) - len(members)
        self._held_back.pop(kind, None)

    def _members(self, fields: Fields) -> str:
        kept: dict[str, object] = {}
        for _, (name, value) in zip(range(MOST_FIELDS), fields.items(), strict=False):
            limit = LONGEST_TEXT if name == "text" else LONGEST_VALUE
            plain = value is None or isinstance(value, int | float)
            mask = {"host": self._mask.host, "text": self._mask.ends}.get(name, self._mask.text)
            kept[self._name(name, lines.ENVELOPE)] = value if plain else mask(str(value), limit)
        if len(fields) > MOST_FIELDS:
            kept["more_fields"] = len(fields) - MOST_FIELDS
        return lines.members(kept, str)

    def _name(self, name: str, reserved: tuple[str, ...]) -> str:
        """No caller can write what passes for the journal's own."""
        if name in reserved:
            return f"{name}_"
        # Masking a plain word would break the format for a user whose password is "status".
        if len(name) < 12 and name.replace("_", "").isalpha() and name.islower():
            return name
        # Escaped here, so that two names cannot become one only as the line is made.
        return self._mask.text(name, LONGEST_NAME).encode(errors="backslashreplace").decode()

    def _clean(self, text: str) -> str:
        return self._mask.text(text, LONGEST_VALUE)

    def _drop(self, share: str, why: str) -> None:
        """The first loss is recorded at once, since a host that is killed writes no totals."""
        self._dropped[share] = self._dropped.get(share, 0) + 1
        if (share, why) not in self._announced:
            try:
                self._append(lines.DROPPED, lines.members({"what": share, "reason": why}, str))
                self._announced.add((share, why))
            except OSError:
                pass

    def _append(self, kind: str, members: str, when: str | None = None) -> int:
        """Add a whole line or none, and return its length."""
        if self._fd is None or self._torn:
            raise OSError(errno.EIO, "its last line is torn")
        body = lines.body(self._count, when or lines.now(), kind, members)
        line, digest = lines.seal(self._hash, body)
        written = 0
        try:
            while written < len(line):
                written += os.write(self._fd, line[written:])
        except OSError:
            if written:
                self._torn = True  # and so it stays if the piece cannot be taken back
                os.ftruncate(self._fd, self._size)
                self._torn = False
            raise
        if self._size // lines.LARGE < (self._size + written) // lines.LARGE:
            _remove(f"{self._folder}/{lines.STAMP}")  # the next session will prune
        self._size, self._count, self._hash = self._size + written, self._count + 1, digest
        return written

    def _prune_if_due(self) -> None:
        """Hourly, and in one session out of 256 so that a burst of them is bounded too."""
        try:
            age = time.time() - os.stat(f"{self._folder}/{lines.STAMP}").st_mtime
        except FileNotFoundError:
            age = _PRUNE_EVERY
        if abs(age) >= _PRUNE_EVERY or self.session.startswith("00"):
            from goosepen.helpers.journal.pruning import prune

            prune(self._folder)


def _summary(policy: Policy) -> dict[str, object]:
    """Each rule that lets something out or that the user asked for; the rest are only counted."""
    listed = []
    counted: dict[str, int] = {}
    for rule in policy.rules.values():
        if rule.kind in (WRITE, SOCKET) or rule.purpose == USERS:
            listed.append({"access": rule.kind, "path": rule.path, "origin": rule.origin})
        else:
            counted[rule.kind] = counted.get(rule.kind, 0) + 1
    network = "open" if policy.profile.network else "closed"
    return {
        "method": policy.method,
        "profile": policy.profile.name,
        "network": network if policy.hosts is None or policy.any_host else "listed hosts",
        "hosts": [{"host": str(rule), "origin": rule.origin} for rule in policy.hosts or ()],
        "asks": policy.asks,
        "secrets": [str(secret) for secret in policy.secrets],
        "published": [str(port) for port in policy.published],
        "paths": listed,
        "built_in": counted,
        "limits": {name: value for name, value in vars(policy.limits).items() if value is not None},
        "variables_removed": list(policy.removed),
        "variables_allowed": list(policy.allowed),
    }


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass
