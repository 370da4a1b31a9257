"""What a test proves about the arguments in it, if it is true and if it is false.

A test that looks like a guard but is none leaves a doubt, which a finding then names.

A guard counts wherever it stands before the call: in the handler, a helper, a caller, a decorator
or a schema. It must hold on every way to the call. A number, an enum, a list of allowed values, or
an anchored pattern that leaves out the special characters is sound against anything. The others:

    a shell   Sound: `shlex.quote` outside quotes, or a full escape inside the quotes that it is
              for. Weak: a partial list of refused characters, or double quotes.
    options   Sound: refusing a leading `-`, `--` before it, or being an option's value.
    paths     Sound: a base name, or resolving and then `is_relative_to`, `commonpath`,
              `path.relative` or a prefix that ends in `/`. Weak: a bare prefix, a test before
              resolving, `..` refused but not `/`, or `..` removed.
    hosts     Sound: an equal host, a suffix that starts with `.`, a prefix that goes past the
              host, or a lookup with private addresses refused. Weak: any other prefix, suffix or
              substring, `localhost` alone, or private addresses refused as text with no lookup.
    URL path  Sound: `encodeURIComponent`, `quote(x, safe="")`, or refusing `/` or `..`.
    SQL       Sound: parameters, doubled quotes inside quotes, or a library's quoting. Weak: a
              test for `SELECT`, or doubled quotes outside any.

A test of an item counts for the whole only if each item must pass it. A test made before `unquote`
or `decodeURIComponent` counts only if it lets just plain words through; other decoding goes
unnoticed. A variable of the environment is taken to be unset, so a guard that is off by default
does not count. A plain JSON Schema counts only in Python, whose SDK checks it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import HOLE
from goosepen.tools.audit.code.taint import catalogue, patterns
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.facts import Flow
from goosepen.tools.audit.code.taint.values import ANY, Data, Value

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_WHOLE = ("whole", "path", "resolved", "url", "pieces")
_PAST_THE_HOST = re.compile(r"\w+://[^/]+/")
PREFIX = "a prefix test, which a sibling such as /data-old passes for /data"
OPTIONAL = "a test that is not made by default"
_NOT_ALWAYS = "a test that is not made every time"
_UNRESOLVED = "a test of the path before its `..` parts are resolved"
_HOST_PREFIX = "a prefix test, which example.com.evil.test passes for example.com"
_HOST_SUFFIX = "a suffix test, which evil-example.com passes for example.com"
_SUBSTRING = "a substring test, which passes wherever the text stands"
_DENYLIST = "a list of refused characters that leaves out others"
_LOOPBACK = "a test for this machine's name, which leaves out other private addresses"
_FIRST_WORD = "a test of how it starts, which says nothing of the rest"

Verdict = tuple[int, int]  # the marks if it is true, and if it is false


def doubt(machine: Machine, flow: Flow, mark: int, at: int, why: str) -> None:
    machine.ledger.confines |= mark in (fx.PATH, fx.PARTLY) and why != OPTIONAL
    flow.origin.doubts.setdefault(mark, machine.spot(at, why))


def _test(flows: Sequence[Flow], judge: Callable[[Flow], Verdict]) -> Data:
    yes: dict[fx.Origin, int] = {}
    no: dict[fx.Origin, int] = {}
    for flow in flows:
        for facts, safe in zip((yes, no), judge(flow), strict=True):
            if safe:
                facts[flow.origin] = facts.get(flow.origin, 0) | safe
    return Data(yes=yes, no=no)


def proves(value: Value, yes: int = 0, no: int = 0) -> Data:
    return _test([f for f in v.flows_of(value) if f.view != "changed"], lambda _: (yes, no))


def has_type(value: Value, name: str) -> Data:
    if name in catalogue.HARMLESS_TYPES or name == "undefined":
        return proves(value, fx.ALL)
    named = [flow for flow in v.flows_of(value) if flow.origin.name and flow.view == "whole"]
    return _test(named if name in ("str", "string") else (), lambda _: (0, fx.OPTION | fx.PATH))


def negate(value: Value) -> Data:
    yes, no = v.outcomes(value)
    texts = ANY.texts if None not in (yes, no) else (yes is None,)
    soft = any(isinstance(one, Data) and one.soft for one in v.choices(value))
    return Data(texts, (), no, yes, soft)


def screen(machine: Machine, value: Value, at: int, safe: int = fx.SCREENED) -> None:
    machine.learn({flow.origin: safe for flow in map(_of_the_url, v.flows_of(value))})
    for flow in map(_of_the_url, v.flows_of(value)) if safe == fx.SCREENED else ():
        flow.origin.doubts[fx.SCREENED] = machine.spot(at)


def screen_host(machine: Machine, value: Value, at: int) -> None:
    """A library's test of an address, which is false of every whole URL."""
    for flow in v.flows_of(value):
        whole = flow.view in ("whole", "url") and not flow.origin.is_a_piece
        screen(machine, Data(flows=(flow,)), at, fx.SCREENED_AS_HOST if whole else fx.SCREENED)
        if whole:
            doubt(
                machine, flow, fx.HOST, at, "a test for a private address that is given a whole URL"
            )


def _of_the_url(flow: Flow) -> Flow:
    """The octets of a host are numbered parts of it."""
    origin = flow.origin
    while origin.parent and origin.is_a_piece:
        origin = origin.parent
    return flow._replace(origin=origin)


def _addresses(machine: Machine, subject: Value, texts: Sequence[str], at: int) -> bool:
    """Notes a comparison with private addresses."""
    if any(catalogue.PRIVATE.search(text) for text in texts):
        screen(machine, subject, at)
        return True
    if texts and all(catalogue.LOOPBACK.search(t) or t[:1] in "0:[" for t in texts):
        for flow in v.flows_of(subject) if any(map(catalogue.LOOPBACK.search, texts)) else ():
            doubt(machine, flow, fx.HOST, at, _LOOPBACK)
    return False


def _is_one_of_ours(machine: Machine, flow: Flow, at: int) -> Verdict:
    """It equals something that the caller does not choose."""
    if flow.view == "common":
        return _inside(machine, flow, bool(flow.safe & fx.NO_DOTS), at), 0
    views = {
        "host": fx.HOST | fx.SCHEME,
        "scheme": fx.SCHEME,
        "relative": fx.PATH,
        "parents": fx.PATH,
    }
    return fx.ALL if flow.view in _WHOLE else views.get(flow.view, 0), 0


def _inside(machine: Machine, flow: Flow, resolved: bool, at: int) -> int:
    if resolved or fx.marks(machine.facts, flow.origin) & fx.NO_DOTS:
        doubt(machine, flow, fx.PARTLY, at, OPTIONAL if machine.odd else _NOT_ALWAYS)
        return fx.PATH | fx.OPTION
    doubt(machine, flow, fx.PATH, at, _UNRESOLVED)
    return fx.NO_ROOT | fx.OPTION


def inside(machine: Machine, path: Value, folder: Value, at: int) -> Data:
    """If an argument chooses the folder, the others add nothing to what that one can reach."""
    flows = v.flows_of(path)
    if chosen := {flow.origin for flow in v.flows_of(folder)}:
        held = (f for f in flows if f.view == "resolved" and f.origin not in chosen)
        return Data(yes={flow.origin: fx.PATH for flow in held})
    return _test(flows, lambda f: (_inside(machine, f, f.view == "resolved", at), 0))


def equal(machine: Machine, left: Value, right: Value, node: form.Op) -> Value:
    if isinstance(left, Data) and left.name == "typeof":
        return has_type(left, v.word(right))
    machine.naming.compare(left, [right])
    machine.naming.compare(right, [left])
    if (v.is_constant(left) and not v.is_constant(right)) or (
        _tainted(right) and not _tainted(left)
    ):
        left, right = right, left
    if isinstance(right, Data) and v.is_constant(right):
        other = right.texts[0]
        if isinstance(left, Data) and v.is_constant(left) and type(other) is not int:
            same = left.texts[0] == other
            return v.constant(same, left.soft or right.soft)
        if other is None or isinstance(other, bool):
            return _is(left, other, right.soft)
        if isinstance(left, Data) and left.name == "index" and other in (0, -1):
            return negate(left) if other else Data(yes=left.yes)
        if other in catalogue.PRIVATE_OCTETS:
            screen(machine, left, node.at)
        if other == "..":
            return _goes_up(left)
        if other == "-" and isinstance(left, Data):  # of its first character
            firsts = [f.origin for f in left.flows if f.view == "changed"]
            firsts += [
                f.origin.parent for f in left.flows if f.origin.parent and f.origin.is_a_piece
            ]
            return Data(no=dict.fromkeys(firsts, fx.OPTION))
    if not _tainted(left) or _tainted(right):
        return ANY
    _addresses(machine, left, v.texts_of(right), node.at)
    return _test(v.flows_of(left), lambda flow: _is_one_of_ours(machine, flow, node.at))


def _goes_up(folder: Value) -> Data:
    """A test of each of a path's folders for "..". What is none once decoded was none before."""
    origins = [f.origin.encoded or f.origin for f in v.flows_of(folder)]
    return Data(no={origin: fx.NO_DOTS for origin in origins if origin.is_an_item})


def _tainted(value: Value) -> bool:
    return any(isinstance(one, Data) and one.flows for one in v.choices(value))


def _is(value: Value, other: bool | None, soft: bool) -> Value:
    yes, no = v.outcomes(value)
    if soft:
        return ANY
    if other:
        return Data(
            yes=yes or fx.NO_FACTS, no=fx.NO_FACTS if _tainted(value) else no or fx.NO_FACTS
        )
    # A result that is tested for None or False is taken to have no other false value.
    return Data(yes=no or fx.NO_FACTS, no=yes or fx.NO_FACTS)


def within(machine: Machine, part: Value, whole: Value, at: int) -> Data:
    """`part in whole`."""
    machine.naming.compare(part, whole.items if isinstance(whole, v.Row) else ())
    if not _tainted(part) and _tainted(whole):
        texts = v.texts_of(part)
        if _addresses(machine, whole, texts, at):
            return ANY
        return _test(v.flows_of(whole), lambda flow: _has(machine, flow, texts, at))
    if isinstance(part, Data) and part.soft and v.word(part) and isinstance(whole, v.Row):
        if whole.exact and all(map(v.is_constant, whole.items)):  # a setting's default
            return v.constant(v.word(part) in map(v.word, whole.items), soft=True)
    if not _tainted(part) or v.is_live(whole):
        return ANY
    listed = [text for one in v.contents(whole) for text in v.texts_of(one)]
    _addresses(machine, part, listed, at)
    if ".." in listed:
        return _goes_up(part)
    return _test(v.flows_of(part), lambda flow: _is_one_of_ours(machine, flow, at))


def _has(machine: Machine, flow: Flow, texts: Sequence[str], at: int) -> Verdict:
    if flow.view == "parents":
        return _inside(machine, flow, bool(flow.safe & fx.NO_DOTS), at), 0
    if flow.view in ("host", "url") or any(re.fullmatch(r"[\w-]+(\.[a-z]+)+", t) for t in texts):
        if not any(map(catalogue.LOOPBACK.search, texts)):
            doubt(machine, flow, fx.HOST, at, _SUBSTRING)
    if flow.view == "changed":
        return 0, 0
    refusal = patterns.Triggers(frozenset(t for t in texts if len(t) == 1), frozenset(texts))
    return 0, _without(machine, flow, refusal, at)


def _without(machine: Machine, flow: Flow, refusal: patterns.Triggers, at: int) -> int:
    left = patterns.EVERY - refusal.characters
    safe = patterns.harmless(left, left - refusal.starts)
    if refusal.words & {"..", "../"}:
        safe |= fx.NO_DOTS
    if "'" in refusal.characters:
        safe |= fx.SQL_QUOTED
    if refusal.characters >= set(";&|`$"):  # inside double quotes, or none, only a newline is left
        if "\n" in refusal.characters:
            safe |= fx.SHELL
    if not safe & fx.SHELL and (refusal.characters & set(";&|`$") or "&&" in refusal.words):
        doubt(machine, flow, fx.SHELL, at, _DENYLIST)
    if safe & fx.PATH == fx.NO_DOTS:
        doubt(machine, flow, fx.PATH, at, "a test for `..`, which an absolute path passes")
    return safe


def starts(machine: Machine, subject: Value, prefix: Value, at: int) -> Data:
    if not _tainted(subject):
        return ANY
    texts = [text for one in v.contents(prefix) for text in v.texts_of(one)] or [HOLE]
    if v.is_live(prefix):
        return inside(machine, subject, prefix, at) if all(t[-1:] == "/" for t in texts) else ANY
    if _addresses(machine, subject, texts, at):
        return ANY
    return _test(v.flows_of(subject), lambda flow: _starts(machine, flow, texts, at))


def _starts(machine: Machine, flow: Flow, texts: Sequence[str], at: int) -> Verdict:
    if flow.view == "relative":
        return 0, fx.PATH if any(text.startswith("..") for text in texts) else 0
    if flow.view == "changed":
        return 0, 0
    if flow.view == "host":
        if not texts[0][:1].isdigit() and len(texts[0]) > 4:
            doubt(machine, flow, fx.HOST, at, _HOST_PREFIX)
        return 0, 0
    no = 0
    if not flow.before:
        no = (fx.OPTION if "-" in texts else 0) | (fx.NO_ROOT if "/" in texts else 0)
    if flow.view == "resolved" and any(t in ("..", "../") for t in texts):
        no |= fx.NO_DOTS
    yes = fx.OPTION if all(text[:1] not in ("", "-", HOLE) for text in texts) else 0
    if all(text.startswith("http") for text in texts):
        if all(map(_PAST_THE_HOST.match, texts)):
            return yes | fx.SCHEME | fx.HOST, no
        if any(text.partition("://")[2] for text in texts):
            doubt(machine, flow, fx.HOST, at, _HOST_PREFIX)
        return yes | fx.SCHEME, no
    folders = [
        t for t in texts if t[:1] == HOLE or (t[:1] == "/" and (t[1:] or flow.view != "whole"))
    ]
    if any(text.endswith("/") for text in folders):
        yes |= _inside(machine, flow, flow.view == "resolved", at) | fx.HOST
    elif folders:
        yes |= fx.PREFIXED
        doubt(machine, flow, fx.PATH, at, PREFIX)
        doubt(machine, flow, fx.HOST, at, _HOST_PREFIX)
    elif all(text[:1].isalpha() for text in texts):
        yes |= fx.PREFIXED | (fx.PROGRAM if all(" " in text for text in texts) else 0)
        if any(text.lower().startswith("select") for text in texts):
            doubt(machine, flow, fx.SQL, at, _FIRST_WORD)
    return yes, no


def ends(machine: Machine, subject: Value, suffix: Value, at: int) -> Data:
    texts = [text for one in v.contents(suffix) for text in v.texts_of(one)] or [HOLE]
    hosts = [flow for flow in v.flows_of(subject) if flow.view == "host"]
    if all(text.startswith(".") for text in texts):
        return _test(hosts, lambda _: (fx.HOST | fx.SCHEME, 0))
    for flow in hosts if len(texts[0]) > 3 or texts[0] == HOLE else ():
        doubt(machine, flow, fx.HOST, at, _HOST_SUFFIX)
    return ANY


def matches(machine: Machine, pattern: Value, subject: Value, how: str, at: int) -> Data:
    """`how` is Python's "match" or "fullmatch", or else a search."""
    found = patterns_in(pattern)
    if _addresses(machine, subject, [one.source.replace("\\", "") for one in found], at):
        return ANY
    yes = fx.ALL if found else 0
    for one in found:
        yes &= patterns.if_matched(one, how != "search", how == "fullmatch")
    refusals = [patterns.refusal(one) for one in found] if how == "search" else []
    refusal = patterns.Triggers(*(frozenset().union(*sets) for sets in zip(*refusals, strict=True)))

    def judge(flow: Flow) -> Verdict:
        if flow.view == "host":
            named = found and all(re.search(r"\\\.\(?[a-z|]+\)?\$$", one.source) for one in found)
            return fx.HOST if named else 0, 0
        if flow.view not in _WHOLE:
            return 0, 0
        return yes & ~(fx.OPTION if flow.before else 0), _without(machine, flow, refusal, at)

    flows = v.flows_of(subject)
    safe = _captured(found)
    groups = tuple(
        Flow(part, "", "changed", fx.of_a_piece(f.safe) | safe, f.trail)
        for f in flows
        for part in [f.origin.part(str(at), f.origin.spot, is_cut=True)]
    )
    return _test(flows, judge)._replace(flows=groups)


def _captured(found: Sequence[v.Pattern]) -> int:
    """The marks of any part of a match."""
    safe = fx.ALL if found else 0
    for one in found:
        groups = re.findall(r"(?<!\\)\((?:\?P?<\w+>|(?!\?))([^()]*)\)", one.source)
        for source in groups or [one.source]:
            safe &= patterns.if_matched(v.Pattern(source), True, True)
    return safe


def patterns_in(value: Value) -> list[v.Pattern]:
    found = [one for one in v.choices(value) if isinstance(one, v.Pattern)]
    return found + [v.Pattern(text) for text in v.texts_of(value) if HOLE not in text]


def replaced(machine: Machine, subject: Data, old: Value, new: Value, every: bool, at: int) -> Data:
    """What is left of a value once `old` has been replaced in it."""
    if isinstance(old, v.Pattern):
        refusal, every = patterns.refusal(old), every or "g" in old.flags
    else:
        refusal = patterns.Triggers(frozenset(v.word(old)[:1] if len(v.word(old)) == 1 else ""))
        refusal = refusal._replace(words=frozenset([v.word(old)]))
    gone, text, safe = refusal.characters if every else frozenset(), v.word(new), 0
    if "\\" in text or gone & set(text):  # an escape
        if gone >= set('"$`\\'):
            safe |= fx.SHELL_DOUBLE
        if gone >= set("\"$`\\';&|"):
            safe |= fx.SHELL
        if gone == {"'"} and len(text) > 3:
            safe |= fx.SHELL_SINGLE
        if gone & set("'\"`]"):
            safe |= fx.SQL_QUOTED
        if gone & set("'\""):
            safe |= fx.CODE
        for flow in subject.flows if gone & set("'\"") and not safe & fx.SHELL else ():
            doubt(machine, flow, fx.SHELL, at, "an escape of quotes, which leaves `$(...)` to run")
    elif gone:
        left = patterns.EVERY - gone | set(text)
        safe = patterns.harmless(left, left) | (fx.SQL_QUOTED if "'" in gone else 0)
    if refusal.words & {"..", "../"} and not text:
        for flow in subject.flows:
            doubt(machine, flow, fx.PATH, at, "a removal of `..`, which can leave another")
    flows = [flow._replace(safe=flow.safe | safe) for flow in subject.flows]
    front = "".join(v.texts_of(subject)[:1]).partition(v.word(old) or HOLE)[0] or HOLE
    flows += [flow._replace(before=front + flow.before) for flow in v.flows_of(new)]
    return Data(subject.texts if not v.is_constant(subject) else (front + HOLE,), tuple(flows))
