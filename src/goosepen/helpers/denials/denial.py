"""One thing that a pen refused, and the quoting that makes a suggestion safe to paste."""

import os
from dataclasses import dataclass

from goosepen.base.messages import quoted
from goosepen.base.paths import parent
from goosepen.policy.model import Rule

NEW_FOLDER, NEW_FILE = "folder", "file"


@dataclass(frozen=True)
class Grant:
    flag: str
    value: str
    new: str = ""  # what the user must first make there, since a flag names only what exists
    first: str = ""  # or else a command that the user must first run

    def __str__(self) -> str:
        return f"{self.flag} {quoted(self.value)}"

    @property
    def preparation(self) -> str:
        """The shell command that makes it, or starts it. Empty if it is there."""
        if self.new != NEW_FILE:
            return f"mkdir -p {quoted(self.value)}" if self.new else self.first
        folder = parent(self.value)
        first = "" if os.path.isdir(folder) else f"mkdir -p {quoted(folder)} && "
        return f"{first}touch {quoted(self.value)}"


@dataclass(frozen=True)
class Denial:
    what: str  # a verb
    field: str  # what the subject is: "path", "call" or "address"
    subject: str
    reason: str
    grant: Grant | None = None  # None if no flag allows it, or if none may be offered
    rule: Rule | None = None  # that decides a path
    withheld: str = ""  # why the flag that would allow it is not offered
    has_a_way: bool = False  # the reason says what to do instead, with no new right

    def record(self) -> dict[str, str | int]:
        fields: dict[str, str | int] = {"what": self.what, self.field: self.subject}
        fields["reason"] = self.reason
        if self.grant:
            fields["flag"] = str(self.grant)
        if self.grant and self.grant.preparation:
            fields["first"] = self.grant.preparation
        return fields
