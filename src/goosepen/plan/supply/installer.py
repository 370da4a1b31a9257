"""What it takes to install from one kind of registry, and what all kinds have in common."""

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


def user_of(order: Order) -> User:
    return User(order.folders, order.environment, order.projects, ORIGIN)


def registry_hosts(order: Order) -> tuple[HostRule, ...]:
    preset = f"@{order.wanted.ecosystem}"
    return tuple(presets.expand(preset, ORIGIN, order.folders, order.environment, order.projects))
