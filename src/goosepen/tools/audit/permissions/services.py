"""What an installed package says of the service that it is for, and of browsers.

Many servers leave their requests to the service's own library, which an audit does not read. So the
files of the package, and of those dependencies that share a word with it, are searched as plain
bytes. All that comes of it is host names with such a word in them, and a few signs of how it works.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries
from goosepen.tools.audit.permissions import known, network
from goosepen.tools.audit.targets import Target

_SAY_NOTHING = """
    mcp server api key token access secret personal auth header url client app tools cli sdk the
    modelcontextprotocol python node core agent management"""
_CODE = (".py", ".js", ".mjs", ".cjs")
_ASIDE = {"node_modules", "test", "tests", "docs", "examples", "scripts", "__pycache__"}
_URL = re.compile(rb"""["'`]https://([a-z0-9.-]{4,100})((?:/[\w.-]{1,30}){0,3})/?["'`$?{]""")
_OF_AN_API = re.compile(r"(?:^|[.-])api[.-]|/(?:api|v\d\w*|graphql)(?:/|$)")
_STARTS_A_BROWSER = re.compile(rb"--remote-debugging-p(?:ipe|ort)")
# The gate puts a secret only into headers.
_OUTSIDE_HEADERS = re.compile(
    rb"""[?&](?:api_?key|apiKey|key|token|access_token|appid)=(?:\$?\{|["']\s?\+)"""
    rb"""|(?:set|append)\(["'](?:api_?key|apiKey|key|token|appid)["'],"""
    rb"""|["'](?:api_?key|apiKey|appid)["']:\s?(?!["'{\[])|\b(?:api_key|appid):\s?[A-Z_]{5}"""
)
_PREFIX = re.compile(rb"""starts[Ww]ith\(\(?["']([A-Za-z]{2,10}[_-](?:[a-z]{2,6}[_-])?)["']""")
_SWITCH = re.compile(rf"""["'.]({"|".join(known.QUIET)})\b""".encode())
_MOST_HOSTS, _MOST_BYTES, _LONGEST_FILE = 3, 64 << 20, 16 << 20


@dataclass(frozen=True)
class Service:
    hosts: tuple[str, ...] = ()  # the most named first
    drives_a_browser: bool = False
    needs_values: bool = False  # it seems to put a secret in a URL or a body
    prefixes: tuple[str, ...] = ()  # that it looks for in a key, and a stand-in would lack
    switches: tuple[str, ...] = ()  # those of `known.QUIET` that it obeys
    words: frozenset[str] = frozenset()  # of its name, and of its secrets' names

    def owns(self, host: str) -> bool:
        return any(word in host.split(".")[-2:][0] for word in self.words)


def words_of(*names: str) -> set[str]:
    found = {word for name in names for word in re.findall("[a-z][a-z0-9]{2,}", name.lower())}
    return found.difference(_SAY_NOTHING.split())


def find(target: Target, names: Iterable[str]) -> Service:
    """`names` are those of the package and of its secrets."""
    words, counts = words_of(*names), Counter[str]()
    libraries = {name: path for top in target.installed for name, path in _libraries(top)}
    related = [path for name, path in libraries.items() if words & words_of(name)]
    browser = any(known.PROGRAMS.get(name) == known.BROWSER for name in _required(target))
    needs_values, prefixes, left = False, set[bytes](), _MOST_BYTES
    switches, named = set[bytes](), Service(words=frozenset(words))
    # A library that takes its settings by a prefix does not spell their names out.
    switches |= {name.encode() for name in known.QUIET if name.split("_")[0].lower() in libraries}
    for top in dict.fromkeys((*target.roots, *related)):
        for path in _files(top):
            if left < 0:
                break
            text = read_if_possible(path, _LONGEST_FILE) or b""
            left -= len(text) + 4096
            for host, rest in (map(bytes.decode, found) for found in _URL.findall(text)):
                if named.owns(host) and _OF_AN_API.search(host + rest):
                    counts[host] += 1
            switches.update(_SWITCH.findall(text))
            if top in target.roots:
                browser = browser or bool(_STARTS_A_BROWSER.search(text))
                needs_values = needs_values or bool(_OUTSIDE_HEADERS.search(text))
                prefixes.update(_PREFIX.findall(text))
    useful = (h for h, _ in counts.most_common() if not network.is_aside(h))
    return Service(
        tuple(useful)[:_MOST_HOSTS],
        browser,
        needs_values,
        tuple(map(bytes.decode, prefixes)),
        tuple(sorted(map(bytes.decode, switches))),
        named.words,
    )


def _libraries(folder: str) -> Iterator[tuple[str, str]]:
    for entry in entries(folder):
        if entry.is_dir(follow_symlinks=False) and entry.name.startswith("@"):
            yield from ((f"{entry.name}/{name}", path) for name, path in _libraries(entry.path))
        elif entry.is_dir(follow_symlinks=False):
            yield entry.name, entry.path


def _required(target: Target) -> Iterator[str]:
    """The packages that it always needs."""
    for root in target.roots:
        npm = read_if_possible(f"{root}/package.json", 1 << 20) or b""
        for listed in re.findall(rb'"dependencies"\s*:\s*\{([^{}]*)\}', npm):
            yield from map(os.fsdecode, re.findall(rb'"([^"]{1,100})"\s*:', listed))
        python = read_if_possible(f"{root}/METADATA", 1 << 20) or b""
        yield from map(os.fsdecode, re.findall(rb"(?m)^Requires-Dist: ([\w.-]+)[^;\n]*$", python))


def _files(top: str) -> Iterator[str]:
    if os.path.isfile(top):
        yield top
    for folder, below, names in os.walk(top):
        below[:] = sorted(set(below) - _ASIDE)
        paths = (f"{folder}/{name}" for name in sorted(names) if name.endswith(_CODE))
        yield from (path for path in paths if not os.path.islink(path))
