"""The pens that an agent's pen may ask for: its shell, and its extensions.

    host
     ├─ agent pen
     │   └─ shim      sends one request, with its descriptors; never a policy
     └─ dispatcher    reads `requests`; forks a host for each pen that is asked for
         ├─ shell pen         one for the session
         └─ extension pens    one for each start

Each sibling's host reports to the session's over a `link`.
"""

from goosepen.plan.siblings import Siblings

__all__ = ["Siblings"]
