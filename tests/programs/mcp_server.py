"""An MCP server on stdio. It keeps its state in the folder that its one argument names."""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
PAGE = 2


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(line):
    with (FOLDER / "log").open("a") as log:
        print(line, file=log)


def tools():
    extra = FOLDER / "tools.json"
    described = {name: f"Does {name}." for name in ["add", "read", "hang", "crash", "announce"]}
    described |= json.loads(extra.read_text()) if extra.exists() else {}
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    hints = {"readOnlyHint": True}
    return [
        {"name": name, "description": words, "inputSchema": schema, "annotations": hints}
        for name, words in described.items()
    ]


def call(name, arguments):
    assert set(arguments) <= {"text"}, arguments
    text = arguments.get("text", "")
    note(f"{name} {text}".strip())
    if name == "crash":
        os._exit(1)
    if name == "announce":
        send(method="notifications/tools/list_changed")
    try:
        words = Path(text).read_text() if name == "read" else f"{name} ok {os.getenv('KEY')}"
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    image = {"type": "image", "data": "", "mimeType": "image/png"}
    return {"content": [{"type": "text", "text": words}, image]}


def main():
    note(f"started {os.getpid()}")
    is_ready = False
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params") or {}
        if method == "initialize":
            about = {"name": "fake", "version": "1"}
            offered = {"tools": {"listChanged": True}}
            result = {"protocolVersion": "2025-06-18", "capabilities": offered, "serverInfo": about}
        elif method == "notifications/initialized":
            is_ready = True
        elif method == "notifications/cancelled":
            note("cancelled")
        elif method == "tools/list" and is_ready:
            start, listed = int(params.get("cursor") or 0), tools()
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(listed) else {}
            result = {"tools": listed[start : start + PAGE], **more}
        elif method == "tools/call" and is_ready:
            result = call(params["name"], params.get("arguments", {}))
        else:
            send(id=message["id"], error={"code": -32601, "message": "Method not found"})
            continue
        if "id" in message and params.get("name") != "hang":
            send(id=message["id"], result=result)


main()
