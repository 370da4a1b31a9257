"""ELF: Linux's programs and libraries."""

from itertools import chain

import lief

from goosepen.tools.audit.checks.native import image
from goosepen.tools.audit.checks.native.image import Image, said, text

_SEGMENT, _TAG = lief.ELF.Segment.TYPE, lief.ELF.DynamicEntry.TAG
_EXECUTABLE, _WRITABLE = 1, 2
_DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 0x8, 0x1, 0x8000000
_CANARIES = ("__stack_chk_fail", "__stack_chk_fail_local", "__stack_chk_guard")


def read(location: str, size: int) -> list[Image]:
    config = lief.ELF.ParserConfig()
    config.parse_overlay = config.parse_notes = config.parse_symbol_versions = False
    binary = lief.ELF.parse(location, config)
    if binary is None:
        raise ValueError("it is damaged")
    kinds = lief.ELF.Header.FILE_TYPE
    loadable = binary.header.file_type in (kinds.EXEC, kinds.DYN)
    loads = [each for each in binary.segments if each.type == _SEGMENT.LOAD]
    if loadable:
        image.check_whole([each.file_offset + each.physical_size for each in loads], size)

    values = {entry.tag: entry.value for entry in binary.dynamic_entries}
    libraries = tuple(map(text, binary.libraries))
    is_program = (
        binary.header.file_type == kinds.EXEC
        or bool(values.get(_TAG.FLAGS_1, 0) & _DF_1_PIE)
        or (binary.has_interpreter and _TAG.SONAME not in values)
    )
    imports: set[str] = set()
    symbols: set[str] = set()
    # Each step of lief's `binary.symbols` copies the whole list.
    for symbol in chain(binary.dynamic_symbols, binary.symtab_symbols):
        (symbols if symbol.shndx else imports).add(text(symbol.name).partition("@")[0])
    imports.discard("")
    static = loadable and not libraries and (is_program or not imports)
    stripped = not len(binary.symtab_symbols)

    stack = [each.raw_flags for each in binary.segments if each.type == _SEGMENT.GNU_STACK]
    bound = (
        _TAG.BIND_NOW in values
        or values.get(_TAG.FLAGS, 0) & _DF_BIND_NOW
        or values.get(_TAG.FLAGS_1, 0) & _DF_1_NOW
    )
    both = _EXECUTABLE | _WRITABLE
    fortified = any(name.endswith("_chk") for name in imports)
    defences = {
        image.NX: said(not stack[0] & _EXECUTABLE) if stack else image.UNKNOWN,
        image.W_XOR_X: said(all(each.raw_flags & both != both for each in loads)),
        image.RELRO: ("yes" if bound else "partial") if binary.has(_SEGMENT.GNU_RELRO) else "no",
        # A static file holds the C library's own checks, whatever the rest was built with.
        image.CANARY: image.UNKNOWN if static else said(imports.intersection(_CANARIES)),
        image.FORTIFY: image.UNKNOWN if static else said(fortified),
    }
    if is_program:
        defences[image.PIE] = said(binary.header.file_type == kinds.DYN)
    search_paths = [
        text(entry.rpath if isinstance(entry, lief.ELF.DynamicEntryRpath) else entry.runpath)
        for entry in binary.dynamic_entries
        if isinstance(entry, lief.ELF.DynamicEntryRpath | lief.ELF.DynamicEntryRunPath)
    ]
    is_go = binary.has_section(".go.buildinfo") or binary.has_section(".note.go.buildid")
    found = Image(
        image.ELF,
        getattr(binary.header.machine_type, "name", image.UNKNOWN).lower(),
        "object" if not loadable else "program" if is_program else "library",
        static,
        stripped,
        frozenset(imports),
        frozenset(symbols),
        libraries,
        tuple(path for paths in search_paths if paths for path in paths.split(":")),
        defences if loadable else {},
        "Go makes its own system calls" if is_go else "",
    )
    return [found]
