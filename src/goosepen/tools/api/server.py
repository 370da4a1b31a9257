"""The host that `goosepen.run` starts: one request in, one answer out."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from goosepen.base import inheritance
from goosepen.base.errors import Refused, reason
from goosepen.monitor import session
from goosepen.policy import values
from goosepen.policy.folders import absolute
from goosepen.policy.model import OFF, Limits, Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather


def serve() -> None:
    channel, caller = int(sys.argv[2]), int(sys.argv[3])
    try:
        inheritance.restore()
        os.set_inheritable(channel, False)
        with open(channel, "rb", closefd=False) as file:
            answer = _answer(json.loads(file.readline()), caller)
    except Exception as error:
        answer = {"refused": reason(error)[:4000]}
    try:
        os.write(channel, json.dumps(answer).encode())
    finally:
        os._exit(0)


def _answer(request: dict[str, Any], caller: int) -> dict[str, object]:
    given = request["env"]
    # `env` is the command's. It can add to what is hidden, but does not choose the settings.
    sources = gather(_options(request), os.environ, inheritance.current_folder())
    if given is not None:
        homes = (*sources.folders.homes, *filter(None, [absolute(given, "HOME")]))
        folders = sources.folders.replace(homes=tuple(dict.fromkeys(homes)))
        sources = sources.replace(environment=os.environ | given, folders=folders)
    policy = resolve(sources, request["command"])
    if given is not None:
        kept = {name: value for name, value in policy.environment.items() if name in given}
        policy = policy.replace(environment=kept)
    outcome = session.supervise(
        policy, request["command"], name=request.get("name"), last_act=True, owner=caller
    )
    return {**vars(outcome), "timeout": policy.limits.timeout}


def _options(request: dict[str, Any]) -> Options:
    def each(name: str, reader: Callable[[str, str], str] = values.path) -> tuple[str, ...]:
        return tuple(reader(text, name) for text in request.get(name, ()))

    method = values.method(request["method"], "method") if "method" in request else None
    if method == OFF:
        raise Refused("method: goosepen.run is always sandboxed")
    limits: dict[str, Any] = {
        name: reader(request[name], name)
        for name, reader in values.LIMITS.items()
        if name in request
    }
    return Options(
        FLAGS,
        method=method,
        profile=values.profile(request["profile"], "profile") if "profile" in request else None,
        project=values.path(request["project"], "project") if "project" in request else None,
        read=each("allow_read"),
        write=each("allow_write"),
        hide=each("hide"),
        sockets=each("allow_socket"),
        env=each("allow_env", values.variable),
        hosts=each("allow_host", values.host) if "allow_host" in request else None,
        secrets=each("secret", values.secret),
        publish=each("publish", values.published),
        limits=Limits(**limits),
        checkpoint=request.get("checkpoint"),
    )
