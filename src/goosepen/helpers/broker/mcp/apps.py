"""Holds MCP Apps to the manifest, and pins them.

An app is a web page that a server hands to its client, which shows it outside every pen. In a
`_meta` object the server links a tool or a result to such a page, and names the origins and the
devices that the page may use. The client enforces that list, so the broker cuts it down to what the
manifest grants. Two things are pinned: which apps there are, and what each asks for.

`_meta` is looked for by a result's shape, whatever the request was, and in any spelling that some
client reads. What is not known to be harmless in `_meta.ui` is taken out.
"""

import re
import shlex
import socket  # noqa: F401 - `hosts` could not import it once the broker is confined
from collections.abc import Callable, Iterator
from typing import TypeGuard

from goosepen.helpers.broker import limits
from goosepen.helpers.broker.mcp.messages import Json
from goosepen.helpers.broker.mcp.peer import Request
from goosepen.helpers.broker.mcp.pins import Pins
from goosepen.helpers.broker.settings import APP, APP_AS_LISTED, APP_AS_READ, Settings
from goosepen.helpers.broker.spelling import folded
from goosepen.policy import addresses, hosts  # noqa: F401 - nor `addresses`

TOOLS, RESOURCES = "tools", "resources"  # the listings in which a client finds apps

_Right = tuple[str, str]  # its key in `csp`, or "permissions" or "domain"; and what it names

# Folded. The members of a result that lead to objects with a `_meta` of their own.
_HOLDERS = frozenset(
    ("content", "contents", "resource", "resourcetemplates", "messages", "result", RESOURCES)
)
_LINKS = ("ui/resourceuri", "openai/outputtemplate")  # older forms of `ui.resourceUri`
_HARMLESS = ("visibility", "prefersBorder")
_ORIGIN_LISTS = frozenset(
    f"{use}domains" for use in ("connect", "resource", "frame", "baseuri", "redirect")
)
_PERMISSIONS = {  # and the key under [client] that grants each
    "camera": "camera",
    "microphone": "microphone",
    "geolocation": "geolocation",
    "clipboardWrite": "clipboard",
}
_LOCAL_SOURCES = ("data:", "blob:")
# Clients join origins with commas and spaces, and paste them into a policy.
_ORIGIN = re.compile(
    r"(?:(https?|wss?)://)?(\*\.)?([\w.:\[\]-]{1,300})(?:/[\w./~%@+-]*)?", re.ASCII
)
_LONGEST_URI = 2048


class Apps:
    def __init__(self, settings: Settings, pins: Pins, tell: Callable[..., None]) -> None:
        self._settings, self._pins, self._tell = settings, pins, tell
        self._surveyed = set(settings.surveyed)
        self._surveying: set[str] = set()  # the first listing of these has more pages
        self._trimmed: set[str] = set()

    def screen_tools(self, page: Json, listed: list[object], *, is_first_page: bool) -> None:
        """`listed` has the denied tools too, so that allowing one does not make its app new."""
        if self._is_survey(TOOLS, page, is_first_page) or self._pins.first_use:
            for table, key in (link for tool in _objects(listed) for link in _links(tool)):
                if _is_uri(uri := table[key]):
                    self._pins.approved(APP, uri, uri, may_pin=True)
        for tool in page["tools"]:
            self._screen_metas(tool)

    def screen(self, result: Json, request: Request | None = None) -> None:
        """Any result, or a notification's params, which may hold the outcome of a task."""
        if request and request.method == "resources/list":
            self._pin_listed(result, is_first_page=bool(request.context))
        elif request and request.method == "resources/read":
            if self._pins.has(APP, request.context):  # no client is led to show any other
                self._check_rights(APP_AS_READ, str(request.context), result)
        for holder in _holders(result):
            for key, entries in holder.items():
                if isinstance(entries, list) and folded(key) == RESOURCES:
                    entries[:] = [
                        e for e in entries if not _is_app(e) or self._is_approved(_uri(e))
                    ]
            self._screen_metas(holder)

    def _pin_listed(self, page: Json, *, is_first_page: bool) -> None:
        """Goose offers each `ui://` resource as an app, though no tool links to it."""
        may_pin = self._is_survey(RESOURCES, page, is_first_page)
        for entry in _objects(page.get(RESOURCES)):
            if _is_app(entry) and self._is_approved(uri := _uri(entry), may_pin=may_pin):
                self._check_rights(APP_AS_LISTED, str(uri), entry)

    def _is_survey(self, listing: str, page: Json, is_first_page: bool) -> bool:
        """Whether this page is of the first such listing ever, which pins the apps in it."""
        is_survey = listing in self._surveying and not is_first_page
        if listing not in self._surveyed:
            is_survey = True
            self._surveyed.add(listing)
            self._tell("surveyed", listing=listing)
        self._surveying.discard(listing)
        if is_survey and page.get("nextCursor") is not None:
            self._surveying.add(listing)
        return is_survey

    def _is_approved(self, uri: object, *, may_pin: bool = False) -> bool:
        if not _is_uri(uri):
            self._trim("an app", "it has no single, usable URI")
            return False
        if self._pins.approved(APP, uri, uri, may_pin=may_pin) is uri:
            return True
        self._pins.withhold(APP, uri, uri)
        return False

    def _check_rights(self, kind: str, uri: str, value: Json) -> None:
        """What is asked for is pinned, so that granting it later does not make it new."""
        metas = [meta for holder in _holders(value) for meta in _metas(holder)]
        asked: set[_Right] = set()

        def note(right: _Right) -> bool:
            asked.add(right)
            return True

        for meta in metas:
            _filter_rights(meta, note)
        pinned = {"app": uri, "asks for": sorted(map(": ".join, asked))}
        if self._pins.approved(kind, uri, pinned, may_pin=True) is None and asked:
            self._pins.withhold(kind, uri, pinned)
            for meta in metas:
                _filter_rights(meta, lambda _: False)

    def _screen_metas(self, holder: Json) -> None:
        for meta in _metas(holder):
            _filter_rights(meta, self._is_granted)
        for table, key in _links(holder):
            if table[key] is not None and not self._is_approved(table[key]):
                del table[key]

    def _is_granted(self, right: _Right) -> bool:
        key, name = right
        if key == "permissions" and name in _PERMISSIONS:
            if (feature := _PERMISSIONS[name]) in self._settings.client:
                return True
            how = f"write `{feature} = true` under [client] in {self._settings.manifest}"
            self._trim(f"an app's use of the {feature}", f"to allow it, {how}")
        elif key == "domain" or folded(key) in _ORIGIN_LISTS:
            return name in _LOCAL_SOURCES or self._grants_origin(name)
        else:
            self._trim(f"an app's request for {name[:100]} ({key[:100]})", "nothing can grant that")
        return False

    def _grants_origin(self, origin: str) -> bool:
        what = f"an app's use of {origin[:300]}"
        try:
            if not (found := _ORIGIN.fullmatch(origin)):
                raise hosts.BadHost("it is not one web origin")
            scheme, star, rest = found.groups("")
            target = hosts.parse_target(rest, 80 if scheme in ("http", "ws") else 443)
            if star and hosts.is_address(target.host):
                raise hosts.BadHost("* goes before a name, not an address")
        except hosts.BadHost as error:
            self._trim(what, str(error))
            return False
        # A browser takes every name below localhost for this machine.
        is_local = f"{star}{target.host}".endswith(f".{hosts.LOCALHOST}")
        wanted = hosts.Target(hosts.LOCALHOST if is_local else star + target.host, target.port)
        if hosts.granting(wanted, self._settings.hosts):
            return True
        is_usual = wanted.port in hosts.WEB_PORTS and not hosts.is_loopback(wanted.host)
        host = hosts.join(wanted.host, None if is_usual else wanted.port)
        command = shlex.join(["goosepen", "ext", "add", self._settings.name, "--allow-host", host])
        self._trim(what, f"to allow it, run `{command}`")
        return False

    def _trim(self, what: str, reason: str) -> None:
        if what not in self._trimmed and len(self._trimmed) < limits.REPORTS:
            self._trimmed.add(what)
            self._tell("trimmed", what=what, reason=reason)


def _filter_rights(meta: Json, keep: Callable[[_Right], bool]) -> None:
    """Puts all that `meta` asks for to `keep`, and takes out what that refuses."""
    for key, value in list(meta.items()):
        word = folded(key)
        if word == "ui" and isinstance(value, dict):
            _filter_ui(value, keep)
        elif word == "openai/widgetcsp" and isinstance(value, dict):
            _filter_csp(value, keep)
        elif word == "openai/widgetdomain" and isinstance(value, str):
            if not keep(("domain", value)):
                del meta[key]
        elif word in ("ui", "openai/widgetcsp", "openai/widgetdomain"):
            del meta[key]  # Rust's serde reads a list as the members of an object, in order


def _filter_ui(ui: Json, keep: Callable[[_Right], bool]) -> None:
    for key, value in list(ui.items()):
        if key in _HARMLESS or key == "resourceUri" or value is None:
            continue
        if key == "csp" and isinstance(value, dict):
            _filter_csp(value, keep)
        elif key == "permissions" and isinstance(value, dict):
            asked = {name: how for name, how in value.items() if how not in (None, False)}
            ui[key] = {name: how for name, how in asked.items() if keep((key, name))}
        elif key == "domain" and isinstance(value, str):
            if not keep((key, value)):
                del ui[key]
        elif not keep(("ui", key)):
            del ui[key]


def _filter_csp(csp: Json, keep: Callable[[_Right], bool]) -> None:
    for key, origins in list(csp.items()):
        if isinstance(origins, list) and folded(key) in _ORIGIN_LISTS:
            csp[key] = [each for each in origins if isinstance(each, str) and keep((key, each))]
        elif origins is not None and not keep(("csp", key)):
            del csp[key]


def _holders(result: Json) -> Iterator[Json]:
    """It, and each object of the protocol's own within it. A tool's own data is not among them."""
    stack = [result]
    while stack:
        yield (holder := stack.pop())
        for key, value in holder.items():
            if isinstance(value, dict | list) and folded(key) in _HOLDERS:
                stack += _objects(value)


def _objects(value: object) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _under(table: Json, word: str) -> list[Json]:
    return [part for key, part in table.items() if isinstance(part, dict) and folded(key) == word]


def _metas(holder: Json) -> list[Json]:
    return _under(holder, "meta")


def _links(holder: Json) -> list[tuple[Json, str]]:
    """Each table that has the URI of an app, and the key that it is under."""
    links = []
    for meta in _metas(holder):
        links += [(meta, key) for key in meta if folded(key) in _LINKS]
        links += [(ui, "resourceUri") for ui in _under(meta, "ui") if "resourceUri" in ui]
    return links


def _is_uri(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and len(value) <= _LONGEST_URI


def _is_app(entry: object) -> bool:
    texts = entry.items() if isinstance(entry, dict) else ()
    return any(
        (word == "uri" and folded(text[:100]).startswith("ui:"))
        or (word == "mimetype" and "mcpapp" in folded(text))
        for key, text in texts
        if isinstance(text, str) and (word := folded(key))
    )


def _uri(entry: Json) -> object:
    found = [value for key, value in entry.items() if folded(key) == "uri"]
    return found[0] if len(found) == 1 else None
