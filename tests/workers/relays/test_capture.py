"""Captures of real relays, read through the engine and by tshark."""

import signal
import socket
import subprocess

import httpx
import pytest

from bench.peers import mosquitto, nginx, program
from signallab.commands.jobs import JobStop
from signallab.commands.traffic import TrafficPackets, TrafficRead
from signallab.errors import LabError
from signallab.network.addresses import parse_target
from signallab.traffic.saving import save_capture
from tests.cli_front.terminal import running
from tests.engines import PATIENCE_S, eventually, fixed_port, last_step
from tests.signallab.traffic.captures import captured
from tests.workers.relays.relaying import Relay, datagram_socket, transfer

_CHECKSUMS = [f"-o{each}.check_checksum:TRUE" for each in ("ip", "tcp", "udp")]


def tshark(path, *fields, options=()):
    """The rows in which any of these fields has a value. It must find nothing wrong."""
    command = [program("tshark"), "-nr", path, *_CHECKSUMS, *options, "-Tfields"]
    command += [f"-e{each}" for each in (*fields, "tcp.analysis.flags", "_ws.malformed")]
    command += [f"-e{each}.checksum_bad.expert" for each in ("ip", "tcp")] + ["-eudp.checksum.bad"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert not any(cell for row in rows for cell in row[len(fields) :])
    return [" ".join(filter(None, row)) for row in rows if any(row)]


def saved(relay, path):
    relay.engine.call(JobStop(relay.job.id))
    save_capture(path, relay.engine.call(TrafficPackets(relay.job.id)))
    return path


def test_each_datagrams_fate_agrees_with_the_counts(engine):
    with datagram_socket() as client, datagram_socket() as target:
        profile = {"drop_every": 4, "duplicate": 0.3, "corrupt": 0.3, "latency_ms": 5}
        relay = Relay(engine, target.getsockname(), capture=True, **profile)
        for number in range(40):
            client.sendto(b"%d" % number, relay.address)
        eventually(lambda: len(relay.traffic(fate="forwarded").packets) == 30)
        relay.set(latency_ms=60_000)
        client.sendto(b"held", relay.address)
        eventually(lambda: relay.traffic(fate="held").packets)
        engine.call(JobStop(relay.job.id))
    dropped = relay.traffic(fate="dropped").packets
    assert [each.text for each in dropped] == [*map(str, range(3, 40, 4)), "held"]
    assert len(relay.traffic(fate="duplicated").packets) == relay.count("duplicated") > 0
    assert min(each.delay_ms for each in relay.traffic(fate="forwarded").packets) >= 4.9


def test_a_connection_from_its_opening_to_its_cut(wire):
    relay = wire(capture=True, down={"cut_after_bytes": 2})
    client, target = relay.connect()
    assert transfer(client, target, b"ask") == b"ask"
    target.sendall(b"answer")
    assert client.recv(9) == b"an"
    packets = relay.traffic().packets
    assert [(each.direction, each.summary, each.fate, each.faults) for each in packets] == [
        ("up", "open", "forwarded", []),
        ("up", "ask", "forwarded", []),
        ("up", "close", "forwarded", []),
        ("down", "answer", "dropped", ["cut"]),
        ("down", "reset", "forwarded", ["cut"]),
    ]
    assert (packets[3].passed, parse_target(packets[0].client)) == (2, client.getsockname())


def test_a_relay_without_capture_says_how_to_get_one(wire):
    with pytest.raises(LabError) as refusal:
        wire().traffic()
    assert refusal.value.code == "traffic.not_captured"


def test_a_runs_capture_outlives_it_without_its_secret(engine):
    engine.set_secret("CAPTURED", "k3y/0f+the-Relay")
    api, link = (f"127.0.0.1:{fixed_port()}" for _ in range(2))
    request = {"url": f"http://{link}/", "headers": {"X-Key": "{{secret.CAPTURED}}"}}
    result = engine.run(
        {"type": "emulator", "emulator": {"protocol": "http", "bind": api}},
        {"type": "impairment", "listen": link, "target": api, "protocol": "tcp", "capture": True},
        {"type": "http", "request": request},
        {"type": "impairment_cut", "relay": "impairment"},
    )
    assert result.outcome == "passed"
    job_id = last_step(result, "impairment").message_params["job_id"]
    sent = engine.call(TrafficRead(job_id, direction="up", contains="X-Key")).packets[0]
    assert dict(sent.messages[0]["headers"])["X-Key"] == "*" * 16
    as_hex = engine.call(TrafficRead(job_id, after=sent.seq - 1, decode="hex")).packets[0].hex
    assert b"X-Key: " + b"*" * 16 in bytes.fromhex(as_hex)
    assert b"k3y" not in b"".join(each.data for each in engine.call(TrafficPackets(job_id)).packets)


def test_tshark_decodes_http(engine, tmp_path):
    with nginx() as server:
        relay = Relay(engine, ("127.0.0.1", server.port), "tcp", capture=True)
        with httpx.Client(base_url=f"http://{relay.address}", trust_env=False) as client:
            client.get("/first")
            client.post("/second", content=bytes(100_001))
        eventually(lambda: len([each for each in relay.traffic().packets if each.event]) == 3)
    rows = tshark(saved(relay, tmp_path / "a.pcap"), "http.request.uri", "http.response.code")
    assert sorted(rows) == ["/first", "/second", "200", "200"]


def test_tshark_and_we_decode_mosquittos_mqtt(engine, tmp_path):
    with mosquitto() as port:
        relay = Relay(engine, ("127.0.0.1", port), "tcp", capture=True)
        publish = ["-h", "127.0.0.1", "-p", str(relay.address.port), "-t", "a/b", "-m", "on"]
        publish += ["-q", "1", "-V", "5"]
        subprocess.run([program("mosquitto_pub"), *publish], check=True, timeout=PATIENCE_S)
        eventually(lambda: relay.traffic(contains="DISCONNECT").packets)
    ours = [each.summary for each in relay.traffic().packets if each.messages]
    assert ours == ["CONNECT", "CONNACK", "PUBLISH a/b on", "PUBACK 1", "DISCONNECT"]
    path, as_mqtt = saved(relay, tmp_path / "a.pcap"), ["-d", f"tcp.port=={port},mqtt"]
    rows = tshark(path, "mqtt.msgtype", "mqtt.topic", options=as_mqtt)
    assert rows == ["1", "2", "3 a/b", "4", "14"]


def test_the_command_writes_osc_and_fates_for_tshark(udp, tmp_path):
    peer, target = udp
    path, profile = tmp_path / "a.pcapng", '{"drop_first": 1}'
    flags = ("--capture", path, "--profile", profile, "--json")
    with running("relay", "127.0.0.1:0", target, *flags) as relay:
        host, port = parse_target(relay.until(type="started")["local"])
        for value in ("1", "2"):
            subprocess.run([program("oscsend"), host, str(port), "/cue", "i", value], check=True)
        peer.recv(99)
        assert relay.end(signal.SIGTERM).code == 0
    fields = ("osc.message.header.path", "osc.message.int32", "frame.comment")
    rows = tshark(path, *fields, options=["--enable-heuristic", "osc_udp"])
    assert rows == ["/cue 1 dropped", "/cue 2"]


def test_tshark_reads_an_ipv6_client_of_an_ipv4_target(tmp_path):
    save_capture(
        tmp_path / "a.pcap", captured(("up", b"odd"), protocol="udp", client="::1", port=50_001)
    )
    assert tshark(tmp_path / "a.pcap", "ipv6.src", "ipv6.dst") == ["::1 ::ffff:10.0.0.2"]


def test_a_signal_makes_the_command_cut():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        running(
            *("relay", "127.0.0.1:0", f"127.0.0.1:{server.getsockname()[1]}"),
            *("--protocol", "tcp", "--json"),
        ) as relay,
        socket.create_connection(parse_target(relay.until(type="started")["local"])) as client,
        server.accept()[0],
    ):
        relay.send_signal(signal.SIGUSR1)
        assert relay.until(type="cut")["cut"] == 1
        with pytest.raises(ConnectionResetError):
            client.recv(9)
