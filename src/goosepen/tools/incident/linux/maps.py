"""A process's mappings, and which of their pages belong in its core."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

PAGE = os.sysconf("SC_PAGE_SIZE")
MOST_MAPPINGS = 70_000  # above the kernel's usual limit
_MOST_RUNS = 50_000  # then a mapping's gaps are filled
_PAGES_AT_ONCE = 1 << 16
_LARGEST_SEARCHED = 256 << 30  # bytes of one mapping; its page map is a 512th of that
_LARGEST_WHOLE = 256 << 20
_DELETED = " (deleted)"
_DEVICES = {"io", "pf"}  # reading these could have effects
# The last byte of a page's entry: 128 present, 64 swapped, 32 a file's or shared.
_RESIDENT = bytes(bool(byte & 192) for byte in range(256))
_PRIVATE = bytes(bool(byte & 192) and not byte & 32 for byte in range(256))
_RUN = re.compile(b"\1+")

Run = tuple[int, int]


@dataclass(slots=True)
class Mapping:
    start: int
    end: int
    rights: str
    offset: int
    inode: int
    path: str
    resident: int = 0  # bytes, swap included
    written: int = 0  # of those, the ones that no file holds
    is_device: bool = False
    runs: list[Run] = field(default_factory=list)

    @property
    def is_deleted(self) -> bool:
        """Shared memory counts: only the mapping still has what it holds."""
        return bool(self.inode) and self.path.endswith(_DELETED)

    @property
    def file(self) -> str:
        return self.path.removesuffix(_DELETED)

    @property
    def kept(self) -> int:
        return sum(end - start for start, end in self.runs)


class Allowance:
    """Reading a shared page that was never touched makes the kernel allocate it, and a suspect can
    map any number of those for nothing. So one capture reads only so many that are not resident.
    """

    def __init__(self) -> None:
        self._left = _LARGEST_WHOLE

    def covers(self, mappings: Sequence[Mapping]) -> bool:
        absent = sum(max(0, each.end - each.start - each.resident) for each in mappings)
        if absent > self._left:
            return False
        self._left -= absent
        return True


def read(thread: int) -> list[Mapping]:
    found: list[Mapping] = []
    with open(f"/proc/{thread}/smaps", "rb") as file:
        for line in file:
            if not line[:1].isupper():
                if len(found) == MOST_MAPPINGS:
                    break
                found.append(_mapping(os.fsdecode(line[:-1])))
            elif line.startswith(
                (b"Rss:", b"Swap:", b"Anonymous:", b"Private_Huge", b"Shared_Huge")
            ):
                size = int(line.split()[1]) << 10
                found[-1].resident += 0 if line.startswith(b"A") else size
                found[-1].written += 0 if line.startswith(b"R") else size
            elif line.startswith(b"VmFlags:"):
                found[-1].is_device = bool(_DEVICES & set(line.decode().split()))
    return found


def _mapping(line: str) -> Mapping:
    span, rights, offset, _, inode, *path = line.split(None, 5)
    start, _, end = span.partition("-")
    return Mapping(int(start, 16), int(end, 16), rights, int(offset, 16), int(inode), "".join(path))


def choose_pages(thread: int, mappings: list[Mapping], allowance: Allowance) -> list[str]:
    """Fill in each mapping's runs. Returns what had to be left out."""
    try:
        pagemap = os.open(f"/proc/{thread}/pagemap", os.O_RDONLY)
    except PermissionError:  # it is not dumpable
        pagemap = None
    left_out, room = [], _MOST_RUNS
    try:
        for mapping in mappings:
            runs = _runs(mapping, pagemap, room, allowance)
            if runs is None:
                left_out.append(f"{mapping.start:x}-{mapping.end:x}")
            mapping.runs = runs or []
            room -= len(mapping.runs)
    finally:
        if pagemap is not None:
            os.close(pagemap)
    return left_out


def _runs(
    mapping: Mapping, pagemap: int | None, room: int, allowance: Allowance
) -> list[Run] | None:
    whole, size = [(mapping.start, mapping.end)], mapping.end - mapping.start
    if mapping.is_device or mapping.path.startswith(("[vsyscall]", "[vvar")):
        return []
    is_readable = mapping.rights[0] == "r"
    if mapping.path == "[vdso]":
        return whole
    if mapping.is_deleted and is_readable and allowance.covers([mapping]):
        return whole
    from_file = bool(mapping.inode) and not mapping.is_deleted and mapping.rights[3] == "p"
    # By a file's first page, gdb knows which build was mapped.
    has_header = from_file and not mapping.offset and is_readable
    first = [(mapping.start, mapping.start + PAGE)] if has_header else []
    if not (wanted := mapping.written if from_file else mapping.resident):
        return first
    if wanted >= size or (pagemap is None and size <= _LARGEST_WHOLE and not mapping.is_deleted):
        return whole
    if pagemap is None or size > _LARGEST_SEARCHED:
        return None
    runs = first
    for start, end in _marked(pagemap, mapping, _PRIVATE if from_file else _RESIDENT):
        if runs and (start <= runs[-1][1] or len(runs) >= room):
            runs[-1] = (runs[-1][0], end)
        else:
            runs.append((start, end))
    return runs


def _marked(pagemap: int, mapping: Mapping, table: bytes) -> Iterator[Run]:
    last = mapping.end // PAGE
    for page in range(mapping.start // PAGE, last, _PAGES_AT_ONCE):
        entries = os.pread(pagemap, min(_PAGES_AT_ONCE, last - page) * 8, page * 8)
        for run in _RUN.finditer(entries[7::8].translate(table)):
            yield (page + run.start()) * PAGE, (page + run.end()) * PAGE
