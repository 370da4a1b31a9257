"""Hosts that people are often asked for, and that give more than they seem to."""

_HOSTS = {
    "storage.googleapis.com": "Go's public proxy sends large modules and toolchains from there, "
    "but @go leaves it out, since anyone can receive uploads there"
}


def caution(host: str) -> str:
    """What the person should know before granting a host, or nothing."""
    return _HOSTS.get(host, "")
