"""What a tunnel carries, judged by the first bytes that the pen sends through it."""

import re

from goosepen.helpers.gate import hello, limits
from goosepen.policy.hosts import WEB_PORTS

TLS, HTTP, OPAQUE = "tls", "http", "opaque"

_METHODS = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"DELETE ", b"OPTIONS ", b"PATCH ", b"CONNECT ")
_SSH = re.compile(rb"SSH-2\.0-[ -.0-~]*\r?")  # with no slash, so no server reads it as a request
_REQUEST_LINE = re.compile(rb".*\sHTTP/1\.\d\s*", re.IGNORECASE)


def protocol(data: bytes, port: int) -> str | None:
    """None until enough has come to tell.

    The web's ports are where many hosts share an address. There, whatever is not TLS or SSH is
    held to be HTTP, so that a request cannot pass unchecked by being oddly written.
    """
    if data.startswith(hello.START):
        return TLS
    line, whole, _ = data.lstrip(b"\r\n").partition(b"\n")
    if len(data) > limits.HEAD_BYTES and not whole:
        return HTTP if port in WEB_PORTS or line.startswith(_METHODS) else OPAQUE
    if hello.START.startswith(data):
        return None
    if port in WEB_PORTS:
        if not whole and b"SSH-".startswith(data[:4]):
            return None
        return OPAQUE if data.startswith(b"SSH-") and _SSH.fullmatch(line) else HTTP
    if whole:
        return HTTP if _REQUEST_LINE.fullmatch(line) else OPAQUE
    return None if any(method.startswith(data[: len(method)]) for method in _METHODS) else OPAQUE
