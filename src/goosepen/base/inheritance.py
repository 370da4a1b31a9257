"""Undoing what starting Python did to the process, so that a command inherits the original."""

import os
import sys

from goosepen.base.errors import Refused


def restore() -> None:
    # The next file would take a closed stream's place. Input and output must still fail.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.close(fd)
        os.set_inheritable(os.open(os.devnull, (os.O_WRONLY, os.O_RDONLY, os.O_RDWR)[fd]), True)
        name = ("stdin", "stdout", "stderr")[fd]
        setattr(sys, name, getattr(sys, name) or open(fd, "w" if fd else "r", closefd=False))  # noqa: SIM115
    os.close(fd)
    # In the C locale, Python sets LC_CTYPE for itself and its children.
    if os.environ.get("LC_CTYPE", "").lower() in ("c.utf-8", "c.utf8"):
        try:
            with open("/proc/self/environ", "rb") as file:
                original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        except OSError:
            return
        del os.environ["LC_CTYPE"]
        if b"LC_CTYPE" in original:
            os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]


def current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise Refused("the current folder no longer exists; change to another") from None
