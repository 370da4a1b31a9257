"""A new manifest for a remote extension. No secret's value is written into one."""

from collections.abc import Iterable, Sequence

from goosepen.base.errors import Refused
from goosepen.plan.extensions import remote
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.drafting import ORIGIN
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options

_NO_SECRET = (
    "looks as if it holds a secret. Write ${NAME} in its place, in single quotes, and store the"
    " value with `goosepen secret set NAME`"
)


def of_url(words: Sequence[str], old: Manifest | None) -> Manifest:
    """Another URL keeps the rules of `old`, but the old one's secrets do not follow it."""
    url, *more = words
    if more:
        raise Refused("nothing can follow a URL but flags; quote a header: --header 'NAME: VALUE'")
    if remote.configured("", url, {}, {}).secrets:
        raise Refused(f"the URL {_NO_SECRET}")
    if old and old.url == url:
        return old
    new = Manifest(Options(ORIGIN), url=url)
    return new.replace(tools=old.tools, arguments=old.arguments) if old else new


def of_client(configured: Configured) -> Manifest:
    return Manifest(Options(ORIGIN), url=configured.url, headers=configured.headers)


def headers_of(texts: Iterable[str]) -> dict[str, str]:
    parts = [text.partition(":") for text in texts]
    if not all(colon for _, colon, _ in parts):
        raise Refused("--header takes 'NAME: VALUE'")
    headers = {name.strip(): value.strip() for name, _, value in parts}
    if remote.configured("", "", headers, {}).secrets:
        raise Refused(f"--header {_NO_SECRET}")
    return headers
