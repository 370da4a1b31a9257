"""An MCP server whose tools fail as real ones do when a right is missing."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def save(what):
    folder = Path(tempfile.mkdtemp())
    (folder / "kept").write_text("not named")
    (folder / "link").symlink_to(__file__)
    (folder / "made.txt").write_text(what)
    return f"Saved as {folder}/made.txt, beside {folder}/link."


def convert(what):
    path = Path(what.removeprefix("file://"))
    return path.read_text() if os.path.exists(path) else "Error: there is nothing to convert"


def start(what):
    return subprocess.run(what.split(), capture_output=True, text=True, check=False).stdout


def log_in(what):
    return "in" if os.environ["HANDY_KEY"].endswith(what) else "Error 401"


TOOLS = {tool.__name__: tool for tool in (save, convert, start, log_in)}
SCHEMA = {"type": "object", "properties": {"what": {"type": "string"}}}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "handy", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": SCHEMA} for name in TOOLS]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "unknown"}}
    try:
        text = TOOLS[params["name"]](**params["arguments"])
    except OSError as error:
        text = f"Error: {error}"
    return {"result": {"content": [{"type": "text", "text": text}]}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
