"""Joins an agent to its sibling pens and its checkpoints: agent.py VERB ARGUMENT...

These agents close the descriptors that they inherit, so no shim could reach the monitor. `start`
leaves a small server in the agent's pen that holds them, and then becomes the agent. Each shim
gets the monitor's descriptor from that server, and goes on as `shim.py` does. Each hook passes the
agent's JSON to the server, which puts it in the words that the checkpoints know.

The server's socket lies in the agent's own folder, which no other pen can see. Like the shims, it
has no more rights than the agent.
"""

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

_HERE = os.path.dirname(os.path.abspath(__file__))
_HOOK, _EXTENSION = "goosepen-hook", "goosepen-extension"
_MAX_BYTES, _LONGEST_EVENT, _LONGEST_TEXT = 64 << 20, 1 << 16, 8000
_SECONDS = 10
_BLOCKED = 2  # the status by which a hook stops a call
_EVENTS = {
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
}
_PATHS = ("file_path", "filePath", "notebook_path", "dir_path", "path")
# What an agent sets for a command goes with it, but for these: they would lead it astray, or be
# the agent's own.
_NOT_PASSED_ON = (
    r"PATH|HOME|SHELL|PWD|OLDPWD|SHLVL|_|BASH_ENV|ZDOTDIR|TMP.*|XDG_.*|NODE_OPTIONS|GIT_CONFIG.*"
    r"|.*(KEY|TOKEN|SECRET|PASSWORD|HEADERS|PROXY).*"
)


def settings() -> "dict[str, Any]":
    import json

    with open(f"{_HERE}/agent.json", "rb") as file:
        found: dict[str, Any] = json.load(file)
    return found


def at(path: str, *, listen: bool) -> _socket.socket:
    """By a relative name, since the whole path may be too long for an address."""
    line, before = _socket.socket(_socket.AF_UNIX), os.getcwd()
    os.chdir(os.path.dirname(path))
    try:
        if listen:
            line.bind(os.path.basename(path))
            line.listen(128)
        else:
            line.connect(os.path.basename(path))
    finally:
        os.chdir(before)
    return line


def read_all(line: _socket.socket) -> bytes:
    parts, size = [], 0
    while size < _MAX_BYTES and (part := line.recv(1 << 16)):
        parts.append(part)
        size += len(part)
    return b"".join(parts)


def start(monitor: str, steps: str, path: str, *command: str) -> int:
    listener = at(path, listen=True)
    if (child := os.fork()) == 0:
        os.setsid()
        if os.fork() == 0:
            for fd in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            Server(int(monitor), int(steps)).serve(listener)
        os._exit(0)
    os.waitpid(child, 0)
    os.close(int(monitor))
    os.close(int(steps))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them from its start
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        os.write(2, f"goosepen: cannot start {command[0]}: {error.strerror}\n".encode())
        return 126


class Server:
    def __init__(self, monitor: int, steps: int) -> None:
        self._monitor, self._steps = monitor, steps
        self._settings, self._has_hooks = settings(), False
        self._briefed = ""  # the id of Gemini CLI's session

    def serve(self, listener: _socket.socket) -> None:
        """An empty request is a shim's. It is also told the agent's first variables."""
        rights = [
            (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, self._monitor.to_bytes(4, sys.byteorder))
        ]
        while True:
            line = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
            try:
                line.settimeout(_SECONDS)
                if request := read_all(line):
                    line.sendall(self._hear(request))
                else:
                    line.sendmsg([b"."], rights)
                    line.sendall(b"\0".join(map(b"=".join, os.environb.items())))
            except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
                pass  # hooks are no boundary, and the session is covered without them
            finally:
                line.close()

    def _hear(self, request: bytes) -> bytes:
        """Returns what the hook is to print, after its status."""
        import json

        said = json.loads(request)
        if "has_no_hooks" not in said:
            self._has_hooks = True
        elif self._has_hooks:
            return b""
        if (kind := said["hook_event_name"]) == "SessionStart":
            return self._briefing(kind)
        event = in_our_words(said, self._settings["tools"], self._settings["servers"])
        text = json.dumps(event, ensure_ascii=False).encode(errors="replace")
        os.write(self._steps, text[:_LONGEST_EVENT])
        # Gemini CLI puts what it is told at the start before the first prompt, and then leaves
        # both out when it resumes. So it is told after that prompt.
        if kind == "BeforeAgent" and said["session_id"] != self._briefed:
            self._briefed = said["session_id"]
            return self._briefing(kind)
        if event["event"] != "PreToolUse":
            return b""
        os.write(self._steps, b"1")
        verdict = os.read(self._steps, _LONGEST_EVENT).partition(b" ")[2]
        return bytes([_BLOCKED]) + json.loads(verdict)["reason"].encode() if verdict else b""

    def _briefing(self, kind: str) -> bytes:
        import json

        context = {"hookEventName": kind, "additionalContext": self._settings["briefing"]}
        return b"\0" + json.dumps({"hookSpecificOutput": context}).encode()


def in_our_words(
    said: "dict[str, Any]", tools: "dict[str, str]", servers: "list[str]"
) -> "dict[str, Any]":
    """`tools` has goosepen's name for each of the agent's own tools."""
    import re
    import zlib

    kind, named = said["hook_event_name"], said.get("tool_name") or ""
    tool, arguments = tools.get(named, named), said.get("tool_input") or {}
    for server in () if named in tools else sorted(servers, key=len):
        spelled = re.sub(r"[\W_]", ".", server)
        if found := re.fullmatch(rf"(?:mcp_+)?{spelled}_+(.+)", named):
            tool = f"{server}__{found[1]}"
    call = said.get("parent_tool_use_id") or said.get("tool_use_id")  # a parent tells of no end
    call = call or f"{named} {zlib.crc32(ascii(arguments).encode())}"
    if named in tools and (path := next(filter(None, map(arguments.get, _PATHS)), None)):
        arguments = arguments if tool == "shell" else {"path": path}
    event = {"event": _EVENTS.get(kind, kind), "tool_name": tool, "tool_call_id": call}
    if "has_no_hooks" in said:
        event["has_no_hooks"] = True
    if isinstance(arguments, dict):
        arguments = {
            k: v[:_LONGEST_TEXT] if isinstance(v, str) else v for k, v in arguments.items()
        }
    event |= {"working_dir": said.get("cwd"), "tool_input": arguments}
    return event | {"message": said.get("prompt") if event["event"] == "UserPromptSubmit" else None}


def tell(path: str, request: bytes) -> bytes:
    line = at(path, listen=False)
    line.sendall(request)
    line.shutdown(_socket.SHUT_WR)
    return read_all(line)


def hook() -> int:
    if os.isatty(0):  # then the model has run it, and would type its input
        return 1
    answer = tell(settings()["socket"], sys.stdin.buffer.read(_MAX_BYTES) or b" ") or b"\0"
    os.write(2 if answer[0] else 1, answer[1:])
    return answer[0]


def monitor_from(path: str) -> tuple[_socket.socket, set[bytes]]:
    """With the variables that the agent began with."""
    line = at(path, listen=False)
    line.shutdown(_socket.SHUT_WR)
    ((_, _, packed),) = line.recvmsg(1, _socket.CMSG_SPACE(4))[1]
    monitor = _socket.socket(fileno=int.from_bytes(packed[:4], sys.byteorder))
    return monitor, set(read_all(line).split(b"\0"))


def unwrapped(script: str, wrapped: str, skipped: str) -> str | None:
    """The model's command in an agent's script. None if the script is not to run."""
    import re

    if found := wrapped and re.fullmatch(wrapped, script, re.DOTALL):
        if "quoted" not in found.groupdict():
            return str(found["command"])
        import shlex

        return "".join(shlex.split(found["quoted"]))
    return None if skipped and re.fullmatch(skipped, script, re.DOTALL) else script


def shell(name: str, *words: str) -> int:
    """Only `-c` is for the shell's pen. That has the user's variables, so `-l` is left out."""
    import json
    import re

    options = next((n for n, word in enumerate(words) if word[:1] != "-"), len(words))
    known, rest = settings(), words[options:]
    if not (rest and any(re.fullmatch("-[a-z]*c[a-z]*", word) for word in words[:options])):
        others = (each for each in os.get_exec_path() if each != f"{_HERE}/bin")
        os.execvpe(name, [name, *words], os.environ | {"PATH": ":".join(others)})
    if rest[0] == _HOOK:
        return hook()
    if (command := unwrapped(rest[0], known["wrapped"], known["skipped"])) is None:
        return 1
    monitor, inherited = monitor_from(known["socket"])
    variables = [
        text
        for key, value in os.environb.items()
        if (text := key + b"=" + value) not in inherited and b"goosepen" not in value
        if not re.fullmatch(_NOT_PASSED_ON.encode(), key, re.IGNORECASE)
    ]
    step = {"has_no_hooks": True, "tool_name": "shell", "tool_use_id": str(os.getpid())}
    step["tool_input"] = {"command": command[:_LONGEST_TEXT]}
    tell(known["socket"], json.dumps(step | {"hook_event_name": "PreToolUse"}).encode())
    try:
        arguments = [b"-c", *map(os.fsencode, rest)]
        return int(shim().run(monitor, arguments, os.fsencode(command), variables))
    finally:
        tell(known["socket"], json.dumps(step | {"hook_event_name": "PostToolUse"}).encode())


def extension(name: str, seconds: str) -> int:
    monitor = monitor_from(settings()["socket"])[0]
    return int(shim().start_extension(monitor, os.fsencode(name), os.fsencode(seconds)))


def shim() -> "Any":
    sys.dont_write_bytecode = True
    sys.path.append(_HERE)
    return __import__("shim")


def main() -> None:
    verb, *words = sys.argv[1:]
    try:
        if verb == "start":
            status = start(*words)
        elif verb == _HOOK:
            status = hook()
        else:
            status = extension(*words) if verb == _EXTENSION else shell(verb, *words)
    except (OSError, ValueError) as error:
        os.write(2, f"goosepen: {verb} cannot reach the session's other pens: {error}\n".encode())
        status = 125
    except KeyboardInterrupt:
        status = 130
    os._exit(status & 255)


if __name__ == "__main__":
    main()
