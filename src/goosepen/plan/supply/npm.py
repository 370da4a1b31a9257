"""Installing from an npm registry."""

from goosepen.base.paths import parent
from goosepen.plan.supply import runtimes
from goosepen.plan.supply.installer import Installer, registry_hosts, user_of
from goosepen.plan.supply.logins import Logins, without_login
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.pens import Job
from goosepen.policy.presets import npm as preset
from goosepen.policy.presets import public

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
    logins = Logins(user)
    for url in dict.fromkeys(url for key, url in registries.items() if is_private(key, url, order)):
        options += [f"--{key}={reference}" for key, reference in logins.of_npm(url, given)]
    for key, value in given.items():
        if (name := key.replace("_", "-")) in _FOLLOWED:
            options.append(f"--{name}={value}")
    job = Job(
        script="npm.py",
        python=python.interpreter,
        hosts=hosts,
        reads=(*python.folders, *node.folders, parent(parent(npm))),
        settings={"node": node.interpreter, "npm": npm, "options": options},
        logins=logins.used,
    )
    return Installer(node, job)


def is_private(key: str, url: str, order: Order) -> bool:
    """Many have a login for the public registry that few installs need.

    So that one is used only for a scope that the user's settings tie to it.
    """
    is_public = without_login(url).partition("://")[2].partition("/")[0] in public.HOSTS["npm"]
    scopes = [f"{each.name.partition('/')[0]}:registry" for each in order.wanted.packages]
    return key in scopes or not is_public
