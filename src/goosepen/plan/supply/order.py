"""What the worker is told about an install. It goes over a pipe: the environment holds secrets."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

from goosepen.base.paths import follow, within
from goosepen.plan.supply.wanted import NPM, Package, Wanted
from goosepen.policy.folders import Folders
from goosepen.policy.rules import expand
from goosepen.policy.sources import Sources, method_of
from goosepen.policy.toolchains import SYSTEM_FOLDERS

SAY, END = "say", "end"  # the worker's messages; the text of the last is a refusal, or empty


@dataclass(frozen=True)
class Order:
    wanted: Wanted
    environment: Mapping[str, str]
    folders: Folders
    method: str | None
    projects: tuple[str, ...]  # neither seen nor believed; none if started in, say, the home folder
    hidden: tuple[str, ...]
    caller: int  # every pen ends with this process

    def __repr__(self) -> str:
        return f"<Order for {self.wanted}>"


def pack(wanted: Wanted, sources: Sources) -> bytes:
    return json.dumps(of(wanted, sources), default=vars).encode()


def of(wanted: Wanted, sources: Sources) -> Order:
    """The project's grants, hosts and limits are no part of it."""
    folders = sources.folders
    needed = [*(follow(home)[0] for home in folders.homes), *SYSTEM_FOLDERS]
    is_project = not any(within(path, sources.project) for path in needed)
    hidden = [
        expand(text, each.options.origin, start=each.start, home=folders.home, project=each.project)
        for each in sources.layers
        for text in each.options.hide
    ]
    return Order(
        wanted.replace(arguments=()),
        _with_registries(wanted, sources.environment),
        folders,
        method_of(sources.options)[0],
        (sources.project,) if is_project else (),
        tuple(hidden),
        os.getpid(),
    )


def _with_registries(wanted: Wanted, given: Mapping[str, str]) -> dict[str, str]:
    """The command's options, as the variables that outrank the user's files.

    The NAME of NAME=URL is left out, or a command could send that index's login to any host.
    """
    found = dict(given)
    for option, text in wanted.registries:
        url = text.rpartition("=")[2]
        if wanted.ecosystem == NPM:
            name = f"npm_config_{option.removeprefix('--')}".lower()
            found = {key: value for key, value in found.items() if key.lower() != name} | {
                name: url
            }
        elif option == "--index-url":
            found |= {"UV_DEFAULT_INDEX": url, "PIP_INDEX_URL": url}
        else:
            found["UV_INDEX"] = f"{found.get('UV_INDEX', '')} {url}"
    return found


def unpack(line: bytes) -> Order:
    fields = json.loads(line, object_hook=_with_tuples)
    wanted = fields["wanted"]
    wanted["packages"] = tuple(Package(**each) for each in wanted["packages"])
    for pairs in ("locked", "registries", "wheel"):
        if wanted[pairs]:
            wanted[pairs] = tuple(map(tuple, wanted[pairs]))
    return Order(**fields | {"wanted": Wanted(**wanted), "folders": Folders(**fields["folders"])})


def _with_tuples(table: dict[str, object]) -> dict[str, object]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in table.items()}
