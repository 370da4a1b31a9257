"""Holds a tool's failure back until the journal has said what its pen refused, if anything.

A result that names a file in the pen's own /tmp waits too, to be told where the agent can read it.
"""

from collections.abc import Callable

from goosepen.helpers.broker import canonical, limits, wire
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.mcp.messages import Json, member
from goosepen.helpers.broker.mcp.peer import Peer, Request

_LONGEST = 8 << 20  # bytes in all; any more is passed on as it is
_MOST_PARTS = 16
_ERRORS = ("EROFS", "EACCES", "ENOENT", "EPERM", "rror", "ailed", "ot found", "ot exist", "denied")


class Failures:
    def __init__(self, core: Core, client: Peer, number: Callable[[], str], temporary: str) -> None:
        self._temporary = temporary
        self._core, self._client, self._number = core, client, number
        self._held: dict[str, tuple[Request, Json, int]] = {}  # each with its size

    def holds(self, request: Request, reply: Json) -> bool:
        """Raises BadJson. Many servers give an error as an ordinary short result."""
        text = _text_of(reply)
        failed = "error" in reply or member(reply, "result", "isError") is True
        if failed or any(word in text[:80] for word in _ERRORS):
            return self.hold(request, reply, "erred", text)
        if self._temporary and (at := text.find(f"{self._temporary}/")) >= 0:
            return self.hold(request, reply, "named", text[at : at + wire.LONGEST_FIELD])
        return False

    def hold(self, request: Request, reply: Json, kind: str, text: str) -> bool:
        size = len(canonical.line(reply))
        if (
            len(self._held) >= limits.ASKS
            or size + sum(h[2] for h in self._held.values()) > _LONGEST
        ):
            return False
        request.sent = False  # it has its answer
        self._held[number := self._number()] = (request, reply, size)
        self._core.holding += 1
        self._core.tell(kind, number=number, text=text[-wire.LONGEST_FIELD :])
        return True

    def explained(self, number: str, text: str) -> None:
        if (held := self._held.pop(number, None)) is None:
            return
        request, reply, _ = held
        self._core.holding -= 1
        if text and "error" in reply:
            reply["error"]["message"] += f"\n{text}"
        elif text and isinstance(content := member(reply, "result", "content"), list):
            content.append({"type": "text", "text": text})
        if self._client.requests.get(request.id) is request:
            self._client.answer(request, reply)

    def release_all(self) -> None:
        for number in list(self._held):
            self.explained(number, "")


def _text_of(reply: Json) -> str:
    content = member(reply, "result", "content")
    parts = content[:_MOST_PARTS] if isinstance(content, list) else []
    texts = [member(reply, "error", "message"), *(member(part, "text") for part in parts)]
    return "\n".join(text[: wire.LONGEST_FIELD] for text in texts if isinstance(text, str))
