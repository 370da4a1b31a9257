"""The `seatbelt` method, for macOS. None of it has been run on a Mac: see docs/methods.md.

The tests in tests/pen/seatbelt ask a model of Seatbelt about each profile. Public accounts differ
on which rule wins and on what `(deny default)` covers, so an answer must hold under each reading.
The names of operations and filters were checked against libsandbox's tables in macOS 14.4.1, as
https://github.com/Protonk/sandbox-boostrap lists them. What programs need in order to start was
gathered from other sandboxes' public reports. .github/workflows/macos.yml is for real Macs.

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
