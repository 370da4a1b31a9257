"""The `linux` method: namespaces, Landlock, seccomp and cgroups."""
