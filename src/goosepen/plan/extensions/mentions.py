"""The hosts and paths that an extension's own arguments and variables name.

The user wrote these, so they say best what it needs. Each argument and variable is a setting: a
name, if it has one, and a value. The value's form tells a URL or a path, and the name's words tell
a bare host, or whether a path is only read. Nothing here grants anything: it starts an offer.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from goosepen.base.errors import Refused
from goosepen.plan.extensions import commands
from goosepen.plan.extensions.variables import loads_code
from goosepen.plan.supply import uv_run
from goosepen.policy import hosts
from goosepen.policy.variables import names_proxy

_PORTS = {
    "http": 80,
    "ws": 80,
    "https": 443,
    "wss": 443,
    "ssh": 22,
    "sftp": 22,
    "ftp": 21,
    "postgres": 5432,
    "postgresql": 5432,
    "pg": 5432,
    "mysql": 3306,
    "mariadb": 3306,
    "sqlserver": 1433,
    "mssql": 1433,
    "oracle": 1521,
    "clickhouse": 9000,
    "mongodb": 27017,
    "redis": 6379,
    "rediss": 6379,
    "amqp": 5672,
    "amqps": 5671,
    "bolt": 7687,
    "neo4j": 7687,
    "mqtt": 1883,
    "mqtts": 8883,
    "nats": 4222,
    "ldap": 389,
    "ldaps": 636,
    "imaps": 993,
}
_OF_FILES = ("file", "sqlite", "sqlite3", "duckdb", "unix")
_URL = re.compile(r"(?i)\b([a-z][a-z0-9+]{1,30})://(?:[^/\s]{0,500}@)?([\w.:,\[\]-]{0,500})")
_KEYWORD = re.compile(r"(?i)(?:^|[ ;])(host|server|port)=(?:tcp:)?([\w.-]+)(?:,(\d+))?")
_LABELLED = re.compile(r"([\w.-]+)=((?:~|\.\.?)?/[^=]*)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HOST_NAME = re.compile(r"(.*?)(?:hostname|host|server|endpoint|address|addr|domain|url)$")
_NOT_REACHED = {"redirect", "callback", "listen", "bind", "origin", "origins", "blocked", "docs"}
_OF_A_PATH = {"path", "paths", "file", "dir", "dirs", "directory", "folder", "root", "db", "vault"}
_ONLY_READ = {
    *("config", "cert", "certs", "certificate", "key", "credentials", "ca", "env", "executable"),
    *("bin", "binary", "spec", "schema", "template", "templates", "input", "kubeconfig", "script"),
}
_DATA = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".jsonl", ".log")
_READ_ONLY = re.compile(r"(?i)--read-?only(?:=true)?")
_LONGEST = 8192


@dataclass(frozen=True)
class Setting:
    name: str  # a variable or a flag; empty for an argument by itself
    value: str

    @property
    def words(self) -> list[str]:
        return [word.lower() for word in _WORD.findall(self.name)]


@dataclass(frozen=True)
class Host:
    rule: str  # HOST[:PORT], as in a manifest
    setting: Setting
    takes_headers: bool  # the gate can put a secret into the requests that go there


@dataclass(frozen=True)
class Path:
    path: str  # absolute
    is_relative: bool  # as it was written
    is_written: bool


def settings(command: Sequence[str], variables: Mapping[str, str]) -> list[Setting]:
    wanted = commands.package_of(command)
    if not wanted and (run := uv_run.read(command)):  # what names its code is no setting
        command = [word for word in run.words if not (run.served_file and run.served_file in word)]
    words = wanted.arguments if wanted else command[(commands.script_at(command) or 0) + 1 :]
    found = [Setting(n, v) for n, v in variables.items() if not (loads_code(n) or names_proxy(n))]
    for before, word in zip(("", *words), words, strict=False):
        if word.startswith("-"):
            name, _, value = word.partition("=")
            found.append(Setting(name, value))
        else:
            found.append(Setting(before if before[:1] == "-" and "=" not in before else "", word))
    return [_unlabelled(each) for each in found if len(each.value) <= _LONGEST]


def _unlabelled(setting: Setting) -> Setting:
    """In `--vault notes=~/notes`, the label is a part of the name."""
    if labelled := _LABELLED.fullmatch(setting.value):
        return Setting(f"{setting.name} {labelled[1]}".strip(), labelled[2])
    return setting


def hosts_in(given: Sequence[Setting]) -> list[Host]:
    found = []
    for setting in given:
        if _NOT_REACHED.isdisjoint(setting.words):
            for address, port, scheme in _addresses(setting, given):
                if rule := _rule(address, port):
                    is_local = hosts.is_loopback(hosts.split(rule)[0])
                    is_web = scheme in ("https", "wss") or (scheme in ("http", "ws") and is_local)
                    found.append(Host(rule, setting, is_web))
    return found


def paths_in(given: Sequence[Setting], folder: str, home: str) -> list[Path]:
    """`folder` is where it starts."""
    read_only = any(_READ_ONLY.fullmatch(each.name) and each.value != "false" for each in given)
    found = []
    for setting in given:
        for text in _paths(setting, folder):
            expanded = home + text[1:] if text.partition("/")[0] == "~" else text
            path = os.path.normpath(os.path.join(folder, expanded))
            holds_data = not os.path.isfile(path) or path.endswith(_DATA)
            holds_data |= not {"db", "database", "memory", "output"}.isdisjoint(setting.words)
            is_written = holds_data and not read_only and _ONLY_READ.isdisjoint(setting.words)
            found.append(Path(path, not expanded.startswith("/"), is_written))
    return found


def _addresses(setting: Setting, given: Sequence[Setting]) -> Iterator[tuple[str, int | None, str]]:
    """Each with the port to take if it has none, and its scheme."""
    urls = _URL.findall(setting.value) + _URL.findall(unquote(setting.value.partition("?")[2]))
    for written, listed in urls:
        scheme = written.lower().partition("+")[0]
        for address in listed.split(",") if scheme not in _OF_FILES else ():
            if scheme in _PORTS or re.search(r":\d+$", address):
                yield address, _PORTS.get(scheme), scheme
    if urls:
        return
    if keywords := {key.lower(): rest for key, *rest in _KEYWORD.findall(setting.value)}:
        host, port = keywords.get("host") or keywords.get("server") or ("", "")
        port = port or keywords.get("port", [""])[0]
        usual = _PORTS["postgres" if "host" in keywords else "sqlserver"]
        yield host, int(port) if port.isdecimal() else usual, ""
    elif named := _HOST_NAME.fullmatch("".join(setting.words)):
        ports = (each.value for each in given if "".join(each.words) == f"{named[1]}port")
        port = next((int(text) for text in ports if text.isdecimal()), None)
        port = port or _PORTS.get(named[1])
        if "." in setting.value or ":" in setting.value or port:
            yield setting.value, port, "" if port or ":" in setting.value else "https"


def _rule(address: str, usual_port: int | None) -> str | None:
    try:
        host, port = hosts.split(address)
        host, port = hosts.canonical(host), port or usual_port
        is_local = hosts.is_loopback(host)
        text = (
            hosts.join(host, port) if port and (is_local or port not in hosts.WEB_PORTS) else host
        )
        if host in ("0.0.0.0", "::") or (is_local and not port):
            return None
        return str(hosts.parse(text, "")) and text
    except (hosts.BadHost, Refused):
        return None


def _paths(setting: Setting, folder: str) -> Iterator[str]:
    scheme, is_url, rest = setting.value.partition("://")
    if is_url:
        if scheme.lower().partition("+")[0] in _OF_FILES and ":memory:" not in rest:
            path = unquote(rest.partition("?")[0])
            # After three slashes, some take the path as absolute and some as relative.
            is_absolute = path[:2] == "//" or os.path.isdir(os.path.dirname(path).rstrip("/"))
            yield "/" + path.lstrip("/") if is_absolute else path.lstrip("/")
        return
    is_named_so = not _OF_A_PATH.isdisjoint(setting.words[-1:])
    for text in re.split(r"[,:](?=[/~])", setting.value):
        if not (text and text.isprintable()) or text.startswith((":", "{", "$")):
            continue
        if text in (".", "~") or text.startswith(("~/", "./", "../")):
            yield text
        elif text.startswith("/"):  # or else it is the path of a URL
            if os.path.isdir("/" + text.split("/")[1]) and (text != "/" or not setting.name):
                yield text
        elif text.endswith(_DATA) or (
            (is_named_so or "." in text or "/" in text) and os.path.exists(f"{folder}/{text}")
        ):
            yield text
