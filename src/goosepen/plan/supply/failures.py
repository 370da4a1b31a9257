"""From the many lines of a failed uv, pip, npm or git to one sentence.

The first pattern of the table that matches decides. The text is untrusted, so a sentence takes only
a few short words from it, and nothing but the choice among the user's own Pythons depends on it.
"""

import re

from goosepen.base.errors import Refused


class OtherPython(Refused):
    """It may work with another version of Python."""


_NAME = r"[\w@][\w@/.\[\],-]{0,99}"
_BOUND = r"[<>=!~][\d.*<>=!~, ]{0,40}[\d*]"
_LONGEST = 160

_PYTHON = (
    (rf"does not satisfy Python ?({_BOUND})", "it needs Python {}"),
    (rf"requires a different Python: \S+ not in '({_BOUND})", "it needs Python {}"),
    (rf"requires Python `?({_BOUND})", "it needs Python {}"),
    (
        rf"({_NAME})(?:{_BOUND})? ha(?:s|ve) no wheels with a matching Python",
        "{} is built only for other versions of Python",
    ),
)
_OTHERS = (
    (
        r"refused (\S{1,300}): (?:it [^()]{1,200}, and )?(the administrator's policy \S{1,40})",
        "it needs {}, which {} forbids",
    ),
    (r"No space left on device|ENOSPC", "the disk is full"),
    (
        r"(?i)certificate verify failed|invalid peer certificate|SSL certificate problem"
        r"|certificate verification failed|UNABLE_TO_(?:VERIFY|GET_ISSUER)|SELF_SIGNED_CERT"
        r"|certificate of \S+ is not trusted",
        "the server's certificate is from an authority that you do not trust; name that authority "
        "in SSL_CERT_FILE",
    ),
    (
        r"could not read (?:Username|Password)|Authentication failed for",
        "the repository is not there, or needs a login; put a valid one in ~/.netrc",
    ),
    (r"fatal: repository '\S+' not found", "there is no repository at that URL"),
    (
        r"code E40[13]|401 Unauthorized|401 Error|HTTP Error 401|authentication credentials"
        r"|User for \S+:|No input was expected",
        "the registry wants a valid login; put one in your own settings for npm, pip or uv",
    ),
    (rf"Failed to (?:download and )?build `({_NAME})", "building {} failed: {last}"),
    (
        r"subprocess-exited-with-error|backend returned an error|Failed to build|BackendUnavail",
        "building it failed: {last}",
    ),
    (
        rf"path \S*node_modules/({_NAME}) command failed",
        "the install script of {} failed: {last}",
    ),
    (r"git dep preparation failed", "building it failed: {last}"),
    (r'code EBADENGINE.{0,500}?Required: \{[^}]{0,99}?"node":"([^"]{1,40})"', "it needs Node {}"),
    (r"code EBADPLATFORM|no wheels with a matching platform", "it is not made for this system"),
    (
        r"\bE(?:CONNREFUSED|CONNRESET|NOTFOUND|TIMEDOUT|50\d)\b|Connection refused|tunnel error"
        r"|Bad Gateway|Service Unavailable|timed out|ProxyError|error sending request"
        r"|Request failed after|tunnel failed"
        r"|too many 50\d error|returned error: 50\d|Could not connect|Failed to connect",
        "the server could not be reached; check your network and your proxy, and try again",
    ),
    (rf"({_NAME}) was not found in the (?:package registry|provided)", "the registry has no {}"),
    (
        rf"there (?:is no version|are no versions) of ({_NAME}(?:{_BOUND})?)",
        "the registry has no {}",
    ),
    (r"No matching version found for (\S{1,120}?)\.?(?: |$)", "the registry has no {}"),
    (r"No match found for version (\S{1,60})", "the registry has no version {} of it"),
    (r"'(\S{1,120}?)(?:@\*|@latest)?' (?:is not in this|could not be)", "the registry has no {}"),
    (r"code E404", "the registry does not have it"),
    # That is all that pip says of a refused login.
    (
        rf"^ERROR: No matching distribution found for ({_NAME})$",
        "the registry has no {}, or wants a valid login",
    ),
    (r"No matching distribution found for (\S{1,120})", "the registry has no {}"),
    (
        r"No solution found|ResolutionImpossible|code ERESOLVE",
        "the versions that it and its dependencies ask for conflict; name another version",
    ),
    (r"does not appear to be a Python project|is not installable", "it is not a Python package"),
)
# pip says this of a dependency too, among the releases that it passed over.
_PASSED_OVER = re.compile(
    rf"require a different python version:.{{0,999}} Requires-Python ({_BOUND})"
)
_DRAWING = re.compile(r"^[\s\xd7\u2500-\u25ff]+")  # the tree in which uv and pip set out causes
_ADVICE = re.compile(r"(?i)hint:|note:|help:|This usually|This error|See above|A complete log")
_ERROR = re.compile(r"\w*(?:Error|Exception)\b|(?:fatal )?error\b|.*: (?:command )?not found$")
_FRAME = re.compile(
    r"error: (?:subprocess-exited|metadata-generation|failed-wheel)|(?i:error): Failed|cause: |"
    r"\[(?:\w+ of output|std)"
    r"|Encountered error|from file:|Getting requirements|exit code|Node\.js v|at |[{}]$"
)


def explained(lines: list[str]) -> Refused:
    lines = [text for line in lines if (text := _DRAWING.sub("", line).rstrip()[:1000])]
    text = " ".join(" ".join(lines).split())
    for pattern, sentence in _PYTHON:
        if found := re.search(pattern, text):
            return OtherPython(sentence.format(*found.groups()))
    if "No matching distribution" in text and (found := _PASSED_OVER.search(text)):
        return OtherPython(f"it needs Python {found[1]}")
    for pattern, sentence in _OTHERS:
        if found := re.search(pattern, text):
            return Refused(sentence.format(*found.groups(), last=_last_words(lines)))
    return Refused(_last_words(lines))


def _last_words(lines: list[str]) -> str:
    """The last line that names an error, or else the last before the tool's own advice."""
    end = next((at for at, line in enumerate(lines) if at and _ADVICE.match(line)), len(lines))
    said = [line for line in lines[:end] if not _FRAME.match(line)] or lines or ["it said nothing"]
    line = next(filter(_ERROR.match, reversed(said[-12:])), said[-1])
    line = re.sub(r"^(?:error|ERROR|fatal|goosepen): ", "", line)
    return line[:_LONGEST].rstrip(".")
