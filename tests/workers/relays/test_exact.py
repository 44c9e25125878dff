"""Faults that happen at a stated place, rather than by chance."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import pytest

from signallab.commands.relays import NetsimCut
from signallab.documents.reading import read
from signallab.documents.relays import RelayProfile
from signallab.errors import LabError
from tests.engines import PATIENCE_S, eventually
from tests.workers.relays.relaying import Relay, datagram_socket, to_the_end, transfer
from tests.workers.relays.test_fates import decided
from workers.relays.phases import label_of


def profile(**keys):
    return read(keys, RelayProfile, strict=True)[0]


def until_reset(end):
    received = b""
    with pytest.raises(ConnectionResetError):
        while data := end.recv(1 << 16):
            received += data
    return received


def test_a_direction_inherits_what_it_does_not_name():
    given = profile(preset="4g", latency_ms=5, up={"jitter_ms": 0}, down="satellite")
    up, down = given.going("up"), given.going("down")
    assert (up.latency_ms, up.jitter_ms, up.rate_kbps) == (5, 0, 20_000)
    assert (down.latency_ms, down.rate_kbps, down.reorder) == (300, 2000, 0.005)
    assert profile(**msgspec.to_builtins(given)) == given
    assert label_of(given) == "4g, latency_ms 5, up (jitter_ms 0), down (satellite)"
    assert given.warnings("tcp") == []


@pytest.mark.parametrize(
    ("protocol", "keys", "idle"),
    [
        ("udp", {"down": {"cut_after_bytes": 0}, "refuse": True}, ["cut_after_bytes", "refuse"]),
        ("tcp", {"up": {"drop_first": 1}, "drop_every": 2}, ["drop_first", "drop_every"]),
    ],
)
def test_a_fault_of_the_other_protocol_is_named(protocol, keys, idle):
    [warning] = profile(**keys).warnings(protocol)
    assert warning.params["idle"] == idle


def test_a_mistake_is_named_where_it_was_written():
    with pytest.raises(LabError) as refusal:
        profile(up={"refuse": True}, latency_ms=-1)
    assert [str(each.field) for each in refusal.value.problems] == ["latency_ms", "up.refuse"]


def test_the_first_and_every_nth_datagram_are_dropped():
    fates, counts = decided(12, drop_first=2, drop_every=5)
    assert [number for number, copies in enumerate(fates, 1) if not copies] == [1, 2, 5, 10]
    assert counts.dropped == 4


def test_datagrams_are_dropped_in_one_direction_only(engine):
    with datagram_socket() as client, datagram_socket() as target:
        relay = Relay(engine, target.getsockname(), up={"drop_first": 1})
        client.sendto(b"lost", relay.address)
        client.sendto(b"again", relay.address)
        data, peer = target.recvfrom(9)
        target.sendto(b"answer", peer)
        assert (data, client.recv(9)) == (b"again", b"answer")
        with pytest.raises(LabError, match="UDP"):
            engine.call(NetsimCut(relay.job.id))


def test_one_direction_of_a_connection_is_held(wire):
    client, target = wire(down={"offline": True}).connect()
    target.sendall(b"held")
    client.sendall(b"passes")
    assert target.recv(9) == b"passes"
    client.setblocking(False)
    with pytest.raises(BlockingIOError):
        client.recv(9)


@pytest.mark.parametrize("size", [1, 16_384, 3_000_001])
@pytest.mark.parametrize(("by", "reading"), [("reset", until_reset), ("close", to_the_end)])
def test_exactly_so_many_bytes_arrive_before_the_cut(wire, size, by, reading):
    relay = wire(down={"cut_after_bytes": size}, cut_by=by)
    client, target = relay.connect()
    data = random.Random(1).randbytes(size + 50_000)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(reading, client)
        with suppress(ConnectionError):
            target.sendall(data)
        assert received.result() == data[:size]
    counts = relay.read().counts
    assert (counts["bytes"], counts["cut"]) == (size, 1)
    assert counts["received"] == counts["forwarded"] + counts["dropped"]


def test_a_request_arrives_and_its_answer_is_lost(wire):
    client, target = wire(down={"cut_after_bytes": 0}).connect()
    client.sendall(b"pay")
    assert target.recv(9) == b"pay"
    target.sendall(b"paid")
    assert until_reset(client) == b""


def test_an_idle_connection_is_cut_on_time_unless_the_profile_changes(wire):
    relay = wire(cut_after_ms=60_000)
    spared = relay.connect()
    relay.set()
    assert transfer(*spared, b"still here") == b"still here"
    began = time.perf_counter()
    relay.set(cut_after_ms=100)
    assert until_reset(spared[0]) == b""
    assert time.perf_counter() - began >= 0.1


@pytest.mark.parametrize(("by", "reading"), [("reset", until_reset), ("close", to_the_end)])
def test_a_command_cuts_idle_connections_and_spares_new_ones(engine, wire, by, reading):
    relay = wire(cut_by=by)
    pairs = [relay.connect() for _ in range(3)]
    for client, target in pairs:
        client.sendall(b"x")
        assert target.recv(9) == b"x"
    assert engine.call(NetsimCut(relay.job.id)) == 3
    assert [reading(end) for pair in pairs for end in pair] == [b""] * 6
    assert engine.call(NetsimCut(relay.job.id)) == 0
    assert transfer(*relay.connect(), b"new") == b"new"


def test_slices_leave_one_by_one(wire):
    relay = wire(up={"slice_bytes": 3, "slice_gap_ms": 60_000})
    client, target = relay.connect()
    client.sendall(b"abcdefgh")
    assert target.recv(99) == b"abc"
    relay.set()
    assert transfer(client, target, b"") == b"defgh"
    relay = wire(slice_bytes=2, slice_gap_ms=10, rate_kbps=100)
    began = time.perf_counter()
    assert transfer(*relay.connect(), b"0123456789") == b"0123456789"
    assert time.perf_counter() - began >= 0.04


def test_a_refusing_relay_keeps_its_port_and_its_connections(wire):
    relay = wire()
    before = relay.connect()
    for _ in range(2):
        relay.set(refuse=True)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(relay.address, PATIENCE_S)
        with pytest.raises(OSError, match="in use"):
            socket.create_server(relay.address)
        relay.set()
        assert transfer(*relay.connect(), b"after") == b"after"
    assert transfer(*before, b"before") == b"before"


def test_a_relay_can_begin_by_refusing(wire):
    relay = wire(refuse=True)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(relay.address, PATIENCE_S)
    relay.set()
    assert transfer(*relay.connect(), b"open") == b"open"


def test_the_first_connections_never_reach_the_target(wire):
    relay = wire(refuse_first=2)
    for _ in range(2):
        with (
            pytest.raises(ConnectionResetError),
            socket.create_connection(relay.address, PATIENCE_S) as client,
        ):
            client.recv(9)
    assert transfer(*relay.connect(), b"third") == b"third"
    eventually(lambda: (relay.count("refused"), relay.count("connections")) == (2, 3))
