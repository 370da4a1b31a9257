"""Limits on memory, processes and CPU time, by cgroup v1, v2 or a mixture of the two.

entry        the process that keeps one
group        a pen's cgroup, from making it to removing it
placement    where that cgroup may go
controllers  the files that hold each limit
folders      making cgroups, and removing those that dead runs left
unified      the rule of v2 that only leaves hold processes
systemd      asking for a cgroup when the caller has none
hierarchy    where this process is in each tree
files        reading and writing the kernel's control files
"""

from goosepen.backends.linux.cgroups.group import Cgroup, create, describe, first_of

__all__ = ["Cgroup", "create", "describe", "first_of"]
