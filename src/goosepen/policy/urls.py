"""The host that a URL in the user's settings leads to."""

from goosepen.policy import hosts
from goosepen.policy.hosts import BadHost, HostRule

_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}


def rule_for_url(url: str, origin: str) -> HostRule | None:
    """None for a path or a file: URL. Neither the rule nor a BadHost holds the URL's login."""
    scheme, slashes, rest = url.strip().partition("://")
    scheme = scheme.lower().rpartition("+")[2]  # as in sparse+https
    if not slashes or scheme == "file":
        return None
    if scheme not in _PORTS:
        raise BadHost("a URL starts with https://, http://, ssh:// or git://")
    authority = rest.partition("/")[0].partition("?")[0].partition("#")[0]
    place = authority.rpartition("@")[2]
    # A login with a / in it ends the authority early, and part of it would pass for the host.
    if "\\" in authority or ("@" in rest[len(authority) :] and "." not in place):
        raise BadHost("write /, \\, ? and # in a login as %2F, %5C, %3F and %23")
    target = hosts.parse_target(place, _PORTS[scheme])
    # A server's own setting is often its client's too, and Linux takes these for the loopback.
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(target.host, target.host)
    plain = target.port in hosts.WEB_PORTS and not hosts.is_loopback(host)
    return HostRule(host, None if plain else target.port, origin)


def is_private(url: str) -> bool:
    """Whether the gate would put a secret into a request for it."""
    rule = rule_for_url(url, "")
    return rule is not None and (url.lower().startswith("https:") or hosts.is_loopback(rule.host))
