"""Installing from an npm registry."""

from goosepen.base.paths import parent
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
from goosepen.policy.presets import npm as preset

# The user's settings that only make an install more careful, or say what it may resolve.
_FOLLOWED = ("ignore-scripts", "min-release-age", "before", "engine-strict", "legacy-peer-deps")


def installer(order: Order) -> Installer:
    python, node = runtimes.own_python(order), runtimes.node(order)
    npm = runtimes.npm(order, node)
    hosts = registry_hosts(order)  # refuses a URL whose login cannot be told from its host
    user = user_of(order)
    given = preset.in_force(user)
    registries = {key: url for key, url in given.items() if key.rpartition(":")[2] == "registry"}
    options = [f"--{key}={without_login(url)}" for key, url in registries.items()]
    for key, value in given.items():
        if (name := key.replace("_", "-")) in _FOLLOWED:
            options.append(f"--{name}={value}")
    job = Job(
        script="npm.py",
        python=python.interpreter,
        hosts=hosts,
        reads=(*python.folders, *node.folders, parent(parent(npm))),
        settings={"node": node.interpreter, "npm": npm, "options": options},
    )
    has_token = any("_auth" in key or "_password" in key for key in given)
    return Installer(node, job, advice_on_logins(registries.values(), has_token=has_token))
