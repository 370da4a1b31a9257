"""Linux capabilities by name, from a mask or from a file's `security.capability` attribute."""

import struct
from collections.abc import Iterable

from goosepen.tools.audit.findings import Severity

# In the order of their numbers.
_NAMES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
    NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
    SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
    WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE"""
# With these a process gains little that could harm another.
_MILD = "NET_BIND_SERVICE NET_BROADCAST IPC_LOCK SYS_NICE LEASE AUDIT_WRITE WAKE_ALARM"
_WORDS_BY_REVISION = {1: 1, 2: 2, 3: 2}


def of_mask(mask: int) -> list[str]:
    known = _NAMES.split()
    bits = (bit for bit in range(mask.bit_length()) if mask >> bit & 1)
    return [f"CAP_{known[bit] if bit < len(known) else bit}" for bit in bits]


def of_attribute(attribute: bytes) -> tuple[list[str], list[str]]:
    """The permitted and the inheritable ones. Raises ValueError for an unknown layout."""
    words = _WORDS_BY_REVISION.get(attribute[3]) if len(attribute) > 3 else None
    if words is None or len(attribute) < 4 + 8 * words:
        raise ValueError("its capabilities are stored in an unknown layout")
    values = struct.unpack_from(f"<{2 * words}I", attribute, 4)
    permitted, inheritable = (
        sum(word << 32 * at for at, word in enumerate(values[first::2])) for first in (0, 1)
    )
    return of_mask(permitted), of_mask(inheritable)


def severity(names: Iterable[str]) -> Severity:
    mild = _MILD.split()
    return "medium" if all(name.removeprefix("CAP_") in mild for name in names) else "high"


def listed(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
