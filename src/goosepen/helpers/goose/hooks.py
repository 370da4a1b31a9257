"""The plugin by which Goose says when each tool call begins and ends, for checkpoints.

It is shown among the user's own plugins, in Goose's pen alone. Its name is new for each session,
so that a project's settings cannot switch it off.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from goosepen.base.messages import say
from goosepen.base.paths import entries, follow
from goosepen.base.portable import message_pair
from goosepen.helpers.checkpoints import steps
from goosepen.policy.model import READ, Rule, is_writable

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.policy.model import Policy

SETTING = "PLUGINS"  # takes the place of `plugins` in config.yaml
_ORIGIN = "tells goosepen of each step"


class StepHooks:
    """Make it early, while the descriptors that a shell can name are free."""

    def __init__(self, arguments: Sequence[str]) -> None:
        theirs, ours = message_pair()
        self.for_agent, self.for_helper = _for_a_shell(theirs.detach(), arguments), ours.detach()
        if self.for_agent > steps.HIGHEST_DESCRIPTOR:
            say("descriptors 3 to 9 are all in use, so undo sees this session as one step")
        self._name = f"goosepen-steps-{os.urandom(6).hex()}"

    def look_for_others(self, *agents: str) -> None:
        """Another plugin's hook, such as a formatter, writes from Goose's pen between its calls."""
        plugins = (entry.path for folder in agents for entry in entries(f"{folder}/plugins"))
        if any(os.path.exists(f"{plugin}/hooks") for plugin in plugins):
            steps.tell_of_other_hooks(self.for_agent)

    def shown_in(self, agents: str, scratch: str, policy: Policy) -> list[Rule]:
        """The rule that mounts the plugin in `agents`, which is the user's own folder."""
        place = f"{follow(f'{agents}/plugins')[0]}/{self._name}"
        if is_writable(place, policy.rules):
            return []  # a mount point would have to be made among the user's files
        return [Rule(READ, place, _ORIGIN, source=self._write(scratch))]

    def beside_links_to(self, agents: str, folder: str) -> None:
        """Where nothing can be mounted, make `folder` stand for `agents`, with the plugin in it."""
        self._write(f"{folder}/plugins")
        for below in ("", "/plugins"):
            for entry in entries(agents + below):
                if not os.path.lexists(link := f"{folder}{below}/{entry.name}"):
                    os.symlink(entry.path, link)

    def setting(self, agents: str, plugins: Mapping[str, object]) -> str:
        """Goose would otherwise save the new plugin in its settings."""
        known = {
            path: {"enabled": str(entry.get("enabled")).lower() != "false"}
            for path, entry in plugins.items()
            if isinstance(entry, dict)
        }
        return json.dumps(known | {f"{agents}/plugins/{self._name}": {"enabled": True}})

    def _write(self, parent: str) -> str:
        file = Path(parent, self._name, "hooks/hooks.json")
        file.parent.mkdir(parents=True)
        if self.for_agent <= steps.HIGHEST_DESCRIPTOR:
            file.write_bytes(steps.hooks(self.for_agent))
        return f"{parent}/{self._name}"


def _for_a_shell(fd: int, arguments: Sequence[str]) -> int:
    """Take the number of a descriptor that goosepen inherited, and that Goose is not to get."""
    if fd > steps.HIGHEST_DESCRIPTOR:
        for number in range(steps.HIGHEST_DESCRIPTOR, 2, -1):
            is_named = any(argument.endswith(f"/fd/{number}") for argument in arguments)
            if os.get_inheritable(number) and not is_named:
                os.set_inheritable(os.dup(number), True)  # it may be a lock, so it stays open
                os.dup2(fd, number, inheritable=False)
                os.close(fd)
                return number
    return fd
