"""Characters that a model or a compiler reads, and that a person does not see."""

import re
from collections.abc import Iterator

from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.findings import Finding

FIX = "Take them out, or write them as escapes with a comment that says why."

# One alone is ordinary: a joiner in an emoji, or a member of a table of characters.
_UNSEEN = "\u200b-\u200d\u2060-\u2064\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef"
_HIDDEN = re.compile(
    "\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f"  # a region's flag
    f"|(?P<text>[\U000e0020-\U000e007f]{{3,}}|[{_UNSEEN}]{{12,}})"
    "|(?P<order>[\u202d\u202e](?=[ -~]{4}))"
)
# Text for a model has no honest use for even a few, except between emoji or in some scripts.
_FOR_A_MODEL = re.compile(
    f"{_HIDDEN.pattern}|(?P<few>[\u200b-\u200d\u2060-\u2064\ufeff]{{3,}}|[\U000e0000-\U000e007e]"
    "|(?<=[a-zA-Z])[\u200b-\u200d\u2060\ufeff]+(?=[a-zA-Z])|[\u2066-\u2068](?=[ -~]{4})|\x1b)"
)


def find(text: Text, *, is_for_a_model: bool = False) -> Iterator[Finding]:
    if text.data.isascii() and not (is_for_a_model and b"\x1b" in text.data):
        return
    decoded, done, at = text.data.decode(errors="surrogateescape"), 0, 0
    for match in (_FOR_A_MODEL if is_for_a_model else _HIDDEN).finditer(decoded):
        at += len(decoded[done : match.start()].encode(errors="surrogateescape"))
        done = match.start()
        if match["text"]:
            message = f"{len(match[0])} invisible characters in a row can carry hidden text."
            yield Finding("hidden-characters", "high", 451, message, text.place(at), FIX)
        elif match["order"]:
            message = "A direction override makes the line look other than it reads."
            yield Finding("hidden-characters", "medium", 451, message, text.place(at), FIX)
        elif match.lastgroup == "few":
            message = "The model reads characters here that a person does not see."
            yield Finding("hidden-characters", "medium", 451, message, text.place(at), FIX)
            yield from (each for each in find(text) if each.severity == "high")
            return
