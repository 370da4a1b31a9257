"""Who has had the browser start a native messaging host, and whether it may."""

from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.helpers.journal.interface import Report
from goosepen.plan.extensions.model import Launch
from goosepen.plan.pens import Recorded
from goosepen.policy.manifest import NATIVE_MESSAGING
from goosepen.policy.model import Policy


def called(launch: Launch, arguments: Sequence[str] | None, policy: Policy) -> Launch:
    """With the browser's `arguments`, which are None if an MCP client has started it."""
    manifest = launch.manifest
    if not (manifest and manifest.protocol == NATIVE_MESSAGING):
        raise Refused(f'a browser can start only a manifest with protocol = "{NATIVE_MESSAGING}"')
    caller = _caller(arguments or ())
    if arguments and caller in manifest.origins:
        return launch.replace(command=(*launch.command, *arguments), caller=caller)
    why = f"{caller!r} is not among them" if caller else "only a browser may start it, for these"
    why = f"{manifest.origin('origins')}: {why}"
    refusal = ("refusal", {"what": "a call", "reason": why})
    raise Recorded(why, Report("", policy, launch.command, records=(refusal,)))


def _caller(arguments: Sequence[str]) -> str:
    """Chromium passes the origin first. Firefox passes a path, and then the add-on's id."""
    if len(arguments) == 2 and arguments[0].startswith("/"):
        return arguments[1]
    return arguments[0] if arguments and arguments[0].startswith("chrome-extension://") else ""
