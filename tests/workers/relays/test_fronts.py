"""Captures, cuts and sweeps from MCP, the command line and Python."""

import socket

import pytest

import signallab as api
from signallab.network.addresses import parse_target
from signallab.protocols.osc.codec import decode
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, eventually
from tests.hosts import lab_host
from tests.mcp_front.wire import lab_wire


def test_an_assistant_sweeps_a_fader_through_a_relay_and_reads_the_capture(tmp_path, udp):
    receiver, target = udp
    with lab_wire(tmp_path) as lab:
        profile = {"up": {"drop_every": 3}}
        relay = lab.call(
            "start_relay", listen="127.0.0.1:0", target=target, profile=profile, capture=True
        )
        sweep = {"target": relay["local"], "address": "/fader", "args": ["{{wave(ramp, hz=10)}}"]}
        assert "with seconds" in lab.attempt("send_osc", **sweep)["error"]["message"]
        assert lab.call("send_osc", **sweep, seconds=0.1, rate_hz=50)["outcome"] == "passed"
        assert [decode(receiver.recv(99))[0].args[0] for _ in range(4)] == [0, 0.2, 0.6, 0.8]
        lab.call("stop_job", id=relay["job_id"])
        [lost] = lab.call("read_traffic", job_id=relay["job_id"], fate="dropped")["packets"]
        assert lost["messages"] == [
            {"address": "/fader", "args": [{"type": "float", "value": 0.4}]}
        ]
        first = lab.call("read_traffic", job_id=relay["job_id"], limit=2)
        assert first["warnings"][0]["params"] == {"after": 2}


def test_a_lab_hosts_relay_is_cut_read_and_saved(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        lab_host(tmp_path) as host,
        api.Lab(server=host.url, token=host.token) as lab,
    ):
        target = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.warns(api.LabWarning, match="ignores: loss"):
            relay = lab.start_relay(
                "127.0.0.1:0", target, protocol="tcp", profile={"loss": 0.5}, capture=True
            )
        with pytest.warns(api.LabWarning):
            later = relay.set_profile({"name": "4g"})
        codes = [each.code for each in relay.warnings + later]
        assert codes == ["impair.no_effect", "impair.name_only"]
        with socket.create_connection(parse_target(relay.local), PATIENCE_S) as client:
            client.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            eventually(lambda: relay.traffic(fate="forwarded", contains="health").packets)
            assert signallab("cut", relay.job.id, "--json", *host.options).lines == [{"cut": 1}]
        assert relay.cut() == 0
        relay.stop()
        shown = signallab("traffic", relay.job.id, "--after", 1, *host.options).out.splitlines()
        assert [line.split()[3:] for line in shown] == [
            ["up", "forwarded", "24", "B", "GET", "/health"],
            ["down", "forwarded,cut", "0", "B", "reset"],
        ]
        signallab("traffic", relay.job.id, "-o", tmp_path / "a.pcap", *host.options)
        relay.save_capture(tmp_path / "b.pcap")
    assert (
        b"GET /health" in (tmp_path / "a.pcap").read_bytes() == (tmp_path / "b.pcap").read_bytes()
    )


def test_the_command_sends_a_bundle(udp):
    receiver, target = udp
    words = ("--bundle", "--time-tag", "1600000000.5", "/a", "-1", "s:/text", "/b", "T")
    assert signallab("send", "osc", target, *words).code == 0
    assert [(str(each), each.time_tag) for each in decode(receiver.recv(99))] == [
        ('/a -1 "/text"', 1_600_000_000.5),
        ("/b true", 1_600_000_000.5),
    ]
