"""The front of an ELF core, for 64-bit little-endian Linux. This does no input or output."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from goosepen.tools.incident.freezing.members import Registers
from goosepen.tools.incident.linux.maps import PAGE, Mapping


@dataclass(frozen=True)
class Machine:
    number: int
    registers: int  # how many general ones there are
    stack: int  # the places of these two among them
    counter: int


MACHINES = {"x86_64": Machine(62, 27, 19, 16), "aarch64": Machine(183, 34, 31, 32)}
PRSTATUS, _PRFPREG, _PRPSINFO, _AUXV, _FILE = 1, 2, 3, 6, 0x46494C45
_CORE, _LOAD, _NOTE = 4, 1, 4
_MANY = 0xFFFF  # in place of the count of segments, which a section header then has
_HEADER, _SEGMENT, _SECTION = (struct.Struct(f) for f in ("<16s2HI3QI6H", "<2I6Q", "<2I4Q2I2Q"))


@dataclass(frozen=True)
class Subject:
    pid: int
    parent: int
    name: bytes
    command: bytes
    auxv: bytes
    threads: Registers


def front(machine: Machine, subject: Subject, mappings: Sequence[Mapping]) -> bytes:
    """Each mapping's runs follow it, in order."""
    notes = b"".join(_notes(machine, subject, mappings))
    loads = [load for mapping in mappings for load in _loads(mapping)]
    count = len(loads) + 1
    many = count >= _MANY
    table = _HEADER.size + _SECTION.size * many
    at_notes = table + count * _SEGMENT.size
    size = offset = at_notes + len(notes) + -(at_notes + len(notes)) % PAGE
    data = bytearray(
        _HEADER.pack(
            *(b"\x7fELF\2\1\1", _CORE, machine.number, 1, 0, table, _HEADER.size * many, 0),
            *(_HEADER.size, _SEGMENT.size, min(count, _MANY), _SECTION.size * many, many, 0),
        )
    )
    data += _SECTION.pack(0, 0, 0, 0, 0, 1, 0, count, 0, 0) * many
    data += _SEGMENT.pack(_NOTE, 0, at_notes, 0, 0, len(notes), 0, 4)
    for flags, address, stored, spanned in loads:
        data += _SEGMENT.pack(_LOAD, flags, offset, address, 0, stored, spanned, PAGE)
        offset += stored
    return bytes((data + notes).ljust(size, b"\0"))


def general(machine: Machine, stack: int, counter: int) -> bytes:
    """Registers of which only these two are known."""
    values = {machine.stack: stack, machine.counter: counter}
    return b"".join(struct.pack("<Q", values.get(n, 0)) for n in range(machine.registers))


def _loads(mapping: Mapping) -> Iterator[tuple[int, int, int, int]]:
    """A segment spans the gap after its run, which gdb fills from the file or with zeros."""
    flags = sum(bit for bit, right in zip((4, 2, 1), mapping.rights, strict=False) if right != "-")
    runs = mapping.runs
    if not runs or runs[0][0] > mapping.start:
        runs = [(mapping.start, mapping.start), *runs]
    limits = [*(start for start, _ in runs[1:]), mapping.end]
    for (start, end), limit in zip(runs, limits, strict=True):
        yield flags, start, end - start, limit - start


def _notes(machine: Machine, subject: Subject, mappings: Sequence[Mapping]) -> Iterator[bytes]:
    command = subject.command.replace(b"\0", b" ").strip()[:79]
    identity = (subject.pid, subject.parent, subject.name[:15], command)
    yield _note(_PRPSINFO, struct.pack("<24x2i8x16s80s", *identity))
    for thread, sets in subject.threads:
        registers = sets[PRSTATUS].ljust(machine.registers * 8, b"\0")
        floating = struct.pack("<i4x", _PRFPREG in sets)
        yield _note(
            PRSTATUS, struct.pack("<32x2i72x", thread, subject.parent) + registers + floating
        )
        yield from (_note(kind, data) for kind, data in sets.items() if kind != PRSTATUS)
    yield _note(_AUXV, subject.auxv)
    files = [each for each in mappings if each.inode and each.path.startswith("/")]
    spans = b"".join(struct.pack("<3Q", f.start, f.end, f.offset // PAGE) for f in files)
    names = b"".join(os.fsencode(each.path) + b"\0" for each in files)
    yield _note(_FILE, struct.pack("<2Q", len(files), PAGE) + spans + names)


def _note(kind: int, data: bytes) -> bytes:
    owner = b"CORE\0" if kind < 0x100 or kind == _FILE else b"LINUX\0"
    return struct.pack("<3I8s", len(owner), len(data), kind, owner) + data + bytes(-len(data) % 4)
