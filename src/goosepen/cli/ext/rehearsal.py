"""Starts a new extension once, under its manifest, to see whether it gets as far as a greeting.

A client drops an extension that fails as it starts, so a session cannot ask for what it lacked.
Here its last words can still be judged, as those of a failed call are.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
from contextlib import suppress

from goosepen.base.paths import follow
from goosepen.helpers.asking import failures, lacks
from goosepen.plan.extensions import Configured, confinement, drafting, launch
from goosepen.plan.extensions.configured import CARRIER
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.policy import allowed
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options

_SECONDS, _LAST_WORDS = 20, 16 * 1024  # one that is slower has not failed yet
_CLIENT = {"name": "goosepen", "version": "1"}
_GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT},
}


def widened(name: str, manifest: Manifest, configured: Configured, places: Places) -> Manifest:
    """`manifest`, which is on the shelf, with what it was refused if it could not start."""
    if not (error := _last_words(name, configured)):
        return manifest
    chosen = Launch(name, manifest, *launch.of_manifest(manifest, places), configured.variables)
    policy = confinement.policy_for(chosen, places)
    paths: dict[str, list[str]] = {allowed.READ: [], allowed.WRITE: [], allowed.SOCKET: []}
    for grant in (denial.grant for denial in failures.refused(error, policy)):
        if grant and grant.flag in paths:
            paths[grant.flag].append(_anchored(follow(grant.value)[0], places))
    read, write, sockets = (tuple(each) for each in paths.values())
    options = Options(drafting.ORIGIN, read=read, write=write, sockets=sockets)
    spawn = lacks.could_not_start_a_program(error, policy)
    return drafting.combined(manifest, Manifest(options, spawn=spawn))


def _anchored(path: str, places: Places) -> str:
    """What it wants of this project, it will want of the next."""
    project = places.sources.project
    if places.has_project and f"{path}/".startswith(f"{project}/"):
        return PROJECT[0] + path.removeprefix(project)
    return places.short(path)


def _last_words(name: str, configured: Configured) -> str:
    """Empty unless it ends by itself with a failure."""
    passed = [word for variable in configured.variables for word in ("--env", variable)]
    carried = {CARRIER + variable: value for variable, value in configured.variables.items()}
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [sys.executable, "-E", "-P", "-m", "goosepen", "ext", "run", *passed, name],
            env={**os.environ, **carried},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            start_new_session=True,
        ) as server,
    ):
        assert server.stdin and server.stdout
        try:
            with suppress(BrokenPipeError):
                server.stdin.write(json.dumps(_GREETING).encode() + b"\n")
            if not select.select([server.stdout], [], [], _SECONDS)[0]:
                return ""
            if b'"result"' in server.stdout.readline(_LAST_WORDS):
                return ""
            server.stdin.close()
            server.wait(_SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        finally:
            server.terminate()
        errors.seek(max(0, os.fstat(errors.fileno()).st_size - _LAST_WORDS))
        return errors.read().decode(errors="replace")
