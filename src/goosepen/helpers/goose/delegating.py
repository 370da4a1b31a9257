"""Keeping the model from handing a task to a recipe that the project brings, unapproved."""

import os
from collections.abc import Collection

from goosepen.helpers.goose import brought
from goosepen.policy import approvals


def unapproved(named: str, approved: Collection[str]) -> str | None:
    """The file, if there is one. `named` is the recipe's name, joined to the session's folder."""
    folder, name = os.path.split(named)
    for place in brought.RECIPE_FOLDERS:
        for ending in brought.RECIPE_ENDINGS:
            if os.path.isfile(path := os.path.join(folder, place, name + ending)):
                item = brought.recipe(path)
                if item.problem or (
                    item.programs and approvals.digest(item.content) not in approved
                ):
                    return os.path.normpath(path)
    return None
