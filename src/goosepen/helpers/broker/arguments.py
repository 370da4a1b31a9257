"""Argument rules: which values in a call are URLs or paths, and whether they are allowed."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from goosepen.helpers.broker import canonical, limits, locations, schemas, spelling
from goosepen.helpers.broker.settings import Settings
from goosepen.policy import hosts
from goosepen.policy.tool_rules import ArgumentRule

# What an argument holds, by the last word of its name.
URL, PATH, CONTENT, PROSE, UNKNOWN = "url", "path", "content", "prose", "unknown"
KEY = "key"  # not a value, but the key of one
_KINDS = {
    URL: "url uri iri href link endpoint webhook",
    PATH: "path filepath pathname file filename dir directory directories folder cwd root workdir "
    "source src destination dest",
    CONTENT: "content text body patch diff code",  # never taken for a URL or a path
    PROSE: "message description title comment note summary query prompt thought observation "
    "pattern",  # taken for a URL only if it is nothing else
}
_KIND_OF_WORD = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])")
_HOLDS_JSON = re.compile(r"\s*[\[{]")
_LONGEST_NAME = 256


class Denied(Exception):
    """Says which argument, which rule, and how to allow it. It never quotes the value."""

    path = ""  # of a file: URL that a grant would let through


class _Rule:
    def __init__(self, rule: ArgumentRule, number: int, manifest: str) -> None:
        self.written, self.origin = rule, f"rule {number} of [[arguments]] in {manifest}"
        self.is_for_tool = spelling.loosely(rule.tools or ("*",))
        self._is_for_name = spelling.loosely(rule.names or ())
        self._folded_names = {spelling.folded(name) for name in rule.names or ()}
        self.hosts = [hosts.parse(text, self.origin) for text in rule.hosts or ()]
        self.paths = [locations.normal(path) for path in rule.paths or ()]
        self.allows = spelling.exactly(rule.allow or ())
        self.denies = spelling.exactly(text.casefold() for text in rule.deny or ())

    def names(self, key: str) -> bool:
        return spelling.folded(key) in self._folded_names or self._is_for_name(key)

    def refusal(self, key: str, problem: str) -> str:
        items = ", ".join(getattr(self.written, key))
        return f"{problem} [{items}]. To allow it, change `{key}` in {self.origin}"


class _Place:
    """Where a value is: under which name, and under which of the rules."""

    def __init__(self, name: str, kind: str, rules: Sequence[_Rule], strings: int = 0) -> None:
        self.name, self.kind, self.rules = name, kind, rules
        self.strings = strings  # how many strings of JSON it is inside


class Arguments:
    def __init__(self, settings: Settings) -> None:
        self._manifest, self.files = settings.manifest, list(settings.files)
        self._rules = [
            _Rule(rule, number, settings.manifest)
            for number, rule in enumerate(settings.arguments, start=1)
        ]
        if any(rule.hosts for rule in settings.arguments):
            hosts.canonical("::1")  # which imports what it needs, while that can be done

    def check(
        self, value: object, tool: str = "", schema: schemas.Schema = schemas.UNKNOWN
    ) -> None:
        """Raises Denied."""
        rules = [rule for rule in self._rules if rule.is_for_tool(tool)]
        general = [rule for rule in rules if not rule.written.names]
        stack: list[Iterator[tuple[object, _Place]]]
        stack = [iter([(value, _Place("", UNKNOWN, general))])]
        while stack:
            for item, place in stack[-1]:
                if isinstance(item, dict | list):
                    stack.append(_inside(item, place, rules, schema.urls))
                    break
                if problem := self._problem(item, place):
                    raise _denied(place, problem)
                if found := _json_in(item, place, schema):
                    inner = _Place(place.name, place.kind, place.rules, place.strings + 1)
                    stack.append(_inside(found, inner, rules, schema.urls))
                    break
            else:
                stack.pop()

    def check_resource(self, uri: str) -> None:
        """A server names its own resources, often by file: URLs. Only path roots apply to them."""
        if locations.is_file_url(locations.opening(uri), surely_url=True):
            for rule in self._rules:
                if not (rule.written.tools or rule.written.names):
                    if problem := _path_problem(rule, locations.path_of(uri)):
                        raise Denied(f"the resource {problem}")

    def _problem(self, value: object, place: _Place) -> str | None:
        for rule in place.rules if value is not None and place.kind != KEY else ():
            if problem := _pattern_problem(rule, value):
                return problem
        return self._location_problem(value, place) if value and isinstance(value, str) else None

    def _check_granted(self, url: str, place: _Place) -> None:
        path = locations.path_of(url) or ""
        if not locations.is_within(path, self.files):
            denied = _denied(
                place,
                "is a file: URL, and not a plain one of a granted path. To allow any, list "
                f'"file" among the `schemes` of an [[arguments]] rule in {self._manifest}',
            )
            denied.path = path
            raise denied

    def _location_problem(self, value: str, place: _Place) -> str | None:
        kind, rules = place.kind, place.rules
        named = [rule for rule in rules if rule.written.names and place.kind != KEY]
        if any(_is_about_urls(rule) for rule in named):
            kind = URL
        if kind == CONTENT or (kind == PROSE and len(value.split(None, 1)) > 1):
            start = ""
        else:
            start = locations.opening(value)
        is_file = locations.is_file_url(start, surely_url=kind == URL)
        if is_file and not any("file" in (rule.written.schemes or ()) for rule in rules):
            self._check_granted(value, place)
        is_url = is_file or locations.is_url(start)
        if is_url and not is_file:
            is_path = kind == PATH and (".." in start or len(value) > locations.LONGEST)
        else:
            is_path = is_file or kind == PATH or (kind in (UNKNOWN, KEY) and _is_like_a_path(start))
        for rule in rules:
            if (is_url or kind == URL) and (problem := _url_problem(rule, value, is_file)):
                return problem
            if is_path or (rule in named and not (is_url and _is_about_urls(rule))):
                if problem := _path_problem(rule, locations.path_of(value) if is_file else value):
                    return problem
        return None


def _inside(
    value: object, place: _Place, rules: Sequence[_Rule], url_names: frozenset[str]
) -> Iterator[tuple[object, _Place]]:
    """A rule that names an argument holds for all that is nested in it."""
    if isinstance(value, list):
        yield from ((item, place) for item in value)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not key.isidentifier():
                yield key, _Place(place.name, KEY, place.rules, place.strings)
            name = key if len(key) <= _LONGEST_NAME else spelling.folded(key)
            here = [rule for rule in rules if rule in place.rules or rule.names(name)]
            listed = url_names and spelling.folded(name) in url_names
            yield item, _Place(name, URL if listed else _kind(name), here, place.strings)


@lru_cache(maxsize=1024)
def _kind(name: str) -> str:
    if kind := _KIND_OF_WORD.get(name):
        return kind
    whole, last = spelling.folded(name), "".join(_WORD.findall(name)[-1:]).lower()
    for word in (whole, last, whole.removesuffix("s"), last.removesuffix("s")):
        if kind := _KIND_OF_WORD.get(word):
            return kind
    return URL if whole.endswith(("url", "urls")) or whole.startswith("url") else UNKNOWN


def _json_in(value: object, place: _Place, schema: schemas.Schema) -> object:
    """Servers made with the Python SDK take a list or an object that was sent as a string."""
    if not isinstance(value, str) or not _HOLDS_JSON.match(value):
        return None
    if place.kind == CONTENT and spelling.folded(place.name) not in schema.unpacked:
        return None
    if place.strings >= limits.STRINGS_OF_JSON:
        raise _denied(place, "cannot be checked: it has JSON in too many strings within strings")
    try:
        return canonical.parse_leniently(value)
    except canonical.BadJson as error:
        raise _denied(place, f"cannot be checked: {error}") from None
    except MemoryError:
        raise _denied(place, "cannot be checked: it takes too much memory") from None


def _denied(place: _Place, problem: str) -> Denied:
    name = f"the argument {place.name[:80]!r}" if place.name else "an argument"
    return Denied(f"{name} {problem}")


def _is_about_urls(rule: _Rule) -> bool:
    return rule.written.schemes is not None or rule.written.hosts is not None


def _is_like_a_path(start: str) -> bool:
    return start.startswith(("/", "~/")) or ".." in start.split("/")


def _pattern_problem(rule: _Rule, value: object) -> str | None:
    if rule.written.allow is None and not rule.written.deny:
        return None
    text = value if isinstance(value, str) else canonical.text(value)
    if rule.denies(text.casefold()) or rule.denies(spelling.visible(text).strip().casefold()):
        return rule.refusal("deny", "matches one of")
    if rule.written.allow is not None and not rule.allows(text):
        return rule.refusal("allow", "matches none of")
    return None


def _url_problem(rule: _Rule, url: str, is_file: bool) -> str | None:
    schemes = rule.written.schemes
    is_local = is_file and locations.path_of(url) is not None
    if schemes is not None and ("file" if is_local else locations.scheme_of(url)) not in schemes:
        return rule.refusal("schemes", "is not one plain URL with a scheme among")
    if rule.written.hosts is not None and not (is_local or locations.is_on(url, rule.hosts)):
        return rule.refusal("hosts", "is not one plain URL with a host among")
    return None


def _path_problem(rule: _Rule, path: str | None) -> str | None:
    if rule.written.paths is None or (path and locations.is_within(path, rule.paths)):
        return None
    return rule.refusal("paths", "is not an absolute path within")
