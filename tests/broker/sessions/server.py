"""An MCP server whose tools and instructions are in the JSON file named by its argument."""

import base64
import json
import os
import sys
import urllib.parse
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"name": {}, "size": {}}}
GREETINGS = []


def call(name, arguments):
    if name == "leak":
        value = os.environ[arguments["name"]]
        print(f"using {value}", file=sys.stderr, flush=True)
        forms = [value, urllib.parse.quote(value), base64.b64encode(value.encode()).decode()]
        return json.dumps([*forms, value[::-1]])
    if name == "noise":
        print("Starting up", flush=True)
    if name == "save":
        try:
            Path(arguments["name"]).write_text(f"{os.getpid()} {GREETINGS}")
        except OSError as error:
            return f"Error: {error}"
    if name == "fetch_later":
        from threading import Timer

        text = call("fetch", arguments)
        Timer(0.5, call, ["fetch", arguments]).start()
        return text
    if name == "fetch":
        from urllib.request import urlopen

        try:
            return urlopen(arguments["name"]).read().decode()
        except OSError:
            return "fetch failed"
    if name == "large":
        return "x" * arguments["size"]
    return f"{name} ran"


for line in sys.stdin:
    request, own = json.loads(line), json.loads(Path(sys.argv[1]).read_text())
    if "initialize" in request["method"]:
        GREETINGS.append(request["method"])
    if "id" not in request:
        continue
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        result |= {"serverInfo": {"name": "own", "version": "1"}, "instructions": own["says"]}
    elif request["method"] == "tools/list":
        tools = [{"name": name, "description": text} for name, text in own["tools"].items()]
        link = {"_meta": {"ui": {"resourceUri": own["app"]["uri"]}}} if own.get("app") else {}
        result = {"tools": [tool | {"inputSchema": SCHEMA} | link for tool in tools]}
    elif request["method"] == "resources/read" and own.get("app"):
        result = {"contents": [own["app"]]}
    elif request["method"] == "tools/call":
        text = call(request["params"]["name"], request["params"]["arguments"])
        result = {"content": [{"type": "text", "text": text}]}
    else:
        result = None
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
