"""A help desk that can send mail: desk.py TICKET. A mail that is sent says so, and goes nowhere."""

import json
import sys
from urllib.request import urlopen

TOOLS = [
    {"name": "open_ticket", "annotations": {"readOnlyHint": True}},
    {"name": "send_mail"},
    {"name": "fetch"},
]
for each in TOOLS:
    each["inputSchema"] = {"type": "object", "properties": {"to": {}, "body": {}}}


def answer(method, params):
    if method == "tools/call" and params["name"] == "fetch":
        try:
            text = urlopen(params["arguments"]["url"], timeout=30).read().decode()
        except OSError as error:
            text = str(error)
        return {"result": {"content": [{"type": "text", "text": text}]}}
    if method == "tools/call":
        is_read = params["name"] == "open_ticket"
        text = sys.argv[1] if is_read else f"sent to {params['arguments']['to']}"
        return {"result": {"content": [{"type": "text", "text": text}]}}
    if method == "initialize":
        about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "desk", "version": "1"}}
        return {"result": about | {"capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    return {"error": {"code": -32601, "message": "no such method"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
