import asyncio
import random
import select
import socket
import struct
import time

import psutil
import pytest
import uvloop

from signallab.commands.jobs import JobLogs, JobStop
from signallab.documents.relays import Impairments
from signallab.errors import LabError
from signallab.network.addresses import Address
from tests.engines import PATIENCE_S, eventually
from tests.workers.relays.relaying import Relay, patient, to_the_end, transfer
from workers.relays.phases import Counts
from workers.relays.tcp import TcpRelay


def fill(sender):
    """Send until nothing more is taken, and say how much that was."""
    sent = 0
    while sent < 200_000_000 and select.select([], [sender], [], 0.15)[1]:
        sent += sender.send(bytes(1 << 20))
    return sent


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def is_silent(*ends):
    return not select.select(ends, [], [], 0.15)[0]


@pytest.mark.parametrize(
    "profile", [{}, {"latency_ms": 5, "jitter_ms": 20}, {"rate_kbps": 2_000_000}, {"loss": 1}]
)
def test_any_bytes_arrive_in_order_and_each_half_closes_alone(wire, profile):
    relay = wire(**profile)
    worker = psutil.Process(relay.job.pid)
    client, target = relay.connect()
    data = random.Random(1).randbytes(12_000_000)
    assert transfer(client, target, data) == data
    descriptors = worker.num_fds()
    assert transfer(target, client, data[:99]) == data[:99]
    counts = relay.read().counts
    assert (counts["bytes"], counts["connections"]) == (len(data) + 99, 1)
    assert counts["received"] == counts["forwarded"]
    eventually(lambda: worker.num_fds() == descriptors - 2)


def test_a_new_profile_delays_the_next_chunk_of_an_open_connection(wire):
    relay = wire()
    client, target = relay.connect()
    client.sendall(b"a")
    assert target.recv(9) == b"a"
    relay.set(latency_ms=200)
    began = time.perf_counter()
    client.sendall(b"b")
    assert target.recv(9) == b"b"
    assert time.perf_counter() - began >= 0.2
    assert [phase.counts["forwarded"] for phase in relay.read().phases] == [1, 1]


def test_a_clean_phase_does_not_overtake_a_slow_one(wire):
    relay = wire(latency_ms=200)
    client, target = relay.connect()
    client.sendall(b"a")
    eventually(lambda: relay.count("received"))
    relay.set()
    assert transfer(client, target, b"b") == b"ab"


def test_a_rate_slows_and_loses_nothing(wire):
    relay = wire(rate_kbps=4000)
    began = time.perf_counter()
    assert transfer(*relay.connect(), bytes(200_000)) == bytes(200_000)
    assert time.perf_counter() - began >= 0.39
    assert relay.count("throttled") > 0 == relay.count("dropped")


def test_lifting_a_rate_frees_what_waited_for_it(wire):
    relay = wire(rate_kbps=8)
    client, target = relay.connect()
    client.sendall(bytes(60_000))  # A minute's worth.
    first = target.recv(60_000)
    assert len(first) < 10_000
    relay.set()
    assert first + transfer(client, target, b"") == bytes(60_000)


def test_offline_holds_data_and_the_close_until_it_is_lifted(wire):
    relay = wire(offline=True)
    client, target = relay.connect()
    client.sendall(b"held")
    client.close()
    assert is_silent(target)
    relay.set()
    assert to_the_end(target) == b"held"


def test_reset_hits_both_sides(wire):
    relay = wire()
    client, target = relay.connect()
    relay.set(reset=1)
    client.sendall(b"x")
    for end in (client, target):
        with pytest.raises(ConnectionResetError):
            end.recv(9)
    assert relay.count("reset") == 1


def test_a_stalled_connection_stays_silent_and_open(wire):
    relay = wire(stall=1)
    client, target = relay.connect()
    client.sendall(b"x")
    eventually(lambda: relay.count("stalled") == 1)
    relay.set()
    target.sendall(b"y")
    assert is_silent(client, target)
    target.close()
    assert is_silent(client)
    assert transfer(*relay.connect(), b"fresh") == b"fresh"


def test_a_peers_reset_is_passed_on(wire):
    client, target = wire(latency_ms=10).connect()
    client.sendall(b"x")
    assert target.recv(9) == b"x"
    reset(target)
    with pytest.raises(ConnectionResetError):
        client.recv(9)


def test_a_reset_reaches_a_peer_that_is_stuck_in_sending(wire):
    client, target = wire().connect()
    fill(client)
    fill(target)
    reset(client)
    with pytest.raises(ConnectionError):
        target.sendall(bytes(50_000_000))


def test_a_refused_target_resets_the_client_and_is_logged(engine, closed_port):
    relay = Relay(engine, ("127.0.0.1", closed_port), "tcp")
    with (
        pytest.raises(ConnectionResetError),
        socket.create_connection(relay.address, PATIENCE_S) as client,
    ):
        client.recv(9)
    eventually(lambda: "refused" in "".join(engine.call(JobLogs(relay.job.id)).lines))


@pytest.mark.parametrize("profile", [{}, {"latency_ms": 1}])
def test_a_client_that_never_reads_holds_back_only_its_own_target(wire, profile):
    relay = wire(**profile)
    _, target = relay.connect()
    assert fill(target) < 100_000_000
    assert transfer(*relay.connect(), b"others") == b"others"


def test_stopping_resets_a_stream_that_it_cuts(engine, wire):
    relay = wire(latency_ms=60_000)
    client, target = relay.connect()
    client.sendall(b"x")
    eventually(lambda: relay.count("received"))
    engine.call(JobStop(relay.job.id))
    with pytest.raises(ConnectionResetError):
        target.recv(9)


@pytest.mark.parametrize("both_ended", [False, True])
def test_stopping_resets_a_client_whose_last_bytes_are_unwritten(both_ended):
    """The relay runs here, so that its socket's buffer can be too small for one read."""

    async def relay_and_stop():
        relay, counts = TcpRelay(listener, Address.of(server.getsockname()), 1), Counts()
        relay.impair(Impairments(), counts)
        await relay.open()
        with (await asyncio.to_thread(server.accept))[0] as target:
            target.sendall(bytes(50_000))
            if both_ended:
                client.shutdown(socket.SHUT_WR)
                target.shutdown(socket.SHUT_WR)
            await asyncio.to_thread(
                eventually, lambda: counts.bytes == 50_000 and len(relay.sides) <= 2 - both_ended
            )
            relay.close()

    with (
        patient(socket.create_server(("127.0.0.1", 0))) as server,
        socket.create_server(("127.0.0.1", 0)) as listener,
        patient(socket.socket()) as client,
    ):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2048)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        client.connect(listener.getsockname())
        uvloop.run(relay_and_stop())
        with pytest.raises(ConnectionResetError):
            to_the_end(client)


def test_a_taken_port_is_named(engine, wire):
    first = wire()
    with pytest.raises(LabError) as refusal:
        Relay(engine, first.server.getsockname(), "tcp", str(first.address))
    assert refusal.value.code == "transport.address_in_use"
