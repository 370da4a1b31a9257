"""Secrets written into files. No finding holds any part of the value."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from goosepen.policy.variables import STARTS_OF_VALUE
from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.findings import Finding, Severity

_FIX = "Revoke it, and read the new one from a variable that the manifest names under [secrets]."
_DOCUMENTS = (".md", ".mdx", ".rst", ".txt", ".html", "metadata", "pkg-info", ".d.ts")
_SETTINGS = (".env", ".npmrc", ".pypirc", ".ini", ".cfg", ".yaml", ".yml", ".properties", ".sh")

_TOKEN = r"{0}(?<![\w+.-]{0})([\w.-]{{16,2000}}+)"
_TOKENS = {start: re.compile(_TOKEN.format(re.escape(start)).encode()) for start in STARTS_OF_VALUE}
_SHAPES = {  # for the beginnings that ordinary text has too
    "AKIA": r"[A-Z0-9]{16}",
    "ASIA": r"[A-Z0-9]{16}",
    "eyJ": r"[\w-]+\.eyJ[\w-]+\.[\w-]{20,}",
    "SG.": r"[\w-]{20,}\.[\w-]{20,}",
}
_WORDS_ONLY = re.compile(r"[a-z0-9]{1,10}+(?:[-_.][a-z0-9]{1,10}+)++")  # sk-ssh-ed25519
_OFTEN_PUBLIC = ("AIza", "eyJ")  # Firebase's and Supabase's keys for browsers
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----(?:\\[nr]|[\s\"'+,]){1,80}+([A-Za-z0-9+/]{60,76})")
_WEBHOOK = re.compile(rb"hooks\.slack\.com/services/T\w{6,12}/B\w{6,12}/(\w{20,40})")
_LOGIN = re.compile(rb"://[\w.%-]{0,64}+:([^\s/@\"'`]{6,128}+)@([\w.-]{1,253}+)")

# These are matched in lower case. After the name: an assignment, or the default of a lookup.
_VALUE = (
    rb"""[\"'\])]{0,2}+[ \t]{0,8}+(?::[ ]?str(?:ing)?[ ]?)?(=|:|,|\|\||\?\?|or)[ \t]{0,8}+"""
    rb"""(b?[\"'`]|)(?:bearer[ ]|basic[ ])?([^\s\"'`]{8,512}+)([\"'`\n]|\Z)"""
)
_WORDS = (b"token", b"secret", b"password", b"passwd", b"passphrase", b"key", b"authorization")
_NAMED = [(word, re.compile(word + _VALUE)) for word in _WORDS]
_KIND_OF_KEY = re.compile(
    rb"(?:api|secret|private|access|auth|encryption|signing|master|account|app|service)[_-]?\Z"
)
_NOT_SECRET = re.compile(rb"(?:public|publishable|page|next|sync|cancel|csrf)\w{0,12}\Z")
_LOOKUP = re.compile(rb"(?:getenv|environ\.get|setdefault)\([ ]?[\"']\w{0,64}\Z")
_PLACEHOLDER = re.compile(
    r"example|sample|dummy|fake|placeholder|change.?(?:me|it|this)|your|redacted|replace|insert"
    r"|(?:^|[^a-z])(?:test|todo|my|here|mock|demo)(?:[^a-z]|$)|xxxx|\*\*\*|\.\.\.|…"
    r"|abcdefg|1234567|(.)\1{5}|^<|\$[{(]|^\$[a-z_]+$|[{}]|^%|%s"
)
_PUBLISHED = ("pk_", "pk.", "phc_")  # keys that are made to be shipped
_OF_TOKEN = re.compile(r"[\w+/=.~:-]+")


def find(text: Text) -> Iterator[Finding]:
    found = {each[0]: each for each in (*_named(text), *_shaped(text))}  # a shape says more
    for at, severity, what in sorted(found.values()):
        message = f"{what} is written into the file."
        yield Finding("hard-coded-secret", severity, 798, message, text.place(at), _FIX)


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value.lower()))


def is_random(value: str) -> bool:
    """Words and names stay with one kind of character for longer than chance does."""
    kinds = [c.isdigit() + 2 * c.isupper() for c in value if c.isalnum()]
    # A capital that begins a word is no sign of chance.
    changes = sum(one != other and (one, other) != (2, 0) for one, other in pairwise(kinds))
    is_varied = len(kinds) >= 16 and len(set(value)) >= 10
    return is_varied and changes >= len(kinds) * (0.15 if 1 in kinds else 0.25)


def _shaped(text: Text) -> Iterator[tuple[int, Severity, str]]:
    for start, pattern in _TOKENS.items():
        for match in pattern.finditer(text.data):
            rest = match[1].decode().rstrip(".")
            fits = start not in _SHAPES or re.fullmatch(_SHAPES[start], rest)
            if not fits or is_placeholder(rest):
                continue
            if start in _OFTEN_PUBLIC:
                if not text.name.endswith(_DOCUMENTS):
                    yield match.start(), "medium", "A key or a signed token"
            elif start in _SHAPES or (is_random(rest) and not _WORDS_ONLY.fullmatch(rest)):
                yield match.start(), "high", "A service's token"
    for pattern, what in ((_PRIVATE_KEY, "A private key"), (_WEBHOOK, "A webhook's secret")):
        for match in pattern.finditer(text.data):
            if len(set(match[1])) > 10 and b"1234567" not in match[1]:
                yield match.start(), "high", what


def _named(text: Text) -> Iterator[tuple[int, Severity, str]]:
    if text.name.endswith(_DOCUMENTS):
        return
    for match in _LOGIN.finditer(text.data):
        host = match[2].decode()
        is_real = "." in host and not is_placeholder(host) and not host.startswith("127.")
        if is_real and _is_password(match[1].decode(errors="replace")):
            yield match.start(1), "medium", "A URL's password"
    lowered = text.data.lower()
    takes_bare = text.name.endswith(_SETTINGS) or text.name.startswith(".env")
    for word, pattern in _NAMED:
        for match in pattern.finditer(lowered):
            value = text.data[slice(*match.span(3))].decode(errors="replace")
            if not (match[2][-1:] == match[4] != b"" or (takes_bare and not match[2])):
                continue
            if not (_is_password(value) if word.startswith(b"pass") else _is_token(value)):
                continue
            before = lowered[max(match.start() - 80, 0) : match.start()]
            if (
                (word != b"key" or _KIND_OF_KEY.search(before))
                and (match[1] != b"," or _LOOKUP.search(before))
                and not _NOT_SECRET.search(before)
            ):
                yield match.start(3), "medium", f"What is named as a {_noun(word)}"


def _noun(word: bytes) -> str:
    return {b"passwd": "password", b"authorization": "login"}.get(word, word.decode())


def _is_token(value: str) -> bool:
    return (
        bool(_OF_TOKEN.fullmatch(value))
        and is_random(_decoded(value))
        and not (is_placeholder(value) or value.startswith(_PUBLISHED) or "://" in value)
    )


def _decoded(value: str) -> str:
    """Any words look random in base64. With a colon, they may be a login."""
    with suppress(ValueError):
        text = base64.b64decode(value, validate=True).decode("ascii")
        return text if text.isprintable() and ":" not in text else value
    return value


def _is_password(value: str) -> bool:
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    is_name = bool(re.search(r"^(?:pass(?:word)?|pwd|secret|key)[_\d]*$|://|^[./^]", value.lower()))
    return not is_placeholder(value) and ((is_mixed and not is_name) or _is_token(value))
