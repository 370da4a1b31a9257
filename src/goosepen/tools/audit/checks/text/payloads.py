"""Code that is kept from a reader's eyes: encoded, packed or obfuscated."""

import binascii
import re
import zlib
from collections.abc import Iterator

from goosepen.tools.audit.checks.reading import Text
from goosepen.tools.audit.findings import Finding, Severity

_FIX = "Ship it as plain source. Until then, decode it and read it before you trust the package."
_OPAQUE = 1024  # bytes from which data of no known kind is worth a note
_LOOKED_AT = 1 << 16  # bytes of each string, and of what it unpacks to
_LAYERS = 3

_ENCODED = re.compile(
    rb"""["'`](?:data:[\w/+.;=-]{1,60}+,)?\n?"""
    rb"""([A-Za-z0-9+/]{32,}+(?:(?:\\n|\n)[A-Za-z0-9+/]++)*+|(?:\\x[0-9a-fA-F]{2}){24,}+)"""
)
_DECODES = (
    rb"(?:b(?:16|32|64|85)decode|a85decode|decodebytes|unhexlify|fromhex|decompress|marshal\.loads"
    rb"|codecs\.decode|atob|fromCharCode|(?:inflate|gunzip)Sync)\(|[\"'](?:base64|hex)[\"']\)"
)
_RUNS = [
    re.compile(rb"%b(?<![\w.$]%b)\((?=[^;\n]{0,160}?(?:%b))" % (name, name, _DECODES))
    for name in (b"exec", b"eval", b"Function", b"execSync")
] + [re.compile(rb"base64 (?:-d|-D|--decode) ?\| ?(?:sudo )?(?:(?:ba|z)?sh|python3?|node)\b")]
_OBFUSCATED = re.compile(rb"_0x[0-9a-f]{4,6}\b")
_OBFUSCATED_NAMES = 30

_PROGRAMS = (b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_DATA = (  # images, sound, fonts, documents, WebAssembly, source maps and certificates
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"\0\0\1\0", b"<svg", b"ID3", b"OggS"),
    *(b"wOFF", b"wOF2", b"\0\1\0\0", b"OTTO", b"<?xml", b"%PDF", b"\0asm"),
    *(b'{"version":3', b"0\x82"),
)
_CODE = re.compile(
    rb"\b(?:import (?:os|sys|socket|subprocess|urllib|requests)\b|__import__\(|os\.system\("
    rb"|require\([\"'](?:node:)?(?:child_process|fs|net|https?|os)[\"']|process\.env\b"
    rb"|(?:eval|exec|fetch)\(|(?:curl|wget) +(?:-|http)|powershell\b)|/bin/(?:ba)?sh\b|/dev/tcp/"
)


def find(text: Text) -> Iterator[Finding]:
    def finding(at: int, severity: Severity, message: str) -> Finding:
        return Finding("encoded-payload", severity, 506, message, text.place(at), _FIX, "code")

    for pattern in _RUNS:
        for match in pattern.finditer(text.data):
            if not text.in_comment(match.start()):
                yield finding(match.start(), "high", "The code decodes something and runs it.")
    for match in _ENCODED.finditer(text.data):
        if verdict := _judge(_decode(match[1]), _LAYERS):
            yield finding(match.start(), verdict[0], f"An encoded string holds {verdict[1]}.")
    if len(set(_OBFUSCATED.findall(text.data))) >= _OBFUSCATED_NAMES:
        at = text.data.index(b"_0x")
        yield finding(at, "medium", "The file has been through an obfuscator.")


def _decode(encoded: bytes) -> bytes:
    digits = encoded[:_LOOKED_AT].replace(b"\\x", b"").replace(b"\\n", b"").replace(b"\n", b"")
    digits = digits[: len(digits) // 4 * 4]
    try:
        return binascii.a2b_hex(digits)
    except binascii.Error:
        return binascii.a2b_base64(digits)


def _judge(data: bytes, layers: int) -> tuple[Severity, str] | None:
    if data.startswith(_PROGRAMS):
        return "high", "a native program"
    if data.startswith(_DATA) or data[4:8] == b"ftyp":
        return None
    if layers and (inner := _unpacked(data)):
        return _judge(inner, layers - 1)
    if _CODE.search(data):
        return "medium", "code or a command"
    return ("low", "data of no known kind") if len(data) >= _OPAQUE else None


def _unpacked(data: bytes) -> bytes:
    if data[:1] in (b"\x1f", b"\x78"):
        try:
            return zlib.decompressobj(wbits=47).decompress(data, _LOOKED_AT)  # gzip or zlib
        except zlib.error:
            pass
    again = _ENCODED.match(b'"' + data)
    return _decode(again[1]) if again else b""
