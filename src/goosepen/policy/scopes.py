"""Which requests a rule grants, when it grants less than its whole host.

Rules only ever allow, so a path is safe to match as long as every way in which a server might read
it stays inside the rule. Letters are compared exactly, an encoded slash must match both as a slash
and as a character, and a path that any server could take for another matches no rule with a path.

Git's requests are told by the end of their path. What comes before that is the repository.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from goosepen.policy.hosts import ANY_LOGIN, AUDIT, CLONE, READ, HostRule, Target
from goosepen.policy.narrowing import BRANCH_PATTERN, METHODS, READING, is_clear

FETCH, PUSH, LFS_BATCH, LFS_GET, LFS_PUT = "fetch", "push", "lfs batch", "lfs get", "lfs put"
BRANCHES = "refs/heads/"

_OBJECT = r"(?:info/lfs|gitlab-lfs)/objects/[0-9a-f]{64}(?:/[\w-]+)?"
_GIT = {  # the method, the end of the path, and the query
    FETCH: r"GET (.*)/info/refs\?service=git-(?:upload|receive)-pack|POST (.*)/git-upload-pack\?",
    PUSH: r"POST (.*)/git-receive-pack\?",
    LFS_BATCH: r"POST (.*)/info/lfs/objects/batch\?",
    LFS_GET: rf"GET (.*)/(?:{_OBJECT}\?|info/lfs/locks\?.*)|POST (.*)/info/lfs/locks/verify\?",
    LFS_PUT: rf"PUT (.*)/{_OBJECT}\?|POST (.*)/info/lfs/(?:objects/[0-9a-f]{{64}}/)?verify\?",
}
_REPOSITORY = "([^?;]*)"  # or the end of the path could stand in a query, or in Java's parameters
_GIT_PATTERNS = {
    kind: re.compile(pattern.replace("(.*)", _REPOSITORY), re.ASCII)
    for kind, pattern in _GIT.items()
}
_NPM_AUDIT = re.compile(r".*/-/npm/v1/security/(?:advisories/bulk|audits|audits/quick)")
_PLAIN = re.compile(r"(?![^/]*\d[^/]{19})(?:[\w.~@+-]|%2[Ff]){1,40}", re.ASCII)  # not like a key
_MOST_OFFERED = 4


@dataclass(frozen=True)
class Update:
    ref: str
    deletes: bool = False


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # as it was sent
    query: str = ""
    other_methods: frozenset[str] = frozenset()  # that a server might take it for
    has_body: bool = False
    is_json: bool = False
    rerouted: bool = False  # a header names another path
    # From the body, which is read only if a rule for git needs that:
    updates: tuple[Update, ...] | None = None
    only_downloads: bool = False  # a batch of LFS
    unreadable: str = ""  # why the body could not be checked

    @property
    def methods(self) -> frozenset[str]:
        return self.other_methods | {self.method}

    @property
    def is_clear(self) -> bool:
        return not self.rerouted and is_clear(self.path)

    @property
    def git(self) -> tuple[str, str]:
        """What it asks of git, and the repository's path. Both are empty if it is not git's."""
        if self.methods == {self.method} and self.is_clear:
            for kind, pattern in _GIT_PATTERNS.items():
                if found := pattern.fullmatch(f"{self.method} {self.path}?{self.query}"):
                    return kind, found[found.lastindex or 0].removesuffix(".git")
        return "", ""


def allows(rules: Sequence[HostRule], request: Request) -> bool:
    """`rules` are those for the request's host and port."""
    if any(_allows_plainly(rule, request) for rule in rules):
        return True
    kind, own = request.git[0], for_repository(rules, request)
    if kind == PUSH:
        return bool(own) and request.updates is not None and not _refused(own, request.updates)
    if kind == LFS_PUT or (kind == LFS_BATCH and not request.only_downloads):
        return any(rule.branches for rule in own)
    return bool(own)


def for_repository(rules: Sequence[HostRule], request: Request) -> list[HostRule]:
    """The rules for git that name the request's repository."""
    if not (for_git := [rule for rule in rules if rule.branches or CLONE in rule.access]):
        return []
    kind, repository = request.git
    return [
        rule
        for rule in for_git
        if kind and (not rule.path or _matches(rule.path.removesuffix(".git"), repository, False))
    ]


def why_not(rules: Sequence[HostRule], request: Request, target: Target) -> tuple[str, str]:
    """For a request that `rules` do not allow: the reason, and a rule that would, if one can."""
    held_to = f"it is granted only as {' and '.join(map(str, rules[:_MOST_OFFERED]))}"
    if not request.is_clear and any(rule.path or CLONE in rule.access for rule in rules):
        return f"servers could read this request's path in several ways, and {held_to}", ""
    kind, repository = request.git
    place, whole = target.rule + _plain_start(repository), target.rule + _plain_start(request.path)
    if request.unreadable:
        return f"{request.unreadable}, and {held_to}", whole.removesuffix("/git-receive-pack")
    if kind == PUSH and (refused := _refused(for_repository(rules, request), request.updates)):
        names = [update.ref.removeprefix(BRANCHES) for update in refused[:_MOST_OFFERED]]
        is_plain = all(BRANCH_PATTERN.fullmatch(name) and len(name) < 80 for name in names)
        shown = ",".join(names) if is_plain else "a branch"
        if any(update.deletes for update in refused):
            reason = f"this push to {shown} has a deletion, and {held_to}"
            return reason, whole.removesuffix("/git-receive-pack")
        can_name = is_plain and place == target.rule + repository and repository
        offer = f"{place}:push={shown}" if can_name else ""
        return f"this is a push to {shown}, and {held_to}", offer
    if kind in (FETCH, LFS_GET, PUSH) or request.only_downloads:
        is_named = place == target.rule + repository
        return f"no rule grants this repository: {held_to}", f"{place}:{CLONE}" if is_named else ""
    if kind in (LFS_BATCH, LFS_PUT):
        uploads = whole.partition("/info/lfs")[0] + "/info/lfs" if "/info/lfs" in whole else whole
        return f"this is an upload to LFS, and {held_to}", f"{uploads}:POST,PUT"
    if not request.methods <= METHODS:
        return f"this request has an unusual method, and {held_to}", whole
    methods = ",".join(sorted(request.methods))
    body = " with a body" if request.has_body and request.methods <= READING else ""
    return f"no rule grants this {methods}{body}: {held_to}", f"{whole}:{methods}"


def explain(rules: Sequence[HostRule], url: str, target: Target) -> tuple[list[HostRule], str, str]:
    """The rules that allow some request for a URL's path, and what `why_not` says of a GET."""
    path, _, query = url.partition("#")[0].partition("?")
    tried = [Request(method, path, query) for method in METHODS]
    tried.append(Request("POST", f"{path.removesuffix('/')}/git-upload-pack"))
    fitting = [rule for rule in rules if any(allows([rule], request) for request in tried)]
    return fitting, *why_not(rules, Request("GET", path, query), target)


def _allows_plainly(rule: HostRule, request: Request) -> bool:
    if rule.path and not (request.is_clear and _matches(rule.path, request.path, True)):
        return False
    if not (rule.branches or set(rule.access) - {ANY_LOGIN}):
        return True
    methods = METHODS.intersection(rule.access)
    if READ in rule.access and not request.has_body:
        methods |= READING
    if AUDIT in rule.access and request.is_json and request.is_clear and not request.query:
        methods |= {"POST"} if _NPM_AUDIT.fullmatch(request.path) else set()
    return request.methods <= methods


def _matches(pattern: str, path: str, or_below: bool) -> bool:
    for wanted, parts in zip(_readings(pattern), _readings(path), strict=True):
        if len(parts) < len(wanted) or (len(parts) > len(wanted) and not or_below):
            return False
        if not all(a == b or (a == "*" and b) for a, b in zip(wanted, parts, strict=False)):
            return False
    return True


def _readings(path: str) -> tuple[list[str], list[str]]:
    """Some servers split a path before they decode it, and some after."""
    return [unquote(part) for part in path.split("/")], unquote(unquote(path)).split("/")


def _refused(rules: Sequence[HostRule], updates: Sequence[Update] | None) -> list[Update]:
    patterns = [p if p.startswith("refs/") else BRANCHES + p for r in rules for p in r.branches]
    return [
        update
        for update in updates or ()
        if update.deletes or not any(fnmatchcase(update.ref, pattern) for pattern in patterns)
    ]


def _plain_start(path: str) -> str:
    """As much of a pen's path as is safe to show and to record."""
    start = ""
    for part in path.split("/")[1 : 1 + _MOST_OFFERED] if is_clear(path) else ():
        if not _PLAIN.fullmatch(part):
            break
        start += f"/{part}"
    return start
