"""What goosepen's own processes give up. Each must have one thread when it does so.

withdraw         be unreadable to the user's other programs
to_reading       the planner: read any file; no writing, no connection, no program
to_files         work on some files and no others; no connection, no program
to_standby       the gate on Linux, until it has loaded: it can also read Python
to_network       the gate: TCP and UDP; no file but those of name lookup, no program
to_descriptors   a filter: its memory, and the descriptors that it has
"""

import sys

if sys.platform == "darwin":
    from goosepen.backends.seatbelt import confinement as _platform
else:
    from goosepen.backends.linux import confinement as _platform

    to_standby = _platform.to_standby

withdraw, give_back_memory = _platform.withdraw, _platform.give_back_memory
to_reading, to_files = _platform.to_reading, _platform.to_files
to_network, to_descriptors = _platform.to_network, _platform.to_descriptors
