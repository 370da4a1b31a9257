"""The `seatbelt` method, for macOS. None of it has been run on a Mac: see docs/macos.md.

method      what it lacks, and starting it
machine     what a Mac adds to a policy, and what it cannot enforce
profile     from a flat policy to a profile: processes, devices and network
files       the part of that profile that is about paths
language    how a profile is written; every path is a parameter
own         the profiles of goosepen's own processes, which confine themselves
door        the gate's port, on the host's loopback
launch      what a pen's processes share
keeper      time limit, protected files, cleaning up
waiter      the command's parent: signals and job control
command     the last steps before sandbox-exec
system      the calls that only macOS has
"""
