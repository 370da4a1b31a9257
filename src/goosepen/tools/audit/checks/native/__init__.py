"""Native programs and libraries: ELF, Mach-O and PE. lief is imported only if there is one."""

import time
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module

from goosepen.base.errors import reason
from goosepen.tools.audit.checks.native import abilities, faults, privileges
from goosepen.tools.audit.checks.native.image import Image, said
from goosepen.tools.audit.findings import (
    Fact,
    File,
    Finding,
    NotExamined,
    Place,
    Progress,
    Result,
    Use,
)

MAX_BYTES = 512 << 20

_THIN = (b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe")
_FAT = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_OLDEST_JAVA = 45  # a class file has the same magic, then its version in place of a count


def check(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    for file in files:
        try:
            reader = _reader_for(file)
        except OSError as error:
            yield NotExamined(file.path, error.strerror or reason(error))
            continue
        own = list(privileges.examine(file, reader is not None))
        yield from own
        if reader is None:
            continue
        if file.size > MAX_BYTES:
            yield NotExamined(file.path, f"larger than the limit of {MAX_BYTES >> 20} MiB")
        elif time.monotonic() > deadline:
            yield NotExamined(file.path, "the time ran out")
        else:
            progress(file.path)
            yield from _examine(file, reader, any(isinstance(each, Finding) for each in own))


def _reader_for(file: File) -> str | None:
    with open(file.location, "rb") as stream:
        head = stream.read(64)
        if head[:4] == b"\x7fELF":
            return "elf"
        if head[:4] in _THIN or (head[:4] in _FAT and int.from_bytes(head[4:8]) < _OLDEST_JAVA):
            return "macho"
        if head[:2] == b"MZ" and len(head) == 64:
            stream.seek(int.from_bytes(head[60:], "little"))
            return "pe" if stream.read(4) == b"PE\0\0" else None
    return None


def _examine(file: File, reader: str, privileged: bool) -> Iterator[Result]:
    import lief

    lief.logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):  # of each number that lief has no name for
            images = import_module(f"{__name__}.{reader}").read(file.location, file.size)
    except Exception as error:  # lief raises whatever its C++ did
        yield NotExamined(file.path, f"not readable as native code: {reason(error)}")
        return
    results: list[Result] = []
    for image in images:
        name = f"{file.path} ({image.architecture})" if len(images) > 1 else file.path
        results += _results(image, name, Place(file.path), privileged)
    yield from dict.fromkeys(results)


def _results(image: Image, name: str, place: Place, privileged: bool) -> Iterator[Result]:
    able, sandboxes = dict(abilities.abilities(image)), dict(abilities.sandboxes(image))
    facts = {
        "format": f"{image.format} {image.kind}, {image.architecture}",
        "static": said(image.static),
        "stripped": said(image.stripped),
        "libraries": ", ".join(image.libraries) or "none",
    }
    for key, value in {**facts, **image.defences, **able, **sandboxes}.items():
        yield Fact(name, key, value)
    yield from faults.hardening(image, place)
    yield from faults.library_paths(image, place, privileged)
    if able[abilities.PTRACE].startswith("yes") and not image.static:
        message = f"It can read or control other processes ({able[abilities.PTRACE][5:]})."
        fix = "Run it in a pen, where no outside process is within its reach."
        yield Finding("process-access", "low", 250, message, place, fix)
    if image.kind != "program":
        return
    if set(sandboxes.values()) == {abilities.NO_SIGN}:
        message = f"The program shows no use of {' or '.join(sandboxes)}."
        yield Finding("no-sandbox", "info", 693, message, place, "Start it under `goosepen run`.")
    # What it starts and where it connects cannot be told, only that it may.
    if able[abilities.EXEC].startswith(("yes", "unknown")):
        yield Use("program", "", place)
    if able[abilities.SOCKETS].startswith(("yes", "unknown")):
        yield Use("host", "", place)
