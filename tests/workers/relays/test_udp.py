import select
import socket
import time

import psutil
import pytest

from signallab.commands.jobs import JobLogs
from signallab.errors import LabError
from tests.engines import Engine, eventually, fixed_port
from tests.workers.relays.relaying import Relay, datagram_socket, patient
from workers.relays.udp import MAX_IN_FLIGHT


@pytest.fixture
def client():
    with datagram_socket() as each:
        yield each


@pytest.fixture
def target():
    with datagram_socket() as each:
        yield each


def waiting(receiver):
    while select.select([receiver], [], [], 0)[0]:
        yield receiver.recv(65535)


def pour(relay, client, target, count):
    """Send numbered datagrams, never more than a socket holds, and give those that came through."""
    arrived = []
    for first in range(0, count, 100):
        for number in range(first, first + 100):
            client.sendto(number.to_bytes(4), relay.address)
        while relay.count("received") < first + 100:
            pass
        arrived += map(int.from_bytes, waiting(target))
    return arrived


def test_answers_return_to_the_right_client(engine, client, target):
    relay = Relay(engine, target.getsockname())
    with datagram_socket() as second:
        client.sendto(b"one", relay.address)
        second.sendto(b"two", relay.address)
        for data, sender in reversed([target.recvfrom(99), target.recvfrom(99)]):
            target.sendto(data.upper(), sender)
        assert (client.recvfrom(99), second.recv(99)) == ((b"ONE", relay.address), b"TWO")
    counts = relay.read().counts
    assert (counts["received"], counts["forwarded"], counts["bytes"]) == (4, 4, 12)


@pytest.mark.parametrize("data", [b"", b"\xff\x00\xfe", bytes(range(256)) * 35])
def test_any_bytes_pass_and_both_directions_are_delayed(engine, client, target, data):
    relay = Relay(engine, target.getsockname(), latency_ms=30)
    began = time.perf_counter()
    client.sendto(data, relay.address)
    target.sendto(*target.recvfrom(65535))
    assert client.recv(65535) == data
    assert time.perf_counter() - began >= 0.06


def test_100_000_datagrams_meet_the_profile_and_the_seed_repeats_it(engine, client, target):
    profile = {"loss": 0.05, "duplicate": 0.03, "burst_start": 0.01, "burst_length": 5}
    relay = Relay(engine, target.getsockname(), **profile)
    arrived = pour(relay, client, target, 100_000)
    counts, distinct = relay.read().counts, len(set(arrived))
    assert counts["forwarded"] == len(arrived)
    assert counts["dropped"] == 100_000 - distinct
    assert counts["duplicated"] == len(arrived) - distinct == pytest.approx(0.03 * distinct, 0.08)
    outside_bursts = 0.99 / (0.99 + 0.01 * 5)
    assert distinct == pytest.approx(100_000 * outside_bursts * 0.95, abs=900)
    again, other = (
        pour(Relay(engine, target.getsockname(), seed=seed, **profile), client, target, 2000)
        for seed in (1, 2)
    )
    assert again == [number for number in arrived if number < 2000] != other


def test_a_datagram_counts_in_the_phase_that_decided_its_fate(engine, client, target):
    relay = Relay(engine, target.getsockname(), latency_ms=200)
    client.sendto(b"slow", relay.address)
    relay.set(offline=True)
    client.sendto(b"lost", relay.address)
    assert target.recv(99) == b"slow"
    slow, offline = relay.read().phases
    assert (slow.profile, slow.counts["forwarded"]) == ("latency_ms 200", 1)
    assert (offline.counts["forwarded"], offline.counts["dropped"]) == (0, 1)
    assert slow.to_ms == offline.from_ms


def test_only_so_many_are_in_flight(engine, client, target):
    relay = Relay(engine, target.getsockname(), latency_ms=60_000)
    assert pour(relay, client, target, MAX_IN_FLIGHT + 200) == []
    assert relay.count("throttled") == 200


@pytest.mark.parametrize("early", [1, 50])
def test_a_target_that_comes_late_gets_the_next_datagram_and_can_answer(engine, client, early):
    address = ("127.0.0.1", fixed_port())
    relay = Relay(engine, address)
    for _ in range(early):
        client.sendto(b"early", relay.address)
    eventually(lambda: relay.count("forwarded") == early)
    with patient(socket.socket(type=socket.SOCK_DGRAM)) as target:
        target.bind(address)
        client.sendto(b"now", relay.address)
        target.sendto(*target.recvfrom(99))
    assert client.recv(99) == b"now"


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
def test_out_of_descriptors_it_forgets_the_quietest_client(engine, target):
    relay = Relay(engine, target.getsockname())
    worker = psutil.Process(relay.job.pid)
    worker.rlimit(psutil.RLIMIT_NOFILE, (worker.num_fds() + 20,) * 2)
    for number in range(100):
        with datagram_socket() as client:
            client.sendto(bytes([number]), relay.address)
            assert target.recv(9) == bytes([number])


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
def test_without_a_socket_to_the_target_it_drops_and_logs_why(engine, client, target):
    relay = Relay(engine, target.getsockname())
    psutil.Process(relay.job.pid).rlimit(psutil.RLIMIT_NOFILE, (3, 3))
    client.sendto(b"x", relay.address)
    eventually(lambda: "open files" in "".join(engine.call(JobLogs(relay.job.id)).lines))
    assert relay.count("dropped") == 1


def test_a_taken_port_is_named(engine, client, target):
    with pytest.raises(LabError) as refusal:
        Relay(engine, target.getsockname(), listen=f"127.0.0.1:{client.getsockname()[1]}")
    problem = refusal.value.problem
    assert (problem.code, problem.field.key) == ("transport.address_in_use", "listen")


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
def test_a_relay_aimed_at_itself_is_refused(engine, protocol):
    port = fixed_port()
    with pytest.raises(LabError) as refusal:
        Relay(engine, ("localhost", port), protocol, f"127.0.0.1:{port}")
    assert refusal.value.code == "impair.loop"


def test_the_target_must_be_within_the_fence(tmp_path, target):
    with (
        Engine(tmp_path, allow_targets=["127.0.0.2"]) as fenced,
        pytest.raises(LabError) as refusal,
    ):
        Relay(fenced, target.getsockname())
    assert refusal.value.code == "target.not_allowed"
