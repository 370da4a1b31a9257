"""Starting a new Python that runs one of goosepen's functions."""

import os
import sys

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
IMPORT_ROOT = os.path.dirname(PACKAGE)


def command(function: str, *arguments: str, bare: bool = False) -> list[str]:
    """For `module:name`, which is called with `arguments`. No variable or folder adds code to it.

    A `bare` one also skips other packages' start-up code, which is a third of the time.
    """
    module, _, name = function.partition(":")
    # -I leaves out the user's site folder, which may be where goosepen and its libraries are.
    folders = dict.fromkeys([IMPORT_ROOT, *(p for p in sys.path if p.endswith("-packages"))])
    start = f"import sys; sys.path += {[*folders]!a}; from {module} import {name} as f"
    options = (f"-Xutf8={sys.flags.utf8_mode}", "-ISc" if bare else "-Ic")
    return [sys.executable, *options, f"{start}; f(*sys.argv[1:])", *arguments]
