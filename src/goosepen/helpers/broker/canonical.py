"""Strict JSON in, and one form out: printable ASCII with no spaces between values."""

import io
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jiter
import orjson

from goosepen.helpers.broker import limits

_encode = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode
_encode_readably = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_decode_leniently = json.JSONDecoder(
    object_pairs_hook=lambda pairs: [{key: value} for key, value in pairs],
    parse_constant=str,
    parse_float=str,
    parse_int=str,
    strict=False,
).decode
_STRIDE = 1 << 20
LARGE = 32 * 1024  # bytes, from which a message is worth a `LargeLine`
_PIECE = 32 * 1024  # characters, few enough to stay in the processor's cache
_STEPS = 2048  # values on one level; for more, the library's loop is faster than one here
_SLICE = 256  # items of a list: they stay in the cache, and an odd one slows only its own slice
_ESCAPES = [
    (c.encode(), _encode(c)[1:-1].encode()) for c in ("\\", '"', "\x7f", *map(chr, range(32)))
]
_PAST_16_BITS = b"\xf0\xf1\xf2\xf3\xf4"  # how such a character begins in UTF-8
_NUMBER_SHAPES = bytes.maketrans(b"123456789E]} \t\r", b"000000000e,,,,,")
_LONG_EXPONENT = re.compile(rb"e000++,")


class BadJson(ValueError):
    """Says what is wrong, and never quotes the input."""


def parse(data: bytes) -> Any:
    """Refuses duplicate keys, bad UTF-8, lone surrogates, NaN, and nesting past 200 levels."""
    if len(data) > 2 * limits.VALUES and _has_too_many_values(data):
        raise BadJson(f"it has more than {limits.VALUES} values")
    try:
        return jiter.from_json(
            data, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys"
        )
    except ValueError as error:
        said = str(error)
        if "duplicate key" in said[:30]:
            raise BadJson("it has a key twice") from None
        raise BadJson(f"it is not strict JSON: {said[:100]}") from None


def forget_keys() -> None:
    jiter.cache_clear()


def parse_leniently(part: str) -> object:
    """What a lenient reader could find in a string: with every duplicate key, or None."""
    if len(part) > 2 * limits.VALUES and _has_too_many_values(part.encode(errors="replace")):
        raise BadJson(f"it has more than {limits.VALUES} values")
    try:
        return _decode_leniently(part.strip())
    except RecursionError:
        raise BadJson("it is nested too deeply") from None
    except ValueError:
        return None


def readable(value: object) -> str:
    """For a person, not for a peer."""
    return _encode_readably(value)


def text(value: object) -> str:
    try:
        return _encode(value)
    except ValueError:  # jiter reads 1e999 as infinity
        raise BadJson("it has a number that is too large") from None


def serialise(value: object) -> bytes:
    return text(value).encode()


def line(value: object) -> bytes:
    return (text(value) + "\n").encode()


class LargeLine:
    """What `line` writes, in pieces. Long strings are escaped only as they are taken.

    That cannot fail, the reader works meanwhile, and no second copy is ever held. Long lists and
    objects are left to orjson, which is eight times as fast as `json`, but writes 1e+16 as 1e16.
    """

    def __init__(self, value: object, source: bytes) -> None:
        """`source` is what the value was parsed from."""
        self._source = source
        self._parts: list[bytes | str] = []
        self._out = io.BytesIO()
        self._write(value, _STEPS)
        self._out.write(b"\n")
        self._parts.append(self._out.getvalue())
        self._source = b""

    def __len__(self) -> int:
        """Before escapes."""
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[bytes]:
        for part in self._parts:
            if isinstance(part, bytes):
                yield part
            else:
                yield from (_escaped(part[at : at + _PIECE]) for at in range(0, len(part), _PIECE))

    def __bytes__(self) -> bytes:
        return b"".join(self)

    def _write(self, value: object, steps: int) -> None:
        if isinstance(value, str) and len(value) > _PIECE:
            self._out.write(b'"')
            self._parts += (self._out.getvalue(), value)
            self._out = io.BytesIO()
            self._out.write(b'"')
        elif isinstance(value, dict) and 0 < len(value) <= steps:
            for index, (key, item) in enumerate(value.items()):
                self._out.write(b"%b%b:" % (b"," if index else b"{", serialise(key)))
                self._write(item, steps // len(value))
            self._out.write(b"}")
        elif isinstance(value, list) and 0 < len(value) <= steps:
            for index, item in enumerate(value):
                self._out.write(b"," if index else b"[")
                self._write(item, steps // len(value))
            self._out.write(b"]")
        elif isinstance(value, list) and value:
            for at in range(0, len(value), _SLICE):
                self._out.write(b"," if at else b"[")
                self._out.write(self._many(value[at : at + _SLICE])[1:-1])
            self._out.write(b"]")
        elif isinstance(value, dict):
            self._out.write(self._many(value))
        else:
            self._out.write(serialise(value))

    def _many(self, value: object) -> bytes:
        try:
            data = orjson.dumps(value)
        except TypeError:  # an integer past 64 bits
            return serialise(value)
        if b"null" in data and self._may_have_infinity:  # which orjson writes as null
            return serialise(value)
        if any(first in data for first in _PAST_16_BITS):
            return serialise(value)
        return _in_ascii(data)

    @cached_property
    def _may_have_infinity(self) -> bool:
        """A number past 1e308 has three digits in its exponent, or over 200 before that."""
        shapes = self._source.translate(_NUMBER_SHAPES, b"+")
        return b"0" * 200 in shapes or _LONG_EXPONENT.search(shapes) is not None


def _in_ascii(data: bytes) -> bytes:
    """Gives JSON in UTF-8 the escapes that `json` writes. No character may be past 16 bits."""
    if not data.isascii():
        # JSON has no NUL, so that can stand for an escaped backslash meanwhile.
        data = data.replace(b"\\\\", b"\0").decode().encode("ascii", "backslashreplace")
        data = data.replace(b"\\x", b"\\u00").replace(b"\0", b"\\\\")
    return data.replace(b"\x7f", b"\\u007f")


def _escaped(part: str) -> bytes:
    if not part.isascii():
        return spelling(part)
    data = part.encode()
    for character, escape in _ESCAPES:  # the backslash first
        if character in data:
            data = data.replace(character, escape)
    return data


def spelling(part: str) -> bytes:
    """The only bytes that `part` can become within any string that the broker writes."""
    return serialise(part)[1:-1]


def _has_too_many_values(data: bytes) -> bool:
    count = 0
    for start in range(0, len(data), _PIECE):
        count += _marks(data[start : start + _PIECE])
        if count + max(len(data) - start - _PIECE, 0) // 2 <= limits.VALUES:
            return False  # a value takes at least two bytes
    # Those in strings do not count. With escaped quotes gone, every other piece is a string.
    bare = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = inside = 0
    for start in range(0, len(bare), _STRIDE):
        pieces = bare[start : start + _STRIDE].split(b'"')
        count += _marks(b"".join(pieces[inside::2]))
        if count > limits.VALUES:
            return True
        inside = (inside + len(pieces) - 1) % 2
    return False


_NOT_MARKS = bytes(set(range(256)) - set(b",[{"))


def _marks(data: bytes) -> int:
    return len(data.translate(None, _NOT_MARKS)) if any(m in data for m in b",[{") else 0
