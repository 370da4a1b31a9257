"""Looking up a few of the secrets that Goose has stored. No other value reaches the planner."""

import json
import signal
from collections.abc import Collection

from goosepen.base import errands
from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.helpers.goose import document

PATIENCE = 120  # seconds; the user may be typing the keyring's password


def look_up(names: Collection[str], config_folder: str, uses_keyring: bool) -> dict[str, str]:
    """The values of those `names` that are in Goose's keyring item, else in secrets.yaml."""
    if not names:
        return {}
    found: dict[str, str] = errands.run("goose secrets", [*names], config_folder, uses_keyring)
    return found


def stored_values(names: list[str], config_folder: str, uses_keyring: bool) -> dict[str, str]:
    before = signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(PATIENCE)
    try:
        stored = _keyring_item() if uses_keyring else None
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
    if stored is None:
        file = document.load(f"{config_folder}/secrets.yaml")
        stored = file.table if file else {}
    values = {name: stored[name] for name in names if stored.get(name) is not None}
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}


def _give_up(number: int, frame: object) -> None:
    raise Refused(
        "got no answer when asking for Goose's secrets; unlock the keyring, or set"
        " GOOSE_DISABLE_KEYRING=1 and put the keys in the environment"
    )


def _keyring_item() -> dict[str, object] | None:
    import keyring

    try:
        item = keyring.get_password("goose", "secrets")
    except Refused:
        raise
    except Exception as error:  # each backend has errors of its own
        debug(f"no keyring ({type(error).__name__}); trying secrets.yaml")
        return None
    return None if item is None else document.json_table(item, "Goose's item in the keyring")
