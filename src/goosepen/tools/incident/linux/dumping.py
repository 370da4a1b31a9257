"""One process's core: its registers, and the pages that no file on disk can give back."""

import contextlib
import struct
from collections.abc import Iterator
from itertools import chain

from goosepen.base.errors import Refused
from goosepen.tools.incident.bundle.layout import CHUNK
from goosepen.tools.incident.freezing.members import Registers
from goosepen.tools.incident.linux import calls, core, maps, procfs
from goosepen.tools.incident.linux.maps import Mapping
from goosepen.tools.incident.linux.memory import Memory
from goosepen.tools.incident.scene import Process, Scene

_ENVIRONMENT_END, _STACK_START = 51, 28  # fields of /proc/PID/stat


def dump(scene: Scene, allowance: maps.Allowance, process: Process) -> None:
    scene.lost.add(process.pid)  # until this has come to its end
    name, thread = f"processes/{process.pid}/core", procfs.live_thread(process.pid)
    if not (machine := core.MACHINES.get(calls.MACHINE)):
        raise Refused(f"goosepen writes no cores on {calls.MACHINE}")
    mappings, memory = maps.read(thread), Memory(thread)
    memory.check(mappings)
    if len(mappings) == maps.MOST_MAPPINGS:
        scene.miss(name, f"only the first {maps.MOST_MAPPINGS} mappings are in it")
    if left_out := maps.choose_pages(thread, mappings, allowance):
        scene.miss(name, f"{len(left_out)} mappings are too large to search, such as {left_out[0]}")
    if any(m.is_deleted and m.rights[0] == "r" and m.kept < m.end - m.start for m in mappings):
        scene.miss(name, "of some shared or deleted mappings, it has only the pages in use")
    subject = core.Subject(
        process.pid,
        process.parent,
        process.name.encode(errors="replace"),
        " ".join(process.command).encode(errors="replace"),
        _auxv(thread),
        _registers(scene, process, machine, name),
    )
    if dropped := _trim(mappings, scene.room - len(core.front(machine, subject, mappings))):
        scene.miss(name, f"its largest mappings, {dropped} bytes, are {scene.why_full}")
    front = core.front(machine, subject, mappings)
    pages = scene.ledger.in_memory(
        _pages(memory, mappings), scene.pen_of(process), scene.label(process)
    )
    size = len(front) + sum(each.kept for each in mappings)
    if scene.store(name, size, chain([front], pages)) and not (dropped or left_out):
        scene.lost.remove(process.pid)
    if memory.unreadable:
        scene.miss(name, f"{memory.unreadable} bytes could not be read; zeros stand for them")


def _pages(memory: Memory, mappings: list[Mapping]) -> Iterator[bytearray]:
    """Short runs are gathered, since each chunk has a cost."""
    gathered = bytearray()
    for start, end in (run for mapping in mappings for run in mapping.runs):
        for chunk in memory.chunks(start, end):
            if gathered:
                gathered += chunk
            else:
                gathered = chunk
            if len(gathered) >= CHUNK:
                yield gathered
                gathered = bytearray()
    yield gathered


def _trim(mappings: list[Mapping], room: int) -> int:
    """Stacks are small, so a backtrace is the last thing to go."""
    dropped = 0
    for mapping in sorted(mappings, key=lambda each: (each.path != "[stack]", each.kept)):
        if mapping.kept > room:
            dropped += mapping.kept
            mapping.runs = []
        room -= mapping.kept
    return dropped


def _registers(scene: Scene, process: Process, machine: core.Machine, name: str) -> Registers:
    found = []
    for thread, sets in scene.hold.registers(process.pid):
        if len(sets.get(core.PRSTATUS, b"")) == machine.registers * 8:
            found.append((thread, sets))
        elif (stat := procfs.stat(thread)) and stat.state not in "ZX":
            place = (0, 0)
            with contextlib.suppress(OSError, ValueError):
                *_, stack, counter = procfs.read(f"/proc/{thread}/syscall").split()
                place = (int(stack, 16), int(counter, 16))
            found.append((thread, {core.PRSTATUS: core.general(machine, *place)}))
            scene.miss(
                name,
                "a thread has another tracer, waits in the kernel or is 32-bit, so at most its "
                "stack pointer and program counter are known",
            )
    return found


def _auxv(thread: int) -> bytes:
    """By it, gdb finds the program. If /proc withholds it, it is still on the stack."""
    with contextlib.suppress(PermissionError):
        return procfs.read(f"/proc/{thread}/auxv")
    if not (stat := procfs.stat(thread)) or not (start := stat.field(_STACK_START)):
        return b""
    data = calls.read_memory(thread, start, min(CHUNK, stat.field(_ENVIRONMENT_END) - start) & ~7)
    words = [word for (word,) in struct.iter_unpack("<Q", data[: len(data) & ~7])]
    with contextlib.suppress(ValueError, IndexError):
        first = words.index(0, words[0] + 2) + 1  # past the arguments and the variables
        return bytes(data[first * 8 : (first + 2 * words[first::2].index(0) + 2) * 8])
    return b""
