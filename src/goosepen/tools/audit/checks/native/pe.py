"""PE: Windows's programs and libraries."""

import lief

from goosepen.tools.audit.checks.native import image
from goosepen.tools.audit.checks.native.image import Image, said, text

_WRITABLE_CODE = 0x80000000 | 0x20000000
_SOCKET_LIBRARIES = ("ws2_32.dll", "wsock32.dll")


def read(location: str, size: int) -> list[Image]:
    config = lief.PE.ParserConfig()
    config.parse_rsrc = config.parse_reloc = config.parse_signature = False
    binary = lief.PE.parse(location, config)
    if binary is None:
        raise ValueError("it is damaged")
    image.check_whole([each.offset + each.sizeof_raw_data for each in binary.sections], size)
    tables: list[lief.PE.Import | lief.PE.DelayImport] = [*binary.imports, *binary.delay_imports]
    libraries = tuple(text(table.name) for table in tables)
    imports = {text(entry.name) for table in tables for entry in table.entries} - {""}
    imports |= set(map(str.lower, libraries)).intersection(_SOCKET_LIBRARIES)  # bound by number

    def holds(kind: lief.PE.DataDirectory.TYPES) -> bool:
        directory = binary.data_directory(kind)
        return bool(directory and directory.size)

    header, flags = binary.optional_header, lief.PE.OptionalHeader.DLL_CHARACTERISTICS
    writable = (s.characteristics & _WRITABLE_CODE == _WRITABLE_CODE for s in binary.sections)
    defences = {
        image.NX: said(header.has(flags.NX_COMPAT)),
        image.W_XOR_X: said(not any(writable)),
        image.PIE: said(header.has(flags.DYNAMIC_BASE)),
        image.FLOW_GUARD: said(header.has(flags.GUARD_CF)),
        image.SIGNATURE: said(holds(lief.PE.DataDirectory.TYPES.CERTIFICATE_TABLE)),
    }
    is_library = binary.header.has_characteristic(lief.PE.Header.CHARACTERISTICS.DLL)
    is_managed = holds(lief.PE.DataDirectory.TYPES.CLR_RUNTIME_HEADER)
    found = Image(
        image.PE,
        getattr(binary.header.machine, "name", image.UNKNOWN).lower(),
        "library" if is_library else "program",
        not libraries,
        not binary.header.numberof_symbols,
        frozenset(imports),
        frozenset(),
        libraries,
        (),
        defences,
        "it is .NET code" if is_managed else "",
    )
    return [found]
