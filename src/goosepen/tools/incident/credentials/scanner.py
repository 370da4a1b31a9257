"""Finding known values, and whatever has a token's shape, in a stream of any length."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from goosepen.tools.incident.credentials import kinds

SHORTEST = 8  # bytes: a shorter value would be found by chance
_LONGEST = 256  # of a longer value, only this much is sought: its end, since starts are alike
_SEAM = 4096  # longer than any token
_MOST_TRIED = 1000  # starts in one chunk: memory full of them must not use up a core's time
_AT_ONCE = 48  # with more patterns, the library gives up its vector instructions
# It does too if three bytes are enough to spot all patterns by, and is then 20 times as slow.
_BALLAST = [bytes(range(first, first + 16)) for first in (0x80, 0x90, 0xA0, 0xB0)]

Chunk = TypeVar("Chunk", bytes, bytearray)


class Scanner:
    def __init__(self, known: Collection[bytes], skimmed: Callable[[], None]) -> None:
        """`skimmed` is called where not every look-alike was tried."""
        self._skimmed = skimmed
        self._owners: dict[bytes, list[bytes]] = {}
        for value in known:
            if len(value) >= SHORTEST:
                self._owners.setdefault(value[-_LONGEST:], []).append(value)
        sought = list(self._owners)
        groups = (sought[at : at + _AT_ONCE] for at in range(0, len(sought), _AT_ONCE))
        self._known = [(group, _finder(group + _BALLAST)) for group in groups]
        self._starts = [start for start, _ in kinds.STARTS]
        self._shapes = _finder(self._starts)

    def watch(self, chunks: Iterable[Chunk], found: Callable[[bytes], None]) -> Iterator[Chunk]:
        """Passes the chunks on. `found` gets each value once."""
        seen: set[bytes] = set()
        tail = b"\n"
        for chunk in chunks:
            seam = tail + chunk[:_SEAM]
            for value in self._values(chunk) | self._values(seam):
                if value not in seen:
                    found(value)
                    seen.update([value] if len(seen) < _SEAM else [])
            tail = (tail + chunk[-_SEAM:])[-_SEAM:]
            yield chunk
        for value in self._values(tail + b"\n") - seen:
            found(value)

    def _values(self, data: bytes | bytearray) -> set[bytes]:
        """A token at either end may be part of something else, and is left for the seam."""
        values: set[bytes] = set()
        for group, finder in self._known:
            indexes = {hit[0] for hit in finder.find_matches_as_indexes(data)}
            for index in indexes.intersection(range(len(group))):
                inside = (part for part in self._owners if part in group[index])
                values.update(value for part in inside for value in self._owners[part])
        done = 1
        hits = self._shapes.find_matches_as_indexes(data)
        if len(hits) > _MOST_TRIED:
            self._skimmed()
        for index, at, _ in hits[:_MOST_TRIED]:
            if at >= done and (token := kinds.token_at(data, at, self._starts[index])):
                if (done := at + len(token)) < len(data):
                    values.add(token)
        return values


def _finder(patterns: list[bytes]) -> BytesAhoCorasick:
    return BytesAhoCorasick(patterns, matchkind=MatchKind.LeftmostLongest)
