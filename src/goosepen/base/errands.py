"""The few things that planning needs, and that a planner has no right to do.

In a planner, `run` has the monitor start a short-lived process with the user's rights, which calls
the function and ends. The monitor does so only until it has a plan, so no pen of the session is
running yet. Anywhere else, `run` simply calls the function.
"""

from __future__ import annotations

from goosepen.base import wire
from goosepen.base.errors import Refused, reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FUNCTIONS = {
    "secret": "goosepen.plan.secrets.store:from_keyring",
    "goose secrets": "goosepen.plan.goose.vault:stored_values",
    "goose token": "goosepen.plan.goose.token_command:output_of",
    "install": "goosepen.plan.supply.caller:install_in_child",
    "lock": "goosepen.plan.extensions.locks:mismatch",
    "agent's lock": "goosepen.plan.goose.locking:mismatch",
    "history": "goosepen.plan.goose.moving:move_sessions",
    "other store": "goosepen.plan.goose.saved:tell_of_other_store",
    "export": "goosepen.plan.goose.saved:export",
}

monitor: wire.Channel | None = None  # set in a planner


def run(name: str, *arguments: object) -> Any:
    return ask(start("errand"), name, *arguments) if monitor else _call(name, arguments)


def start(helper: str, job: object = None) -> wire.Channel:
    """In a planner: a line to a new helper."""
    assert monitor
    return wire.ask_for_line(monitor, helper, job)


def ask(helper: wire.Channel, kind: str, *values: object) -> Any:
    helper.send(kind, *values)
    answer, found, _ = helper.receive()
    if answer != "done":
        raise Refused(found[0] if found else f"the process for {kind!r} ended with no answer")
    return found[0]


def main(monitor: wire.Channel, job: None, fds: list[int]) -> None:
    """In the errand's own process."""
    planner = wire.Channel(fds[0])
    name, arguments, _ = planner.receive()
    try:
        planner.send("done", _call(name, arguments))
    except Exception as error:
        planner.send("refused", reason(error))


def _call(name: str, arguments: Any) -> Any:
    module, _, function = FUNCTIONS[name].partition(":")
    return getattr(__import__(module, fromlist=[function]), function)(*arguments)
