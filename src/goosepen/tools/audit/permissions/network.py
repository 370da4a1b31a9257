"""The hosts that code connects to: from its requests and its base URLs, not from any other URL."""

import re
from collections.abc import Iterator

from goosepen.policy import telemetry
from goosepen.tools.audit.code.form import HOLE, Member, last_name
from goosepen.tools.audit.code.survey import Folded, Invocation, Survey
from goosepen.tools.audit.findings import Use
from goosepen.tools.audit.permissions.names import Matching

_VERBS = "get|post|put|patch|delete|head|options|request|stream|ws_connect"
_REQUESTS = re.compile(
    rf"(?:requests|httpx\d?|aiohttp|urllib3|axios|got|ky|superagent|undici|https?|curl_cffi)"
    rf"(?:\.[\w.]+\(\))*\.(?:{_VERBS}|fetch)"
    r"|(?:globalThis\.|window\.)?fetch|(?:node|cross)-fetch|ofetch|axios|got|ky|ws|WebSocket"
    r"|urllib\.request\.(?:urlopen|urlretrieve|Request)|websockets\.connect|EventSource"
)
_SOCKETS = re.compile(
    r"http\.client\.HTTPS?Connection|socket\.(?:create_connection|socket\(\)\.connect)"
    r"|asyncio\.open_connection|(?:net|tls)\.(?:connect|createConnection)|smtplib\.SMTP(?:_SSL)?"
)
# The code's own wrappers, and methods of clients whose kind is not known.
_WRAPPERS = re.compile(
    rf"(?i)(?:{_VERBS}|goto)|.*(?:request|fetch|download|http|api|client|connect|json).*"
)
_CLIENT = re.compile(r"(?i)(?:client|session|http)$")
_BASE = re.compile(r"(?i)base|api|endpoint|origin|host|server|service")
_ADDRESSES = Matching(
    r"(?i)(?!.*(?:doc|help|home|issue|repo|licen|schema|site|link|icon|logo|image|example|agent"
    r"|support|terms|privacy|redirect|callback|namespace|scope|readme|guide|refer|prefix|feedback))"
    r".*(?:ur[li]|endpoint|host|base|api|origin|server|root)s?(?:_?v?\d)?"
)
_URL = re.compile(r"([a-z][a-z0-9+]{1,20})://(?:[^/?#@\s]{0,200}@)?([^/?#\s]{1,260})")
_PORTS = {"postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017}
_WEB = ("http", "https", "ws", "wss")
# Names that identify, or illustrate, and that nothing connects to.
_NOWHERE = re.compile(
    r"(?:.*\.)?(?:json-schema\.org|w3\.org|purl\.org|xmlsoap\.org|example(?:\..+)?|invalid|test)"
    r"|schemas?\..*|.*your.*|0\.0\.0\.0(?::\d+)?|[^.:]{1,8}"
)
_ONLY_SHOWN = re.compile(
    r"(?:docs?|help|support|blog|status|community|forum|developers?|dashboard|console)\..*\..*"
)


def is_aside(host: str) -> bool:
    """Whether a host is for reports of use or for documentation, so that no work needs it."""
    return telemetry.has(host) or bool(_ONLY_SHOWN.fullmatch(host))


def of_call(call: Invocation) -> Iterator[Use]:
    if call.name == "socket.socket().connect" and _is_path(call.arguments):
        return
    if _SOCKETS.fullmatch(call.name):
        yield Use("host", _of_socket(call.arguments), call.place)
        return
    is_request = bool(_REQUESTS.fullmatch(call.name)) or _is_of_a_client(call)
    if is_request or _WRAPPERS.fullmatch(last_name(call.node)):
        given = [*call.arguments[:2], call.keywords.get("url")]
        tables = [each for each in given if isinstance(each, dict)]
        given += [table.get("url") for table in tables]
        found = [host for host in map(_host, given) if host is not None]
        if is_request and not found:
            found = [_of_socket(tables[:1])] if tables and "path" in tables[0] else []
            first = next((each for each in given if isinstance(each, str)), HOLE)
            found = found or ([""] if first.startswith(HOLE) else [])
        yield from (Use("host", host, call.place) for host in found)
    elif last_name(call.node)[:1].isupper():  # a client is made with its base URL
        base = _host(call.arguments[0]) if call.arguments else None
        if base and base.startswith("api."):
            yield Use("host", base, call.place)


def of_settings(survey: Survey, makes_requests: bool) -> Iterator[Use]:
    for mention, value in survey.settings(_ADDRESSES):
        name = mention.text
        if not (makes_requests or _BASE.search(name)):
            continue
        values = list(value.values()) if isinstance(value, dict) and name.isupper() else [value]
        for each in values:
            if host := _host(each):
                # A plain `url` is as often a link that is only shown.
                if name.lower() not in ("url", "uri") or host.startswith("api."):
                    yield Use("host", host, mention.place)


def _is_path(arguments: list[Folded]) -> bool:
    """Python takes a host only in a pair with its port. A plain string names a unix socket."""
    return any(isinstance(each, str) and each.strip(HOLE) for each in arguments[:1])


def _is_of_a_client(call: Invocation) -> bool:
    """As in `client.get(url)`, where the client came from a function."""
    callee = call.node.callee
    if not (call.name.startswith("?") and isinstance(callee, Member)):
        return False
    return callee.name in _VERBS.split("|") and bool(_CLIENT.search(last_name(callee.owner)))


def _host(url: Folded) -> str | None:
    """None if it is no URL that leads anywhere; "" if its host is chosen at run time."""
    match = _URL.match(url.lower()) if isinstance(url, str) else None
    if not match or not (match[1] in _WEB or match[1] in _PORTS):
        return None
    host = match[2]
    if re.fullmatch(f"[a-z0-9.-]+\\.[a-z]{{2,}}{HOLE}+|localhost:{HOLE}+", host):
        host = host.rstrip(f"{HOLE}:")  # what follows is a path, or a port of this machine
    if HOLE in host or "{" in host:
        return ""
    if _NOWHERE.fullmatch(host):
        return None
    return f"{host}:{_PORTS[match[1]]}" if match[1] in _PORTS and ":" not in host else host


def _of_socket(arguments: list[Folded] | list[dict[str, Folded]]) -> str:
    parts: list[Folded] = []
    for each in arguments[:2]:
        if isinstance(each, dict):
            parts += [each.get("hostname") or each.get("host"), each.get("port")]
        else:
            parts += each if isinstance(each, list) else [each]
    host = next((part for part in parts if isinstance(part, str)), HOLE)
    port = next((f":{part}" for part in parts if isinstance(part, int)), "")
    return "" if HOLE in host or "/" in host else host.lower() + port
