"""Whom a bundle is sealed to, and what opens it."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import pyrage

from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded, write_atomically
from goosepen.policy.folders import Folders
from goosepen.tools.incident import turns

_MOST_BYTES = 64 << 10
_SECRET = "AGE-SECRET-KEY-1"


def path(folders: Folders) -> str:
    return f"{folders.own_data}/incident.key"


def recipients(given: Sequence[str], folders: Folders) -> list[Any]:
    """Those `given`, or else the user's own key, which is made if there is none."""
    if given:
        return [_recipient(text.strip()) for text in given]
    try:
        _make(folders)
    except OSError as error:
        raise Refused(f"cannot make a key: {reason(error)}; or give --recipient") from None
    own = [each for each in identities(path(folders)) if hasattr(each, "to_public")]
    if not own:
        raise Refused(f"{path(folders)} holds no age key")
    return [own[0].to_public()]


def identities(file: str) -> list[Any]:
    try:
        data = read_bounded(file, _MOST_BYTES)
    except OSError as error:
        raise Refused(f"cannot read the key: {reason(error)}; name it with --identity") from None
    with contextlib.suppress(UnicodeError, pyrage.IdentityError):
        lines = [line.strip() for line in decode(data).splitlines()]
        if any("PRIVATE KEY-----" in line for line in lines):
            return [pyrage.ssh.Identity.from_buffer("\n".join(filter(None, lines)).encode())]
        keys = [line.upper().split()[0] for line in lines if line.upper().startswith(_SECRET)]
        if keys:
            return [pyrage.x25519.Identity.from_str(key) for key in keys]
    raise Refused(f"{file} holds neither an age key nor an SSH key without a passphrase")


def _recipient(text: str) -> Any:
    try:
        if text.startswith("ssh-"):
            return pyrage.ssh.Recipient.from_str(text)
        return pyrage.x25519.Recipient.from_str(text.lower())
    except pyrage.RecipientError:  # not quoted: it may be the private half
        raise Refused("--recipient takes a public key: age1..., ssh-ed25519 or ssh-rsa") from None


def _make(folders: Folders) -> None:
    """Under a lock: a key that replaced another would leave a bundle that nothing opens."""
    lock = turns.take(folders.own_data)
    try:
        if not os.path.lexists(path(folders)):
            key = pyrage.x25519.Identity.generate()
            write_atomically(path(folders), f"# public key: {key.to_public()}\n{key}\n".encode())
    finally:
        os.close(lock)
