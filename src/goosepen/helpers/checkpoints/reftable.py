"""The refs in git's reftable files, as its `Documentation/technical/reftable` lays them out."""

import os
from collections.abc import Iterable, Iterator

_DELETED, _PEELED, _SYMBOLIC = 0, 2, 3


def refs(tables: Iterable[bytes]) -> dict[str, str]:
    """`tables` are oldest first. A broken one gives the refs that come before the break."""
    found: dict[str, str | None] = {}
    for table in tables:
        try:
            found.update(_records(table))
        except IndexError:
            continue
    return {name: value for name, value in found.items() if value}


def _records(table: bytes) -> Iterator[tuple[str, str | None]]:
    if table[:4] != b"REFT":
        return
    block_size = int.from_bytes(table[5:8])
    start, at = 0, 24 if table[4] == 1 else 28
    id_size = 32 if table[24:at] == b"s256" else 20
    while table[at] == ord("r"):
        length = int.from_bytes(table[at + 1 : at + 4])
        restarts = int.from_bytes(table[start + length - 2 : start + length])
        at, end, name = at + 4, start + length - 2 - 3 * restarts, b""
        while at < end:
            shared, at = _number(table, at)
            packed, at = _number(table, at)
            kind, size = packed & 7, packed >> 3
            name = (name[:shared] + table[at : at + size])[:4096]
            _, at = _number(table, at + size)
            if kind == _SYMBOLIC:
                size, at = _number(table, at)
                yield os.fsdecode(name), f"ref: {os.fsdecode(table[at : at + size])}"
                at += size
            elif kind == _DELETED:
                yield os.fsdecode(name), None
            else:
                yield os.fsdecode(name), table[at : at + id_size].hex()
                at += id_size * (2 if kind == _PEELED else 1)
        padded = table[start + length] == 0
        start = at = max(at, start + (block_size if padded else length))


def _number(table: bytes, at: int) -> tuple[int, int]:
    value = table[at] & 0x7F
    while table[at] & 0x80 and value < 1 << 63:
        at += 1
        value = (value + 1) << 7 | table[at] & 0x7F
    return value, at + 1
