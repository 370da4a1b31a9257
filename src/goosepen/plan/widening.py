"""Planning a sibling pen again, with more rights that the person has given.

This runs in a new planner, which can only read. It starts from the settings, manifest and secrets
that the session began with, so nothing that a pen has since written to those can add a right.
"""

import os

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.plan import recipes
from goosepen.policy.folders import account


def main(
    monitor: wire.Channel, recipe: recipes.Recipe, fds: list[int], rights: list[list[str]]
) -> None:
    os.environ.update(recipe.sources.environment)
    account()  # the name service may need a socket
    confinement.to_reading()
    monitor.send("plan", recipe.plan([(flag, value) for flag, value in rights]))
