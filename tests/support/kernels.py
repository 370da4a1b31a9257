"""Older kernels, imitated by capping the Landlock ABI that goosepen sees."""

from support.patched import patched

# As in a Docker container, whose filter refuses pidfd_getfd.
CANNOT_TAKE = {"backends.linux.sockets.caller": "can_take_sockets = lambda: False"}
# Limits owe nothing to Landlock.
_NO_LIMITS = 'ROUNDS = [each for each in ROUNDS if each.claims[0].guarantee != "limits"]'


def goosepen(abi, more=None):
    cap = f"_abi = abi\nabi = lambda: min(_abi(), {abi})"
    changes = {"backends.linux.landlock": cap, "tools.doctor.selftest": _NO_LIMITS}
    return [str(patched(changes | (more or {})).goosepen)]


def doctor(abi):
    """Its pens are capped too."""
    return [*goosepen(abi), "doctor"]


def without_namespaces(box):
    """What runs a command where no user namespace can be made."""
    return [box.need("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--"]
