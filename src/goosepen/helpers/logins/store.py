"""Each sign-in has a folder of its own, so that a keeper can be given that one and no other.

Readers take no lock, since the file is replaced in one step. Signing out leaves a file that says
so, and the folder stays: a running keeper could not follow it to a new one.
"""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from typing import Any, TypeVar

from goosepen.base.errors import Refused, reason
from goosepen.base.files import make_private_folder, read_bounded, write_atomically
from goosepen.base.record import Record
from goosepen.helpers.logins.model import BASIC, NO_SECRET, POST, Issuer, Login, Tokens, is_token

VERSION = 1
PATIENCE = 150.0  # seconds to wait for the lock, which is longer than a renewal takes
_FAR_FUTURE = 1e11  # every number is a time, and has to be one that can be shown
_MAX_BYTES = 256 << 10
_DAMAGED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
_PARTS: dict[object, type[Record]] = {Issuer: Issuer, Tokens: Tokens}

R = TypeVar("R", bound=Record)


class Damaged(Refused):
    """Signing in or out may replace it."""


def path(folder: str) -> str:
    return f"{folder}/login.json"


def read(folder: str) -> Login | None:
    file = path(folder)
    try:
        data, mode = read_bounded(file, _MAX_BYTES), os.stat(file).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Refused(f"cannot read the sign-in: {reason(error)}") from None
    if mode & 0o077:
        raise Refused(f"{file} is open to other users; run `chmod 600` on it")
    try:
        document = json.loads(data)
        if document["version"] > VERSION:
            raise Refused(f"{file} is from a later goosepen; upgrade to use it")
        return None if document["login"] is None else parsed(document["login"])
    except _DAMAGED:
        raise Damaged(f"{file} is damaged; sign in again") from None


def write(folder: str, login: Login | None) -> None:
    """Under the lock. None is for having signed out."""
    document = {"version": VERSION, "login": login and as_data(login)}
    try:
        write_atomically(path(folder), json.dumps(document, indent=2).encode() + b"\n")
    except OSError as error:
        raise Refused(f"cannot store the sign-in: {reason(error)}") from None


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    try:
        make_private_folder(folder)
        fd = os.open(f"{folder}/lock", os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise Refused(f"cannot store the sign-in: {reason(error)}") from None
    try:
        deadline = time.monotonic() + PATIENCE
        while not _takes(fd):
            if time.monotonic() > deadline:
                raise Refused(f"another goosepen has held the sign-in for over {PATIENCE:g} s")
            time.sleep(0.02)
        yield
    finally:
        os.close(fd)


def _takes(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def note_path(folder: str) -> str:
    return f"{folder}/wanted.json"


def as_data(record: Record) -> dict[str, Any]:
    return {k: as_data(v) if isinstance(v, Record) else v for k, v in vars(record).items()}


def checked(login: object) -> Login:
    """One that has come from the client's process, which a server may have taken over."""
    try:
        if isinstance(login, Login) and len(text := json.dumps(as_data(login))) < _MAX_BYTES // 2:
            return parsed(json.loads(text))
    except _DAMAGED:
        pass
    raise Refused("the server's answer is too long, or is not a sign-in")


def parsed(data: Any) -> Login:
    login = _built(Login, data)
    if not is_token(login.tokens.access) or login.issuer.method not in (NO_SECRET, BASIC, POST):
        raise ValueError
    return login


def _built(kind: type[R], data: Any) -> R:
    """Each field is there, and has the type of its annotation."""
    return kind.from_fields({k: _value(form, data[k]) for k, form in kind.__annotations__.items()})


def _value(form: object, value: Any) -> object:
    if form in _PARTS:
        return _built(_PARTS[form], value)
    if form is str and isinstance(value, str):
        return value
    if form is float and type(value) in (int, float) and 0 <= value < _FAR_FUTURE:
        return value
    if form == tuple[str, ...] and isinstance(value, list):
        return tuple(_value(str, each) for each in value)
    raise ValueError
