"""The `seatbelt` method, for macOS. None of it has been run on a Mac: see docs/macos.md.

method      what it lacks, and starting it
machine     what a Mac adds to a policy, and what it cannot enforce
profile     from a flat policy to a profile: processes, devices and network
files       the part of that profile that is about paths
language    how a profile is written; every path is a parameter
confinement the profiles of goosepen's own processes
listeners   the gate's port, on the host's loopback
pen         entering and ending it
system      the calls that only macOS has
"""
