"""What shows in the text of a file, whatever its language.

Every pattern begins with a literal or a small set and never backtracks without a bound, so the
time is linear, also in a line of many megabytes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from goosepen.tools.audit.checks import descriptions, reading
from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.checks.text import characters, paths, payloads, secrets
from goosepen.tools.audit.findings import File, Finding

MOST = 20  # findings of one rule and severity in one file

_GENERATED = (".map", ".lock", "-lock.json", "-lock.yaml", ".tsbuildinfo", ".svg")


def examine(text: Text) -> Iterator[Finding]:
    # What runs is examined wherever it lies: a folder's name is its author's choice.
    rules = [characters.find, payloads.find] if text.is_code else []
    if not reading.is_test(text.path):
        rules += [secrets.find, paths.find] if text.is_code else [secrets.find]
    if text.name.endswith(".json"):
        rules.append(descriptions.in_json)
    counts: Counter[tuple[str, str]] = Counter()
    for finding in (finding for rule in rules for finding in rule(text)):
        counts[finding.rule, finding.severity] += 1
        if (count := counts[finding.rule, finding.severity]) < MOST:
            yield finding
        elif count == MOST:
            yield replace(finding, message=f"{finding.message} No more of these are listed here.")


def _is_wanted(file: File) -> bool:
    return not reading.name_of(file).endswith(_GENERATED) and reading.is_text(file)


check = partial(reading.each, wanted=_is_wanted, examine=examine)
