"""Landlock, which stops what a read-only mount lets through: FIFOs, sockets and signals."""

import os
import stat
import struct

from goosepen.backends.linux import kernel

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_BLOCK, _REFER = 1 << 11, 1 << 13
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_SCOPE_SIGNALS, _SCOPE_SOCKETS_AND_SIGNALS = 0b10, 0b11

TRUNCATE_ABI = 3
SCOPES_ABI = 6
UNIX_SOCKETS_ABI = 9
_RIGHTS_SINCE = ((UNIX_SOCKETS_ABI, 17), (5, 16), (3, 15), (2, 14), (1, 13))  # ABI, bits known

LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
USE = READ | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV  # files that are there, but no new ones
WRITE = (_RESOLVE_UNIX - 1) & ~_MAKE_BLOCK
CONNECT = _RESOLVE_UNIX  # a pen's own sockets need no rule


def abi() -> int:
    """0 if this kernel has no Landlock, or has it switched off."""
    try:
        return kernel.syscall("landlock", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


class Ruleset:
    """Denies all that this version of Landlock can, but for what `allow` names."""

    def __init__(self, version: int) -> None:
        if version == 0:
            self._handled, self.fd = 0, os.open(os.devnull, os.O_RDONLY)
            return
        self._handled = (1 << next(bits for since, bits in _RIGHTS_SINCE if version >= since)) - 1
        scopes = _SCOPE_SOCKETS_AND_SIGNALS if version >= SCOPES_ABI else 0
        handled = struct.pack("QQQ", self._handled, 0, scopes)
        self.fd = kernel.syscall("landlock", _CREATE_RULESET, handled, len(handled), 0)

    def allow(self, fd: int, rights: int) -> None:
        rights &= self._handled
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= _FOR_FILES
        if rights:
            rule = struct.pack("=Qi", rights, fd)
            kernel.syscall("landlock", _ADD_RULE, self.fd, _PATH_BENEATH, rule, 0)

    def restrict_self(self) -> None:
        if self._handled:
            kernel.syscall("landlock", _RESTRICT_SELF, self.fd, 0)


def scope_signals() -> None:
    """From now on this process can signal and examine only its descendants. Takes ABI 6."""
    handled = struct.pack("QQQ", _REFER, 0, _SCOPE_SIGNALS)
    ruleset = kernel.syscall("landlock", _CREATE_RULESET, handled, len(handled), 0)
    root = os.open("/", os.O_PATH)  # every layer refuses a move to another folder, unless told
    try:
        rule = struct.pack("=Qi", _REFER, root)
        kernel.syscall("landlock", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        kernel.syscall("landlock", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(root)
        os.close(ruleset)
