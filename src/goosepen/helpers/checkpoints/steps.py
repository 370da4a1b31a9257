"""Learns from an agent's hooks when each tool call begins and ends, and answers them.

The agent inherits a socket. A hook sends the start of the agent's JSON on it, as one message. The
hook is a shell command, since two more Pythons would double the cost of a step. A socket cannot be
opened by any path, so the model's own file tools cannot speak on it.

Before a call, the hook then sends its process id and waits for the answer, so that the checkpoint
comes first. The answer is that id, and a verdict if the policy refuses the call. A hook that reads
another's answer, as it does after one was interrupted, asks again.

Between its calls an agent only talks to its model, so what changes then is the user's. That stops
being so once a subagent may be working, for which no hook is run, or if other hooks are installed.

Hooks are no boundary. Without them there are no steps, and the session is still covered whole.
"""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import jiter

from goosepen.base import wire
from goosepen.helpers.checkpoints.messages import CALL, TYPED
from goosepen.helpers.goose import refusals

_LONGEST = 1 << 16  # bytes of one hook's JSON
_LONGEST_SUBJECT = 2000
_BEGINS, _ENDS = ("PreToolUse",), ("PostToolUse", "PostToolUseFailure")
_TURNS = ("UserPromptSubmit", "Stop")  # no call is under way, though one may not have said so
_PATIENCE_SECONDS = 3600
_LEAVE_NOTHING_RUNNING = (
    "shell",
    "write",
    "edit",
    "tree",
    "analyze",
    "read_image",
    "load_skill",
    "read",
)
_START_AGENTS = ("orchestrator__", "scheduler__", "code_execution__", "summon__")


@dataclass(frozen=True)
class Event:
    begins: bool = False
    ends_all: bool = False
    call: str = ""  # the agent's id for it
    tool: str = ""
    subject: str = ""  # the command, the path, or else all of the arguments
    works_unheard: bool = False  # from now on, the agent's own pen may write between calls
    path: str = ""  # the absolute one that a file tool is to use, if that is known
    typed: str = ""


def hooks(fd: int) -> bytes:
    """A plugin's `hooks.json`. To an agent, a hook that leaves input unread has failed."""
    one_message = f"dd bs={_LONGEST} count=1 2>/dev/null"
    tell = f"PATH=/usr/bin:/bin:$PATH; {one_message} >&{fd}"
    wait = (
        f'while echo $$ >&{fd} && answer=$({one_message} <&{fd}) && [ "$answer" ]; do'
        ' case $answer in "$$ "*) printf %s "${answer#* }"; break;; esac; done'
    )
    commands = dict.fromkeys((*_ENDS, *_TURNS), f"{tell}; exec cat >/dev/null")
    commands |= dict.fromkeys(_BEGINS, f"{tell} && {wait}; while read -r rest; do :; done")
    table = {
        event: [{"hooks": [{"type": "command", "command": text, "timeout": _PATIENCE_SECONDS}]}]
        for event, text in commands.items()
    }
    return json.dumps({"hooks": table}).encode()


class Listener:
    """`pen` is a sealed `refusals.OwnPen`. `mask` takes secrets out of a text, and cuts it."""

    def __init__(
        self, fd: int, monitor: wire.Channel, pen: str, mask: Callable[[str, int], str]
    ) -> None:
        self._fd, self._monitor, self._sealed, self._mask = fd, monitor, pen, mask
        self._verdicts: list[str] = []  # of the calls whose hooks have yet to ask

    def hear(self, take: Callable[[Event], None]) -> bool:
        """One message. A call goes on once `take` returns. False means that the agent has gone."""
        try:
            data = os.read(self._fd, _LONGEST)
        except ConnectionError:
            return False
        if data.strip().isdigit():
            self._answer(data.strip())
        elif data and (event := parse(data)).begins:
            self._begin(event, take)
        elif data:
            if event.typed:
                self._monitor.send(TYPED, event.typed)
            take(event)
        return bool(data)

    def _begin(self, event: Event, take: Callable[[Event], None]) -> None:
        tool, subject = event.tool[:100], self._mask(event.subject, _LONGEST_SUBJECT)
        refusal = event.path and refusals.judge(tool, event.path, self._pen)
        if refusal:
            verdict = json.dumps({"decision": "block", "reason": refusal.for_the_model()})
        else:
            verdict = ""
            take(replace(event, tool=tool, subject=subject))
        self._verdicts = [*self._verdicts[-1:], verdict]
        self._monitor.send(CALL, tool, subject, asdict(refusal) if refusal else {})

    def _answer(self, hook: bytes) -> None:
        """When calls begin at the same moment, nothing says which hook is whose."""
        verdict = self._verdicts[0] if len(self._verdicts) == 1 else ""
        self._verdicts = []
        try:
            os.write(self._fd, hook[:20] + b" " + verdict.encode())
        except OSError:
            pass  # the agent has gone

    @cached_property
    def _pen(self) -> refusals.OwnPen:
        pen: refusals.OwnPen = wire.loads(self._sealed, trusted=True)
        return pen


def parse(data: bytes) -> Event:
    try:
        whole_characters = data.decode(errors="ignore").encode()
        fields = jiter.from_json(whole_characters, partial_mode="trailing-strings")
        kind, tool = fields["event"], str(fields.get("tool_name", ""))
    except (ValueError, LookupError, TypeError):
        return Event(begins=True, tool="a tool", works_unheard=True)  # its hook may be waiting
    arguments = fields.get("tool_input")
    subject, path = _subject(tool, arguments), _path(tool, arguments, fields.get("working_dir"))
    if not data.rstrip().endswith(b"}"):
        subject, path = f"{subject}[the rest was too long to record]", ""
    begins, call = kind in _BEGINS, str(fields.get("tool_call_id"))
    unheard = begins and (may_start_an_agent(tool) or "has_no_hooks" in fields)
    # A long prompt is cut within `matcher_context`, which comes first and has the same text.
    said = fields.get("message", fields.get("matcher_context"))
    typed = said if kind == "UserPromptSubmit" and isinstance(said, str) else ""
    return Event(begins, kind in _TURNS, call, tool, subject, unheard, path, typed)


def _path(tool: str, arguments: object, folder: object) -> str:
    if tool not in refusals.TOOLS or not isinstance(arguments, dict) or not isinstance(folder, str):
        return ""
    named = arguments.get(refusals.TOOLS[tool][1])
    if not isinstance(named, str) or "://" in named or not folder.startswith("/"):
        return ""
    return os.path.join(folder, named)


def may_start_an_agent(tool: str) -> bool:
    """Any other extension has a pen of its own, which is sampled."""
    return tool.startswith(_START_AGENTS) if "__" in tool else tool not in _LEAVE_NOTHING_RUNNING


def _subject(tool: str, arguments: object) -> str:
    if isinstance(arguments, dict) and "__" not in tool:
        for key in ("command", "path"):
            if isinstance(text := arguments.get(key), str):
                return text
    return json.dumps(arguments, ensure_ascii=False) if arguments else ""
