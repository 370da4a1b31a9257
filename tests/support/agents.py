"""The real Claude Code, Codex, Gemini CLI and OpenCode, talking only to a scripted model.

Each has its own wire format and its own names for tools. A step of a script is ("shell", COMMAND),
("write", PATH, TEXT), or ("tool", THE END OF ITS NAME, ARGUMENTS).
"""

import json
import platform
import threading
from http.server import ThreadingHTTPServer

from support import hosts
from support.sandbox import GOOSEPEN, TOOLS, need

KEY = "sk-the-providers-own-key-0123456789"
DONE = "The script has ended."
_MACHINE = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
_MODULES = TOOLS / "agents/node_modules"
_USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


class Handler(hosts.Handler):
    def respond(self, request):
        agent = self.server.agent
        if request.method != "POST" or agent.endpoint not in request.path:
            self.reply("{}", 404)
            return
        events = agent.answer(json.loads(request.body), request.headers)
        lines = []
        for event in events:
            if "type" in event:
                lines.append(f"event: {event['type']}\n")
            lines.append(f"data: {json.dumps(event)}\n\n")
        self.reply("".join(lines), headers={"Content-Type": "text/event-stream"})


class Agent:
    """In a scratch home, with a key, and with settings that lead it to the model."""

    name = program = endpoint = ""
    settings = ""  # the file in the home folder

    def __init__(self, box):
        self.box, self.steps, self.requests, self.keys = box, [], [], []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.agent, self.server.requests = self, []
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        need((_MODULES / self.program).exists(), self.name)
        link = box.link(box.home / ".local/bin" / self.name, (_MODULES / self.program).resolve())
        box.env["PATH"] = f"{link.parent}:{box.env['PATH']}"
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def script(self, *steps):
        self.steps, self.requests, self.keys = list(steps), [], []

    def command(self, *flags, arguments=None):
        arguments = self.arguments if arguments is None else arguments
        return [GOOSEPEN, "agent", self.name, *flags, "--", *arguments]

    def run(self, steps, *flags, arguments=None):
        """Have it carry out `steps`. Returns all that the model was last sent, as text."""
        self.script(*steps)
        self.done = self.box.bare(self.command(*flags, arguments=arguments))
        assert self.done.returncode == 0, self.done.stderr + self.done.stdout
        assert self.requests and not self.steps, self.done.stdout + self.done.stderr
        return json.dumps(self.requests[-1])

    def answer(self, request, headers):
        names = ("Authorization", "X-Api-Key", "X-Goog-Api-Key")
        self.keys += [headers[name].removeprefix("Bearer ") for name in names if name in headers]
        request = request.get("request", request)
        if not request.get("tools"):  # such as for a session's title
            return self.events(None, None)
        self.requests.append(request)
        if not self.steps:
            return self.events(None, None)
        kind, *values = self.steps.pop(0)
        return self.events(*getattr(self, kind)(*values))

    def tool(self, ending, arguments):
        return next(name for name in self.tools() if name.endswith(ending)), arguments

    @property
    def call(self):
        return f"call_{len(self.server.requests)}"


class Claude(Agent):
    name, endpoint, settings = "claude", "/v1/messages", ".claude/settings.json"
    program = f"@anthropic-ai/claude-code-linux-{_MACHINE}/claude"
    arguments = ("-p", "go", "--permission-mode", "bypassPermissions")

    def configure(self, **more):
        settings = {"env": {"ANTHROPIC_BASE_URL": self.url}, "sandbox": {"enabled": True}} | more
        self.box.file(self.box.home / self.settings, json.dumps(settings))
        self.box.env["ANTHROPIC_API_KEY"] = KEY

    def shell(self, command):
        return "Bash", {"command": command}

    def write(self, path, text):
        return "Write", {"file_path": str(self.box.project / path), "content": text}

    def tools(self):
        return [tool["name"] for tool in self.requests[-1]["tools"]]

    def events(self, tool, arguments):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        if tool:
            block = {"type": "tool_use", "id": self.call, "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        message = {"id": f"msg_{self.call}", "role": "assistant", "model": "scripted"}
        ending = {"stop_reason": "tool_use" if tool else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": _USAGE}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": _USAGE},
            {"type": "message_stop"},
        ]


class Codex(Agent):
    name, endpoint, settings = "codex", "/responses", ".codex/config.toml"
    program = "@openai/codex/bin/codex.js"
    arguments = ("exec", "go")

    def configure(self, more=""):
        provider = f'name = "it"\nbase_url = "{self.url}/v1"\nrequires_openai_auth = true\n'
        settings = 'model = "scripted"\nmodel_provider = "it"\nsandbox_mode = "workspace-write"\n'
        self.box.file(
            self.box.home / self.settings, f"{settings}[model_providers.it]\n{provider}{more}"
        )
        login = {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}
        self.box.file(self.box.home / ".codex/auth.json", json.dumps(login), 0o600)

    def shell(self, command):
        return "exec_command", {"cmd": command, "yield_time_ms": 30000}

    def write(self, path, text):
        added = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")

    def tools(self):
        tools = self.requests[-1]["tools"]
        return [
            f"{tool['name']}/{inner['name']}" for tool in tools for inner in tool.get("tools", ())
        ]

    def events(self, tool, arguments):
        item = {"type": "message", "role": "assistant", "id": f"msg_{self.call}"}
        item["content"] = [{"type": "output_text", "text": DONE}]
        if tool:
            group, _, name = tool.rpartition("/")
            item = {"type": "function_call", "call_id": self.call, "name": name}
            item |= {"arguments": json.dumps(arguments), "namespace": group or None}
        return [
            {"type": "response.created", "response": {"id": self.call}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": self.call, "usage": _USAGE}},
        ]


class Gemini(Agent):
    name, endpoint, settings = "gemini", ":streamGenerateContent", ".gemini/settings.json"
    program = "@google/gemini-cli/bundle/gemini.js"
    arguments = ("-p", "go", "--yolo", "--skip-trust")

    def configure(self, **more):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings |= {"model": {"name": "scripted"}, "tools": {"sandbox": "docker"}} | more
        self.box.file(self.box.home / self.settings, json.dumps(settings))
        self.box.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url}
        self.box.env["GEMINI_CLI_NO_RELAUNCH"] = "true"  # else it loads itself twice

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def write(self, path, text):
        return "write_file", {"file_path": str(self.box.project / path), "content": text}

    def tools(self):
        return [each["name"] for each in self.requests[-1]["tools"][0]["functionDeclarations"]]

    def events(self, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": DONE}
        return [
            {
                "candidates": [
                    {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
                ]
            }
        ]


class OpenCode(Agent):
    name, endpoint, settings = "opencode", "/chat/completions", ".config/opencode/opencode.json"
    program = f"opencode-linux-{_MACHINE}/bin/opencode"
    arguments = ("run", "go")

    def configure(self, **more):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"scripted": {}}}
        provider["options"] = {"baseURL": f"{self.url}/v1"}
        settings = {"model": "it/scripted", "provider": {"it": provider}} | more
        self.box.file(self.box.home / self.settings, json.dumps(settings))
        login = json.dumps({"it": {"type": "api", "key": KEY}})
        self.box.file(self.box.home / ".local/share/opencode/auth.json", login, 0o600)

    def shell(self, command):
        return "bash", {"command": command, "description": "a step"}

    def write(self, path, text):
        return "write", {"filePath": str(self.box.project / path), "content": text}

    def tools(self):
        return [tool["function"]["name"] for tool in self.requests[-1]["tools"]]

    def events(self, tool, arguments):
        delta = {"role": "assistant", "content": DONE}
        if tool:
            function = {"name": tool, "arguments": json.dumps(arguments)}
            use = {"index": 0, "id": self.call, "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [use]}
        parts = ((delta, None), ({}, "tool_calls" if tool else "stop"))
        return [
            {"id": "chat", "choices": [{"index": 0, "delta": d, "finish_reason": why}]}
            for d, why in parts
        ]


AGENTS = {agent.name: agent for agent in (Claude, Codex, Gemini, OpenCode)}
