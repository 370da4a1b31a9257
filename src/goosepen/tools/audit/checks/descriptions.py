"""Finds the text that is meant for the model, in code and in JSON, and has it judged."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from goosepen.tools.audit.checks import instructions
from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.findings import Finding

if TYPE_CHECKING:
    from goosepen.tools.audit.code.survey import Survey

_IN_JSON = re.compile(rb'"(?:description|instructions)"\s{0,8}+:\s{0,8}+("(?:[^"\\\n]++|\\.)*+")')


def in_code(survey: Survey) -> Iterator[Finding]:
    seen = set()
    for mention in survey.descriptions():
        if (key := (mention.module.path, mention.text)) not in seen:
            seen.add(key)
            yield from instructions.examine(mention.text, partial(mention.module.place, mention.at))


def in_json(text: Text) -> Iterator[Finding]:
    """Lists of tools, bundles' manifests and OpenAPI documents."""
    for match in _IN_JSON.finditer(text.data):
        try:
            description = json.loads(match[1].decode(errors="replace"), strict=False)
        except ValueError:
            description = match[1].decode(errors="replace")
        yield from instructions.examine(description, partial(text.place, match.start()))
