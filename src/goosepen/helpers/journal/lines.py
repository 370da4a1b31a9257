"""Version 1 of the stored format: what the files are called, and how a record becomes a line."""

from __future__ import annotations

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from hashlib import sha256 as sha256

    from goosepen.policy.folders import Folders
else:
    try:  # hashlib loads OpenSSL, which takes longer than all of the journal
        sha256 = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256
    except ImportError:
        from hashlib import sha256

VERSION = 1
SUFFIX = ".jsonl"
ID_LENGTH = 12
LONGEST_LINE = 1 << 20  # bytes; the writer's bounds on fields and lists keep it below this
LARGE = 256 << 10  # bytes; larger journals are pruned apart from the rest
STAMP = ".pruned"  # its age says when pruning is due
ENVELOPE = ("v", "seq", "time", "kind", "hash")
START, POLICY, DROPPED, END = OWN_KINDS = ("start", "policy", "dropped", "end")

_SEAL = b',"hash":"%s"}\n'
SEAL_LENGTH = len(_SEAL % bytes(64))
_LONGEST_LIST = 64 << 10  # bytes
_EXACT = 1 << 53  # JavaScript and jq round larger integers


def folder_of(folders: Folders) -> str:
    return f"{folders.own_state}/journal"


def now() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{nanoseconds // 1000:06}Z"


def file_name(started: str, session: str) -> str:
    """Names sort by the time that their sessions started."""
    return f"{started.replace('-', '').replace(':', '')}-{session}{SUFFIX}"


def seal(previous: bytes, body: bytes) -> tuple[bytes, bytes]:
    """The whole line for `body`, and its hash. Before the first line, `previous` is empty."""
    digest = sha256(previous + body).hexdigest().encode()
    return body + _SEAL % digest, digest


def body(number: int, when: str, kind: str, members: str) -> bytes:
    """A line up to its hash. `members` comes from the function of that name."""
    head = f'{{"v":{VERSION},"seq":{number},"time":"{when}","kind":{quote(kind)}'
    return (f"{head},{members}" if members else head).encode()


def members(fields: Mapping[str, object], clean: Callable[[str], str]) -> str:
    """A JSON object less its braces. Each text among the values goes through `clean`."""
    return ",".join([f"{quote(name)}:{_encode(value, clean)}" for name, value in fields.items()])


def quote(text: str) -> str:
    """A JSON string in ASCII. Bytes that were not UTF-8 become visible escapes."""
    if text.isascii() and text.isprintable():
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    try:
        from _json import encode_basestring_ascii
    except ImportError:
        from json.encoder import encode_basestring_ascii
    return encode_basestring_ascii(text.encode(errors="backslashreplace").decode())


def _encode(value: object, clean: Callable[[str], str]) -> str:
    if isinstance(value, str):
        return quote(clean(value))
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value:d}" if abs(value) < _EXACT else '"[out of range]"'
    if isinstance(value, float):
        return repr(value) if abs(value) < _EXACT else '"[out of range]"'
    if isinstance(value, dict):
        return f"{{{members(value, clean)}}}"
    if not isinstance(value, list):
        raise TypeError(f"a journal cannot hold a {type(value).__name__}")
    items: list[str] = []
    size = 0
    for item in value:
        text = _encode(item, clean)
        if (size := size + len(text) + 1) > _LONGEST_LIST:
            items.append(f'"[{len(value) - len(items)} more]"')
            break
        items.append(text)
    return f"[{','.join(items)}]"
