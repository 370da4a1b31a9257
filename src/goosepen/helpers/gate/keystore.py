"""Authorities in the form that Java reads, which knows no PEM: a JKS key store.

A store is a header, its entries, and a checksum of those and a password. The password guards
nothing here, and is the one that Java's own store has.
"""

import binascii
import hashlib
import re
from collections.abc import Iterable, Sequence

from goosepen.helpers.gate import pem

PASSWORD = "changeit"

_HEADER, _TRUSTED_CERTIFICATE, _KIND = b"\xfe\xed\xfe\xed\0\0\0\2", 2, b"\0\5X.509"
_SALT = b"Mighty Aphrodite"  # the format's own
# What stands before a certificate, ending in its length: in JKS, and in an open PKCS#12 store.
_BEFORE = re.compile(
    rb"\x00\x05X\.509\0\0(..)|\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01\xa0\x82..\x04\x82(..)",
    re.DOTALL,
)


def in_files(paths: Iterable[str]) -> list[str]:
    return [each for store in pem.contents(paths) for each in certificates(store)]


def certificates(store: bytes) -> list[str]:
    """As PEM. Those that a password encrypts are not found."""
    sizes = ((m.end(), int.from_bytes(m[1] or m[2])) for m in _BEFORE.finditer(store))
    found = (store[at : at + size] for at, size in sizes)
    return [pem.of(binascii.b2a_base64(each, newline=False).decode()) for each in found]


def of(listed: Sequence[str]) -> bytes:
    """From PEM."""
    entries = []
    for number, certificate in enumerate(listed):
        try:
            data = binascii.a2b_base64(certificate.split("-----")[2])
        except binascii.Error:
            continue
        if data[:2] == b"\x30\x82" and int.from_bytes(data[2:4]) == len(data) - 4:
            name = b"%d" % number
            start = _TRUSTED_CERTIFICATE.to_bytes(4) + len(name).to_bytes(2) + name + bytes(8)
            entries.append(start + _KIND + len(data).to_bytes(4) + data)
    store = _HEADER + len(entries).to_bytes(4) + b"".join(entries)
    signed = PASSWORD.encode("utf-16-be") + _SALT + store
    return store + hashlib.sha1(signed, usedforsecurity=False).digest()
