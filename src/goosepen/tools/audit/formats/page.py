"""One HTML page that loads nothing and runs nothing."""

from goosepen.base import pages
from goosepen.base.version import __version__
from goosepen.tools.audit.formats import grouping, inventory, starts
from goosepen.tools.audit.report import Report, where


def render(report: Report) -> str:
    return pages.render(
        __file__,
        report=report,
        grouping=grouping,
        inventory=inventory,
        where=where,
        version=__version__,
        starts=starts,
    )
