"""What the three formats of native code have in common."""

from collections.abc import Mapping
from dataclasses import dataclass

ELF, MACHO, PE = "ELF", "Mach-O", "PE"
UNKNOWN = "unknown"

# Defences. Each format lists those that apply to it.
NX, PIE, RELRO, CANARY = "non-executable stack", "position independent", "RELRO", "stack canary"
W_XOR_X, FORTIFY = "no writable code", "fortified calls"
SIGNATURE, FLOW_GUARD = "has a signature", "control flow guard"


@dataclass(frozen=True)
class Image:
    """One architecture's code in a file."""

    format: str
    architecture: str
    kind: str  # "program", "library" or "object"
    static: bool
    stripped: bool
    imports: frozenset[str]
    symbols: frozenset[str]  # the names that it defines
    libraries: tuple[str, ...]
    search_paths: tuple[str, ...]
    defences: Mapping[str, str]  # "yes", "no", "partial" or UNKNOWN
    blind: str = ""  # why its imports are not the whole story


def said(truth: object) -> str:
    return "yes" if truth else "no"


def text(name: str | bytes) -> str:
    """lief gives bytes for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="replace")


def check_whole(ends: list[int], size: int) -> None:
    """lief reads what it can of a broken file, which would then seem to import nothing."""
    if not ends or max(ends) > size:
        raise ValueError("it is cut short or damaged")
