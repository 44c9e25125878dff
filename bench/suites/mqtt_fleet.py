"""5,000 MQTT clients publish to mosquitto: is `delivery` true, with cuts and with a known delay?"""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.harness import Bench
from bench.machine import engine
from bench.peers import mosquitto, program
from signallab.client.blocking import BlockingClient
from signallab.commands.jobs import JobStop
from signallab.commands.relays import NetsimCut, NetsimStart
from signallab.commands.runs import ExperimentRun
from signallab.network.addresses import parse_bind
from signallab.preparing.sources import checked
from signallab.results.events import Event
from signallab.results.loads import Delivery, LoadResult

_CLIENTS = 5000
_DELAY_MS = 20


def run(bench: Bench) -> None:
    # mosquitto inherits the limit, and needs a descriptor for each client.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * _CLIENTS), hard))
    with engine() as client, mosquitto() as port:
        undelayed = _fleet(bench, client, port, "QoS 1", qos=1)
        delayed = _fleet(bench, client, port, f"QoS 1, {_DELAY_MS} ms", qos=1, delay_ms=_DELAY_MS)
        added = (delayed.p50_ms or 0) - (undelayed.p50_ms or 0)
        name = f"p50 added by the relay's {_DELAY_MS} ms"
        bench.record(name, "ms", added, at_least=_DELAY_MS - 2, at_most=_DELAY_MS + 2)
        for qos in (0, 1):
            _fleet(bench, client, port, f"QoS {qos}, cut", qos=qos, delay_ms=_DELAY_MS, cut=True)


def _fleet(
    bench: Bench,
    client: BlockingClient,
    port: int,
    name: str,
    *,
    qos: int,
    delay_ms: int = 0,
    cut: bool = False,
) -> Delivery:
    """The clients go through a relay, and the subscribers straight to the broker."""
    config = {"listen": "127.0.0.1:0", "target": f"127.0.0.1:{port}", "protocol": "tcp"}
    relay = client.call(checked(NetsimStart, config=config | {"profile": {"latency_ms": delay_ms}}))
    node = {
        "id": "fleet",
        "type": "mqtt",
        **parse_bind(relay.params["local"])._asdict(),
        "client_id": "meter-{{counter}}",
        "topic": "fleet/{{random_int(1, 5000)}}/power",
        "payload": '{"seq": {{counter}}, "watts": {{random_int(0, 900)}}}',
        "qos": qos,
        "load": {
            "profile": {"shape": "constant", "rate": 2500, "duration_ms": 4000},
            "concurrency": _CLIENTS,
            "processes": 2,
            "vary": True,
            "subscribe": {"topic": "fleet/#", "url": f"mqtt://127.0.0.1:{port}", "wait_ms": 1000},
        },
    }
    with _witness(port) as count:
        load = _run(client, node, relay.id if cut else None)
        seen = count()
    client.call(JobStop(relay.id))
    found = load.delivery
    assert found and load.phases
    bench.note(
        f"{name}: {load.phases.connections:,} connections, {load.phases.dropped:,} dropped; "
        f"{load.ok:,} ok, {load.failed:,} failed, {load.missed:,} missed; {found.delivered:,} "
        f"delivered, {found.lost:,} lost, {found.unconfirmed:,} unconfirmed; p50 {found.p50_ms} ms"
    )
    # What mosquitto_sub got beyond `ok` are messages whose acknowledgement was cut off.
    errors = abs(found.delivered - seen) + abs(found.lost - max(load.ok - seen, 0))
    bench.record(
        f"{name}, miscounted beside mosquitto_sub's {seen:,}", "messages", errors, at_most=0
    )
    return found


def _run(client: BlockingClient, node: dict[str, Any], relay_to_cut: int | None) -> LoadResult:
    def cut_once(event: Event) -> None:
        nonlocal relay_to_cut
        if relay_to_cut and getattr(event, "state", None) == "load":
            client.submit(NetsimCut(relay_to_cut))
            relay_to_cut = None

    command = checked(ExperimentRun, document={"name": "fleet", "nodes": [node]})
    return client.call(command, cut_once).loads["fleet"]


@contextmanager
def _witness(port: int) -> Iterator[Callable[[], int]]:
    """mosquitto_sub, and a function that counts what it got of the fleet."""
    where = ["-h", "127.0.0.1", "-p", str(port), "-q", "1"]
    with tempfile.NamedTemporaryFile() as output:

        def mark(word: str) -> list[str]:
            """Publish a word until the subscriber has it, and give its lines."""
            for _ in range(300):
                subprocess.run([program("mosquitto_pub"), *where, "-t", word, "-n"], check=True)
                time.sleep(0.1)
                lines = Path(output.name).read_text().splitlines()
                if word in lines:
                    return lines
            raise RuntimeError("mosquitto_sub hears nothing")

        command = [program("mosquitto_sub"), *where, "-t", "#", "-F", "%t"]
        with subprocess.Popen(command, stdout=output) as process:
            try:
                mark("begin")
                yield lambda: sum(line.startswith("fleet/") for line in mark("end"))
            finally:
                process.kill()
