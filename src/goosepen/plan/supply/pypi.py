"""Installing from a Python index: with uv if the user has it, else with pip."""

import os
from urllib.parse import unquote

from goosepen.base.paths import follow, within
from goosepen.plan.supply import runtimes
from goosepen.plan.supply.installer import Installer, registry_hosts, user_of
from goosepen.plan.supply.logins import Logins
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.pens import Job
from goosepen.policy.presets import pypi as settings


def installers(order: Order) -> list[Installer]:
    """One for each Python that may be tried."""
    pythons, uv, logins = runtimes.pythons(order), runtimes.uv(order), Logins(user_of(order))
    hosts = registry_hosts(order)  # refuses a URL whose login cannot be told from its host
    registries = list(settings.registries(user_of(order)))
    # pip's settings come first. Each tool prefers its own, and falls back on the other's.
    mains = [each for each in registries if each.replaces]
    chosen = (mains[-1:] if uv else mains[:1]) + [each for each in registries if not each.replaces]
    options, reads = [], [uv] if uv else []
    for registry in dict.fromkeys(chosen):
        url = logins.in_url(registry.url, registry.name)
        if url.startswith("file:") or "://" not in url:
            path = unquote(url.removeprefix("file:")) if url.startswith("file:") else url
            if not _may_show(path, order):
                continue
            reads.append(path)
        is_listing = registry.where.endswith("FIND_LINKS") or url.startswith("/")
        further = "--find-links" if is_listing else "--extra-index-url"
        options.append(f"{'--index-url' if registry.replaces else further}={url}")
        if url.startswith("http://") and not uv:
            options.append(f"--trusted-host={url.split('/')[2].rpartition('@')[2]}")
    given = {"uv": uv, "options": list(dict.fromkeys(options)), "pythons": list(pythons)}
    return [
        Installer(
            each,
            Job("pypi.py", each.interpreter, hosts, (*each.folders, *reads), given, logins.used),
        )
        for each in pythons.values()
    ]


def _may_show(path: str, order: Order) -> bool:
    """A local index is the user's word, unless it is the project's or holds a home folder."""
    real = follow(path)[0]
    return (
        path.startswith("/")
        and os.path.exists(real)
        and not any(within(real, project) for project in order.projects)
        and not any(within(follow(home)[0], real) for home in order.folders.homes)
    )
