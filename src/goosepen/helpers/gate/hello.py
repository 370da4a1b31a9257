"""The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3)."""

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.refusal import Malformed, Refusal, TooLarge
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

START = b"\x16\x03"  # of a handshake record
ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"  # a fatal alert

_CLIENT_HELLO = 1
_SERVER_NAME = _HOST_NAME = 0
_BAD = "its TLS ClientHello is malformed"


def assemble(data: bytes) -> bytes | None:
    """The body of the ClientHello, from however many records. None until all of it is there."""
    message, at = bytearray(), 0
    while len(data) >= at + 5:
        end = at + 5 + int.from_bytes(data[at + 3 : at + 5])
        if not data.startswith(START, at) or end == at + 5:
            raise Malformed(_BAD)
        if end > limits.HELLO_BYTES:
            raise TooLarge(f"its TLS ClientHello is over {limits.HELLO_BYTES // 1024} KiB")
        if end > len(data):
            break
        message += data[at + 5 : end]
        at, whole = end, 4 + int.from_bytes(message[1:4])
        if message[0] != _CLIENT_HELLO or len(message) > whole:
            raise Malformed(_BAD)
        if len(message) == whole:
            return bytes(message[4:])
    return None


def server_name(hello: bytes) -> str | None:
    rest = hello[34:]  # after the version and the random
    for width in (1, 2, 1):  # session, ciphers, compression
        _, rest = _vector(rest, width)
    extensions = _only_vector(rest) if rest else b""
    names = []
    while extensions:
        kind = int.from_bytes(extensions[:2])
        content, extensions = _vector(extensions[2:], 2)
        if kind == _SERVER_NAME:
            entry = _only_vector(content)
            if entry[:1] != bytes([_HOST_NAME]):
                raise Malformed(_BAD)
            names.append(_only_vector(entry[1:]))
    if len(names) > 1:  # servers differ on which one counts
        raise Malformed(_BAD)
    try:
        return hosts.canonical(names[0].decode("latin-1")) if names else None
    except hosts.BadHost:
        raise Malformed("its TLS name is not a host name") from None


def check(hello: bytes, target: Target) -> None:
    name = server_name(hello)
    if name is None:
        if not hosts.is_address(target.host) and target.host != hosts.LOCALHOST:
            raise Refusal("its TLS ClientHello names no host")
    elif not hosts.same_host(name, target.host):
        raise Refusal(f"its TLS name is {name}, another host")


def _vector(data: bytes, width: int) -> tuple[bytes, bytes]:
    """The content of a field that starts with its length, and what follows it."""
    end = width + int.from_bytes(data[:width])
    if end > len(data):
        raise Malformed(_BAD)
    return data[width:end], data[end:]


def _only_vector(data: bytes) -> bytes:
    content, rest = _vector(data, 2)
    if rest:
        raise Malformed(_BAD)
    return content
