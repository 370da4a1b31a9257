"""The steps that let goosepen, and no other program, make user namespaces on Ubuntu."""

import os
import sys

from goosepen.base.messages import quoted

_FILE = "/etc/apparmor.d/goosepen"
_PLAIN = "/._-+@ "  # anything else may be a pattern to AppArmor, or end the quotes


def steps() -> list[str]:
    """The profile is for the `goosepen` script, and stays with the Python that it starts."""
    script = os.path.realpath(os.path.join(os.path.dirname(sys.argv[0]), "goosepen"))
    if not os.path.isfile(script) or not all(c.isalnum() or c in _PLAIN for c in script):
        return ["install goosepen at a plain path, and run `goosepen doctor` for the steps"]
    profile = f'abi <abi/4.0>, profile goosepen "{script}" flags=(unconfined) {{ userns, }}'
    return [
        "to get the linux method, let goosepen make user namespaces with these two commands",
        "(whoever can change that script gets the same leave):",
        f"  echo {quoted(profile)} | sudo tee {_FILE}",
        f"  sudo apparmor_parser -r {_FILE}",
    ]
