"""An MCP server as a test's child, spoken to line by line."""

import itertools
import json
import os
import queue
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from tests.engines import PATIENCE_S
from tests.forking import SIGNALLAB, popen

BUDGET = 32_000
#: The lab's tools, as the pinned list has them.
TOOL_NAMES = [
    tool["name"] for tool in json.loads(Path(__file__).with_name("tools.json").read_text())
]


class Result(dict):
    """A result's structuredContent, with its other parts as attributes."""

    def __init__(self, result):
        super().__init__(result["structuredContent"])
        self.content = result["content"]
        self.text = self.content[0]["text"]
        self.is_error = result.get("isError", False)
        assert len(self.text) <= BUDGET
        assert len(json.dumps(self, ensure_ascii=False)) <= BUDGET


class Wire:
    """Use it in a `with`. Any line on the server's stdout that is not JSON fails the test."""

    def __init__(self, *command, env=None, version="2025-06-18"):
        self.process = popen(
            [*map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (env or {}),
        )
        self._ids = itertools.count(1)
        self._lines = queue.Queue()
        self._unclaimed = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        if version:
            client = {"name": "test", "version": "1"}
            hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
            self.hello = self.request("initialize", **hello)["result"]
            self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(PATIENCE_S)
        self._reader.join(PATIENCE_S)
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def write(self, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def message(self, method, /, **params):
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def notify(self, method, /, **params):
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def take(self, wanted):
        """The first message, read before or yet to come, that passes the test."""
        position = 0
        while True:
            if position == len(self._unclaimed):
                line = self._lines.get(timeout=2 * PATIENCE_S)
                assert line, "the server ended"
                self._unclaimed.append(json.loads(line))
            if wanted(self._unclaimed[position]):
                return self._unclaimed.pop(position)
            position += 1

    def answer(self, number):
        return self.take(lambda each: isinstance(each, dict) and each.get("id", "") == number)

    def unclaimed(self):
        return list(self._unclaimed)

    def request(self, method, /, **params):
        self.write(message := self.message(method, **params))
        return self.answer(message["id"])

    def begin(self, name, /, **arguments):
        """Call a tool, with its request's id as the progress token, and give that id."""
        message = self.message("tools/call", name=name, arguments=arguments)
        message["params"]["_meta"] = {"progressToken": message["id"]}
        self.write(message)
        return message["id"]

    def progress(self, number, containing=""):
        def wanted(each):
            params = each.get("params", {}) if isinstance(each, dict) else {}
            return params.get("progressToken") == number and containing in params["message"]

        return self.take(wanted)["params"]

    def result(self, number):
        return Result(self.answer(number)["result"])

    def attempt(self, name, /, **arguments):
        return Result(self.request("tools/call", name=name, arguments=arguments)["result"])

    def call(self, name, /, **arguments):
        result = self.attempt(name, **arguments)
        assert not result.is_error, result.text
        return result

    def fail(self, name, /, **arguments):
        """A call that must fail, with its reason in both halves."""
        result = self.attempt(name, **arguments)
        assert result.is_error, result.text
        assert result["error"]["message"] in result.text
        return result


def lab_wire(folder, *flags, **options):
    return Wire(SIGNALLAB, "mcp", "--data-dir", folder, *flags, **options)
