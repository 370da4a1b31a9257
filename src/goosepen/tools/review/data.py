"""A report as JSON's plain values, for `diff --format json` and for an incident's bundle."""

import dataclasses
from typing import Any, TypeVar

from goosepen.helpers.checkpoints.history import History, Move, Summary
from goosepen.tools.review.patches import Patch
from goosepen.tools.review.report import File, Listing, Report, Step

VERSION = 1

Fields = dict[str, Any]
Data = TypeVar("Data", Report, Step, File, Patch, History, Move, Summary)


def dump(report: Report, *, lines: bool = True) -> Fields:
    def table(fields: list[tuple[str, object]]) -> Fields:
        return {name: value for name, value in fields if lines or name != "lines"}

    return {"version": VERSION, **dataclasses.asdict(report, dict_factory=table)}


def load(fields: Fields) -> Report:
    """Raises LookupError or TypeError if they are not as `dump` gives them."""
    steps = [_make(Step, each, listing=_listing(each["listing"])) for each in fields["steps"]]
    return _make(Report, fields, listing=_listing(fields["listing"]), steps=steps)


def _listing(fields: Fields) -> Listing:
    files = [_make(File, each, patch=_make(Patch, each["patch"])) for each in fields["files"]]
    return Listing(files, fields["rebuildable"], [_history(h) for h in fields["repositories"]])


def _history(fields: Fields) -> History:
    commits = {
        name: [_make(Summary, each) for each in fields[name]]
        for name in ("gained", "rewritten", "lost")
    }
    moves = [_make(Move, each) for each in fields["moves"]]
    return _make(History, fields, moves=moves, **commits)


def _make(kind: type[Data], fields: Fields, **parts: Any) -> Data:
    """A later goosepen may have added fields."""
    return kind(**{each.name: fields[each.name] for each in dataclasses.fields(kind)} | parts)
