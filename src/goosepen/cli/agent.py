"""`goosepen agent`: an agent other than Goose, by its profile."""

from __future__ import annotations

import os

from goosepen.cli.ending import finish
from goosepen.monitor import planner, session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from goosepen.policy.plans import SessionPlan


def main(arguments: list[str]) -> int:
    tty = os.isatty(2)

    def plan(new: str) -> SessionPlan | None:
        planner.preload()
        planned: SessionPlan | None = _start().plan(new, arguments, tty)
        return planned

    try:
        if not {"--help", "-h"} & {*arguments[:1]}:
            return finish(session.run(plan, preload=True))
    except session.NoSession:
        pass
    status: int = _start().unplanned(arguments)
    return status


def _start() -> ModuleType:
    from goosepen.cli import agent_start

    return agent_start
