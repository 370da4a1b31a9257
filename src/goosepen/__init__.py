"""A kernel sandbox for local AI agents.

The public API is what `__all__` lists. Every submodule is private, whatever its name.
"""

from goosepen.base.errors import Refused
from goosepen.base.version import __version__

__all__ = ["Refused", "__version__", "run"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.tools.api.client import run
else:

    def __getattr__(name):  # the command line has no use for `subprocess`
        if name != "run":
            raise AttributeError(f"module 'goosepen' has no attribute {name!r}")
        from goosepen.tools.api.client import run

        return run
