"""Exact versions of extensions: installed in a pen, kept in a store, and then used offline.

Finding what is installed imports nothing slow. The rest is imported when something is missing.
"""

from collections.abc import Callable

from goosepen.plan.supply.launchers import parse, recognise
from goosepen.plan.supply.store import Installed, find, remove
from goosepen.plan.supply.wanted import Wanted
from goosepen.policy.sources import Sources

__all__ = ["Installed", "Wanted", "find", "install", "parse", "recognise", "remove"]


def install(wanted: Wanted, sources: Sources, *, say: Callable[[str], None]) -> Installed:
    """From the store if it is there. `say` is given printable lines about a new install."""
    if wanted.locked is None and (found := find(wanted, sources.folders)):
        return found
    from goosepen.plan.supply.caller import install_in_child

    return install_in_child(wanted, sources, say)
