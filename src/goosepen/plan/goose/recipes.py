"""What the recipes on the command line ask for. Only the user's own may name a secret."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Document, Table, list_at, table_at, text_at
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.trust import ignored, in_reach
from goosepen.policy.model import Policy

_ENDINGS = (".yaml", ".json")


@dataclass(frozen=True)
class Recipe:
    provider: str = ""
    document: Document | None = None
    keys: tuple[str, ...] = ()  # that lead to its list of extensions
    extensions: tuple[Table, ...] = ()
    note: str | None = None  # why what it asks for is ignored


def libraries(places: Places, environment: Mapping[str, str]) -> list[str]:
    """The folders that hold the user's own recipes."""
    more = filter(None, environment.get("GOOSE_RECIPE_PATH", "").split(":"))
    return [*more, f"{places.config}/recipes", f"{places.home}/.agents/recipes"]


def read(name: str, own: list[str], policy: Policy) -> Recipe:
    """The recipe that `--recipe NAME` finds, given the user's `own` recipe folders."""
    paths = [path for path in _candidates(name, own, policy.folder) if os.path.isfile(path)]
    if not paths:
        return Recipe()
    # A project's recipe can take the name of one of the user's, so one stranger spoils all.
    strangers = [path for path in paths if not _is_own(path, own, policy)]
    try:
        if not strangers:
            return _parse(paths[0])
        # The host does not parse a stranger's recipe; this only decides whether to say so.
        texts = [document.read(path) or b"" for path in paths]
        if not any(
            b"env_keys" in text or b"goose_provider" in text or b"stdio" in text for text in texts
        ):
            return Recipe()
        why = f"{strangers[0]} is not one of your own recipes"
    except Refused:  # a recipe is a template, and need not be YAML until Goose fills it in
        why = f"{paths[0]} cannot be read as plain YAML"
    return Recipe(note=f"{ignored(why)}. Its extensions share Goose's own pen")


def _candidates(name: str, own: list[str], folder: str) -> list[str]:
    if name.endswith((*_ENDINGS, ".yml")):
        return [os.path.join(folder, os.path.expanduser(name))]
    folders = [".", ".goose/recipes", ".agents/recipes", *own]
    real = sorted({follow(each, folder)[0]: each for each in folders}.items())  # Goose's order
    return [os.path.join(folder, each, name + end) for _, each in real for end in _ENDINGS]


def _is_own(path: str, own: list[str], policy: Policy) -> bool:
    folder = follow(os.path.dirname(path))[0]
    homes = [follow(each)[0] for each in own if each.startswith("/") and not in_reach(each, policy)]
    return not in_reach(path, policy) and any(within(folder, home) for home in homes)


def _parse(path: str) -> Recipe:
    found = document.Document(path, document.read(path) or b"")  # JSON is YAML too
    inner = table_at(found.table, "recipe")
    table, keys = (inner, ("recipe", "extensions")) if inner else (found.table, ("extensions",))
    extensions = tuple(
        each if isinstance(each, dict) else {} for each in list_at(table, "extensions")
    )
    return Recipe(text_at(table_at(table, "settings"), "goose_provider"), found, keys, extensions)
