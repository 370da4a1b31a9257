"""gpg's agent, and a read-only home for gpg with only the public keys in it.

The agent's usual socket would export any key that has no passphrase. So the pen gets the "extra"
socket, which is made for machines that are trusted less: it signs and decrypts, and no more.
"""

import base64
import hashlib
import os
from collections.abc import Mapping

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.policy.folders import Folders, absolute
from goosepen.policy.model import COPY, SOCKET, Rule
from goosepen.policy.rules import named
from goosepen.policy.sockets import GNUPG_HOME, Absent, is_socket

START = "gpgconf --launch gpg-agent"
MAX_BYTES = 8 * 1024 * 1024

_EXTRA = "S.gpg-agent.extra"
_SETTINGS = b"""\
no-autostart
lock-never
no-auto-check-trustdb
no-random-seed-file
no-permission-warning
"""
_Z_BASE_32 = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", b"ybndrfg8ejkmcpqxot1uwisza345h769"
)


def home_of(folders: Folders, environment: Mapping[str, str]) -> str:
    return absolute(environment, "GNUPGHOME") or f"{folders.home}/.gnupg"


def socket_of(folders: Folders, environment: Mapping[str, str]) -> str | None:
    home = home_of(folders, environment)
    places = (*_runtime_folders(home, folders), home)
    return next(filter(is_socket, (f"{place}/{_EXTRA}" for place in places)), None)


def _runtime_folders(home: str, folders: Folders) -> list[str]:
    """Where gpg prefers to have its sockets. For an unusual home the name has a hash of that."""
    below = ""
    if home != f"{folders.home}/.gnupg":
        digest = hashlib.sha1(os.fsencode(home), usedforsecurity=False).digest()[:15]
        below = "/d." + base64.b32encode(digest).translate(_Z_BASE_32).decode()
    tops = (f"{run}/user/{os.geteuid()}" for run in ("/run", "/var/run"))
    return [f"{top}/gnupg{below}" for top in tops if os.path.isdir(top)][:1]


def for_signing(origin: str, folders: Folders, environment: Mapping[str, str]) -> list[Rule]:
    if (path := socket_of(folders, environment)) is None:
        raise Absent(f"{origin}: no gpg-agent is running with its extra socket. First run: {START}")
    agent, home = named(SOCKET, path, origin), home_of(folders, environment)

    def read(name: str) -> bytes:
        try:
            return read_bounded(f"{home}/{name}", MAX_BYTES)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise Refused(f"{origin}: cannot read {reason(error)}") from None

    chosen = [line for line in read("gpg.conf").splitlines() if line.startswith(b"default-key")]
    files = {name: read(name) for name in ("pubring.kbx", "pubring.gpg", "trustdb.gpg")}
    if b"use-keyboxd" in read("common.conf").split(b"\n"):
        keys = _from_database(read("public-keys.d/pubring.db"), origin)
        files |= {"pubring.kbx": b"", "pubring.gpg": keys}
    files["gpg.conf"] = _SETTINGS + b"".join(line + b"\n" for line in chosen)
    # A file of this form in a socket's place sends gpg on to another socket.
    onward = b"%Assuan%\nsocket=" + os.fsencode(agent.path) + b"\n"
    copies = [Rule(COPY, f"{GNUPG_HOME}/{n}", origin, content=c) for n, c in files.items() if c]
    for folder in (GNUPG_HOME, *_runtime_folders(GNUPG_HOME, folders)):
        copies.append(Rule(COPY, f"{folder}/S.gpg-agent", origin, content=onward))
    return [agent, *copies]


def _from_database(content: bytes, origin: str) -> bytes:
    """Since GnuPG 2.4 a daemon keeps the public keys. One after another, they are a keyring."""
    import sqlite3

    database = sqlite3.connect(":memory:")
    try:
        database.deserialize(content)
        return b"".join(
            key for (key,) in database.execute("SELECT keyblob FROM pubkey WHERE type=1")
        )
    except (sqlite3.Error, MemoryError) as error:  # the latter for an empty file
        raise Refused(f"{origin}: cannot read gpg's public keys: {error}") from None
    finally:
        database.close()
