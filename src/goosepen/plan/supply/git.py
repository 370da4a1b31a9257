"""Asking a git server for a commit, and copying its repository. Neither runs any of its code.

Only these two pens can use the repository's login. The pen that builds the package cannot.
"""

import os
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.plan.supply import logins, pens, runtimes
from goosepen.plan.supply.installer import user_of
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.repositories import url_of
from goosepen.plan.supply.wanted import Package, is_commit
from goosepen.policy.hosts import BadHost, HostRule
from goosepen.policy.urls import rule_for_url

LOOKUP_SECONDS, COPY_SECONDS = 180, 600


def commit_of(order: Order, package: Package) -> str:
    if package.version:
        return package.version
    job = _job(order, package).doing("look-up", LOOKUP_SECONDS, ref=package.range)
    said = pens.run(order, job).checked()
    if len(said) != 1 or not is_commit(said[0]):
        raise Refused("the git server gave no usable commit")
    return said[0]


def copy(order: Order, package: Package, folder: str) -> None:
    """Makes `folder`, a bare repository that has the package's commit."""
    os.mkdir(folder, 0o700)
    job = _job(order, package).doing("copy", COPY_SECONDS, ref=package.version, folder=folder)
    pens.run(order, replace(job, writes=folder)).checked()


def host_of(package: Package) -> HostRule:
    try:
        host = rule_for_url(url_of(package), pens.ORIGIN)
    except BadHost as error:
        raise Refused(f"cannot use the repository's host: {error}") from None
    assert host  # the URL is an http or https one
    return host


def _job(order: Order, package: Package) -> pens.Job:
    python, known = runtimes.own_python(order), logins.Logins(user_of(order), reads_only=False)
    hosts, settings = (host_of(package),), {"url": known.in_url(url_of(package))}
    return pens.Job("git.py", python.interpreter, hosts, python.folders, settings, known.used)
