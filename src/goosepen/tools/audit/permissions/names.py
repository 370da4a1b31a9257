"""A set of names that is given by a pattern."""

import re
from functools import lru_cache

_LONGEST = 80


class Matching:
    def __init__(self, pattern: str) -> None:
        self._matches = lru_cache(1 << 14)(re.compile(pattern).fullmatch)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and len(name) <= _LONGEST and bool(self._matches(name))
