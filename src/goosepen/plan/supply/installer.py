"""What it takes to install from one kind of registry, and what all kinds have in common."""

from collections.abc import Iterable
from dataclasses import dataclass

from goosepen.plan.supply.order import Order
from goosepen.plan.supply.pens import ORIGIN, Job
from goosepen.plan.supply.runtimes import Runtime
from goosepen.policy import presets
from goosepen.policy.hosts import HostRule
from goosepen.policy.presets.user import User


@dataclass(frozen=True)
class Installer:
    runtime: Runtime  # what the package will run on
    job: Job  # its script takes the steps `look-up` and `install`
    advice: str  # added to a failure


def user_of(order: Order) -> User:
    return User(order.folders, order.environment, order.projects, ORIGIN)


def registry_hosts(order: Order) -> tuple[HostRule, ...]:
    preset = f"@{order.wanted.ecosystem}"
    return tuple(presets.expand(preset, ORIGIN, order.folders, order.environment, order.projects))


def without_login(url: str) -> str:
    scheme, slashes, rest = url.strip().partition("://")
    if not slashes:
        return url
    authority, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"


def advice_on_logins(urls: Iterable[str], *, has_token: bool = False) -> str:
    if has_token or any(without_login(url) != url.strip() for url in urls):
        return (
            "An install is not given your registry login. If the package needs it, install it "
            "yourself and give the command that starts it"
        )
    return ""
