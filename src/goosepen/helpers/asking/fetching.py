"""The host that a held tool call would connect to, so that one question can cover both.

A wrong guess offers a host that the extension does not need, so it is made only for a plain fetch.
"""

import json
from collections.abc import Collection

from goosepen.helpers.flows import addresses, names
from goosepen.policy import hosts, urls
from goosepen.policy.hosts import Target


def target_of(tool: str, arguments: str, held: Collection[str]) -> Target | None:
    """For a call whose one link is a web URL at a name among the `held` destinations."""
    try:
        given = json.loads(arguments).items()
        (url,) = (value for name, value in given if names.role(name) == names.LINK)
        is_web = url.lower().startswith(("http://", "https://"))
        rule, address = urls.rule_for_url(url, ""), addresses.as_url(url)
    except (ValueError, AttributeError, RecursionError):
        return None
    if names.sends(tool) or not (is_web and rule and address and address.host in held):
        return None
    if hosts.is_address(rule.host) or addresses.is_loopback(rule.host):
        return None  # it may be private, which takes a question of its own
    return Target(rule.host, rule.port or hosts.WEB_PORTS[-1])
