"""The calls that wait for the person. One is asked at a time, and silence denies."""

from collections.abc import Callable

from goosepen.base import wire
from goosepen.base.loop import Loop, until
from goosepen.base.messages import printable
from goosepen.helpers.broker import limits

SECONDS = 120
# What a prompt says.
ALLOW, DENY, NOBODY = b"allow", b"deny", b"nobody"
DESKTOP = (
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP"),
    *("DBUS_SESSION_BUS_ADDRESS", "HOME", "LANG", "LC_ALL"),
)
_HOW = "to be asked, the user runs `goosepen ask` in another terminal"
_REFUSALS = {ALLOW: "", DENY: "the user said no", NOBODY: f"nobody is there to ask; {_HOW}"}


class Questions:
    """`prompt` gives a line to a process that asks the person. It ends when that is closed.

    `answer` gets each call's number, its tool, and why it is denied, which is empty for a yes.
    """

    def __init__(
        self,
        extension: str,
        project: str,
        loop: Loop,
        prompt: Callable[[], wire.Channel],
        answer: Callable[[str, str, str], None],
    ) -> None:
        self._about, self._loop, self._prompt, self._answer = (
            (extension, project),
            loop,
            prompt,
            answer,
        )
        self._waiting: dict[str, object] = {}

    def add(self, number: str, tool: str, arguments: str) -> None:
        if number in self._waiting or len(self._waiting) >= limits.ASKS:
            raise ValueError("one question too many")
        self._waiting[number] = mark = object()
        self._loop.start(self._ask(number, mark, tool, arguments))

    def withdraw(self, number: str) -> None:
        self._waiting.pop(number, None)

    def close(self) -> None:
        self._waiting.clear()

    async def _ask(self, number: str, mark: object, tool: str, arguments: str) -> None:
        def withdrawn() -> bool:
            return self._waiting.get(number) is not mark

        refusal, readers = f"nobody answered in {SECONDS:g} s; {_HOW}", self._loop.readers
        turn = until(lambda: withdrawn() or next(iter(self._waiting)) == number, SECONDS)
        if await turn and not withdrawn():
            line = self._prompt()
            line.send("ask", "\t".join(map(printable, (*self._about, tool, arguments))) + "\n")
            readers[line.fileno()] = lambda: readers.pop(line.fileno())
            turn.test = lambda: withdrawn() or line.fileno() not in readers
            if await turn and not withdrawn():
                refusal = _REFUSALS.get(
                    line.receive()[0].encode(), f"asking the user failed; {_HOW}"
                )
            readers.pop(line.fileno(), None)
            line.socket.close()
        if not withdrawn():
            self.withdraw(number)
            self._answer(number, tool, refusal)
