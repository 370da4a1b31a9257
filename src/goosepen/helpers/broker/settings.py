"""All that the broker is told, once. None of it is secret."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from goosepen.base.record import Record
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import OFF
from goosepen.policy.tool_rules import ArgumentRule, Tools

if TYPE_CHECKING:
    from goosepen.helpers.flows.order import Reach
    from goosepen.policy.manifest import Manifest

TOOL, INSTRUCTIONS = "tool", "instructions"  # what is pinned; the instructions' name is empty
# These are named by an app's URI: that there is such an app, and what it asks for in two places.
APP, APP_AS_LISTED, APP_AS_READ = "app", "app-listed", "app-read"
KINDS = (TOOL, INSTRUCTIONS, APP, APP_AS_LISTED, APP_AS_READ)


class Pin(Record):
    kind: str
    name: str
    digest: str
    text: str = ""  # as it was shown, with secrets masked


class Settings(Record):
    name: str  # of the extension
    manifest: str = "its manifest"  # where its rules are, for refusals
    protocol: str = "mcp"
    origins: tuple[str, ...] = ()
    tools: Tools = Tools()
    arguments: tuple[ArgumentRule, ...] = ()  # with absolute paths
    client: tuple[str, ...] = ()
    pins: tuple[Pin, ...] = ()  # one for each text that was ever approved
    listed: bool = False  # a first listing has been completed, so a tool with no pin is new
    surveyed: tuple[str, ...] = ()  # the listings whose apps have been pinned
    hosts: tuple[HostRule, ...] = ()  # that its pen may reach, and so its apps
    others: tuple[tuple[str, str], ...] = ()  # another extension, and a tool of it
    files: tuple[str, ...] = ()  # the paths that its pen is granted
    temporary: str = ""  # its pen's own /tmp, if files there can be handed to the agent
    caller: str = ""  # the browser extension that a native host was started for
    flows: str = OFF
    reach: Reach | None = None  # with a flow guard


def of_manifest(name: str, manifest: Manifest, expand: Callable[[str, str], str]) -> Settings:
    """With no pins yet. `expand(text, origin)` fills in `~` and `$PROJECT`."""
    origin = manifest.origin("arguments")
    rules = tuple(
        rule.replace(paths=rule.paths and tuple(expand(text, origin) for text in rule.paths))
        for rule in manifest.arguments
    )
    return Settings(
        name,
        manifest.path,
        manifest.protocol,
        manifest.origins,
        manifest.tools,
        rules,
        manifest.client,
    )
