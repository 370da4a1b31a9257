"""Each kind of fault in code: its CWE and its fix."""

from typing import NamedTuple


class Rule(NamedTuple):
    cwe: int
    fix: str


_NO_SHELL = "Start the program directly, with a fixed name and a list of arguments."
_ONLY_DATA = "Use a format that holds only data, such as JSON."
_KNOWN_HOSTS = (
    "Compare the URL's scheme and host with a list of allowed ones, or look the host up and refuse"
    " private addresses. Do the same for each redirect."
)

RULES = {
    "command-injection": Rule(78, _NO_SHELL),
    "argument-injection": Rule(88, 'Refuse a value that starts with "-", or put "--" before it.'),
    "code-injection": Rule(
        94, "Pass the value to fixed code as data, or choose from a fixed list."
    ),
    "unsafe-deserialisation": Rule(502, _ONLY_DATA),
    "path-traversal": Rule(
        22,
        "Resolve the path, links too, and then check that an allowed folder is among its parents.",
    ),
    "ssrf": Rule(918, _KNOWN_HOSTS),
    "url-traversal": Rule(
        22, "Encode the value as one part of the path, slashes too, and refuse `..`."
    ),
    "sql-injection": Rule(
        89, "Pass values as parameters, check names against a list, and use a role with few rights."
    ),
    "tls-off": Rule(
        295, "Leave the checks on, and name a private authority's certificate instead."
    ),
    "dynamic-code": Rule(95, "Replace it with a parser or a table of functions."),
    "dynamic-command": Rule(78, _NO_SHELL),
    "dynamic-deserialisation": Rule(502, _ONLY_DATA),
    "unchecked-url": Rule(918, _KNOWN_HOSTS),
}
