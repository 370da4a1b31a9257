"""What a result shows, as digests, and how far it can vouch for a destination.

A server makes the structure of its result, and strangers write the free text within it. So a value
that is a whole field is told from one that is only mentioned. A file or a page has no fields,
whatever it looks like, since its author chose all of it.

A digest is Python's own keyed hash. Every helper of a session is a fork of one process, so they
share its random key, and nobody outside can aim at a collision.
"""

import re
import string
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import jiter

from goosepen.helpers.flows import addresses, names

# How far a reading is believed.
TRUSTED = "trusted"  # as the person's own words
RECORDS = "records"  # fields, with no free text beside them: an address book
MIXED = "mixed"  # fields beside free text, which its author may have chosen too: a mail
UNSEEN = "unseen"  # the model has read it, and goosepen has not: an earlier session
WRITTEN = "written"  # no result, but what the model has put into an effect

MOST_CHARACTERS, MOST_VALUES = 256 * 1024, 20_000  # of one result
_LONGEST_FIELD, _MOST_WORDS, _SHORT_CALL = 2048, 6, 256
_SPACES = str.maketrans(dict.fromkeys(set(string.punctuation) - set("._-@"), " "))
_ENDS = "._-@\u2018\u2019\u201c\u201d"
_NUMBER_IN_A_LINE = re.compile(
    r"^[-*\s#\[]{0,8}+(?:[\w ]{0,20}?(?:id|number|key): *+['\"#]?)?([\w-]*?\d[\w-]*+)", re.I | re.M
)
# YAML indents the later lines of a text further than this.
_YAML_LIST, _YAML_LINE = re.compile(r"- \w+:\s"), re.compile(r"[- ] (?:(\w+):|-) (.*)")


class Reading(NamedTuple):
    kind: str
    mentions: set[int]  # addresses, words and pairs of words in its free text
    fields: set[int]
    is_cut: bool = False


def digest(text: str) -> int:
    return hash(text)


def number_digest(text: str) -> int:
    """Of an id that begins a line of plain text. It vouches for an id, and for nothing else."""
    return hash(("id", text))


def packed(digests: Iterable[int]) -> str:
    return array("q", digests).tobytes().hex()


def unpacked(text: str) -> set[int]:
    return set(array("q", bytes.fromhex(text)))


def words_of(text: str) -> list[str]:
    return [word.strip(_ENDS) for word in addresses.plain(text).translate(_SPACES).split()]


def parts_of(name: str) -> list[int]:
    """What a text that mentions `name` has among its digests."""
    words = words_of(name)
    return [*map(hash, pairwise(words) if words[1:] else words)]


def mentions(text: str) -> set[int]:
    words = words_of(text)
    found = {*map(hash, words), *map(hash, pairwise(words))}
    for address in addresses.find(text):
        found.update(map(hash, filter(None, address[1:])))
    return found


def of_text(text: str, kind: str = MIXED) -> Reading:
    return Reading(kind, mentions(text[:MOST_CHARACTERS]), set(), len(text) > MOST_CHARACTERS)


def of_effect(text: str) -> Reading:
    """Only its addresses: the model's other words are also those of honest records."""
    found = addresses.find(text[:MOST_CHARACTERS])
    return Reading(WRITTEN, {digest(key) for each in found for key in each[1:] if key}, set())


def of_result(result: object, *, is_document: bool, is_open: bool, asked: str) -> Reading:
    """`asked` is the text of the call: what a server only repeats from that proves nothing."""
    prose: list[str] = []
    whole_values: list[str] = []
    fields: set[int] = set()
    room, has_text = MOST_CHARACTERS, False
    for count, (name, whole) in enumerate(_values(result)):
        if count >= MOST_VALUES or room < 0:
            room = -1
            break
        value, room = whole[:room], room - len(whole)
        if name is None:
            prose.append(value)
            has_text |= value.count(" ") >= _MOST_WORDS
        elif is_document or not _is_field(name, value):
            prose.append(value)
            has_text |= bool(value)
            if not (name or is_document):
                fields.update(number_digest(n.lower()) for n in _NUMBER_IN_A_LINE.findall(value))
        else:
            whole_values.append(value)
            fields.update(_as_field(value))
    found = mentions("\n".join(prose))
    shown = addresses.plain("\n".join([*whole_values, *prose])) if asked else ""
    if len(asked) > _SHORT_CALL or any(word in shown for word in words_of(asked)):
        repeated = mentions(asked).union(*map(_as_field, asked.split("\n")))
        found, fields = found - repeated, fields - repeated
    return Reading(MIXED if has_text or is_open else RECORDS, found, fields, room < 0)


def _is_field(name: str, value: str) -> bool:
    if len(value) > _LONGEST_FIELD or "\n" in value or names.role(name) == names.TEXT:
        return False
    return value.count(" ") < (_MOST_WORDS if name else 1)


def _as_field(value: str) -> list[int]:
    """A URL vouches for itself, and not for the rest of its host."""
    found = [digest(addresses.plain(value).strip())]
    if not value.isalnum() and len(within := addresses.find(value)) == 1:
        if " " not in value or value.endswith(">") or within[0].kind == addresses.ACCOUNT:
            found.append(digest(within[0].key))
    return found


def _values(result: object) -> Iterator[tuple[str | None, str]]:
    """Each text and number, with the name of its field. A key of the server's has None."""
    stack: list[tuple[str, object]] = [*_parts(result)]
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict):
            for key, inner in value.items():
                yield None, key
                stack.append((key or "value", inner))
        elif isinstance(value, list):
            yield None, ""  # so that it counts
            stack += ((name or "value", inner) for inner in value[: MOST_VALUES + 1])
        elif isinstance(value, str) or type(value) is int:
            yield name, str(value)


def _parts(result: object) -> Iterator[tuple[str, object]]:
    """Only a tool's own text is read as JSON. A string within that is somebody's writing."""
    if not (isinstance(result, dict) and isinstance(content := result.get("content"), list)):
        yield "", result
        return
    if isinstance(structured := result.get("structuredContent"), dict):
        if [*map(type, structured.values())] != [str]:  # else it only repeats the text
            yield "", structured
    for part in content[: MOST_VALUES + 1]:
        if isinstance(part, dict) and isinstance(text := part.get("text"), str):
            yield from _parsed(text)
        elif isinstance(part, dict) and part.get("type") not in ("image", "audio"):
            yield "", part


def _parsed(text: str) -> Iterator[tuple[str, object]]:
    if len(text) <= MOST_CHARACTERS and text.lstrip()[:1] in ("{", "["):
        try:
            yield "", jiter.from_json(text.encode())
        except ValueError:
            yield "", text
    elif len(text) <= MOST_CHARACTERS and _YAML_LIST.match(text):
        rest = []
        for line in text.split("\n"):
            if (found := _YAML_LINE.fullmatch(line)) and _is_field(found[1] or "value", found[2]):
                yield found[1] or "value", found[2].strip("'\"")
            else:
                rest.append(line)
        yield "text", "\n".join(rest)
    else:
        yield "", text
