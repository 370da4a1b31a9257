"""What a client may ask of a server, other than a call of a tool."""

from goosepen.helpers.broker import spelling
from goosepen.helpers.broker.arguments import Arguments, Denied
from goosepen.helpers.broker.mcp import catalogue, messages
from goosepen.helpers.broker.mcp.messages import INVALID_PARAMS, NO_METHOD, Blocked, Json
from goosepen.helpers.broker.settings import Settings

DISCOVER, LISTEN = "server/discover", "subscriptions/listen"
GREETINGS = ("initialize", DISCOVER)
_VERSION = f"{messages.META}protocolVersion"
_OF_A_RESOURCE = ("resources/read", "resources/subscribe")
_KNOWN = spelling.Words(
    *GREETINGS,
    *("ping", "logging/setLevel", "completion/complete", LISTEN),
    *("tools/list", "tools/call", "prompts/list", "prompts/get"),
    *("resources/list", "resources/templates/list", "resources/unsubscribe", *_OF_A_RESOURCE),
    *("tasks/get", "tasks/result", "tasks/list", "tasks/cancel", "tasks/update"),
)
_IN_PROMPT, _IN_RESOURCE = spelling.Words("name", "arguments"), spelling.Words("uri")


def check(method: str, params: Json, settings: Settings, arguments: Arguments) -> None:
    try:
        if method == "prompts/get":  # a prompt can do what a tool does, such as fetch a URL
            messages.check_keys(params, _IN_PROMPT)
            if not catalogue.is_name(params.get("name")):
                raise Blocked(method, "it needs a prompt's name", INVALID_PARAMS)
            arguments.check(params.get("arguments"), params["name"])
        elif method in _OF_A_RESOURCE:
            messages.check_keys(params, _IN_RESOURCE)
            if not isinstance(params.get("uri"), str):
                if method == "resources/subscribe" and messages.member(params, "_meta", _VERSION):
                    raise Blocked(method, f"this revision has {LISTEN} in its place", NO_METHOD)
                raise Blocked(method, "it needs a uri", INVALID_PARAMS)
            arguments.check_resource(params["uri"])
        elif method == "initialize":  # with a version of its own it is a fallback to a handshake
            if "protocolVersion" not in params and messages.member(params, "_meta", _VERSION):
                raise Blocked(method, "this revision has server/discover in its place", NO_METHOD)
        elif method == LISTEN:
            uris = messages.member(params, "notifications", "resourceSubscriptions")
            for uri in uris if isinstance(uris, list) else [uris]:
                if isinstance(uri, str):
                    arguments.check_resource(uri)
        elif method not in _KNOWN.exact:
            _check_unknown(method, settings)
            arguments.check({key: part for key, part in params.items() if key != "_meta"})
    except Denied as denied:
        raise Blocked(method, str(denied)) from None


def strip_misplaced(method: str, result: Json) -> None:
    """If a cancelled id is used again, the first answer passes for the second."""
    if method in _KNOWN.exact:
        if method != "tools/list":
            result.pop("tools", None)
        if method not in GREETINGS:
            result.pop("instructions", None)


def _check_unknown(method: str, settings: Settings) -> None:
    """It may belong to an extension of MCP, or be another way to a tool."""
    what = f"the request {method!r}"
    if _KNOWN.misspelled([method]) or "tool" in spelling.folded(method):
        raise Blocked(what, "MCP has no method of exactly that name", NO_METHOD)
    if settings.tools.restricted or settings.arguments:
        reason = (
            "a method that is not MCP's own could get round the rules for tools. It is allowed "
            f"only without [tools] and [[arguments]] in {settings.manifest}"
        )
        raise Blocked(what, reason, NO_METHOD)
