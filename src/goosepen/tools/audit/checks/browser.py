"""Manifests of browser extensions, and of the native programs that they may talk to."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.reading import Text, list_at, strings_at, table_at
from goosepen.tools.audit.findings import (
    SEVERITIES,
    Fact,
    File,
    Finding,
    Result,
    Severity,
)

_LARGEST_HOST_MANIFEST = 64 << 10
_PERMISSIONS: dict[str, tuple[Severity, str]] = {
    "nativeMessaging": ("high", "start a program outside the browser's sandbox"),
    "debugger": ("high", "read and control any page"),
    "proxy": ("high", "send all traffic through a server of its choice"),
    "tabs": ("medium", "see the address and title of every tab"),
    "history": ("medium", "read the browsing history"),
    "cookies": ("medium", "read the cookies of the sites that it may reach"),
    "webRequest": ("medium", "watch requests to the sites that it may reach"),
    "clipboardRead": ("medium", "read the clipboard"),
    "management": ("medium", "switch other extensions off"),
    "desktopCapture": ("medium", "record the screen"),
    "fileSystem": ("medium", "read and write local files"),
    "downloads": ("low", "save files and list what was downloaded"),
}
_EVERY_SITE = re.compile(r"<all_urls>|(?:\*|https?|wss?)://\*(?:\.\w+)?(?::\*)?(?:/.*)?")
_NARROW = "Name only the sites that it needs, or use activeTab."


def _is_wanted(file: File) -> bool:
    name = reading.name_of(file)
    return name.endswith(".json") and ("manifest" in name or file.size <= _LARGEST_HOST_MANIFEST)


def _examine(text: Text) -> Iterator[Result]:
    if b'"allowed_origins"' in text.data or b'"allowed_extensions"' in text.data:
        if (table := text.table()).get("type") == "stdio":
            yield from _host(text, table)
    if text.name == "manifest.json" or b'"manifest_version"' in text.data:
        # An MCP bundle's manifest has the same name, and a string for a version.
        if text.data.lstrip()[:1] != b"[" and isinstance(text.table().get("manifest_version"), int):
            yield from _extension(text, text.table())


def _extension(text: Text, table: dict[str, Any]) -> Iterator[Finding]:
    asked = {
        key: [*strings_at(table, key), *(k for each in list_at(table, key) for k in table_at(each))]
        for key in ("permissions", "host_permissions")
        for key in (key, f"optional_{key}")
    }
    scripts = list_at(table, "content_scripts")
    asked["content_scripts"] = [each for one in scripts for each in strings_at(one, "matches")]
    for key, names in asked.items():
        told = set()
        for name in names:
            risk = _risk(name)
            if risk is None or risk in told:
                continue
            told.add(risk)
            rule, severity, what, fix = risk
            if key.startswith("optional_"):  # the browser asks the user first
                severity, what = SEVERITIES[SEVERITIES.index(severity) + 1], f"ask to {what}"
            place = replace(text.place_of(key, name), snippet=name)
            message = f"With {name}, the extension can {what}."
            yield Finding(rule, severity, 250, message, place, fix)
    senders = table_at(table, "externally_connectable")
    if "*" in strings_at(senders, "ids") or any(
        map(_EVERY_SITE.fullmatch, strings_at(senders, "matches"))
    ):
        message = "Any site or any other extension can send it messages."
        place, fix = text.place_of("externally_connectable"), "Name those that may."
        yield Finding("browser-open-messages", "medium", 346, message, place, fix)
    if "'unsafe-eval'" in str(table.get("content_security_policy")):
        message = "Its content security policy lets it run text as code."
        place, fix = text.place_of("content_security_policy"), "Take 'unsafe-eval' out."
        yield Finding("browser-unsafe-eval", "medium", 95, message, place, fix)


def _risk(name: str) -> tuple[str, Severity, str, str] | None:
    if name.lower().startswith("file:"):
        return "browser-file-access", "high", "read local files", "Take the file: pattern out."
    if _EVERY_SITE.fullmatch(name):
        return "browser-all-sites", "high", "read and change every site", _NARROW
    if name in _PERMISSIONS:
        return "browser-permission", *_PERMISSIONS[name], "Take it out, or make it optional."
    return None


def _host(text: Text, table: dict[str, Any]) -> Iterator[Result]:
    program = str(table.get("path", ""))
    callers = [*strings_at(table, "allowed_origins"), *strings_at(table, "allowed_extensions")]
    yield Fact(text.path, "native host", program)
    yield Fact(text.path, "may be started by", ", ".join(callers) or "none")
    place = replace(text.place_of("path"), snippet=program)
    message = "A browser extension can start this program, with all of the user's rights."
    fix = "Audit the program too, and have it run in a pen."
    yield Finding("native-host", "low", 250, message, place, fix)
    if any("*" in caller for caller in callers):
        key = "allowed_origins" if "allowed_origins" in table else "allowed_extensions"
        message, fix = "It asks that any extension may start it.", "Name each extension by its id."
        yield Finding("native-host-open", "high", 346, message, text.place_of(key), fix)
    if posixpath.normpath(program).startswith(("/tmp/", "/var/tmp/", "/dev/shm/")):
        message = "The program is in a folder where any user can put one."
        fix = "Move it to a folder that only its owner can write."
        yield Finding("native-host-path", "high", 427, message, place, fix)


check = partial(reading.each, wanted=_is_wanted, examine=_examine)
