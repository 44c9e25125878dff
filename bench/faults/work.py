"""The jobs that are hit, and the bystanders that must not notice."""

import socket
from collections.abc import Iterator
from http.client import HTTPConnection
from random import Random
from typing import Any

from bench.faults.front import PATIENCE_S, Call, Front, Result

_ANY_PORT = "127.0.0.1:0"
_SLOW_ROUTE = {"path": "/slow", "responses": [{"delay_ms": 500}]}
_API = {
    "protocol": "http",
    "bind": _ANY_PORT,
    "routes": [_SLOW_ROUTE, {"path": "/", "responses": [{}]}],
}


class Work:
    """What one front is given to do."""

    command: str
    env: dict[str, str] = {}
    #: Whether its jobs can be listed, stopped and started in numbers.
    has_job_tools: bool

    def set_up(self, front: Front) -> None:
        """Start the bystanders, in an engine that has no jobs."""

    def begin(self, front: Front, chance: Random) -> Call:
        """Begin a call whose job may be hit. Left alone, it ends within a second or two."""
        raise NotImplementedError

    def bystanders(self) -> dict[int, int]:
        """Their process ids by job id."""
        return {}

    def bystanders_answer(self) -> bool:
        return True

    def open_ports(self) -> list[int]:
        """Those of the hit jobs' ports that are taken."""
        return []


class LabWork(Work):
    """Jobs of every kind that the lab has, on two ports of its own."""

    command = "mcp"
    has_job_tools = True

    def __init__(self, first_port: int) -> None:
        self._ports = (first_port, first_port + 1)
        self._bystanders: dict[int, int] = {}

    def set_up(self, front: Front) -> None:
        self._api = front.call("start_emulator", emulator=_API)["local"]
        relay = front.call("start_relay", listen=_ANY_PORT, target=self._api, protocol="tcp")
        self._relay = relay["local"]
        load = {"url": f"http://{self._api}/", "rate": 5, "seconds": 3000, "background": True}
        run = front.call("run_load", **load)["job_id"]
        jobs: list[Result] = []
        for _ in range(10 * PATIENCE_S):  # Until its shard has a process.
            front.call("get_run", job_id=run, wait_seconds=0.1)
            jobs = front.call("list_jobs")["jobs"]
            if any(job["kind"] == "load" and job["pid"] for job in jobs):
                break
        self._bystanders = {job["id"]: job["pid"] for job in jobs}

    def begin(self, front: Front, chance: Random) -> Call:
        tool, arguments = chance.choice(list(self._calls(chance)))
        return front.begin(tool, **arguments)

    def bystanders(self) -> dict[int, int]:
        return self._bystanders

    def bystanders_answer(self) -> bool:
        connection = HTTPConnection(self._relay, timeout=PATIENCE_S)
        try:
            connection.request("GET", "/")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def open_ports(self) -> list[int]:
        return list(filter(is_taken, self._ports))

    def _calls(self, chance: Random) -> Iterator[tuple[str, dict[str, Any]]]:
        first, second = (f"127.0.0.1:{port}" for port in self._ports)
        protocol = chance.choice(("http", "tcp", "udp", "osc", "mqtt"))
        yield "start_emulator", {"emulator": {"protocol": protocol, "bind": first}}
        relay = {"listen": first, "target": self._api, "protocol": chance.choice(("tcp", "udp"))}
        yield "start_relay", relay
        yield "listen", {"bind": first, "seconds": 0.6}
        yield "send_http", {"url": f"http://{self._api}/slow"}
        load = {"url": f"http://{self._api}/", "rate": 50, "seconds": 60, "background": True}
        yield "run_load", load
        yield "run_experiment", {"document": _with_children(first, second)}


class MessengerWork(Work):
    """The messenger's worker, waiting for a daemon that never comes."""

    command = "messenger"
    has_job_tools = False

    def __init__(self, missing_socket: str) -> None:
        self.env = {"SIGNAL_CLI_SOCKET": missing_socket, "SIGNAL_CONNECT_TIMEOUT": "86400"}

    def set_up(self, front: Front) -> None:
        front.call("receive_messages")

    def begin(self, front: Front, chance: Random) -> Call:
        return front.begin("receive_messages", wait_seconds=0.5)


def _with_children(api: str, relay: str) -> dict[str, Any]:
    load = {"profile": {"shape": "constant", "rate": 50, "duration_ms": 500}, "concurrency": 4}
    request = {"url": f"http://{relay}/", "timeout_ms": 2000}
    return {
        "name": "Faults",
        "nodes": [
            {"id": "api", "type": "emulator", "emulator": _API | {"bind": api}},
            {"id": "link", "type": "impairment", "protocol": "tcp", "listen": relay, "target": api},
            {"id": "load", "type": "http", "request": request, "load": load},
        ],
    }


def is_taken(port: int) -> bool:
    """Whether a TCP or UDP socket has this port of the loopback address."""
    try:
        with (
            socket.create_server(("127.0.0.1", port)),
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            udp.bind(("127.0.0.1", port))
    except OSError:
        return True
    return False
