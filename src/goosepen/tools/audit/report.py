"""The audits of some targets together, and the status that they come to."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from goosepen.base.messages import quoted
from goosepen.tools.audit.findings import SEVERITIES, NotExamined, Place
from goosepen.tools.audit.inside.folders import SKIPPED
from goosepen.tools.audit.sections import Section

NEVER = "never"
THRESHOLDS = (*SEVERITIES, NEVER)
_ON_OPENING = ("goose", "editor", "agent")


@dataclass(frozen=True)
class Report:
    sections: tuple[Section, ...]
    fail_on: str = "medium"
    allowed: tuple[str, ...] = ()  # patterns for what may go unexamined, as far as the status goes

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(j.finding.severity for s in self.sections for j in s.counted)
        return {severity: found[severity] for severity in SEVERITIES}

    @property
    def complete(self) -> bool:
        return not any(section.not_examined for section in self.sections)

    @property
    def gaps(self) -> list[NotExamined]:
        """What was not examined, and was not allowed to be."""
        pairs = ((section, each) for section in self.sections for each in section.not_examined)
        return [each for section, each in pairs if not self._allows(section, each)]

    def _allows(self, section: Section, missed: NotExamined) -> bool:
        """No pattern fits a failure of the whole audit, whose path is `.`."""
        target, parts = section.target, missed.path.split("/")
        if missed in target.apart:
            return True
        if missed.path != ".":
            names = [*parts, *("/".join(parts[: n + 1]) for n in range(len(parts)))]
        else:
            names = [target.extension] if target.extension and not target.roots else []
        return any(fnmatchcase(name, each.rstrip("/")) for name in names for each in self.allowed)

    @property
    def advice(self) -> str:
        """What to do about a status of 2."""
        if self.status != 2:
            return ""
        folders = sorted({e.path.rpartition("/")[2] for e in self.gaps if e.reason == SKIPPED})
        if folders and all(each.reason == SKIPPED for each in self.gaps):
            words = " ".join(f"--allow-unexamined {quoted(name)}" for name in folders[:3])
            return (
                "The status is 2 only because dependencies were not examined. Pass --dependencies "
                f"to examine them, or {words} to go without."
            )
        return "The status is 2 because not all was examined. See --allow-unexamined in --help."

    @property
    def status(self) -> int:
        failing = () if self.fail_on == NEVER else SEVERITIES[: THRESHOLDS.index(self.fail_on) + 1]
        counts = self.counts
        return 1 if any(counts[severity] for severity in failing) else 2 if self.gaps else 0

    @property
    def result(self) -> str:
        """One word. It is "clean" only if all was examined and nothing of weight was found."""
        if any(count for severity, count in self.counts.items() if severity != "info"):
            return "findings"
        return "clean" if self.complete else "incomplete"

    @property
    def summary(self) -> str:
        found = [f"{count} {severity}" for severity, count in self.counts.items() if count]
        accepted = sum(len(s.listed) - len(s.counted) for s in self.sections)
        missed = sum(len(section.not_examined) for section in self.sections)
        parts = [", ".join(found) or "no findings"]
        if accepted:
            parts.append(f"{accepted} accepted")
        if missed:
            parts.append(f"{missed} not examined")
        unasked = [s for each in self.sections for s in each.starts if s.trigger in _ON_OPENING]
        if unasked:
            parts.append(f"{len(unasked)} would start on opening")
        return f"{self.result}: {'; '.join(parts)}"

    def accepting(self) -> Report:
        """As it would be with a baseline of all its findings."""

        def accept(section: Section) -> Section:
            found = (replace(j, accepted=j.accepted or "baseline") for j in section.findings)
            return replace(section, findings=tuple(found))

        return replace(self, sections=tuple(map(accept, self.sections)))


def where(place: Place) -> str:
    return ":".join([place.path, *(str(n) for n in (place.line, place.line and place.column) if n)])
