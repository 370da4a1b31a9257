"""The `landlock` method, for where there are no user namespaces.

Landlock decides on files. It has no say in the rest, so a seccomp filter hands those calls to a
supervisor in the pen's first process, which refuses them or makes them in the caller's place.

method      what it lacks, and starting it
access      from a policy to Landlock's rules
pen         entering and ending it
members     which processes are the pen's, with no pid namespace to say so
calls       what is refused, and what the supervisor is handed
supervisor  answering those
metadata    modes, owners, times and attributes
devices     the pen's own terminals and shared memory
ipc         the pen's own System V objects
loopback    a network of its own, on the host's loopback
datagrams   UDP in that network
held        sockets, where they cannot be taken from the caller
"""
