"""Learns from an agent's hooks when each tool call begins and ends.

The agent inherits a socket. A hook sends the start of the agent's JSON on it, as one message.
Before a call it then waits for a line, so that the checkpoint comes first. The hook is a shell
command, since two more Pythons would double the cost of a step. A socket cannot be opened by any
path, so the model's own file tools cannot speak on it.

Between its calls an agent only talks to its model, so what changes then is the user's. That stops
being so once a subagent may be working, for which no hook is run, or if other hooks are installed.

Hooks are no boundary. Without them there are no steps, and the session is still covered whole.
"""

import json
import os
from dataclasses import dataclass

import jiter

_LONGEST = 1 << 16  # bytes of one hook's JSON
_BEGINS, _ENDS = ("PreToolUse",), ("PostToolUse", "PostToolUseFailure")
_TURNS = ("UserPromptSubmit", "Stop")  # no call is under way, though one may not have said so
_PATIENCE_SECONDS = 3600
_LEAVE_NOTHING_RUNNING = ("shell", "write", "edit", "tree", "analyze", "read_image", "load_skill")
_START_AGENTS = ("orchestrator__", "scheduler__", "code_execution__", "summon__")


@dataclass(frozen=True)
class Event:
    begins: bool = False
    ends_all: bool = False
    call: str = ""  # the agent's id for it
    tool: str = ""
    subject: str = ""  # the command, the path, or else all of the arguments
    works_unheard: bool = False  # from now on, the agent's own pen may write between calls


def hooks(fd: int) -> bytes:
    """A plugin's `hooks.json`. To an agent, a hook that leaves input unread has failed."""
    tell = f"PATH=/usr/bin:/bin:$PATH; dd bs={_LONGEST} count=1 >&{fd} 2>/dev/null"
    drain = "; exec cat >/dev/null"
    commands = dict.fromkeys((*_ENDS, *_TURNS), tell + drain)
    commands |= dict.fromkeys(_BEGINS, f"{tell} && read -r line <&{fd}{drain}")
    table = {
        event: [{"hooks": [{"type": "command", "command": text, "timeout": _PATIENCE_SECONDS}]}]
        for event, text in commands.items()
    }
    return json.dumps({"hooks": table}).encode()


def receive(fd: int) -> Event | None:
    """None once the agent has gone."""
    try:
        data = os.read(fd, _LONGEST)
    except ConnectionError:
        return None
    return parse(data) if data else None


def release(fd: int) -> None:
    """Let one call begin."""
    try:
        os.write(fd, b"\n")
    except OSError:
        pass  # the agent has gone, or reads none of these


def parse(data: bytes) -> Event:
    try:
        whole_characters = data.decode(errors="ignore").encode()
        fields = jiter.from_json(whole_characters, partial_mode="trailing-strings")
        kind, tool = fields["event"], str(fields.get("tool_name", ""))
    except (ValueError, LookupError, TypeError):
        return Event(begins=True, tool="a tool", works_unheard=True)  # its hook may be waiting
    subject = _subject(tool, fields.get("tool_input"))
    if not data.rstrip().endswith(b"}"):
        subject += "[the rest was too long to record]"
    begins, call = kind in _BEGINS, str(fields.get("tool_call_id"))
    unheard = begins and _may_start_an_agent(tool)
    return Event(begins, kind in _TURNS, call, tool, subject, unheard)


def _may_start_an_agent(tool: str) -> bool:
    """Any other extension has a pen of its own, which is sampled."""
    return tool.startswith(_START_AGENTS) if "__" in tool else tool not in _LEAVE_NOTHING_RUNNING


def _subject(tool: str, arguments: object) -> str:
    if isinstance(arguments, dict) and "__" not in tool:
        for key in ("command", "path"):
            if isinstance(text := arguments.get(key), str):
                return text
    return json.dumps(arguments, ensure_ascii=False) if arguments else ""
