"""A listing that the broker makes for itself, since a client may call a tool without one."""

from goosepen.helpers.broker import canonical, limits
from goosepen.helpers.broker.mcp.messages import META, Json, member

_ENVELOPE = [META + key for key in ("protocolVersion", "clientInfo", "clientCapabilities")]


def envelope(message: Json) -> Json:
    """What every request must carry since 2026-07-28, as this one does. Empty before that."""
    meta = member(message, "params", "_meta")
    found = {key: meta[key] for key in _ENVELOPE if key in meta} if isinstance(meta, dict) else {}
    canonical.text(found)  # raises now, if it could not be sent later
    return found


class Listing:
    def __init__(self, meta: Json) -> None:
        self.names: set[str] = set()
        self.pages = 0
        self._params: Json = {"_meta": meta} if meta else {}

    def request(self, id: str) -> Json:
        return {"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": self._params}

    def goes_on(self, page: Json) -> bool:
        """An empty cursor is not the end, but the same cursor again with no new tool is."""
        known = len(self.names)
        self.names.update(tool["name"] for tool in page["tools"])
        self.pages += 1
        cursor, last = page.get("nextCursor"), self._params.get("cursor")
        self._params["cursor"] = cursor
        moved = cursor != last or len(self.names) > known
        return isinstance(cursor, str) and moved and self.pages < limits.PAGES
