"""Looking up a few of the secrets that Goose has stored.

A short-lived child does it. The other secrets then never enter the host, of which the pen's
first process is a fork, and neither do the keyring's libraries, which would double its size.
"""

from __future__ import annotations

import json
import os
import signal

from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.helpers.goose import document

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from goosepen.helpers.goose.document import Table

PATIENCE = 120  # seconds; the user may be typing the keyring's password


def look_up(names: Collection[str], config_folder: str, uses_keyring: bool) -> dict[str, str]:
    """The values of those `names` that are in Goose's keyring item, else in secrets.yaml."""
    if not names:
        return {}
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE)
            with open(writer, "w") as pipe:
                json.dump(_answer(names, config_folder, uses_keyring), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass  # SIGCHLD was inherited ignored
    if not text:
        raise Refused(
            "got no answer when asking for Goose's secrets; unlock the keyring, or set"
            " GOOSE_DISABLE_KEYRING=1 and put the keys in the environment"
        )
    answer: dict[str, str] | str = json.loads(text)
    if isinstance(answer, str):
        raise Refused(answer)
    return answer


def _answer(names: Collection[str], config_folder: str, uses_keyring: bool) -> dict[str, str] | str:
    try:
        stored = _keyring_item() if uses_keyring else None
        if stored is None:
            file = document.load(f"{config_folder}/secrets.yaml")
            stored = file.table if file else {}
    except Refused as error:
        return str(error)
    values = {name: stored[name] for name in names if stored.get(name) is not None}
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}


def _keyring_item() -> Table | None:
    import keyring

    try:
        item = keyring.get_password("goose", "secrets")
    except Exception as error:  # each backend has errors of its own
        debug(f"no keyring ({type(error).__name__}); trying secrets.yaml")
        return None
    return None if item is None else document.json_table(item, "Goose's item in the keyring")
