"""A custom provider whose token is the output of a command (`auth.command`).

Such a command needs a login that no pen has, and Goose would hold the real token. So it runs once,
outside, before any pen does. Goose is told that the provider has a plain key, and gets a stand-in.
"""

import json
import os
from collections.abc import Mapping

from goosepen.base import errands
from goosepen.base.errors import Refused, reason
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import list_at, table_at, text_at
from goosepen.plan.goose import trust
from goosepen.plan.goose.credentials import MAX_VALUE
from goosepen.plan.goose.providers import Provider
from goosepen.policy.model import Policy
from goosepen.policy.toolchains import find_program

_USUAL_SECONDS = 10


def fetch(provider: Provider, definition: bytes, policy: Policy) -> tuple[str, bytes]:
    """The token, and the definition that Goose is to have."""
    table = document.json_table(definition, provider.definition or "")
    auth, what = table_at(table, "auth"), f"the command for the token of {provider.name}"
    environment = {**policy.given, "PATH": trust.search_path(policy.given, policy)}
    folder = os.path.join(policy.folders.home, text_at(auth, "cwd"))  # never the project
    name, arguments = text_at(auth, "command"), [*map(str, list_at(auth, "args"))]
    if (program := find_program(name, environment, folder)) is None:
        raise Refused(f"cannot find {name}, {what}; give its full path, outside the project")
    for path in (folder, program, *(os.path.join(folder, word) for word in arguments)):
        if os.path.lexists(path) and trust.in_reach(path, policy):
            raise Refused(
                f"{what} runs outside the sandbox, so it cannot use {path}, which a pen can write"
            )
    seconds = auth.get("timeout_seconds")
    seconds = seconds if isinstance(seconds, int) else _USUAL_SECONDS
    token = errands.run("goose token", what, [program, *arguments], folder, environment, seconds)
    table |= {"auth": None, "api_key_env": provider.secrets[0], "requires_auth": True}
    return token, json.dumps(table).encode()


def output_of(
    what: str, command: list[str], folder: str, environment: Mapping[str, str], seconds: int
) -> str:
    """No error quotes what it printed, which may be the token."""
    import subprocess

    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=b"", capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{what} gave no answer in {seconds} s") from None
    except OSError as error:
        raise Refused(f"cannot start {what}: {reason(error)}") from None
    if done.returncode:
        raise Refused(f"{what} failed with status {done.returncode}; run it yourself to see why")
    token = done.stdout.decode(errors="replace").strip()
    if not (0 < len(token) <= MAX_VALUE and token.isprintable()):
        raise Refused(f"{what} did not print one line with a token")
    return token
