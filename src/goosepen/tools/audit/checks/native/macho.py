"""Mach-O: macOS's programs and libraries, alone or several in a fat file."""

import struct

import lief

from goosepen.tools.audit.checks.native import image
from goosepen.tools.audit.checks.native.image import Image, said, text

_FAT = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_WRITABLE_CODE = 0x2 | 0x4


def read(location: str, size: int) -> list[Image]:
    config = lief.MachO.ParserConfig()
    config.parse_dyld_rebases = False
    fat = lief.MachO.parse(location, config)
    with open(location, "rb") as file:
        magic, count = struct.unpack(">4sI", file.read(8))
    if fat is None or not fat.size or (magic in _FAT and fat.size != count):
        raise ValueError("it is damaged")
    return [_image(binary, size) for binary in fat]


def _image(binary: lief.MachO.Binary, size: int) -> Image:
    header, kinds = binary.header, lief.MachO.Header.FILE_TYPE
    ends = [binary.fat_offset + each.file_offset + each.file_size for each in binary.segments]
    image.check_whole(ends, size)
    loaded = {kinds.EXECUTE: "program", kinds.DYLIB: "library", kinds.BUNDLE: "library"}
    kind = loaded.get(header.file_type, "object")
    own_name = lief.MachO.LoadCommand.TYPE.ID_DYLIB
    libraries = tuple(text(each.name) for each in binary.libraries if each.command != own_name)
    imports = frozenset(_plain(symbol.name) for symbol in binary.imported_symbols)
    static = kind == "program" and not libraries

    flags = lief.MachO.Header.FLAGS
    writable = (each.init_protection & _WRITABLE_CODE == _WRITABLE_CODE for each in binary.segments)
    defences = {
        image.NX: said(not header.has(flags.ALLOW_STACK_EXECUTION)),
        image.W_XOR_X: said(not any(writable)),
        image.CANARY: image.UNKNOWN if static else said("__stack_chk_fail" in imports),
        image.SIGNATURE: said(binary.has_code_signature),
    }
    if kind == "program":
        defences[image.PIE] = said(header.has(flags.PIE))
    commands = binary.dynamic_symbol_command
    return Image(
        image.MACHO,
        getattr(header.cpu_type, "name", image.UNKNOWN).lower(),
        kind,
        static,
        not commands or commands.nb_local_symbols <= 1,  # strip leaves one marker
        imports,
        frozenset(_plain(symbol.name) for symbol in binary.symbols) - imports,
        libraries,
        tuple(text(each.path) for each in binary.rpaths),
        {} if kind == "object" else defences,
    )


def _plain(name: str | bytes) -> str:
    """`connect` for `_connect$NOCANCEL`."""
    return text(name).removeprefix("_").partition("$")[0]
