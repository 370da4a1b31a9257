"""The monitor that `goosepen.run` starts: one request in, one answer out."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from goosepen.base import inheritance
from goosepen.base.errors import Refused, reason
from goosepen.helpers.journal.interface import Report
from goosepen.monitor import session
from goosepen.plan import pens
from goosepen.policy import values
from goosepen.policy.folders import absolute
from goosepen.policy.model import OFF, Limits, Options
from goosepen.policy.plans import SessionPlan
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, Sources, gather, limits_of


def serve(*numbers: str) -> None:
    channel, caller = map(int, numbers)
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
    outcome = session.run(lambda new: _plan(new, request), last_act=True, owner=caller)
    if outcome.failure:
        raise Refused(outcome.failure)
    timeout = _sources(request).options if outcome.out_of_time else ()
    return {**vars(outcome), "timeout": limits_of(timeout)[0].timeout}


def _sources(request: dict[str, Any]) -> Sources:
    return gather(_options(request), os.environ, inheritance.current_folder())


def _plan(new: str, request: dict[str, Any]) -> SessionPlan:
    given = request["env"]
    # `env` is the command's. It can add to what is hidden, but does not choose the settings.
    sources = _sources(request)
    if given is not None:
        homes = (*sources.folders.homes, *filter(None, [absolute(given, "HOME")]))
        folders = sources.folders.replace(homes=tuple(dict.fromkeys(homes)))
        sources = sources.replace(environment=os.environ | given, folders=folders)
    policy = resolve(sources, request["command"])
    if given is not None:
        kept = {name: value for name, value in policy.environment.items() if name in given}
        policy = policy.replace(environment=kept)
    report = Report("", command=tuple(request["command"]), name=request.get("name"))
    return pens.alone(new, policy, report)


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
