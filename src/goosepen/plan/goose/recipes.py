"""What the recipes on the command line ask for. Only the user's own may name a secret.

A recipe that a pen could have written needs approval if it starts a program. Goose then reads a
copy of what was approved, and never the file itself.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.helpers.goose import brought, document
from goosepen.helpers.goose.document import Document, Table, list_at, table_at, text_at
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.trust import ignored, in_reach, is_shown, may_load, not_loaded
from goosepen.plan.siblings import FOLDER
from goosepen.policy.model import Policy

_ENDINGS = brought.RECIPE_ENDINGS
_COPIES = f"{FOLDER}/recipes"  # each is at its own path below this


@dataclass(frozen=True)
class Recipe:
    provider: str = ""
    document: Document | None = None
    keys: tuple[str, ...] = ()  # that lead to its list of extensions
    extensions: tuple[Table, ...] = ()
    note: str | None = None  # why what it asks for is ignored
    path: str = ""  # what Goose is told instead, so that no other file can take that name
    copies: Mapping[str, str] = field(default_factory=dict)  # of a project's, by their paths
    is_plain: bool = False  # those use no more of the template language than `{{ name }}`


class NotApproved(Refused):
    pass


def libraries(places: Places, environment: Mapping[str, str]) -> list[str]:
    """The folders that hold the user's own recipes."""
    more = filter(None, environment.get("GOOSE_RECIPE_PATH", "").split(":"))
    return [*more, f"{places.config}/recipes", f"{places.home}/.agents/recipes"]


def in_project(name: str, own: list[str], policy: Policy) -> brought.Item | None:
    """What `--recipe NAME` finds, if a pen could have written it."""
    path = next(filter(os.path.isfile, _candidates(name, own, policy.folder)), None)
    return brought.recipe(path) if path and in_reach(path, policy) else None


def read(name: str, own: list[str], policy: Policy) -> Recipe:
    """The recipe that `--recipe NAME` finds, given the user's `own` recipe folders."""
    if item := in_project(name, own, policy):
        return _copied(item, policy)
    paths = [path for path in _candidates(name, own, policy.folder) if os.path.isfile(path)]
    return replace(_read(paths[0], own, policy), path=paths[0]) if paths else Recipe()


def as_written(name: str, own: list[str], policy: Policy) -> str:
    """Empty if `--recipe NAME` finds none."""
    path = next(filter(os.path.isfile, _candidates(name, own, policy.folder)), None)
    return (document.read(path) or b"").decode(errors="replace") if path else ""


def _copied(item: brought.Item, policy: Policy) -> Recipe:
    if not may_load(item, policy.folders):
        raise NotApproved(not_loaded([item]))
    if hidden := [path for path in item.files if not is_shown(path, policy)]:
        raise NotApproved(f"{item.path} is not loaded: the sandbox hides {hidden[0]}")
    copies = {}
    for path, file in item.files.items():
        text = brought.text_of(path, file)
        for other in item.files:  # such as a sub-recipe
            text = text.replace(other, _COPIES + other)
        copies[_COPIES + path] = text
    wants = any("env_keys" in text or "goose_provider" in text for text in copies.values())
    note = ignored(f"{item.path} is not one of your own recipes") if wants else None
    is_plain = all(each.kind != brought.TEMPLATE for each in item.programs)
    return Recipe(note=note, path=_COPIES + item.path, copies=copies, is_plain=is_plain)


def part_with_extensions(path: str, text: str) -> Recipe:
    """Of one of a recipe's `copies`."""
    try:
        return _parse(brought.plain_part(path, text, "extensions"))
    except Refused:
        raise Refused(
            f"the extensions of {path.removeprefix(_COPIES)} cannot get pens of their own, since"
            " that part of it is not plain YAML; put each {{ name }} there in quotes"
        ) from None


def _read(path: str, own: list[str], policy: Policy) -> Recipe:
    try:
        text = document.read(path) or b""
        if _is_own(path, own, policy):
            return _parse(Document(path, text))
        # A stranger's recipe is not parsed; this only decides whether to say so.
        if not any(word in text for word in (b"env_keys", b"goose_provider", b"stdio")):
            return Recipe()
        why = f"{path} is not one of your own recipes"
    except Refused:  # a recipe is a template, and need not be YAML until Goose fills it in
        why = f"{path} cannot be read as plain YAML"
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


def _parse(found: Document) -> Recipe:
    """JSON is YAML too."""
    inner = table_at(found.table, "recipe")
    table, keys = (inner, ("recipe", "extensions")) if inner else (found.table, ("extensions",))
    extensions = tuple(
        each if isinstance(each, dict) else {} for each in list_at(table, "extensions")
    )
    return Recipe(text_at(table_at(table, "settings"), "goose_provider"), found, keys, extensions)
