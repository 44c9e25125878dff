"""The MQTT broker on one core, beside mosquitto."""

import random
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine, pinned
from bench.peers import mosquitto, on_core
from signallab.commands.emulators import EmulatorStart
from signallab.network.addresses import parse_bind
from signallab.protocols.mqtt.codec import encode
from signallab.protocols.mqtt.emulator import MqttEmulator
from signallab.protocols.mqtt.packets import (
    V311,
    Connect,
    ControlPacket,
    Filter,
    Pingreq,
    Publish,
    Subscribe,
)

_BATCH = 500
_RETAINED = 10_000
_FILTERS = 1000


def run(bench: Bench) -> None:
    with (
        engine(SERVER_CORE) as client,
        pinned(CLIENT_CORE),
        mosquitto(prefix=on_core(SERVER_CORE)) as theirs,
    ):
        job = client.call(EmulatorStart(MqttEmulator(bind="127.0.0.1:0")))
        ports = {"signallab": parse_bind(job.params["local"]).port, "mosquitto": theirs}
        rounds = 1 if bench.quick else 7
        batches = _readings()
        contenders = {who: partial(_delivered, port, batches) for who, port in ports.items()}
        bench.race(
            "MQTT broker, QoS 0", "msg/s", contenders, rounds=rounds, at_least={"mosquitto": 0.8}
        )
        for port in ports.values():
            _retain(port)
        # Both kinds of filter match every retained topic once.
        for kind, form in (("exact first", "site/{}/#"), ("wildcards first", "+/{}/+")):
            filters = [Filter(form.format(number)) for number in range(_FILTERS)]
            name = f"{_FILTERS:,} filters on {_RETAINED:,} retained, {kind}"
            contenders = {who: partial(_subscribe_ms, port, filters) for who, port in ports.items()}
            medians = bench.race(name, "ms", contenders, rounds=rounds)
            bench.record(f"{name}, time", "ms", medians["signallab"], at_most=1000)


def _readings() -> list[bytes]:
    """Batches of messages from 10,000 devices, no two alike."""
    chance = random.Random(1)

    def reading(number: int) -> Publish:
        topic = f"fleet/{chance.randrange(100)}/{chance.randrange(100)}/telemetry"
        return Publish(
            topic, f'{{"seq":{number},"celsius":{chance.uniform(-20, 40):.2f}}}'.encode()
        )

    messages = [encode(reading(number), V311) for number in range(200 * _BATCH)]
    return [b"".join(messages[at : at + _BATCH]) for at in range(0, len(messages), _BATCH)]


def _delivered(port: int, batches: list[bytes]) -> float:
    """From one publisher to one subscriber, a batch at a time, so that none is missed."""
    with _client(port) as subscriber, _client(port) as publisher:
        _ask(subscriber, Subscribe(1, [Filter("fleet/+/+/telemetry")]))
        began, sent = time.perf_counter(), 0
        while time.perf_counter() - began < 1:
            batch = batches[sent % len(batches)]
            publisher.sendall(batch)
            if _receive(subscriber, len(batch)) != batch:
                raise RuntimeError("the subscriber got other messages than were published")
            sent += 1
        return sent * _BATCH / (time.perf_counter() - began)


def _states() -> bytes:
    topics = (f"site/{number % _FILTERS}/{number // _FILTERS}" for number in range(_RETAINED))
    return b"".join(encode(Publish(each, each.encode(), retain=True), V311) for each in topics)


def _retain(port: int) -> None:
    with _client(port) as publisher:
        publisher.sendall(_states())
        _ask(publisher, Pingreq())


def _subscribe_ms(port: int, filters: list[Filter]) -> float:
    """From sending one SUBSCRIBE until its answer and every retained message have come."""
    request, owed = encode(Subscribe(1, filters), V311), len(_states()) + len(filters) + 5
    with _client(port) as subscriber:
        began = time.perf_counter()
        subscriber.sendall(request)
        _receive(subscriber, owed)
        return (time.perf_counter() - began) * 1000


@contextmanager
def _client(port: int) -> Iterator[socket.socket]:
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _ask(connection, Connect(V311, ""))
        yield connection


def _ask(connection: socket.socket, packet: ControlPacket) -> None:
    """Send a packet, and read its short answer."""
    connection.sendall(encode(packet, V311))
    _receive(connection, _receive(connection, 2)[1])


def _receive(connection: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        piece = connection.recv(size - len(data))
        if not piece:
            raise ConnectionError("the broker closed the connection")
        data += piece
    return bytes(data)
