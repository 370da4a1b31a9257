"""What a server may ask of its client: sampling, elicitation and roots, in both eras."""

from goosepen.helpers.broker.mcp import messages
from goosepen.helpers.broker.mcp.messages import META, NO_METHOD, Blocked, Invalid, Json, member
from goosepen.helpers.broker.settings import Settings
from goosepen.helpers.broker.spelling import Words

_REQUESTS = {
    "sampling/createMessage": "sampling",
    "elicitation/create": "elicitation",
    "roots/list": "roots",
}
_NOTIFICATIONS = {
    "notifications/roots/list_changed": "roots",
    "notifications/elicitation/complete": "elicitation",
}
_ABOUT_TASKS = ("tasks/get", "tasks/result", "tasks/list", "tasks/cancel")  # that the client runs
_ELICITATION_REQUIRED, _CAPABILITY_MISSING = -32042, -32021
_IN_RESULT = Words("inputRequests", usual=("content", "structuredContent", "isError", "resultType"))
_IN_REQUEST = Words("method")


class Features:
    def __init__(self, settings: Settings) -> None:
        self._manifest = settings.manifest
        self._may_start_tasks = "sampling" in settings.client or "elicitation" in settings.client
        self._denied = [name for name in _REQUESTS.values() if name not in settings.client]

    def strip(self, method: str, params: Json) -> None:
        """Take what is not granted out of the capabilities that a client's request declares."""
        declared = [member(params, "_meta", f"{META}clientCapabilities")]
        if method == "initialize":
            capabilities = params.get("capabilities")
            declared += [capabilities, member(capabilities, "tasks", "requests")]
        for each in declared:
            if isinstance(each, dict):
                for name in self._denied:
                    each.pop(name, None)

    def passes(self, notification: str) -> bool:
        return _NOTIFICATIONS.get(notification) not in self._denied

    def check_request(self, method: str) -> None:
        if method in _REQUESTS:
            self._need(_REQUESTS[method], NO_METHOD)
        elif method != "ping" and not (method in _ABOUT_TASKS and self._may_start_tasks):
            reason = "a server may ask its client only for what [client] can grant"
            raise Blocked(f"the server's request {method!r}", reason, NO_METHOD)

    def check_result(self, result: Json) -> None:
        """Since 2026-07-28 requests come inside results, and inside news of a task."""
        messages.check_keys(result, _IN_RESULT)
        requests = result.get("inputRequests")
        if requests is not None and not isinstance(requests, dict):
            raise Invalid("inputRequests must be an object")
        for request in (requests or {}).values():
            method = member(request, "method")
            if not (isinstance(method, str) and method in _REQUESTS):
                raise Invalid("an input request is for sampling, elicitation or roots")
            messages.check_keys(request, _IN_REQUEST)
            self._need(_REQUESTS[method])
        if isinstance(result.get("result"), dict):  # of a task
            self.check_result(result["result"])
        if isinstance(result.get("error"), dict):
            self.check_error(result["error"])

    def check_error(self, error: Json) -> None:
        if error.get("code") == _ELICITATION_REQUIRED:
            self._need("elicitation")
        elif error.get("code") == _CAPABILITY_MISSING:  # perhaps because it was taken out
            for name in self._denied:
                if member(error, "data", "requiredCapabilities", name) is not None:
                    self._need(name)

    def _need(self, feature: str, code: int = messages.REFUSED) -> None:
        if feature in self._denied:
            reason = f"to allow it, write `{feature} = true` under [client] in {self._manifest}"
            raise Blocked(
                f"the server's request for {feature}", f"it is not granted; {reason}", code
            )
