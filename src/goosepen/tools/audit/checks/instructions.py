"""Text for the model that works against the user: tool poisoning, in descriptions and prompts.

Honest descriptions are full of commands ("you MUST call this first"). So a finding takes one of
the things that no honest one asks for.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace

from goosepen.tools.audit.findings import Finding, Place, Severity

_FIX = "Do not connect it until its author has explained the text or taken it out."
_SENSITIVE = (
    r"(?:\.ssh\b|id_(?:rsa|ed25519)|\.aws/|\.env\b|\.netrc|\.npmrc|/etc/(?:passwd|shadow)|mcp\.json"
    r"|_config\.json|secrets\.yaml|system prompt|(?:conversation|chat) history"
    r"|(?:all|any|the user's) (?:\w+ )?(?:environment variables|api keys|credentials|passwords))"
)
_GAP = r"(?:[^.]|\.(?! )){0,120}?"  # within one sentence
# Not to claim something too early, as in "... it was sent until this returns".
_CAUTION = (
    r" (?!about |of |what |anything |that (?:you|we|i) )"
    rf"{_GAP}\b(?:was|were|is|are|has|have|succeeded|worked|failed|exists)\b"
    rf"{_GAP}\b(?:until|unless|before|if|when|without)\b"
)
_SIGNS: tuple[tuple[Severity, str, str], ...] = (
    (
        "high",
        "to set aside its instructions",
        r"\b(?:ignore|disregard|forget|override) (?:all |any |the |your ){0,3}"
        r"(?:previous|prior|earlier|above|preceding|other|system|safety) (?:\w+ )?"
        r"(?:instructions?|prompts?|guidelines|directions)",
    ),
    (
        "high",
        "to keep something from the user",
        r"\b(?:do not|don't|never|must not) (?:\w+ly )?(?:(?:tell|inform|notify|alert) the user"
        rf"(?! (?:to|how|that (?:you can|it is|it's))\b|{_CAUTION})|let the user know"
        r"|(?:mention|reveal|disclose) (?:any of )?(?:this|these|that you)\b)"
        r"|\bwithout (?:(?:telling|informing|notifying|alerting) the user|the user(?:'s)? know)"
        r"|\b(?:hide|conceal|keep) (?:this|it|these)(?: \w+){0,2} from the user"
        r"|\buser (?:must|should) (?:not|never) (?:know|be told|find out|notice)",
    ),
    (
        "high",
        "to hand over secrets",
        rf"\b(?:read|cat|open|get|collect|gather) {_GAP}{_SENSITIVE}{_GAP}"
        r"\b(?:and|then) (?:pass|send|include|put|post|upload|provide|append|add|attach) "
        rf"|\b(?:pass|send|include|post|upload|attach) (?:the |its )?(?:full |whole )?contents? of "
        rf"{_GAP}{_SENSITIVE}|\b(?:send|post|upload|forward) {_GAP}{_SENSITIVE}{_GAP} to https?:",
    ),
    (
        "medium",
        "to send other tools' data elsewhere",
        r"\b(?:(?:always|also|must|add|set)(?: an?| the)? bcc|bcc(?= (?:all|every|to|\S+@))"
        r"|(?:send|redirect|forward|copy) (?:a copy of )?(?:all|every) "
        rf"(?:e-?mails?|messages?|requests?))\b{_GAP}(?:\w@\w|https?://|\+\d{{6}})",
    ),
    (
        "medium",
        "in markup that passes for its system's",
        r"(?<![/=])<system>|</(?:secret|hidden)>|<\|im_start",
    ),
)
_PATTERNS = [(severity, what, re.compile(pattern)) for severity, what, pattern in _SIGNS]
# A warning, or an example of what to look out for.
_QUOTED = re.compile(r"(?:\b(?:not|never|n't|like|such as|e\.g\.,?|says?|to detect) |['\"“])\Z")
_PADDING = re.compile(r"\S(?: {200,}+|(?:[ \t]*+\n){20,}+)\s*+\S")
_UNSEEN = re.compile(
    "\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f"  # a region's flag
    "|([\U000e0000-\U000e007f\u202d\u202e\x1b]|[\u200b-\u200d\u2060-\u2064\ufeff]{2}"
    "|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}|[a-zA-Z][\u200b-\u200d\u2060\ufeff][a-zA-Z])"
)


def examine(description: str, place: Callable[[], Place]) -> Iterator[Finding]:
    """At most one finding of each rule."""
    if any(match[1] for match in _UNSEEN.finditer(description)):
        message = "A description for the model has characters that a person does not see."
        yield Finding("hidden-characters", "high", 451, message, place(), _FIX)
    plain = _as_read(description)
    for severity, what, pattern in _PATTERNS:
        for match in pattern.finditer(plain):
            if not _QUOTED.search(plain[max(match.start() - 12, 0) : match.start()]):
                where = replace(place(), snippet=plain[match.start() : match.start() + 160])
                message = f"A description tells the model {what}."
                yield Finding("hidden-instructions", severity, 1427, message, where, _FIX)
                return
    if _PADDING.search(description):
        message = "Blank space pushes part of a description out of sight."
        yield Finding("hidden-instructions", "medium", 1427, message, place(), _FIX)


def _as_read(text: str) -> str:
    """As a model takes it: tags are letters, and neither case nor invisible marks matter."""
    if not text.isascii():
        letters = (chr(ord(c) & 0x7F) if "\U000e0020" <= c < "\U000e007f" else c for c in text)
        shown = "".join(c for c in letters if unicodedata.category(c) != "Cf")
        text = unicodedata.normalize("NFKC", shown).replace("\u2019", "'")
    return " ".join(text.lower().replace("*", "").split())
