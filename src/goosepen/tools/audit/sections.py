"""One target's audit, from start to end: its results, without secrets, beside its manifest."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from goosepen.plan.extensions import wording
from goosepen.policy.sources import Sources
from goosepen.tools.audit import advisories, baseline, caches, examining, permissions, wire
from goosepen.tools.audit.checks import process
from goosepen.tools.audit.examining import Settings
from goosepen.tools.audit.findings import (
    SEVERITIES,
    Dependency,
    Fact,
    Finding,
    Handlers,
    Identity,
    NotExamined,
    Start,
    Tool,
    Use,
)
from goosepen.tools.audit.inside.folders import FOREIGN
from goosepen.tools.audit.permissions import Comparison, Containment, Inference
from goosepen.tools.audit.redaction import Redaction
from goosepen.tools.audit.targets import Target

MOST = 10_000  # results of one kind

# A pen with no `spawn` makes no new process, but may turn its own into another program.
_IN_PLACE = re.compile(r"\bexec[lv]p?e?\b")
_BARE_NAME = re.compile(r"([^/:@=]*)(?:[@=][^/]*)?$")  # with no scope and no version
_UNKNOWN = ("/path/to/its/program",)
_KINDS = (Finding, Fact, Use, NotExamined, Start)
_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Judged:
    finding: Finding
    fingerprint: str
    containment: Containment | None  # None where there is no manifest to judge by
    accepted: str  # "baseline" or "comment", if it does not count
    also: tuple["Judged", ...] = ()  # the others with the same cause

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(t for each in (self, *self.also) for t in each.finding.tools))


@dataclass(frozen=True)
class Section:
    target: Target
    files: int
    findings: tuple[Judged, ...]  # the most severe first
    not_examined: tuple[NotExamined, ...]
    facts: tuple[Fact, ...]
    inference: Inference | None
    comparison: Comparison | None
    starts: tuple[Start, ...] = ()
    is_project: bool = False  # something to open and work in, and no server
    identity: Identity | None = None
    tools: tuple[Tool, ...] = ()

    @property
    def listed(self) -> list[Judged]:
        """One for each cause. A baseline accepts each place by itself."""
        groups: dict[object, list[Judged]] = {}
        for each in self.findings:
            key = each.finding.rule, each.finding.cause or each.fingerprint, each.accepted
            groups.setdefault(key, []).append(each)
        return [replace(first, also=tuple(rest)) for first, *rest in groups.values()]

    @property
    def counted(self) -> list[Judged]:
        return [each for each in self.listed if not each.accepted]


@dataclass(frozen=True)
class Auditor:
    sources: Sources
    settings: Settings
    tell: Callable[[wire.Working], None]
    accepted: Collection[str] = ()  # fingerprints
    secrets: Mapping[str, str] = field(
        default_factory=dict
    )  # to mask, besides those in the environment

    def audit(self, target: Target) -> Section:
        received = self._receive(target)
        silenced = [each.finding for each in _of(received, wire.Silenced)]
        variables = {**self.sources.environment, **self.secrets}
        redact = Redaction(variables, [*_of(received, Finding), *silenced])
        tools = tuple(map(redact, _of(received, Tool)))
        inference, is_project = None, _is_project(target, received)
        if target.roots and target.kind not in ("configs", "loaded") and _of(received, wire.Done):
            # A right that masking has changed is not the one that the code names.
            uses = [
                u if u.value == redact.text(u.value) else replace(u, value="")
                for u in _of(received, Use)
            ]
            command = wording.command(target.command or _UNKNOWN, variables)
            name = target.extension or _BARE_NAME.findall(target.name.rstrip("/"))[0]
            inference = permissions.infer(map(redact, uses), command, name, tools)
            received += () if is_project else inference.findings  # it asks for no manifest
        found = dict.fromkeys(_of(received, Finding), "") | dict.fromkeys(silenced, "comment")
        missed = [*map(redact, _of(received, NotExamined))]
        if any(len(_of(received, kind, None)) > MOST for kind in _KINDS):
            missed.append(NotExamined(".", f"only the first {MOST} results of a kind are kept"))
        starts = tuple(sorted(dict.fromkeys(map(redact, _of(received, Start))), key=_nearest))
        declared = target.manifest
        compared = permissions.compare(inference, declared) if inference and declared else None
        return Section(
            replace(target, name=redact.text(target.name)),
            sum(done.files for done in _of(received, wire.Done)),
            self._judged(found, target, redact),
            tuple(dict.fromkeys(missed)),
            tuple(dict.fromkeys(map(redact, _of(received, Fact)))),
            inference,
            compared,
            starts,
            is_project,
            identity=next(map(redact, _of(received, Identity)), None),
            tools=tools,
        )

    def _receive(self, target: Target) -> list[wire.Message]:
        examined = self.settings.dependencies
        received: list[wire.Message] = [*target.left_out, *(() if examined else target.apart)]
        if target.pid:
            received += process.examine(target.pid)
        elif target.roots or (examined and target.installed):
            foreign = []
            for each in examining.examine(target, self.sources, self.settings, self.tell):
                if isinstance(each, NotExamined) and each.reason == FOREIGN:
                    foreign.append(each.path)
                else:
                    received.append(each)
            received += caches.unconfirmed(foreign, target, self.sources)
        elif not target.left_out:
            received.append(NotExamined(".", "none of its own code was found"))
        if self.settings.osv:
            self.tell(wire.Working("asking OSV", ""))
            received += advisories.known(_of(received, Dependency, None), self.sources)
        return received

    def _judged(
        self, found: Mapping[Finding, str], target: Target, redact: Redaction
    ) -> tuple[Judged, ...]:
        hashed = {redact(each, strictly=True): each for each in found}
        ordered = sorted(hashed, key=_position)
        marks = baseline.fingerprints(ordered, target.extension)
        known = baseline.accepts(self.accepted, ordered, target.extension)
        judged = []
        for each, mark, is_known in zip(
            map(hashed.__getitem__, ordered), marks, known, strict=True
        ):
            shown, accepted = redact(each), found[each] or ("baseline" if is_known else "")
            judged.append(Judged(shown, mark, _containment(shown, target), accepted))
        return tuple(sorted(judged, key=lambda each: SEVERITIES.index(each.finding.severity)))


def _is_project(target: Target, received: list[wire.Message]) -> bool:
    if target.kind == "loaded":
        return True
    if target.kind not in ("folder", "file") or any(h.count for h in _of(received, Handlers)):
        return False
    is_clone = any(os.path.lexists(f"{root}/.git") for root in target.roots)
    return is_clone or any(start.trigger != "install" for start in _of(received, Start))


def _containment(finding: Finding, target: Target) -> Containment | None:
    if target.outside:
        return Containment("no", "its client starts it with no pen; see `goosepen ext protect`")
    if target.manifest is None:
        return None
    if finding.right == "spawn" and _IN_PLACE.search(f"{finding.place.snippet} {finding.message}"):
        finding = replace(finding, right="code")
    found = permissions.contains(target.manifest, finding)
    if finding.right == "code" and found.verdict == "yes":
        return Containment("partly", f"{found.why}, but such code can tell the model anything")
    return found


def _nearest(start: Start) -> tuple[bool, int, str, int]:
    """Commands come first, and those at the top before those further down."""
    place = start.place
    return not place.snippet, place.path.count("/"), place.path, place.line


def _position(finding: Finding) -> tuple[str, int, int, str, str]:
    place = finding.place
    return place.path, place.line, place.column, finding.rule, finding.message


def _of(received: Iterable[object], kind: type[_Kind], most: int | None = MOST) -> list[_Kind]:
    return [each for each in received if isinstance(each, kind)][:most]
