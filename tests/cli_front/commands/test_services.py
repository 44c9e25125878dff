"""The commands that go on until they are stopped, and those of a lab host."""

import json
import signal

import pytest

from signallab.commands.jobs import JobsList
from signallab.network.addresses import parse_target
from tests.cli_front.terminal import running, signallab
from tests.hosts import LONG, lab_host

ECHO = {
    "name": "Echo",
    "protocol": "udp",
    "bind": "127.0.0.1:0",
    "rules": [{"mode": "any", "reply": {"kind": "text", "text": "{{word}} {{request.text}}"}}],
}


@pytest.fixture
def echo(tmp_path):
    (tmp_path / "echo.json").write_text(json.dumps(ECHO))
    return tmp_path / "echo.json"


def test_every_exchange_is_shown_or_said_to_be_skipped(echo, udp):
    peer, _ = udp
    with running("emulate", echo, "-p", "word=got", "--json") as emulate:
        local = parse_target(emulate.until(type="started")["local"])
        for number in range(1500):
            peer.sendto(b"%d" % number, local)
            assert peer.recv(99) == b"got %d" % number
        ended = emulate.end()
    assert ended.code == 0
    skipped = sum(line["count"] for line in ended.of_type("skipped"))
    assert len(ended.of_type("exchange")) + skipped == 1500
    assert ended.lines[-1]["emulators"][0]["counts"]["hits"] == [1500]


def test_check_names_a_missing_parameter(echo):
    ended = signallab("emulate", echo, "--check")
    assert (ended.code, ended.out) == (2, "")
    assert "word" in ended.err


def test_a_relay_forwards_and_counts(udp):
    peer, target = udp
    with running("relay", "127.0.0.1:0", target, "--profile", '{"duplicate":1}', "--json") as relay:
        peer.sendto(b"a", parse_target(relay.until(type="started")["local"]))
        assert [peer.recv(9), peer.recv(9)] == [b"a", b"a"]
        ended = relay.end(signal.SIGTERM)
    assert (ended.code, ended.lines[-1]["counts"]["duplicated"]) == (0, 1)


def test_listen_shows_osc_and_other_datagrams_as_they_come(udp):
    peer, _ = udp
    with running("listen", "127.0.0.1:0", "--seconds", 60, "--max", 2) as listen:
        local = parse_target(listen.stderr.readline().split()[3].rstrip("."))
        peer.sendto(b"/a\0\0,i\0\0\0\0\0\7", local)
        first = listen.stdout.readline().rstrip()
        peer.sendto(b"\x1b[2J", local)
        (second,) = listen.end(None).out.splitlines()
    assert first.endswith("/a 7")
    assert second.endswith('"\\u001b[2J"  [1b 5b 32 4a]')


def test_on_a_lab_host(tmp_path, echo):
    (tmp_path / "long.json").write_text(json.dumps(LONG))
    with lab_host(tmp_path / "host") as host, host.client() as client:
        env = {"SIGNALLAB_SERVER": host.url, "SIGNALLAB_TOKEN": host.token}
        with running("run", tmp_path / "long.json", "--json", *host.options) as run:
            job_id = run.until(type="started")["job_id"]
            row = signallab("jobs", env=env).out.splitlines()[1]
            assert row.split()[:3] == [str(job_id), "experiment", "running"]
            assert signallab("stop", job_id, "--json", env=env).lines == [{"stopped": True}]
            ended = run.end(None)
        assert (ended.code, ended.of_type("ended")[0]["outcome"]) == (1, "stopped")
        assert signallab("logs", job_id, "--json", env=env).lines[0]["state"] == "stopped"

        emulated = signallab("emulate", echo, "-p", "word=a", "--for", 0, env=env)
        assert emulated.out.startswith("Echo: total=0")
        assert client.call(JobsList()) == []

        refused = signallab("run", "empty", "--json", "--server", host.url)
        assert (refused.code, refused.error["code"]) == (3, "auth.required")
