"""Shells' start-up files for a method that cannot mount, when a secret keeps some of them hidden.

Each shell is led to the copies by the means that it has. zsh takes all its files from ZDOTDIR, so
it gets a folder of small ones that each read the user's file or its copy. BASH_ENV and ENV name one
file each. Only an option names bash's ~/.bashrc, and nothing names a login shell's profile.
"""

from __future__ import annotations

import os

from goosepen.base.paths import follow
from goosepen.policy.model import COPY, FOUND, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_OF_ZSH = (".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout")
# The user's files find their own ZDOTDIR, and may change it. No function: it would scope `typeset`.
_ZSH = """\
if [[ -n ${{GOOSEPEN_ZDOTDIR-}} ]]; then ZDOTDIR=$GOOSEPEN_ZDOTDIR; else unset ZDOTDIR; fi
_goosepen_file=${{ZDOTDIR:-$HOME}}/{name}
if [[ -e {folder}/copies${{_goosepen_file:A}} ]]; then
    source {folder}/copies"${{_goosepen_file:A}}"
elif [[ -r $_goosepen_file ]]; then
    source "$_goosepen_file"
fi
unset _goosepen_file
export GOOSEPEN_ZDOTDIR="${{ZDOTDIR-}}" ZDOTDIR={folder}
"""


class Shells:
    """`folder` is in the scratch folder, and needs no quoting. `files` are to be made there."""

    def __init__(self, policy: Policy, folder: str) -> None:
        self._policy, self._folder = policy, folder
        self.files: dict[str, bytes] = {}

    def variables(self) -> dict[str, str]:
        environment, folders = self._policy.environment, self._policy.folders
        found = {}
        for name in ("BASH_ENV", "ENV"):
            if copy := self._copy(environment.get(name, "")):
                found[name] = copy
        own = environment.get("ZDOTDIR", "")
        places = (own or folders.home, f"{folders.config}/zsh")  # ~/.zshenv may name the second
        copies = [self._copy(f"{place}/{name}") for place in places for name in _OF_ZSH]
        if any(copies):
            for name in _OF_ZSH:
                script = _ZSH.format(name=name, folder=self._folder)
                self.files[f"{self._folder}/{name}"] = os.fsencode(script)
            found |= {"ZDOTDIR": self._folder, "GOOSEPEN_ZDOTDIR": own}
        return found

    def command(self, words: Sequence[str]) -> Sequence[str]:
        """bash ignores the option where it would not read ~/.bashrc, and a later one wins."""
        if words and os.path.basename(words[0]) == "bash":
            if copy := self._copy(f"{self._policy.folders.home}/.bashrc"):
                return [words[0], "--rcfile", copy, *words[1:]]
        return words

    def _copy(self, path: str) -> str | None:
        rule = self._policy.rules.get(follow(path)[0]) if path.startswith("/") else None
        if rule is None or (rule.kind, rule.cause) != (COPY, FOUND):
            return None
        self.files[copy := f"{self._folder}/copies{rule.path}"] = rule.content
        return copy
