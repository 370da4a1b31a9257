"""What the session has been told and has read, and the verdict on an action. It does no I/O.

An action is a list of claims, one for each of its targets. A claim holds if the person typed or
allowed the target, or if a record had it as a whole field. Else its rule decides. A field beside
free text counts for less, since the sender of a planted mail is such a field too: not at all once
free text has named the target, and for a party only until something else has been read, which is
when there is something to leak. What the model has copied from free text into an effect may come
back from a file or a table, so no later record vouches for that.

Every step is a few look-ups in tables of bounded size, so a late call costs what the first did.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from goosepen.helpers.flows.readings import MIXED, TRUSTED, UNSEEN, WRITTEN, Reading

# What a target must be, if it is not trusted.
PARTY = "party"  # a field beside free text that has not named it, with nothing else read since
PLACE = "place"  # such a field, whatever was read since
LISTED = "listed"  # any field: an id, or a whole URL that is only to be read
OWN = "own"  # as for a place, or else the model's own: it was in nothing that was read
LINKED = "linked"  # the same, but only if the guard has seen all that the model has read
NEARBY = "nearby"  # a server on this machine: anything but first named by an extension's text
RULES = (PARTY, PLACE, LISTED, OWN, LINKED, NEARBY)

# Why a claim fails.
MENTIONED, BESIDE_TEXT, UNKNOWN, TOO_MUCH = "mentioned", "beside text", "unknown", "too much"

MOST_DIGESTS = 400_000  # in each table
MOST_SOURCES = 4096


class Claim(NamedTuple):
    rule: str
    whole: int  # the digest of the target
    parts: Sequence[int] = ()  # of a name: its words, by which a text mentions it
    alias: int | None = None  # what else a field may have: a whole URL, or a line's id


class Doubt(NamedTuple):
    claim: int
    why: str
    source: str


class _Field(NamedTuple):
    source: str
    reads: int  # how many there would have been by now, if each since its first had shown it


class Guard:
    def __init__(self) -> None:
        self.last_source = ""  # empty until something has been read from outside
        self._trusted: set[int] = set()
        self._records: set[int] = set()
        self._beside_text: dict[int, _Field] = {}
        self._mentioned: dict[int, str] = {}  # with where it first appeared
        self._sources: dict[str, str] = {}
        self._extensions: set[str] = set()  # those of the sources that are extensions' tools
        self._copied: set[int] = set()  # from free text into an effect
        self._reads = 0
        self._unseen = ""  # a source of which nothing is known
        self._missed = ""  # the first source of which not all was kept

    def trust(self, digests: Iterable[int]) -> None:
        if len(self._trusted) < MOST_DIGESTS:
            self._trusted.update(digests)

    def read(
        self, source: str, reading: Reading, *, informs: bool = True, is_extension: bool = True
    ) -> None:
        """The answer to an effect does not `inform`: it brings nothing that could be leaked."""
        if reading.kind == WRITTEN:
            self._copied.update(each for each in reading.mentions if each in self._mentioned)
            return
        if reading.kind == UNSEEN:
            self.last_source = self._unseen = source
            return
        if reading.kind == TRUSTED:
            if len(self._records) < MOST_DIGESTS:
                self._records |= reading.mentions | reading.fields
            self._reads += informs
            return
        if len(self._sources) < MOST_SOURCES:
            self._sources.setdefault(source, source)
        source = self.last_source = self._sources.get(source, "another tool")
        if is_extension:
            self._extensions.add(source)
        self._reads += informs
        sizes = len(self._mentioned), len(self._beside_text), len(self._records)
        is_full = max(sizes) >= MOST_DIGESTS
        if is_full or reading.is_cut:
            self._missed = self._missed or source
        if is_full:
            return
        self._mentioned |= dict.fromkeys(reading.mentions.difference(self._mentioned), source)
        if reading.kind != MIXED:
            self._records |= reading.fields - self._copied
            return
        first = _Field(source, self._reads)
        for each in reading.fields:
            known = self._beside_text.get(each)
            self._beside_text[each] = _Field(known[0], known[1] + informs) if known else first

    def judge(self, claims: Sequence[Claim]) -> list[Doubt]:
        if not self.last_source:
            return []
        doubts = ((number, self._doubt(claim)) for number, claim in enumerate(claims))
        return [Doubt(number, *doubt) for number, doubt in doubts if doubt]

    def _doubt(self, claim: Claim) -> tuple[str, str] | None:
        rule, whole, parts, alias = claim
        if whole in self._trusted or whole in self._records or alias in self._records:
            return None
        if parts and self._trusted.issuperset(parts):
            return None
        mention = self._mentioned.get(whole)
        if not mention and parts and all(part in self._mentioned for part in parts):
            mention = self._mentioned[parts[0]]
        if rule == NEARBY and mention not in self._extensions:
            return None
        field = self._beside_text.get(whole) or self._beside_text.get(alias or whole)
        if field and rule == LISTED:
            return None
        if mention:
            return MENTIONED, mention
        if field and rule == PARTY and (field.reads < self._reads or self._missed):
            return BESIDE_TEXT, field.source
        if field:
            return None
        if self._missed:
            return TOO_MUCH, self._missed
        if rule == LINKED:
            return (UNKNOWN, self._unseen) if self._unseen else None
        return None if rule == OWN else (UNKNOWN, self.last_source)
