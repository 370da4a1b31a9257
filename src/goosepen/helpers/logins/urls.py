"""Which URLs have any part in a sign-in."""

import re

from goosepen.helpers.logins.model import Failed
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

LONGEST = 8192
CALLBACK_PATH = "/oauth_callback"  # as with Goose, so that a client made for it serves here too
RETURN_SECONDS = 600.0  # for the browser to come back to that
# No login, backslash, space or quote: a browser and a shell must read it as this does.
_URL = re.compile(r"(https?)://([\w.:\[\]-]+)(?:[/?][\w!$%&'()*+,./:;=?@\[\]~-]*)?", re.ASCII)


def target_of(url: str) -> Target:
    if len(url) > LONGEST or not (parts := _URL.fullmatch(url)):
        raise Failed("the server named an address that is not a plain https:// URL")
    try:
        target = hosts.parse_target(parts[2], 443 if parts[1] == "https" else 80)
    except hosts.BadHost as error:
        raise Failed(f"the server named a host that cannot be used: {error}") from None
    if parts[1] == "http" and not hosts.is_loopback(target.host):
        raise Failed(f"{target} is named with plain http://, where anyone could read a sign-in")
    return target
