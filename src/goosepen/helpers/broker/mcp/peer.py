"""One side of the connection: what is written to it, and its requests that wait for an answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from goosepen.helpers.broker import canonical, limits
from goosepen.helpers.broker.mcp.lines import Lines
from goosepen.helpers.broker.mcp.messages import REFUSED, Blocked, Id, Invalid, Json, is_id, member

if TYPE_CHECKING:
    from goosepen.helpers.broker.core import Messages
    from goosepen.helpers.flows.calls import Tool


class Request:
    def __init__(self, message: Json) -> None:
        self.id: Id = message["id"]
        self.method: str = message["method"]
        token = member(message, "params", "_meta", "progressToken")
        self.token = str(token) if is_id(token) or type(token) is float else None
        self.sent = False  # until then the other side cannot know of it, so cannot answer it
        self.cancelled = False  # the other side may still answer
        self.doubts = 0  # rounds of the alarm that are left, if its answer may have been dropped
        self.context: object = None  # what the check of its answer needs
        self.flow: tuple[Tool, bool, str] | None = None  # what the flow guard needs, likewise
        self.batch: Batch | None = None


class Batch:
    """The answers to the requests of one batch, which go back together."""

    def __init__(self) -> None:
        self.answers: list[bytes] = []
        self.waiting = 1  # its requests, and the reading of it


class Peer:
    def __init__(self, name: str, out: Messages) -> None:
        self.name, self.out, self.lines = name, out, Lines()
        self.requests: dict[Id, Request] = {}
        self.bad_messages = 0
        self.batch: Batch | None = None  # the one that is being read
        self.large = b""  # the line that is being read, if it is large
        self._gathered = 0  # bytes, in all batches
        self._tokens: dict[str, int] = {}  # how many requests have each
        self._task_tokens: dict[str, None] = {}

    def send(self, message: Json) -> None:
        self.out.append(canonical.line(message))

    def open(self, message: Json) -> Request:
        request = Request(message)
        if earlier := self.requests.get(request.id):
            if not earlier.cancelled:
                raise Invalid("its id is that of a request that has not been answered")
            self.close(earlier)
        if len(self.requests) >= limits.IN_FLIGHT:
            oldest = next((each for each in self.requests.values() if each.cancelled), None)
            if oldest is None:
                reason = f"{limits.IN_FLIGHT} requests are waiting already; try again later"
                raise Blocked(request.method, reason, REFUSED)
            self.close(oldest)
        self.requests[request.id] = request
        if request.token is not None:
            self._tokens[request.token] = self._tokens.get(request.token, 0) + 1
        if self.batch:
            request.batch = self.batch
            self.batch.waiting += 1
        return request

    def awaiting(self, id: object) -> Request | None:
        """The request that the other side means. Some answer the id 1 with "1"."""
        if not is_id(id):
            return None
        request = self.requests.get(id)
        if request is None and isinstance(id, str) and id.isascii() and id.isdigit():
            request = self.requests.get(int(id))
        return request if request and request.sent else None

    def answer(self, request: Request, reply: Json, *, large: bytes = b"") -> None:
        reply["id"] = request.id
        self.deliver(reply, request.batch, large=large)
        if request.token is not None and isinstance(member(reply, "result", "task"), dict):
            self._task_tokens[request.token] = None  # progress goes on for as long as the task
            if len(self._task_tokens) > limits.IN_FLIGHT:
                del self._task_tokens[next(iter(self._task_tokens))]
        self.close(request)

    def deliver(self, reply: Json, batch: Batch | None, *, large: bytes = b"") -> None:
        if large and not batch:
            self.out.append(canonical.LargeLine(reply, large))
            return
        line = canonical.line(reply)
        if batch and self._gathered + len(line) <= limits.HELD_BYTES:
            batch.answers.append(line[:-1])
            self._gathered += len(line) - 1
        else:
            self.out.append(line)

    def cancel(self, request: Request) -> None:
        request.cancelled = True
        self._leave_batch(request)

    def close(self, request: Request) -> None:
        del self.requests[request.id]
        self._leave_batch(request)
        if request.token is not None:
            self._tokens[request.token] -= 1
            if not self._tokens[request.token]:
                del self._tokens[request.token]

    def expects_progress(self, token: object) -> bool:
        if not isinstance(token, str | int | float):
            return False
        return str(token) in self._tokens or str(token) in self._task_tokens

    def release(self, batch: Batch) -> None:
        batch.waiting -= 1
        if batch.answers and not batch.waiting:
            self._gathered -= sum(map(len, batch.answers))
            self.out.append(b"[%b]\n" % b",".join(batch.answers))

    def _leave_batch(self, request: Request) -> None:
        if request.batch:
            self.release(request.batch)
            request.batch = None
