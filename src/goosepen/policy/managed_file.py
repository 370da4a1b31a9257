"""Reading the administrator's policy. Whatever is wrong with it refuses every run."""

import os
import shlex
import stat
from collections.abc import Callable

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import ancestors, follow, parent
from goosepen.policy import hosts, values
from goosepen.policy.hosts import HostRule
from goosepen.policy.managed import Ceiling
from goosepen.policy.model import OFF
from goosepen.policy.settings import Document, strings, word
from goosepen.policy.sockets import PRESETS

MAX_BYTES = 64 * 1024
KEYS = (
    *("version", "sandbox", "profile", "flows", "files.hide", "files.read", "files.write"),
    *("network.hosts", "network.proxies", "network.sockets", "extensions.allow", "extensions.lock"),
)
_HOME, _PROJECT = ("~", "$HOME", "${HOME}"), ("$PROJECT", "${PROJECT}")


def read(path: str) -> Ceiling | None:
    """None if its folder is sound, and has no such file."""
    try:
        _check_owner(parent(path))
        try:
            os.lstat(path)
        except FileNotFoundError:
            return None
        _check_owner(path)
        ceiling = parse(read_bounded(path, MAX_BYTES), path)
        if ceiling.lock:
            _check_owner(ceiling.lock)
        return ceiling
    except (Refused, OSError) as error:
        raise Refused(
            f"nothing runs until the administrator mends their policy: {reason(error)}"
        ) from None


def _check_owner(path: str) -> None:
    """Whoever can change a folder on the way can put another file there."""
    real, links = follow(path)
    for place in (real, *(folder for each in (real, *links) for folder in ancestors(each))):
        info = os.stat(place)
        if info.st_uid != 0:
            raise Refused(f"{place} belongs to user {info.st_uid}, and must belong to root")
        if info.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise Refused(f"{place} can be written by others than root; use chmod go-w")


def parse(data: bytes, path: str) -> Ceiling:
    document = Document(data, path, KEYS)
    document.check_keys()
    if not document.found:  # as a failed copy leaves it
        raise Refused(f"{path} sets nothing; to have no policy, remove it")

    def one(key: str, reader: Callable[[str, str], object]) -> dict[str, object]:
        if key not in document.found:
            return {}
        origin = document.origin(key)
        return {key.rpartition(".")[2]: reader(word(document.found[key], origin), origin)}

    def listed(key: str, reader: Callable[[str, str], str]) -> tuple[str, ...] | None:
        if key not in document.found:
            return None
        return strings(document.found[key], document.origin(key), reader)

    def rules(key: str) -> tuple[HostRule, ...] | None:
        texts = listed(key, _host)
        return None if texts is None else tuple(hosts.parse(text, path) for text in texts)

    ceiling = Ceiling(path).replace(
        **one("sandbox", _switch),
        **one("profile", values.profile),
        **one("flows", values.flows),
        **one("extensions.lock", _absolute),
    )
    reached = rules("network.hosts")
    to_read, to_write = listed("files.read", _grantable), listed("files.write", _grantable)
    # A profile would be no ceiling if a grant could give back all that it takes.
    if not ceiling.profile.network:
        reached = reached or ()
    if not ceiling.profile.reads_anywhere:
        to_read = to_read or ()
    if to_read is not None:  # what can be written can be read
        to_write = to_write or ()
        to_read += to_write
    # Nor would these be, if a socket's server could read, write or connect for the pen.
    hide, sockets = listed("files.hide", _hidden) or (), listed("network.sockets", _socket)
    if hide or reached is not None or to_write is not None:
        sockets = sockets or ()
    return ceiling.replace(
        hide=hide,
        sockets=sockets,
        read=to_read,
        write=to_write,
        hosts=reached,
        proxies=rules("network.proxies") or (),
        extensions=listed("extensions.allow", _extension),
    )


def _switch(text: str, origin: str) -> bool:
    if (method := values.method(text, origin)) not in (values.ON, "auto", OFF) or not text.strip():
        raise Refused(f"{origin}: must be true or false")
    return method != OFF


def _host(text: str, origin: str) -> str:
    if text.strip().startswith("@"):
        raise Refused(f"{origin}: a preset follows each user's own settings, so name its hosts")
    return str(hosts.parse(text.strip(), origin, whole=True))


def _hidden(text: str, origin: str) -> str:
    first = values.path(text, origin).partition("/")[0]
    if "*" in text or "?" in text:
        raise Refused(f"{origin}: {text}: patterns are not expanded")
    if first.startswith(("$", "~")) and first not in (*_HOME, *_PROJECT):
        raise Refused(f"{origin}: cannot expand {first!r}; only ~, $HOME and $PROJECT are known")
    return text


def _grantable(text: str, origin: str) -> str:
    if _hidden(text, origin).partition("/")[0] not in ("", *_HOME):
        raise Refused(f"{origin}: {text}: must begin with / or ~")
    return text


def _socket(text: str, origin: str) -> str:
    return text if text in PRESETS else _grantable(text, origin)


def _absolute(text: str, origin: str) -> str:
    if not values.path(text, origin).startswith("/"):
        raise Refused(f"{origin}: must be the full path of a lock that belongs to root")
    return text


def _extension(text: str, origin: str) -> str:
    try:
        is_command = text.startswith("/") and bool(shlex.split(text))
    except ValueError:
        is_command = False
    if not (is_command or text.startswith(("pypi:", "npm:", "https://", "http://"))):
        raise Refused(
            f"{origin}: {text[:80]!r} must be pypi:NAME, npm:NAME, a URL, or a command with its "
            "full path. A name would not do, since users choose the names"
        )
    return text
