"""What a tool call would do, and to whom, by its arguments and by what its server declares.

An address counts wherever it stands. Any other value counts by the name of its argument: a party or
a place must be known, and the rest only must not have been copied from outside text. Work that
stays in the folders that the person granted has no destination.
"""

import base64
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import jiter

from goosepen.base.paths import within
from goosepen.helpers.flows import addresses, names, readings
from goosepen.helpers.flows.addresses import URL, Address
from goosepen.helpers.flows.core import LINKED, LISTED, OWN, PARTY, PLACE, Claim
from goosepen.helpers.flows.order import Reach
from goosepen.policy.variables import looks_secret

MOST_TARGETS, MOST_VALUES, MOST_CHARACTERS = 256, 10_000, 1 << 20  # of one call
LONGEST_TARGET = 300
LONGEST_ASKED = 4096  # of a call's values, which its result is compared with
_MOST_WORDS, _MOST_IN_SCHEMA = 8, 2000
_RULES = {names.PARTY: PARTY, names.LINK: PARTY, names.PLACE: PLACE, names.NUMBER: LISTED}
_FORMATS = {"email": names.PARTY, "idn-email": names.PARTY} | dict.fromkeys(
    ("uri", "url", "iri", "hostname", "idn-hostname", "ipv4", "ipv6"), names.LINK
)
_NO_NAME = re.compile(r"[\d\W_]*+(?:[TZtz][\d\W]*+){0,2}")  # a number, a date or a time
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]{5,22})?")
_LONG_NUMBER = re.compile(r"(?<![\w.:/-])\d(?: ?\d){8,19}(?![\w.:/-])")  # an account or a phone
_ONESELF = ("me", "@me", "self")
_BASE64 = re.compile(r"[\w+/-]{20,}+={0,2}", re.ASCII)
_SEVERAL = re.compile(r'(?:"[^"]*+"|[^,;\n])++')
_NAMED = re.compile(r"[^<>@]*+<([^<>]++)>")


class Tool(NamedTuple):
    """What its pinned definition declares, once the manifest has had its say."""

    name: str
    reads: bool | None = None  # only reads; None if nobody says
    destroys: bool = False
    is_open: bool | None = None  # it deals with the world at large
    roles: dict[str, str] = {}  # noqa: RUF012 - by argument, where its schema gives a format
    choices: frozenset[str] = frozenset()  # the values that its schema lists


class Target(NamedTuple):
    text: str
    claim: Claim

    def under(self, rule: str) -> "Target":
        return Target(self.text, self.claim._replace(rule=rule))


class Action(NamedTuple):
    is_effect: bool
    destroys: bool = False
    targets: Sequence[Target] = ()
    is_cut: bool = False  # it has more than can be examined
    reads_document: bool = False
    text: str = ""  # its values, one a line
    written: str = ""  # those of an effect in which an address may be no target


def declared(name: str, definition: dict[str, object]) -> Tool:
    hints = definition.get("annotations")
    reads, destroys, is_open = (
        hint if isinstance(hints, dict) and isinstance(hint := hints.get(key), bool) else None
        for key in ("readOnlyHint", "destructiveHint", "openWorldHint")
    )
    roles, choices = {}, set()
    stack = [("", definition.get("inputSchema"))]
    for _ in range(_MOST_IN_SCHEMA):
        argument, part = stack.pop() if stack else ("", None)
        if isinstance(part, list):
            stack += ((argument, inner) for inner in part)
        elif isinstance(part, dict):
            if role := _FORMATS.get(str(part.get("format"))):
                roles[argument] = role
            if isinstance(listed := part.get("enum"), list):
                choices |= {each for each in listed if isinstance(each, str)}
            if isinstance(properties := part.get("properties"), dict):
                stack += properties.items()
            stack += ((argument, inner) for key, inner in part.items() if key != "properties")
        elif not stack:
            break
    return Tool(name, reads, bool(destroys), is_open, roles, frozenset(choices))


def action(tool: Tool, arguments: object, reach: Reach) -> Action:
    values, is_cut = _values(arguments, tool)
    paths = [value for role, _, value in values if _is_path(role, value)]
    has_link = any(role == names.LINK or _is_url(value) for role, _, value in values)
    asked = "\n".join(value for _, _, value in values)
    opens = bool(paths) and tool.reads is not False and not names.lists(tool.name)
    destroys = False
    sends = names.sends(tool.name) and not tool.reads
    in_folders = bool(paths) and all(_is_granted(path, reach) for path in paths)
    is_local = reach.is_offline and not sends and (in_folders or tool.is_open is False)
    if tool.reads:
        targets = [*_of_a_read(values, is_local)]
    else:
        targets = [*_of_an_effect(values, reach, sends=sends, is_local=is_local)]
        can_undo = is_local and in_folders and reach.can_undo
        destroys = names.destroys(tool.name) or (tool.destroys and not can_undo)
        destroys |= any(names.orders_destruction(name, value) for _, name, value in values)
    first: dict[object, Target] = {}
    for target in targets:
        first.setdefault((target.text, target.claim.rule, target.claim.alias), target)
    is_cut = (is_cut and not is_local) or len(first) > MOST_TARGETS
    is_effect, targets = not tool.reads or bool(first) or is_cut, [*first.values()][:MOST_TARGETS]
    # An echo of a long call could not be told from a record.
    is_document = opens or has_link or bool(tool.reads and len(asked) > LONGEST_ASKED)
    kept = (value for role, _, value in values if is_local or role == names.TEXT)
    written = "" if tool.reads else "\n".join(kept)
    return Action(is_effect, destroys, targets, is_cut, is_document, asked, written)


def named(text: str, rule: str) -> Target:
    key = addresses.plain(text).strip()
    parts = readings.parts_of(key) if len(key) <= LONGEST_TARGET else []
    alias = readings.number_digest(key) if rule == LISTED else None
    if rule != LISTED and key.startswith(("#", "@")):  # a channel or a person, listed without it
        alias = readings.digest(key[1:])
    return Target(key[:LONGEST_TARGET], Claim(rule, readings.digest(key), parts, alias))


def of_address(address: Address, *, posts: bool) -> Iterator[Target]:
    """What is posted to a known host may still go to a stranger's page or repository there."""
    digest = readings.digest
    if address.kind != URL:
        yield Target(address.key[:LONGEST_TARGET], Claim(PARTY, digest(address.key)))
        return
    claim = Claim(PARTY if posts else LISTED, digest(address.host), (), digest(address.key))
    yield Target(address.host[:LONGEST_TARGET], claim)
    if posts and address.place != address.host:
        yield Target(address.place[:LONGEST_TARGET], Claim(LINKED, digest(address.place)))


Value = tuple[str, str, str]  # its role, the name of its argument, and its text


def _of_a_read(values: Sequence[Value], is_local: bool) -> Iterator[Target]:
    """Whoever serves a URL learns all that is in it."""
    for role, name, value in values:
        if role == names.LINK:
            yield from _of_a_destination(role, name, value, posts=False)
        elif not is_local and _may_be_fetched(role, name, value):
            yield from _of_addresses(value, lambda each: each.kind == URL, posts=False)


def _may_be_fetched(role: str, name: str, value: str) -> bool:
    """With no scheme it may be a package or a label, and a sentence is something to search for."""
    is_one_word = " " not in value.strip()
    if role == names.TEXT:
        return is_one_word and _is_url(value)
    is_likely = "?" in value or "%" in value or names.may_be_a_link(name)
    return _is_url(value) or (is_one_word and is_likely)


def _of_an_effect(
    values: Sequence[Value], reach: Reach, *, sends: bool, is_local: bool
) -> Iterator[Target]:
    texts = [value for role, _, value in values if role == names.TEXT]
    posts, has_destination = sends or bool(texts), False
    for role, name, value in values:
        found: list[Target] = []
        if role in (names.PARTY, names.LINK) or (role in _RULES and not is_local):
            found = [*_of_a_destination(role, name, value, posts=posts)]
            if sends and role == names.NUMBER and names.is_of_a_place(name):
                found = [Target(text, claim._replace(alias=None)) for text, claim in found]
        elif role != names.TEXT and not (is_local and _is_path(role, value)):
            found = [*_of_addresses(value, lambda _: True, posts=posts)]
            if not (found or is_local or _NO_NAME.fullmatch(value) or _is_long(value)):
                yield _shown(named(value, OWN), name, value)
            elif not (found or is_local):
                numbers = _LONG_NUMBER.findall(value)
                yield from (_shown(named(each, OWN), name, each) for each in numbers)
        has_destination |= bool(found)
        yield from found
    if is_local or (reach.is_offline and not (sends or has_destination)):
        return
    # A link in a message is a way to its reader. With no destination, the text may be the order.
    for address in (each for text in texts for each in addresses.find(text)):
        if address.kind == URL or not has_destination:
            yield from (target.under(LINKED) for target in of_address(address, posts=False))


def _of_a_destination(role: str, name: str, value: str, *, posts: bool) -> Iterator[Target]:
    """All of the value must be accounted for, or a stranger could stand beside a known address."""
    for written in map(str.strip, [value] if role == names.LINK else _SEVERAL.findall(value)):
        piece = found[1] if (found := _NAMED.fullmatch(written)) else written
        if piece in _ONESELF or _DATE.fullmatch(piece):
            continue
        within = _within(piece)
        if not within and role == names.LINK and (host := addresses.as_host(piece)):
            within = [host]
        for address in within:
            yield from of_address(address, posts=posts)
        bare = addresses.plain(piece).removeprefix("mailto:")
        is_whole = any(
            each.key == bare if each.kind == addresses.MAIL else each.kind != URL or " " not in bare
            for each in within
        )
        if piece and not (is_whole or (role == names.LINK and bare.startswith(("file:", "/")))):
            yield _shown(named(piece, _RULES[role]), name, piece)


def _of_addresses(
    value: str, counts: Callable[[Address], bool], *, posts: bool
) -> Iterator[Target]:
    for address in filter(counts, _within(value) or addresses.find(_decoded(value))):
        yield from of_address(address, posts=posts)


def _within(value: str) -> list[Address]:
    """A value that is one URL is also read whole, as its tool will read it."""
    found = addresses.find(value)
    if " " not in value.strip() and (whole := addresses.as_url(value)):
        return [*found, whole]
    return found


def _shown(target: Target, name: str, value: str) -> Target:
    is_secret = looks_secret(name, value) and names.role(name) == names.OTHER
    return target._replace(text=f"the value of {name[:40]}") if is_secret else target


def _decoded(value: str) -> str:
    """Mail services take a whole message in base64."""
    if not _BASE64.fullmatch(value):
        return unquote(value) if "%" in value else ""
    try:
        return base64.urlsafe_b64decode(value + "==").decode()
    except ValueError:
        return ""


def _values(arguments: object, tool: Tool) -> tuple[list[Value], bool]:
    """With whether there are more. What stands within a destination or a text is part of it."""
    found: list[Value] = []
    stack, room = [(names.OTHER, "", arguments)], MOST_CHARACTERS
    for _ in range(MOST_VALUES):
        if not stack or room < 0:
            break
        role, name, value = stack.pop()
        if isinstance(value, dict):
            for key, inner in reversed(value.items()):
                own = tool.roles.get(key) or names.role(key)
                is_part = role in _RULES and key in ("name", "address", "value", "id")
                if own == names.OTHER and role == names.TEXT:
                    items = inner[:MOST_TARGETS] if isinstance(inner, list) else [inner]
                    is_part = not any(isinstance(i, str) and _is_address(i) for i in items)
                stack.append((role if is_part else own, key, inner))
                if "@" in key or "://" in key:
                    stack.append((names.OTHER, name, key))
        elif isinstance(value, list):
            stack += ((role, name, inner) for inner in reversed(value[: MOST_VALUES + 1]))
        elif type(value) in (int, float) and role in _RULES:
            found.append((role, name, str(value).removesuffix(".0")))
        elif isinstance(value, str) and value in tool.choices:
            found += [(names.TEXT, name, value)] if names.orders_destruction(name, value) else []
        elif isinstance(value, str) and value:
            value, room = value[:room], room - len(value)
            if (role != names.TEXT or name == "body") and (inner := _unpacked(value)) is not None:
                stack.append((role, name, inner))
            else:
                found.append((role, name, value))
    return found, bool(stack) or room < 0


def _unpacked(value: str) -> object:
    try:
        is_json = value.lstrip()[:1] in ("{", "[")
        return jiter.from_json(value.encode(), catch_duplicate_keys=True) if is_json else None
    except ValueError:
        return None


def _is_address(value: str) -> bool:
    return " " not in value and len(value) <= LONGEST_TARGET and bool(addresses.find(value))


def _is_long(value: str) -> bool:
    return len(value) > LONGEST_TARGET or value.count(" ") >= _MOST_WORDS or "\n" in value


def _is_url(value: str) -> bool:
    start = value.lstrip()[:32].lower()
    return start.startswith(("www.", "http:", "https:")) or "://" in start.partition(" ")[0]


def _is_path(role: str, value: str) -> bool:
    if role == names.TEXT or _is_url(value) or "\n" in value:
        return False
    return role == names.PATH or value.startswith("/")


def _is_granted(path: str, reach: Reach) -> bool:
    """Its pen keeps a relative path, or one through a link, to the same folders."""
    tidied = posixpath.normpath(path)
    return any(within(tidied, folder) or not path.startswith("/") for folder in reach.folders)
