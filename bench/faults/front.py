"""A real MCP server as our child, and the processes of its engine."""

import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

#: A call has hung, or something was left behind, if it takes longer than this after a fault.
PATIENCE_S = 15
#: Starting is no part of what is judged, and can be slow on a busy machine.
STARTING_S = 60
#: Low enough for a few starts to reach it.
DESCRIPTORS = 128

Result = dict[str, Any]


class Refused(Exception):
    """A call that had no reason to fail has failed."""


class Call(NamedTuple):
    id: int
    #: The result's structured content. An error has its `error`.
    result: Future[Result]


class Front:
    """`signallab mcp` or `signallab messenger`, under a low limit on open files."""

    def __init__(self, command: str, folder: Path, env: Mapping[str, str]) -> None:
        limited = ("sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh")
        own = {"SIGNALLAB_DATA_DIR": str(folder), "TMPDIR": str(folder), "SIGNALLAB_SERVER": ""}
        with (folder / "stderr").open("ab") as log:
            self.process = subprocess.Popen(
                (*limited, sys.executable, "-P", "-m", "cli_front", command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, **own, **env},
            )
        #: Each supervisor that it has had. A supervisor leads a session, which its workers share.
        self._sessions: set[int] = set()
        #: The `job_id` of every answer.
        self.told_jobs: set[int | None] = set()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[Result]] = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def greet(self) -> None:
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self._request("initialize", hello).result.result(STARTING_S)
        self._write(method="notifications/initialized")

    def begin(self, tool: str, /, **arguments: Any) -> Call:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool: str, /, **arguments: Any) -> Result:
        """For a call that no fault is aimed at, and that must succeed."""
        result = self.begin(tool, **arguments).result.result(PATIENCE_S)
        if result.get("error"):
            raise Refused(result["error"])
        return result

    def cancel(self, call: Call) -> None:
        self._write(method="notifications/cancelled", params={"requestId": call.id})

    def supervisor(self) -> psutil.Process:
        [supervisor] = psutil.Process(self.process.pid).children()
        self._sessions.add(supervisor.pid)
        return supervisor

    def engine_processes(self) -> dict[int, psutil.Process]:
        """All that live in its supervisors' sessions, also those whose parent has died."""
        found = {}
        inhabited = set()
        for pid in psutil.pids():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                session = os.getsid(pid)
                if session in self._sessions:
                    inhabited.add(session)
                    process = psutil.Process(pid)
                    if process.status() != psutil.STATUS_ZOMBIE:
                        found[pid] = process
        self._sessions = inhabited  # The number of an empty one may be given to a stranger.
        return found

    def workers(self) -> dict[int, psutil.Process]:
        """Each leads a process group. The forkserver is in the supervisor's."""
        found = {}
        for pid, process in self.engine_processes().items():
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == pid and pid not in self._sessions:
                    found[pid] = process
        return found

    def close(self) -> None:
        """Kill whatever a failed round has left."""
        self.process.kill()
        for process in self.engine_processes().values():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._reader.join()
        with suppress(BrokenPipeError), self.process:
            pass

    def _request(self, method: str, params: dict[str, Any]) -> Call:
        call = Call(next(self._ids), Future())
        self._waiting[call.id] = call.result
        self._write(id=call.id, method=method, params=params)
        return call

    def _write(self, **message: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _read(self) -> None:
        assert self.process.stdout
        for message in map(json.loads, self.process.stdout):
            result = message.get("result", message)
            content = result.get("structuredContent", result)
            self.told_jobs.add(content.get("job_id"))
            self._waiting.pop(message["id"]).set_result(content)
