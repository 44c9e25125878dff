"""Load over the other protocols, and two shards beside one."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trustme

from bench.api import api
from bench.generators import measured, ours
from bench.harness import Bench, Contender
from bench.machine import CLIENT_CORE, SERVER_CORE, engine
from bench.peers import mosquitto, on_core
from bench.targets import target
from bench.wrk import wrk

PAYLOAD = "0123456789abcdef"


def run(bench: Bench) -> None:
    seconds, rounds = 1, 1 if bench.quick else 7
    with (
        _certificate() as certificate,
        engine(CLIENT_CORE) as client,
        engine() as unpinned,
        socket.socket(type=socket.SOCK_DGRAM) as sink,
    ):

        def rate(url: str, body: str | None = PAYLOAD, **fields: Any) -> float:
            document = ours(url, seconds, body=body)
            document["nodes"][-1] |= fields
            return measured(client, document).rps

        sink.bind(("127.0.0.1", 0))  # Never read: the system drops what does not fit.
        port = sink.getsockname()[1]
        udp = f"udp://127.0.0.1:{port}"

        def shards(count: int) -> float:
            return measured(unpinned, ours(udp, seconds, body=PAYLOAD, processes=count)).rps

        contenders = {"two shards": partial(shards, 2), "one": partial(shards, 1)}
        bench.race("UDP on all cores", "datagrams/s", contenders, rounds=rounds)
        on_server = on_core(SERVER_CORE)
        with bench.optional("HTTPS"), api(certificate=certificate) as server:
            peers: dict[str, Contender] = {
                "signallab": partial(rate, server.url, None),
                "wrk": lambda: wrk(server.url, seconds=seconds).rps,
            }
            bench.race("HTTPS", "req/s", peers, rounds=rounds)
        with target("echo") as port:
            lines = partial(rate, f"tcp://127.0.0.1:{port}")
            bench.measure("TCP, against an echo in Python", "req/s", lines, rounds=rounds)
        with target("ws") as port:
            messages = partial(rate, f"ws://127.0.0.1:{port}")
            bench.measure("WebSocket, against an echo in Python", "req/s", messages, rounds=rounds)
        with bench.optional("MQTT"), mosquitto(prefix=on_server) as port:
            for qos in (0, 1):
                publishes = partial(rate, f"mqtt://127.0.0.1:{port}/lab", qos=qos)
                bench.measure(f"MQTT at QoS {qos}, to mosquitto", "msg/s", publishes, rounds=rounds)


@contextmanager
def _certificate() -> Iterator[Path]:
    """A server's key and chain, from an authority that engines started meanwhile trust."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        authority, trusted, own = trustme.CA(), Path(folder, "ca.pem"), Path(folder, "server.pem")
        authority.cert_pem.write_to_path(trusted)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        with patch.dict(os.environ, SSL_CERT_FILE=str(trusted)):
            yield own
