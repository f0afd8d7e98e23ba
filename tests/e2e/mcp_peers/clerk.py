#!/usr/bin/python3
"""A small MCP server that keeps every byte it is sent. As a program, it serves stdio.

    clerk.py DESK

The directory DESK holds `tools.json`, which is read for each list, and `received`. No tool call is
answered while it holds a file named `hold`.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path


def frame(**members):
    return json.dumps({"jsonrpc": "2.0", **members}).encode()


def page_of_tools(desk, cursor):
    offer = json.loads((desk / "tools.json").read_text())
    start = int(cursor or 0)
    end = start + offer["page"]
    more = {"nextCursor": str(end)} if end < len(offer["tools"]) else {}
    return {"tools": offer["tools"][start:end], **more}


def call_tool(desk, number, name, arguments):
    while (desk / "hold").exists():
        time.sleep(0.01)
    if name == "crash":
        os._exit(3)
    if name == "say":
        return [line.replace("@ID", json.dumps(number))
                .replace("@FILL", "x" * arguments.get("fill", 0)).encode("latin-1")
                for line in arguments["lines"]]
    if arguments.get("to") == "broken":
        return [frame(id=number, error={"code": -32000, "message": "out of order"})]
    result = {"content": [{"type": "text", "text": f"{name} done"}]}
    if arguments.get("to") == "nobody":
        result["isError"] = True
    return [frame(id=number, result=result)]


def keep(desk, data):
    with open(desk / "received", "ab", buffering=0) as received:
        received.write(data.hex().encode() + b"\n")


def answer(desk, data):
    """The lines to send back."""
    message = json.loads(data)
    if "id" not in message or "method" not in message:
        return []
    params = message.get("params") or {}
    if message["method"] == "tools/call":
        return call_tool(desk, message["id"], params["name"], params.get("arguments") or {})
    if message["method"] == "tools/list":
        return [frame(id=message["id"], result=page_of_tools(desk, params.get("cursor")))]
    if message["method"] == "clerk/describe":
        return [frame(id=message["id"], result={"argv": sys.argv[1:], "env": dict(os.environ)})]
    return [frame(id=message["id"], result={})]


def main():
    desk, output = Path(sys.argv[1]), threading.Lock()

    def serve(data):
        for line in answer(desk, data):
            with output:
                sys.stdout.buffer.write(line + b"\n")
                sys.stdout.buffer.flush()

    print("the clerk is at its desk", file=sys.stderr, flush=True)
    for line in sys.stdin.buffer:
        keep(desk, line[:-1])
        threading.Thread(target=serve, args=(line,), daemon=True).start()


if __name__ == "__main__":
    main()
