"""A file of NAME=VALUE lines that a client has for a server, as VS Code's and Cursor's envFile."""

import re

from goosepen.base.errors import Refused, reason
from goosepen.base.files import decode, read_bounded
from goosepen.base.paths import follow, within
from goosepen.plan.extensions.places import Places

MAX_BYTES = 256 * 1024
_SETTING = re.compile(
    r"""^[ \t]*+(?:export[ \t]++)?([\w.-]++)[ \t]*+[=:][ \t]*+"""
    r"""(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|`([^`]*+)`|([^\n#]*+))""",
    re.MULTILINE | re.ASCII,
)
_ESCAPES = {"n": "\n", "r": "\r", '"': '"'}


def read(path: str, places: Places) -> dict[str, str]:
    sources = places.sources
    real, links = follow(places.expand(path, "--env-file"), sources.folder)
    if any(map(places.is_changeable, links)) and not within(real, sources.project):
        raise Refused(
            f"--env-file: {path} is behind a link that a pen could have made, and it leads to "
            f"{real}. If you mean that file, name it directly"
        )
    try:
        text = decode(read_bounded(real, MAX_BYTES))
    except OSError as error:
        raise Refused(f"--env-file: {reason(error)}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise Refused(f"--env-file: {path} is not UTF-8 text")
    return parse(text)


def parse(text: str) -> dict[str, str]:
    """Other lines are passed over, as the clients do."""
    found = {}
    for name, escaped, single, ticked, bare in _SETTING.findall(re.sub(r"\r\n?", "\n", text)):
        unescaped = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), escaped)
        found[name] = unescaped or single or ticked or bare.rstrip()
    return found
