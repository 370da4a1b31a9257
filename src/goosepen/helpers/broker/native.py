"""A browser's native messaging: JSON values, each after its length in four bytes of native order.

The browser is the client, and the host program is the server.
"""

import json
import sys
from collections.abc import Iterator

from goosepen.helpers.broker import canonical, limits
from goosepen.helpers.broker.arguments import Arguments, Denied
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.settings import Settings

TO_PROGRAM_BYTES = 64 << 20  # Chromium sends no more
TO_BROWSER_BYTES = 1 << 20  # past this, Chromium and Firefox close the connection
_HEADER = 4
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


class _Frames:
    def __init__(self, limit: int) -> None:
        self._limit, self._held, self._to_skip = limit, bytearray(), 0

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """None for a frame that is too large, as soon as that is known. None of it is kept."""
        held = self._held
        held += data
        while True:
            skipped = min(self._to_skip, len(held))
            del held[:skipped]
            self._to_skip -= skipped
            if len(held) < _HEADER:
                return
            end = _HEADER + int.from_bytes(held[:_HEADER], sys.byteorder)
            if end > _HEADER + self._limit:
                self._to_skip = end
                yield None
            elif end > len(held):
                return
            else:
                self._to_skip = end
                yield bytes(held[_HEADER:end])


class Native(Core):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._arguments = Arguments(settings)
        self._from_browser, self._from_program = map(_Frames, (TO_PROGRAM_BYTES, TO_BROWSER_BYTES))
        self._dropped = {"client": 0, "server": 0}
        if settings.caller not in settings.origins:
            self.finished = True
            self._refuse(
                "a call", f"{settings.caller!r} is not among the `origins` in {settings.manifest}"
            )

    def from_client(self, data: bytes) -> None:
        for body in () if self.finished else self._from_browser.feed(data):
            try:
                message = _parsed(body, TO_PROGRAM_BYTES)
                self._arguments.check(message)
                self.to_server.append(_frame(canonical.serialise(message), TO_PROGRAM_BYTES))
            except canonical.BadJson as error:
                self._drop("client", str(error))
                self._answer("a message", str(error))
            except Denied as error:
                self._refuse("a message", str(error))

    def from_server(self, data: bytes) -> None:
        for body in () if self.finished else self._from_program.feed(data):
            try:
                message = _parsed(body, TO_BROWSER_BYTES)
                written = canonical.serialise(message)
                if len(written) > TO_BROWSER_BYTES:  # escapes are up to three times as long
                    written = _encode(message).encode()
                self.to_client.append(_frame(written, TO_BROWSER_BYTES))
            except canonical.BadJson as error:
                self._drop("server", str(error))
            if body is None:  # most likely text that it printed, and no next frame can be found
                self.finished = True
                return

    def _refuse(self, what: str, reason: str) -> None:
        self.tell("refusal", what=what, reason=reason)
        self._answer(what, reason)

    def _answer(self, what: str, reason: str) -> None:
        """The protocol has no errors, but an extension that waits for a reply should get one."""
        reply = canonical.serialise({"error": f"goosepen refused {what}: {reason}"[:4096]})
        self.to_client.append(_frame(reply, TO_BROWSER_BYTES))

    def _drop(self, sender: str, reason: str) -> None:
        count = self._dropped[sender] = self._dropped[sender] + 1
        if count <= limits.REPORTS:
            self.tell("dropped", sender=sender, reason=reason)
        elif count.bit_count() == 1:
            self.tell("dropped", sender=sender, reason=f"{reason} ({count} so far)")


def _parsed(body: bytes | None, limit: int) -> object:
    if body is None:
        raise _too_large(limit)
    return canonical.parse(body)


def _frame(body: bytes, limit: int) -> bytes:
    if len(body) > limit:
        raise _too_large(limit)
    return len(body).to_bytes(_HEADER, sys.byteorder) + body


def _too_large(limit: int) -> canonical.BadJson:
    return canonical.BadJson(f"it is over the protocol's limit of {limit >> 20} MiB")
