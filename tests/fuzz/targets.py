"""Each of goosepen's parsers, with seeds and with what must hold for any input.

A check lets no exception through but the parser's own refusal.
"""

from fuzz import git, messages, stored, texts  # noqa: F401 - they register their targets
from fuzz.registry import TARGETS as TARGETS
