"""A report as one HTML page."""

from goosepen.base import pages
from goosepen.tools.incident.report import wording
from goosepen.tools.incident.report.facts import Facts, moment
from goosepen.tools.review.page import FOR_CHANGES


def render(facts: Facts) -> bytes:
    fields = {**vars(facts), **FOR_CHANGES}
    return pages.render(__file__, wording=wording, moment=moment, **fields).encode()
