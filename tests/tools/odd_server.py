"""An MCP server with no SDK, so that it can break the rules. A JSON file, its first argument, says how."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

SETTINGS = json.loads(Path(sys.argv[1]).read_text())
MODERN = "2026-07-28"


def text(value):
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


def call(name, arguments):
    match name:
        case "reply":
            return json.loads(arguments["raw"]) if "raw" in arguments else arguments
        case "hang":
            Path("hanging").touch()
            return None
        case "spin":
            Path("hanging").touch()
            time.sleep(600)
        case "crash":
            if arguments.get("orphan"):
                subprocess.Popen(["sleep", "600"])
            sys.exit(f"out of luck with {os.environ.get('TOKEN')}")
        case "process":
            return text({"pid": os.getpid(), "env": dict(os.environ), "cwd": str(Path.cwd())})
    return text({"name": name, "arguments": arguments})


def answer(method, params):
    if method == "initialize" and SETTINGS.get("modern"):
        data = {"supported": [MODERN], "requested": params["protocolVersion"]}
        return {"error": {"code": -32022, "message": "Unsupported protocol version", "data": data}}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "server/discover" and SETTINGS.get("modern"):
        return {"result": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}}
    if method == "tools/list":
        page = SETTINGS["pages"].get(params.get("cursor", "first"))
        if page == "invalid":
            return {"error": {"code": -32602, "message": "Invalid cursor"}}
        return page and {"result": page}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    sys.exit(f"unexpected {method}")


def terminated(*_):
    Path("terminated").touch()
    sys.exit()


signal.signal(signal.SIGTERM, signal.SIG_IGN if SETTINGS.get("stubborn") else terminated)
print('Listening on stdio…\n{"level": "info", "saw": {"jsonrpc": "2.0"}}', flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and (reply := answer(request["method"], request.get("params") or {})):
        if SETTINGS.get("modern") and "result" in reply:
            reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), end="\r\n", flush=True)
