"""Installing from a Python index: with uv if the user has it, else with pip."""

import os
from urllib.parse import unquote

from goosepen.base.paths import follow, within
from goosepen.plan.supply import runtimes
from goosepen.plan.supply.installer import (
    Installer,
    advice_on_logins,
    registry_hosts,
    user_of,
    without_login,
)
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.pens import Job
from goosepen.policy.presets import pypi as settings


def installer(order: Order) -> Installer:
    python, uv = runtimes.python(order), runtimes.uv(order)
    hosts = registry_hosts(order)  # refuses a URL whose login cannot be told from its host
    registries = list(settings.registries(user_of(order)))
    # pip's settings come first. Each tool prefers its own, and falls back on the other's.
    mains = [each for each in registries if each.replaces]
    chosen = (mains[-1:] if uv else mains[:1]) + [each for each in registries if not each.replaces]
    options, reads = [], [*python.folders, *([uv] if uv else [])]
    for registry in chosen:
        url = without_login(registry.url)
        if url.startswith("file:") or "://" not in url:
            path = unquote(url.removeprefix("file:")) if url.startswith("file:") else url
            if not _may_show(path, order):
                continue
            reads.append(path)
        is_listing = registry.where.endswith("FIND_LINKS") or url.startswith("/")
        further = "--find-links" if is_listing else "--extra-index-url"
        options.append(f"{'--index-url' if registry.replaces else further}={url}")
        if url.startswith("http://") and not uv:
            options.append(f"--trusted-host={url.split('/')[2]}")
    job = Job(
        script="pypi.py",
        python=python.interpreter,
        hosts=hosts,
        reads=tuple(reads),
        settings={"uv": uv, "options": list(dict.fromkeys(options))},
    )
    return Installer(python, job, advice_on_logins(each.url for each in registries))


def _may_show(path: str, order: Order) -> bool:
    """A local index is the user's word, unless it is the project's or holds a home folder."""
    real = follow(path)[0]
    return (
        path.startswith("/")
        and os.path.exists(real)
        and not any(within(real, project) for project in order.projects)
        and not any(within(follow(home)[0], real) for home in order.folders.homes)
    )
