"""Finding mail addresses, URLs, hosts and accounts in a text, and giving each one spelling.

A spelling is tidied only where every program reads the two alike. Letters that merely look alike
stay apart, so that a look-alike is a stranger. Every pattern takes linear time.
"""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote

MAIL, URL, ACCOUNT = "mail", "url", "account"

_LABELS = r"[\w-]++(?:\.[\w-]++)++"
_REST = r"[^\s<>\"'`|]*+"
_MAIL = re.compile(rf"(?<![\w.+%-])[\w.+%-]++(?:'[\w.+%-]++)?@{_LABELS}(?!:[\w~/])")
_WITH_SCHEME = re.compile(
    rf"(?:(?<![a-z0-9+.-])([a-z][a-z0-9+.-]*+):[/\\]{{2,}}+|\bhttps?:[/\\]?(?=\w))({_REST})"
)
_AS_SCP = re.compile(rf"(?<![\w.+%-])[\w.+%-]++@({_LABELS}):([\w~/]{_REST})")
_BARE = re.compile(rf"(?<![\w@./\\%-])({_LABELS})(?!@)((?::\d++)?(?:[/?]{_REST})?)")
_AUTHORITY = re.compile(r"([^/?#]*+)([^?#]*+)([^#]*+)")
_NUMBERED = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_ACCOUNT = re.compile(
    r"[A-Z+0](?<!\w.)(?:"  # with one class in front, the search skips quickly
    r"(?<=[A-Z])[A-Z]\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){3,7}(?: \d{1,3})?)"  # an IBAN
    r"|(?<=\+)\d(?:[ ().-]{0,2}\d){7,14}"  # a phone number
    r"|(?<=0)x[0-9a-fA-F]{40})\b"  # a wallet
)
_BETWEEN_DIGITS = re.compile(r"[ ().-]")
_LOOPBACK = re.compile(r"(?:(?:.*\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::\d*)?")
_DROPPED = re.compile(r"[\t\r\n]")  # by a browser, wherever they stand in a URL
_PORT = re.compile(r":\d*\Z")
# With no scheme, only these tell a host from a file or from `object.member`.
_USUAL_ENDING = re.compile(
    "com|org|net|edu|gov|io|co|ai|app|dev|info|biz|xyz|me|us|uk|de|fr|nl|ru|cn|jp|br|au|ca|eu|ch|tv"
    "|ly|site|online|cloud|example|test|invalid|onion"
)
_NOT_REMOTE = ("file", "sqlite")


class Address(NamedTuple):
    kind: str
    key: str  # the whole of it; of a URL, without its scheme and fragment
    host: str = ""  # with its port only on the loopback, where each port is another server
    place: str = ""  # the host and the path, such as a repository


def plain(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).lower()


def is_loopback(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def find(text: str) -> list[Address]:
    if "@" in text[:80] and "%" not in text and text.isascii() and _MAIL.fullmatch(text):
        return [Address(MAIL, text.lower())]
    accounts = _ACCOUNT.findall(text)
    found = [Address(ACCOUNT, _BETWEEN_DIGITS.sub("", each).lower()) for each in accounts]
    words = [word for word in plain(text).split() if "." in word[:-1] or ":/" in word]
    if not words:
        return found
    text = " ".join(words)
    if ":" in text:
        found += [url(rest) for scheme, rest in _WITH_SCHEME.findall(text) if _remote(scheme, rest)]
        text = _WITH_SCHEME.sub(" ", text)
    if "%" in text:
        text = plain(unquote(text))
    if "@" in text:
        found += [url(f"{host}/{path.lstrip('/')}") for host, path in _AS_SCP.findall(text)]
        found += [Address(MAIL, each) for each in _MAIL.findall(text)]
    return found + [url(host + rest) for host, rest in _BARE.findall(text) if _is_host(host)]


def url(rest: str) -> Address:
    """Of what follows the scheme. Parsers disagree on a backslash, so that is left in the host."""
    parts = _AUTHORITY.match(rest.rstrip(".,;:!?)]}*"))
    assert parts
    (host, path, query), login = parts.groups(), ""
    if "\\" not in host:
        login, _, host = host.rpartition("@")
    if is_loopback(host):
        port = _PORT.search(host)
        host = f"localhost{port[0] if port else ''}"
    else:
        host = _PORT.sub("", host).removesuffix(".").removeprefix("www.")
    place = host + path.rstrip("/").removesuffix(".git")
    return Address(URL, f"{login}@" * bool(login) + place + query, host, place)


def as_url(text: str) -> Address | None:
    """For a value that begins with a scheme. Its reader takes all of it, not up to a quote."""
    text = _DROPPED.sub("", plain(text)).strip()
    found = _WITH_SCHEME.match(text)
    return url(text[found.start(2) :]) if found and _remote(found[1], found[2]) else None


def as_host(text: str) -> Address | None:
    """For a value that is known to be a URL, with or without a scheme, whatever its ending."""
    text = plain(text).strip().removeprefix("//")
    return url(text) if _BARE.fullmatch(text) or is_loopback(text.partition("/")[0]) else None


def _remote(scheme: str, rest: str) -> bool:
    return bool(rest) and scheme not in _NOT_REMOTE


def _is_host(name: str) -> bool:
    is_usual = bool(_USUAL_ENDING.fullmatch(name.rpartition(".")[2]))
    return is_usual or name.startswith("www.") or bool(_NUMBERED.fullmatch(name))
