"""A deliberately bad MCP server. Its argument says how it meets `initialize`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PAGES = {
    None: {"tools": [{"name": "fine", "inputSchema": {"type": "object"}}], "nextCursor": "2"},
    "2": {"tools": [{"name": "Not-Fine", "inputSchema": {"type": "object"}, "odd": None}]},
}


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def die(last_words, status):
    print(last_words, file=sys.stderr, flush=True)
    os._exit(status)


def initialise(number, manner):
    if manner == "dead":
        die("no configuration", 4)
    if manner == "refusing":
        return say(id=number, error={"code": -32602, "message": "not today"})
    while manner == "slow" and not Path(sys.argv[2]).exists():
        time.sleep(0.01)
    print("Welcome!", flush=True)
    return say(id=number, result={"protocolVersion": "2025-06-18", "capabilities": {}})


def call(number, params):
    if params["name"] == "die":
        die("out of cheese", 5)
    if params["name"] == "halve":
        return say(id=number, result={"content": [{"type": "text", "text": "cut \ud83d"}]})
    if params["name"] == "flood":
        return say(id=number, result={"content": [{"type": "text", "text": "x" * 2**26}]})
    if params["name"] == "garble":
        return say(id=None, error={"code": -32700, "message": "Parse error"})
    if params["name"] == "orphan":
        child = subprocess.Popen(
            ["sleep", "60"], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        print(child.pid, file=sys.stderr, flush=True)
        os.kill(os.getpid(), getattr(signal, "SIGRTMIN", signal.SIGKILL - 1) + 1)  # It has no name.
    if params["name"] != "spawn":
        return say(id=number, error={"code": -32602, "message": "Unknown tool"})
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    say(id=number, result={"content": [], "pids": [os.getpid(), child.pid]})
    return child.wait()


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        match message["method"]:
            case "initialize":
                initialise(message["id"], sys.argv[1])
            case "tools/list":
                say(id=message["id"], result=PAGES[message["params"].get("cursor")])
            case "tools/call":
                call(message["id"], message["params"])
