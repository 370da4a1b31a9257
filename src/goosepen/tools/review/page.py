"""A report as one HTML page."""

from goosepen.base import pages
from goosepen.helpers.journal.wording import local_time
from goosepen.tools.review import text
from goosepen.tools.review.report import Report

MOST_LINES = 2000  # of one file's patch, which a browser can still lay out at once
FOR_CHANGES = {"text": text, "most": MOST_LINES}  # what the macros in changes.html need


def render(report: Report) -> str:
    return pages.render(__file__, report=report, local_time=local_time, **FOR_CHANGES)
