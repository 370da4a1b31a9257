"""Holds a tool's failure back until the journal has said what its pen refused, if anything."""

from collections.abc import Callable

from goosepen.helpers.broker import canonical, limits, wire
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.mcp.messages import Json, member
from goosepen.helpers.broker.mcp.peer import Peer, Request

_LONGEST = 1 << 20  # a longer one is passed on as it is
_MOST_PARTS = 16
_ERRORS = ("EROFS", "EACCES", "ENOENT", "rror", "ailed")


class Failures:
    def __init__(self, core: Core, client: Peer, number: Callable[[], str]) -> None:
        self._core, self._client, self._number = core, client, number
        self._held: dict[str, tuple[Request, Json]] = {}

    def holds(self, request: Request, reply: Json) -> bool:
        """Raises BadJson. Many servers give an error as an ordinary short result."""
        text = _text_of(reply)
        failed = "error" in reply or member(reply, "result", "isError") is True
        if not (failed or any(word in text[:80] for word in _ERRORS)):
            return False
        if len(self._held) >= limits.ASKS or len(canonical.line(reply)) > _LONGEST:
            return False
        request.sent = False  # the server has answered it
        self._held[number := self._number()] = (request, reply)
        self._core.holding += 1
        self._core.tell("erred", number=number, text=text[-wire.LONGEST_FIELD :])
        return True

    def explained(self, number: str, text: str) -> None:
        if (held := self._held.pop(number, None)) is None:
            return
        request, reply = held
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
