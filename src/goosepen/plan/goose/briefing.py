"""What the model is told about the sandbox, so that it asks and does not retry."""

import json
from collections.abc import Collection, Iterable

from goosepen.base.messages import printable
from goosepen.plan.goose.settings import Settings
from goosepen.policy.model import WRITE, Policy

FILE = "goosepen-sandbox.md"  # in the config folder, where Goose finds the user's hints
SETTING = "CONTEXT_FILE_NAMES"
_USUAL = [".goosehints", "AGENTS.md"]
_MOST_LISTED = 12


def file_names(settings: Settings) -> str:
    """The value of SETTING that adds FILE to the hints that Goose reads."""
    return json.dumps([*(settings.get_list(SETTING) or _USUAL), FILE])


def text(shell: Policy, has_tmp: bool) -> str:
    writable = _listed(rule.path for rule in shell.of_kind(WRITE))
    writable += ", /tmp" if has_tmp else ", $TMPDIR (not /tmp)"
    private = "/tmp" if has_tmp else "$TMPDIR"
    reads = "most files" if shell.profile.reads_anywhere else "system folders and toolchains"
    if shell.shares_network:
        network = "The network is open."
    elif shell.asks:
        allowed = f"These hosts are allowed: {_listed(shell.hosts)}. " if shell.hosts else ""
        network = (
            f"{allowed}A connection to a new host waits while the user is asked; allow it time."
        )
    elif shell.hosts:
        network = f"Only these hosts can be reached: {_listed(shell.hosts)}."
    else:
        network = "There is no network, so downloads and installs from a registry fail."
    if shell.ceiling and (most := shell.ceiling.hosts) is not None:
        network = "" if shell.shares_network else f"{network} "
        network += f"The administrator forbids every host{' but ' if most else ''}{_listed(most)}."
    return (
        "You are running in a goosepen sandbox.\n"
        f"- You can write only to {writable} and tool caches. You can also read {reads}.\n"
        f"- {private} is not the user's own, so save what they should see in the project.\n"
        f"- {network}\n"
        "- Credentials, the user's other processes, Docker and sudo are out of reach.\n"
        "- You can edit git's hooks and config and the settings of agents and editors, but a change"
        " that would make a program outside run something is held until the user approves it.\n"
        "- A server that you start in the background lasts until the session ends.\n"
        "When the sandbox refuses something, do not retry it or look for a way round. Only the "
        "user can allow it. To ask, run `goosepen request --allow-write PATH` (or `--allow-read "
        "PATH`, or `--allow-host HOST`) as a shell command of its own. A new grant reaches only "
        "the shell, so use the shell for that path, and not your file tools. If the answer is no, "
        "do without, or tell the user what you need.\n"
    )


def about_newcomers(names: Collection[str]) -> str:
    """Of the extensions that nobody was there to be asked about."""
    if not names:
        return ""
    return (
        f"These extensions have no manifest, so they get no files and no network: {_listed(names)}."
        " If one fails, or its tools are missing, ask the user to run `goosepen ext add --all`.\n"
    )


def _listed(items: Iterable[object]) -> str:
    # Goose takes `@name` in a hint for a file to include.
    words = [json.dumps(printable(str(item))).replace("@", "(at)") for item in items]
    return ", ".join(words[:_MOST_LISTED]) + (" and others" if len(words) > _MOST_LISTED else "")
