"""Spellings that some program reads as the same word, and characters that a person cannot see."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Iterable

from goosepen.base.messages import printable

# Controls, and what Unicode says to draw as nothing. Tabs and line breaks are not among them.
_UNSEEN = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_SKIPPED = re.compile(f"[{_UNSEEN}\t\n\r]+")
_HIDDEN = re.compile(f"[{_UNSEEN}]")
# Emoji, and scripts such as Persian, put these after a visible character.
_JOINING = re.compile(
    f"(?<=[^\x00-\x7f])(?<![{_UNSEEN}])(?:\ufe0f\u200d|[\u200c\u200d\ufe0e\ufe0f])|\ufe0f\u20e3"
)
_SEPARATORS = re.compile(r"[\s_-]+")
# Cyrillic, Greek and dotless letters that are drawn like Latin ones
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u043a\u04cf\u043e\u0440\u051b\u0455\u051d\u0445"
    "\u0443\u03b1\u03b9\u03ba\u03bd\u03bf\u03c1\u03c5\u0131\u0261",
    "acdehijklopqswxyaikvopuig",
    "\u0307",  # what is left of a dotted capital I
)
_LONGEST_WORD = 1024


def visible(text: str) -> str:
    """Without what a lenient reader skips."""
    return text if text.isascii() and text.isprintable() else _SKIPPED.sub("", text)


def shown(text: str) -> str:
    """For a person to agree to. Python takes some characters that are not drawn for printable."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], printable(text))


def listed(arguments: str) -> list[str]:
    """A call's arguments as JSON, so that no name or value can pass for another line."""
    import json

    def text(value: object) -> str:
        return shown(json.dumps(value, ensure_ascii=False))

    try:
        pairs = json.loads(arguments).items()
        return [f"  {text(name)}: {text(value)}" for name, value in pairs] or ["  none"]
    except (ValueError, AttributeError, RecursionError):
        return [f"  {shown(arguments)}"]


def plain(text: str) -> str:
    """One spelling for every letter case, width and look-alike of a short text."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().translate(_LOOK_ALIKES)


def folded(word: str) -> str:
    """What is left of a key or a name for the most lenient reader.

    Go matches keys in any letter case, pydantic takes `input_requests` for `inputRequests`, and
    C stops at a NUL.
    """
    bare = _SEPARATORS.sub("", visible(word.partition("\0")[0]))
    return _SEPARATORS.sub("", plain(bare[:_LONGEST_WORD]))


def hidden_in(text: str) -> list[str]:
    """The first few, as U+XXXX."""
    found = dict.fromkeys(_HIDDEN.findall(_JOINING.sub("", text))) if _HIDDEN.search(text) else {}
    return [f"U+{ord(character):04X}" for character in list(found)[:8]]


def exactly(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a text matches one of some shell patterns. For rules that allow."""
    match = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
    return lambda text: match(text) is not None


def loosely(patterns: Iterable[str]) -> Callable[[str], bool]:
    """The same for a name, however it is spelled. For rules that hold back."""
    patterns = tuple(patterns)
    if not patterns:
        return lambda _: False
    written, alike = exactly(patterns), exactly(map(plain, patterns))
    return lambda name: written(name) or alike(plain(visible(name.partition("\0")[0])).strip())


class Words:
    """Keys or methods that have a meaning, to tell other spellings of them from other words."""

    def __init__(self, *words: str, usual: tuple[str, ...] = ()) -> None:
        """`usual` are other words, which are common enough to be worth telling quickly."""
        self.exact = frozenset(words)
        self._known = self.exact | {"_meta", *usual}
        self._meant = {folded(word): word for word in words}

    def misspelled(self, found: Iterable[str]) -> str | None:
        """The word that one of `found` could be taken for, though it is not that word."""
        for word in found:
            if word not in self._known and (meant := self._meant.get(folded(word))):
                return meant
        return None
