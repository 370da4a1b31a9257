"""Asking OSV about packages. For an install, as for Goose, no answer is no refusal."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import follow
from goosepen.plan.supply import pens, runtimes
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.wanted import NPM, PYPI, Wanted
from goosepen.policy.hosts import BadHost
from goosepen.policy.urls import rule_for_url

DEFAULT_ENDPOINT = "https://api.osv.dev/v1/query"
SECONDS, LIST_SECONDS = 60, 600
_ECOSYSTEMS = {PYPI: "PyPI", NPM: "npm"}
_MOST_SHOWN = 5
_MOST_BYTES = 16 << 20


def screen(order: Order, exact: Wanted, say: Callable[[str], None]) -> bool:
    """Raises `Refused` for malware. Returns whether OSV answered in full."""
    job, ecosystem = _job(order), _ECOSYSTEMS[exact.ecosystem]
    queries = [
        {"commit": each.version}
        if each.is_repository
        else {"package": {"name": each.name, "ecosystem": ecosystem}, "version": each.version}
        for each in exact.packages
    ]
    result = pens.run(order, job.doing("query", SECONDS, queries=queries))
    if result.lines:  # even if a later page failed
        raise Refused(f"OSV lists it as malware: {'; '.join(result.lines[:_MOST_SHOWN])}")
    if result.failure:
        host = job.hosts[0]
        say(f"could not ask OSV at {host}, so {exact} is not checked for malware: {result.failure}")
    return not result.failure


def advisories(order: Order, packages: Sequence[tuple[str, str, str]]) -> tuple[list[bytes], str]:
    """For each ecosystem, name and version. Returns untrusted lines, as `inside/osv.py` writes
    them, and why there may be more.
    """
    queries = [{"package": {"name": n, "ecosystem": e}, "version": v} for e, n, v in packages]
    with tempfile.TemporaryDirectory() as made:
        folder = follow(made)[0]
        job = _job(order).doing("list", LIST_SECONDS, queries=queries, folder=folder)
        failure = pens.run(order, replace(job, writes=folder)).failure
        try:
            return read_bounded(f"{folder}/advisories", _MOST_BYTES).splitlines(), failure
        except OSError as error:
            return [], failure or error.strerror or "no answer"


def _job(order: Order) -> pens.Job:
    endpoint = order.environment.get("OSV_ENDPOINT", "").strip() or DEFAULT_ENDPOINT
    try:
        host = rule_for_url(endpoint, "OSV")
    except BadHost:
        host = None
    if host is None or not endpoint.lower().startswith(("http://", "https://")):
        raise Refused("OSV_ENDPOINT is not an http or https URL; correct it, or unset it")
    python = runtimes.own_python(order)
    return pens.Job("osv.py", python.interpreter, (host,), python.folders, {"endpoint": endpoint})
