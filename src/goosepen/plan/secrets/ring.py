"""The OS keyring, asked through a short-lived child.

A child can be ended when the keyring hangs. Values travel over pipes.
"""

import json
import signal
import sys

from goosepen.base import python
from goosepen.base.errors import Refused, reason

SERVICE = "goosepen"
PATIENCE = 60.0  # seconds; the user may be typing the keyring's password

_DONE, _ABSENT, _LOCKED, _FAILED = "done", "absent", "locked", "failed"


class Absent(Exception):
    """There is no keyring here."""


def get(name: str) -> str | None:
    return _ask("get", name)


def put(name: str, value: str) -> None:
    _ask("put", name, value)


def remove(name: str) -> None:
    _ask("remove", name)


def _ask(action: str, name: str, value: str = "") -> str | None:
    import subprocess

    text: str | None
    try:
        child = subprocess.run(
            python.command(f"{__name__}:serve"),
            input=json.dumps([action, name, value, PATIENCE]).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            timeout=PATIENCE,
        )
        outcome, text = json.loads(child.stdout)
    except subprocess.TimeoutExpired:
        outcome, text = _FAILED, f"no answer in {PATIENCE:g} s"
    except OSError as error:
        outcome, text = _FAILED, reason(error)
    except ValueError:
        outcome, text = _FAILED, "no answer"
    if outcome == _DONE:
        return text
    if outcome == _ABSENT:
        raise Absent
    problem = "is locked" if outcome == _LOCKED else f"failed ({text})"
    raise Refused(
        f"cannot {'store' if action == 'put' else action} the secret {name}: the keyring {problem}."
        f" Unlock it, or keep the secret in a file with `goosepen secret set --no-keyring {name}`"
    )


def serve() -> None:
    """In the child."""
    action, name, value, patience = json.load(sys.stdin)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(patience) + 5)  # in case the parent is killed first
    answer, sys.stdout = sys.stdout, sys.stderr  # a backend may print
    try:
        outcome = _act(action, name, value)
    except Exception as error:  # each backend has its own, whose text may quote anything
        outcome = _FAILED, type(error).__name__
    json.dump(outcome, answer)
    answer.flush()


def _act(action: str, name: str, value: str) -> tuple[str, str | None]:
    import keyring
    from keyring.errors import InitError, KeyringLocked, NoKeyringError

    try:
        backend = keyring.get_keyring()
        if backend.priority <= 0:  # those that stand in for none: one fails, the other forgets
            return _ABSENT, None
        if action == "get":
            return _DONE, backend.get_password(SERVICE, name)
        if action == "put":
            backend.set_password(SERVICE, name, value)
        elif backend.get_password(SERVICE, name) is not None:
            backend.delete_password(SERVICE, name)
    except NoKeyringError:
        return _ABSENT, None
    except (KeyringLocked, InitError):
        return _LOCKED, None
    return _DONE, None
