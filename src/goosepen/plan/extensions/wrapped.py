"""A client's command that is itself `goosepen ext run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goosepen.plan.extensions.configured import Configured
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, Layer, Sources, gather

_SWITCHES = ("--trace",)


@dataclass(frozen=True)
class Wrapped:
    name: str
    flags: Mapping[str, list[str]]
    command: tuple[str, ...]  # after `--`


def read(command: Sequence[str]) -> Wrapped | None:
    if tuple(command[1:3]) != ("ext", "run") or os.path.basename(command[0]) != "goosepen":
        return None
    names: list[str] = []
    flags: dict[str, list[str]] = {}
    words = iter(command[3:])
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            break
        if not word.startswith("--"):
            names.append(word)
        elif word not in _SWITCHES:
            flags.setdefault(flag, []).append(value if equals else next(words, ""))
    return Wrapped(names[0], flags, tuple(words)) if len(names) == 1 else None


def with_search_paths(folders: Sequence[str], sources: Sources) -> Sources:
    given = sources.environment
    path = ":".join(dict.fromkeys((*given.get("PATH", os.defpath).split(":"), *folders)))
    return sources.replace(environment={**given, "PATH": path})


def sources_for(configured: Configured | None, sources: Sources) -> Sources:
    """The session's, with the project and the hidden paths that such a command names."""
    if configured and configured.search_paths:  # where its Node, Python or uv may be
        sources = with_search_paths(configured.search_paths, sources)
    inner = read(configured.command) if configured else None
    if inner is None or not {"--project", "--hide"} & {*inner.flags}:
        return sources
    project = inner.flags.get("--project", [None])[-1]
    asked = Options(FLAGS, project=project, hide=tuple(inner.flags.get("--hide", ())))
    if project is None:
        return sources.replace(
            layers=(Layer(asked, sources.folder, sources.project, typed=True), *sources.layers)
        )
    own = gather(asked, sources.environment, sources.folder)
    return own.replace(layers=(*own.layers, *sources.layers))
