"""Whether `ext run` could start a server.

A server that works today must not stop working because it was protected.
"""

import os
from collections.abc import Callable
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.plan.clients.servers import Server
from goosepen.plan.extensions import Configured, checkouts, commands, launch, wrapped
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose.extensions import settings_of
from goosepen.plan.supply import Wanted, choosing, order
from goosepen.policy.sources import Sources
from goosepen.tools.clients import granting

# These fetch or build their code at each start, into a cache that a pen does not keep.
_FETCHERS = """bunx,bun x,pnpx,pnpm dlx,yarn dlx,npm exec,npm x,dnx,jbang,go run,cargo run
    ,dotnet run,nix run,nix shell,nix-shell,mise x,mise exec"""
_OTHER_USERS = ("sudo", "doas", "pkexec", "flatpak", "snap")
_WRAPPERS = ("env", "sh", "bash", "dash", "zsh", "fish")
_REMOTE_CODE = ("npm:", "jsr:", "https:")

Install = Callable[[Wanted, Sources], None]


def check(server: Server, here: Places, install: Install | None) -> None:
    """Raises `Refused`, with the reason. With no `install`, it uses no network."""
    here = here.as_in_a_project()
    configured = granting.as_configured(server, here, strict=False)
    if server.config.client == "goose":
        paths = settings_of(here.sources.environment).search_paths
        configured = replace(configured, search_paths=paths)
        here = Places(wrapped.with_search_paths(paths, here.sources))
    _check_launcher(configured.command)
    launch.check_same_package(configured, here)
    if wanted := commands.package_of(configured.command):
        choosing.installers(order.of(wanted, here.sources))  # it has a Node, or that Python
        if install and not server.config.project:  # the user has not chosen a project's code
            install(wanted, here.sources)
    elif not _is_left_to_the_client(configured):
        command, folder = launch.of_client(configured, here)
        if not is_there(command[0]):
            raise Refused(f"its program, {os.path.basename(command[0])}, is not there")
        if checkout := checkouts.find(command, folder):
            if not checkouts.own_environment(checkout):
                choosing.installers(order.of(checkouts.wanted_for(checkout), here.sources))


def is_there(program: str) -> bool:
    return program.startswith("/") and os.path.isfile(program) and os.access(program, os.X_OK)


def _check_launcher(command: tuple[str, ...]) -> None:
    program = os.path.basename(command[0])
    if program in _OTHER_USERS:
        raise Refused(f"{program} needs rights that no pen has")
    words = [program, *command[1:2]]
    for start in map(str.split, _FETCHERS.split(",")):
        if words[: len(start)] == start:
            raise Refused(
                f"`{' '.join(start)}` gets its code at each start, which a pen cannot; start it "
                "with npx or uvx, or install it and name its program"
            )
    if program == "deno" and any(word.startswith(_REMOTE_CODE) for word in command):
        raise Refused("deno gets its code at each start, which a pen cannot; start it with npx")
    inner = " ".join(command[1:]).split() if program in _WRAPPERS else []
    if runner := next(filter(commands.is_runner, inner), None):
        runner = os.path.basename(runner)
        raise Refused(f"it starts {runner} through {program}; give {runner} itself as the command")


def _is_left_to_the_client(configured: Configured) -> bool:
    """Whether only the client knows a path that says what runs."""
    words = (
        configured.command if commands.is_runner(configured.command[0]) else configured.command[:1]
    )
    texts = (*words, configured.folder or "", configured.variables.get("PATH", ""))
    return any("$" in text for text in texts)
