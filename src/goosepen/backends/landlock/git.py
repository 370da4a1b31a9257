"""Keeping git at work when the user's own git settings are saved while the pen runs.

Landlock's leave to read is for one inode, `git config --global` makes a new one, and git stops at
settings that it can find and cannot read. So the pen's PATH begins with a folder that is empty
until that happens. It then gets a `git` that leads the real one to a copy of the new settings,
without their secrets. A program that sets its own HOME or GIT_CONFIG_GLOBAL is left to those.

The supervisor could reopen the file instead, but only by taking every `fopen` of every pen.
"""

import os
import time

from goosepen.base.errors import reason
from goosepen.base.files import read_if_possible, write_atomically
from goosepen.base.paths import follow
from goosepen.policy import protected
from goosepen.policy.model import COPY, SHOWN, Policy, Rule, is_writable, kind_at

_LOOK_SECONDS = 0.2
_GIT = """#!/bin/sh
if [ "$HOME" = {home} ]; then export GIT_CONFIG_GLOBAL="${{GIT_CONFIG_GLOBAL-{folder}/config}}"; fi
PATH=:$PATH:
while [ "${{PATH#*:{folder}:}}" != "$PATH" ]; do
    PATH=${{PATH%%:{folder}:*}}:${{PATH#*:{folder}:}}
done
PATH=${{PATH#:}}
PATH=${{PATH%:}}
exec git "$@"
"""


class GitSettings:
    """In the pen's first process. `folder` is in the scratch folder, and needs no quoting."""

    def __init__(self, policy: Policy, folder: str) -> None:
        self._policy, self.folder = policy, folder
        self._tops = protected.user_git_files(policy.folders)
        self._wanted = policy.spawn and any(map(self._may_show, self._tops))
        self._first = self._last = self._stamps() if self._wanted else {}
        self._next_look = 0.0
        os.mkdir(folder, 0o700)

    def lead_to_it(self, variables: dict[str, str]) -> None:
        if self._wanted and "PATH" in variables and "GIT_CONFIG_GLOBAL" not in variables:
            variables["PATH"] = f"{self.folder}:{variables['PATH']}"

    def look(self) -> list[str]:
        """Returns what to tell the user."""
        if not self._wanted or time.monotonic() < self._next_look:
            return []
        self._next_look = time.monotonic() + _LOOK_SECONDS
        if (now := self._stamps()) and now != self._last:
            self._last = now
            try:
                self._copy([path for path in now if now[path] != self._first.get(path)])
            except OSError as error:
                return [f"git in the pen cannot read your new settings: {reason(error)}"]
        return []

    def _stamps(self) -> dict[str, tuple[int, int]]:
        """Empty if the pen could change any of the files, and so choose what is copied."""
        found, rules = {}, self._policy.rules
        paths = protected.git_settings(self._tops, self._policy.folders.home)[0]
        for path in paths:
            real, links = follow(path)
            if any(is_writable(each, rules) for each in (real, *links)):
                return {}
            try:
                found[path] = (info := os.stat(real)).st_ino, info.st_ctime_ns
            except OSError:
                continue
        return found

    def _may_show(self, path: str) -> bool:
        return kind_at(follow(path)[0], self._policy.rules) in SHOWN

    def _copy(self, changed: list[str]) -> None:
        import shlex

        from goosepen.backends import flat_git
        from goosepen.policy.home import index, kinds, ways

        copies = []
        for path in changed:
            # What was absent at the start has no rule, and may be in a new store of credentials.
            known = self._may_show(path) and (path in self._first or path in self._tops)
            data = (known and read_if_possible(path, ways.MAX_FILE_BYTES)) or b""
            secret, edits, _ = kinds.examine(path, data, ways.SETTINGS)
            content = b"" if secret else index.with_edits(data, edits)
            copies.append(Rule(COPY, follow(path)[0], "your git settings", content=content))
        files = flat_git.copies(self._policy.with_rules(copies), self.folder)
        for path, content in reversed(files.items()):  # the one that includes the others is last
            write_atomically(path, content)
        if files:
            script = _GIT.format(home=shlex.quote(self._policy.folders.home), folder=self.folder)
            write_atomically(
                f"{self.folder}/git", os.fsencode(script), lambda fd: os.fchmod(fd, 0o500)
            )
