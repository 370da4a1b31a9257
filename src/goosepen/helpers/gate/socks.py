"""SOCKS5 (RFC 1928): CONNECT only. Each parser returns None until its message is whole."""

from ipaddress import ip_address

from goosepen.helpers.gate import addresses
from goosepen.helpers.gate.refusal import Failure, Malformed, Refusal
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

VERSION = b"\x05"
NO_LOGIN, PASSWORD, NO_METHOD = b"\x05\x00", b"\x05\x02", b"\x05\xff"

_CONNECT = b"\x05\x01\x00"
_IPV4, _NAME, _IPV6 = 1, 3, 4
_SUCCEEDED, _FAILED, _NOT_ALLOWED, _UNREACHABLE = 0, 1, 2, 4


def greeting_length(data: bytes) -> int | None:
    return 2 + data[1] if len(data) > 1 and len(data) >= 2 + data[1] else None


def choose_method(greeting: bytes) -> bytes:
    return NO_LOGIN if 0 in greeting[2:] else NO_METHOD


def message_length(data: bytes) -> int | None:
    """Of a request or a reply, which have one layout."""
    if len(data) < 5:
        return None
    size = {_IPV4: 4, _NAME: 1 + data[4], _IPV6: 16}.get(data[3])
    if size is None or not data.startswith(VERSION):
        raise Malformed("it is not a SOCKS5 message")
    return 6 + size if len(data) >= 6 + size else None


def target_of(request: bytes) -> Target:
    if not request.startswith(_CONNECT):
        raise Malformed("the gate's SOCKS5 has CONNECT only, not BIND or UDP")
    address, port = request[4:-2], int.from_bytes(request[-2:])
    host = address[1:].decode("latin-1") if request[3] == _NAME else str(ip_address(address))
    try:
        return Target(addresses.meant(hosts.canonical(host)), hosts.parse_port(str(port)))
    except hosts.BadHost as error:
        raise Malformed(str(error)) from None


def reply(refusal: Refusal | None) -> bytes:
    if refusal is None:
        code = _SUCCEEDED
    elif isinstance(refusal, Failure):
        code = _UNREACHABLE
    else:
        code = _FAILED if isinstance(refusal, Malformed) else _NOT_ALLOWED
    return VERSION + bytes([code, 0, _IPV4]) + bytes(6)


def request(target: Target) -> bytes:
    """For the user's own proxy."""
    if hosts.is_address(target.host):
        packed = ip_address(target.host).packed
        address = bytes([_IPV4 if len(packed) == 4 else _IPV6]) + packed
    else:
        address = bytes([_NAME, len(target.host)]) + target.host.encode()
    return _CONNECT + address + target.port.to_bytes(2)


def login(user: bytes, password: bytes) -> bytes:
    """RFC 1929."""
    return bytes([1, len(user)]) + user + bytes([len(password)]) + password
