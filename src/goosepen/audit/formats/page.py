"""One HTML page that loads nothing and runs nothing."""

from __future__ import annotations

from goosepen.audit.formats import grouping
from goosepen.audit.report import Report, where
from goosepen.base import pages
from goosepen.base.version import __version__


def render(report: Report) -> str:
    return pages.render(
        __file__, report=report, grouping=grouping, where=where, version=__version__
    )
