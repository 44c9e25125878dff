import asyncio
import csv
import json
import os
import subprocess
from collections import Counter

import httpx
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)

from bench.peers import program
from signallab.commands.jobs import JobStop
from signallab.commands.outputs import Out
from signallab.commands.runs import ExperimentRun
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.preparing.outputs import with_checked_file
from tests.engines import PATIENCE_S, Engine, Events, document, eventually, fixed_port
from tests.workers.load.targets import OK, constant, flat_out, http, http_server, says

BUSY = b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture
def target():
    async def answer(number, _, writer):
        writer.write(BUSY if number % 5 == 0 else OK)

    with http_server(answer) as server:
        yield server


def run(engine, *nodes, **out):
    return engine.call(ExperimentRun(document(*nodes), out=Out(**out)))


def codes(result):
    return {each.code: each.params for each in result.warnings if each.code.startswith("out.")}


def points(request, name):
    """A pushed metric's points, each with its labels."""
    pushed = ExportMetricsServiceRequest.FromString(request.partition(b"\r\n\r\n")[2])
    (metric,) = (m for m in pushed.resource_metrics[0].scope_metrics[0].metrics if m.name == name)
    return [
        ({each.key: each.value.string_value for each in point.attributes}, point)
        for point in getattr(metric, metric.WhichOneof("data")).data_points
    ]


@pytest.fixture
def database(tmp_path):
    """The URL of a real time-series database that takes OTLP and answers Prometheus's queries."""
    address = f"127.0.0.1:{fixed_port()}"
    command = [program("victoria-metrics"), f"-httpListenAddr={address}", "-loggerLevel=ERROR"]
    command += [f"-storageDataPath={tmp_path / 'data'}", "-search.disableCache"]

    def is_up():
        try:
            return httpx.get(f"http://{address}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command) as process:
        try:
            eventually(is_up)
            yield f"http://{address}"
        finally:
            process.kill()


def test_a_real_database_ends_with_the_runs_exact_totals(engine, target, database):
    def total(series):
        httpx.get(f"{database}/internal/force_flush")
        query = {"query": f"sum(last_over_time({series}[1h]))", "latency_offset": "1ms"}
        found = httpx.get(f"{database}/api/v1/query", params=query).json()["data"]["result"]
        return float(found[0]["value"][1]) if found else None

    node = http(target.url, constant(400, 2300, processes=2))
    result = run(engine, node, otlp=f"{database}/opentelemetry", tags={"build": "7"})
    load = result.loads["load"]
    assert not codes(result)
    eventually(lambda: total('signallab_run_passed{build="7"}') == 1)
    of_run = f'run="{result.name.removesuffix(".json")}"'
    assert total(f"signallab_load_sent_total{{{of_run}}}") == load.sent == len(target.requests)
    assert total("signallab_load_failed_total") == load.failed > 0
    assert total("signallab_load_missed_total") == load.missed
    for status, count in load.statuses.items():
        assert total(f'signallab_load_requests_total{{status="{status}"}}') == count
        assert total(f'signallab_load_latency_seconds_count{{status="{status}"}}') == count
    assert total('signallab_load_latency_seconds_bucket{le="+Inf"}') == load.sent
    seconds = pytest.approx(load.mean_ms * load.sent / 1000, rel=0.01)
    assert total("signallab_load_latency_seconds_sum") == seconds


def test_the_levels_of_a_sweep_add_up_and_secrets_stay_here(engine, target, tmp_path):
    engine.set_secret("OUT_KEY", "kept-from-receivers")
    step = {"id": "=pay%s", "type": "http", "request": {"url": target.url + "{{secret.OUT_KEY}}"}}
    load = flat_out(100, sweep={"users": [1, 2]}, count=20)
    journey = {"id": "load", "type": "journey", "steps": [step], "load": load}
    tags = {"a": "x kept-from-receivers", "token": "Zk3jf83hfKsl39dk"}
    with http_server(says(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")) as receiver:
        url = receiver.url.replace("//", "//ann:pw@")
        result = run(engine, journey, otlp=url, tags=tags, requests=str(tmp_path / "r.csv"))
    sent = [row.sent for row in result.loads["load"].sweep.levels]
    last = receiver.requests[-1]
    assert last.startswith(b"POST /v1/metrics ")
    assert b"Authorization: Basic YW5uOnB3" in last
    ((labels, point),) = points(last, "signallab_load_sent_total")
    assert (point.as_int, labels["step"]) == (sum(sent), "=pay%s")
    assert (labels["a"], labels["token"]) == ("x ••••", "••••")
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    assert Counter((row["step"], row["level"]) for row in rows) == {
        ("'=pay%s", "1"): sent[0],
        ("'=pay%s", "2"): sent[1],
    }


def test_each_request_of_each_shard_has_a_row_also_in_a_stopped_run(engine, target, tmp_path):
    path, events = tmp_path / "r.jsonl", Events()
    node = http(target.url, constant(300, 30_000, processes=2))
    running = engine.submit(ExperimentRun(document(node), out=Out(requests=str(path))), events.put)
    engine.call(JobStop(events.wait_for(state="load").job_id))
    result = running.result(PATIENCE_S)
    load, rows = result.loads["load"], list(map(json.loads, path.read_text().splitlines()))
    assert (Counter(row["status"] for row in rows), codes(result)) == (load.statuses, {})
    assert sum(not row["ok"] for row in rows) == load.failed
    assert sum(row["bytes"] for row in rows) == load.received_bytes
    assert max(row["latency_ms"] for row in rows) == pytest.approx(load.max_ms, abs=0.002)
    first = min(rows, key=lambda row: row["run_s"] - row["late_ms"] / 1000)
    assert first["run_s"] - first["late_ms"] / 1000 == pytest.approx(load.start_s, abs=0.06)
    assert first["unix_s"] - first["run_s"] == pytest.approx(result.started_ms / 1000, abs=0.001)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_pipe_that_nobody_reads_costs_only_its_rows(engine, target, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = run(engine, http(target.url, flat_out(count=50)), requests=str(tmp_path / "pipe"))
    assert (result.outcome, result.loads["load"].sent) == ("passed", 50)
    assert codes(result)["out.rows_dropped"].items() >= {"dropped": 50, "total": 50}.items()


def test_a_receiver_that_is_dead_or_refuses_points_is_a_warning(engine, closed_port):
    refusal = ExportMetricsServiceResponse(partial_success={"rejected_data_points": 1})
    body = refusal.SerializeToString()

    async def refuses(_, __, writer):
        await asyncio.sleep(0)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with http_server(refuses) as receiver:
        for url in (f"http://ann:hidden@127.0.0.1:{closed_port}/?key=hidden", receiver.url):
            result = run(engine, {"type": "log", "message": "x"}, otlp=url)
            assert (result.outcome, list(codes(result))) == ("passed", ["out.totals_not_pushed"])
            assert "hidden" not in repr(result)


def test_the_fence_holds_for_the_receiver(tmp_path):
    with (
        http_server(host="127.0.0.2") as receiver,
        Engine(tmp_path, allow_targets=["127.0.0.1"]) as fenced,
        pytest.raises(LabError) as caught,
    ):
        run(fenced, {"type": "log", "message": "x"}, otlp=receiver.url)
    assert (caught.value.code, receiver.connections) == ("target.not_allowed", 0)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"otlp": "localhost:4318"}, "node.url_invalid"),
        ({"tags": {"a": "1"}}, "out.tags_unused"),
        ({"otlp": "http://127.0.0.1", "tags": {"status": "1"}}, "out.tag_invalid"),
        ({"otlp": "http://127.0.0.1", "tags": {"a b": "1"}}, "out.tag_invalid"),
        ({"requests": "users.csv"}, "file.exists"),
        ({"requests": "users.csv", "replace": True}, "cli.would_overwrite"),
        ({"requests": "/dev/stdout", "replace": True}, "out.own_stream"),
        ({"requests": "."}, "file.unwritable"),
    ],
)
def test_a_wrong_destination_is_refused_before_the_run(given, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "users.csv").write_text("name\nann\n")
    with pytest.raises(LabError) as caught:
        with_checked_file(read(given, Out)[0])
    assert caught.value.code == code


def test_named_metrics_are_pushed_with_the_results_figures(engine, target):
    step = {"type": "http", "request": {"url": target.url}, "on_failure": "continue"}
    depth = {"type": "metric", "name": "depth", "value": "{{0.5 - journey.pass}}"}
    load = flat_out(30_000, count=12, processes=2)
    journey = {"id": "load", "type": "journey", "steps": [step, depth], "load": load}
    with http_server(says(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")) as receiver:
        metric = run(engine, journey, otlp=receiver.url).loads["load"].metrics["depth"]
    pushed = points(receiver.requests[-1], "signallab_load_metric")
    assert {(labels["node"], labels["metric"]) for labels, _ in pushed} == {("load", "depth")}
    figures = {labels["stat"]: point.as_double for labels, point in pushed}
    assert figures == {stat: getattr(metric, stat) for stat in figures}
    assert (figures["count"], figures["max"], len(figures)) == (12, -0.5, 10)
