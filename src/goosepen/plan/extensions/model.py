"""An extension as it is about to start."""

from collections.abc import Mapping

from goosepen.base.record import Record
from goosepen.plan.extensions.configured import NO_OAUTH, OAuth
from goosepen.plan.supply import Installed
from goosepen.policy.manifest import Manifest


class Launch(Record):
    name: str
    manifest: Manifest | None
    command: tuple[str, ...]
    folder: str | None  # a real path, if one was asked for
    variables: Mapping[str, str]  # the client's
    installed: Installed | None = None
    notes: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # those of its variables that the client keeps as secrets
    url: str | None = None  # of a remote one, whose command is the relay
    headers: Mapping[str, str] = {}
    oauth: OAuth = NO_OAUTH
    package: str = ""  # `ecosystem:name`, if a package runner would have fetched it
    is_relay: bool = False  # goosepen's own code, which keeps nothing
    caller: str = ""  # the browser extension that a native messaging host is started for
    code: str | None = None  # as in `Configured`
    is_brought: bool = False  # by a project's plugin or recipe, so that no config has it
    is_mismatched: bool = False  # its name has a manifest, which is for another command
    uv_command: tuple[str, ...] = ()  # the `uv run` that `command` stands for
    sources: tuple[str, ...] = ()  # for that: its code, which is outside its install
    approval: str = ""  # of a project's extension: the digest of its manifest and locked code

    def __repr__(self) -> str:  # its arguments and variables may hold secrets
        return f"<Launch {self.name}>"
