"""Loads on a real Ray cluster. Every engine here lives in a namespace without a route out."""

import os
import signal
import time
from collections import Counter

import pytest
from msgspec.structs import replace

from bench.cluster import cluster
from signallab.commands.jobs import JobsList, JobsStopAll, JobStop
from signallab.commands.outputs import Out
from signallab.commands.runs import ExperimentRun
from signallab.commands.steering import LoadSteer
from signallab.load.quick import load_document
from signallab.problems import Exit, exit_code
from tests.engines import PATIENCE_S, Events, document, eventually, last_step
from tests.workers.load.targets import constant, http, threshold
from workers.cluster.job import PLACING_S
from workers.cluster.joining import JOIN_S

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.timeout(300)]

#: As long as the product itself lets a load take to start.
STARTING_S = JOIN_S + PLACING_S


@pytest.fixture(scope="module")
def lab():
    with cluster() as made:
        yield made


@pytest.fixture(scope="module")
def _engine(lab):
    with lab.engine(allow_code=True) as client:
        yield client


@pytest.fixture
def engine(_engine):
    yield _engine
    _engine.call(JobsStopAll())


@pytest.fixture
def target(lab):
    with lab.logging_nginx() as served:
        yield served


def on_cluster(url, rate=200, ms=50_000, **more):
    return ExperimentRun(document(http(url, constant(rate, ms, cluster=True, **more))))


def under_way(engine, url, out=None, events=None):
    """A long load's future and its first progress that has both hosts."""
    events = events or Events()
    run = engine.submit(replace(on_cluster(url), out=out), events.put)
    while len((step := events.wait_for(STARTING_S, state="load")).load.generator.hosts) < 2:
        pass
    return run, step


def drivers(engine):
    return [job for job in engine.call(JobsList()) if job.kind == "load"]


def last_arrival(arrivals):
    """Wait until the traffic has ended, and give the time of its last request."""
    eventually(lambda: time.time() - arrivals()[-1].at > 0.7)
    return arrivals()[-1].at


def test_one_load_runs_on_both_nodes(lab, engine, target):
    url, arrivals = target
    limits = [threshold("error_rate", "le", 0), threshold("rps", "gt", 1000)]
    result = engine.call(on_cluster(url + "/{{counter}}", ms=1500, vary=True, thresholds=limits))
    load = result.loads["load"]
    eventually(lambda: len(arrivals()) >= load.sent)
    by_source = Counter(each.source for each in arrivals())
    assert by_source.keys() == {lab.head.address, lab.node.address}
    assert {each.host: each.sent for each in load.generator.hosts} == by_source
    assert [each.shards for each in load.generator.hosts] == [1, 1]
    assert load.sent == by_source.total() == sum(bar.count for bar in load.histogram)
    assert load.sent == sum(row.sent for row in load.seconds)
    assert load.planned == 300 == load.sent + load.missed
    assert [each.held for each in load.thresholds] == [True, False]
    assert result.error.code == "load.threshold"

    counters = [int(each.path[1:]) for each in arrivals()]
    assert len(set(counters)) == load.sent
    assert set(counters) <= set(range(1, 301))
    # A busy machine delays requests and never hastens one, so the least delayed shows the start.
    starts = [
        min(each.at - (int(each.path[1:]) - 1) / 200 for each in arrivals() if each.source == host)
        for host in by_source
    ]
    assert max(starts) - min(starts) < 0.02
    assert starts == pytest.approx([load.started_ms / 1000] * 2, abs=0.02)


def test_a_threshold_ends_the_load_early(engine, target):
    limit = threshold("rps", "gt", 1000, abort_window_ms=500)
    result = engine.call(on_cluster(target[0], thresholds=[limit]))
    assert result.error.code == "load.threshold"
    assert 0 < result.loads["load"].sent < 5000


def test_stopping_keeps_the_numbers(engine, target):
    url, arrivals = target
    run, progress = under_way(engine, url)
    engine.call(JobStop(progress.job_id))
    result, stopped = run.result(PATIENCE_S), time.time()
    assert result.outcome == "stopped"
    assert last_arrival(arrivals) < stopped + 1
    assert 0 < progress.load.sent <= result.loads["load"].sent <= len(arrivals())
    assert not drivers(engine)


def test_stopping_waits_for_the_teardown_on_every_node(engine, target):
    url, arrivals = target
    get, hour = {"type": "http", "request": {"url": url}}, {"type": "delay", "ms": 3_600_000}
    load = {"profile": {"shape": "users", "users": 4, "duration_ms": 50_000}, "cluster": True}
    teardown = [{"type": "delay", "ms": 1500}, get]
    node = {"type": "journey", "steps": [get, hour], "teardown": teardown, "load": load}
    run = engine.submit(ExperimentRun(document(node)))
    eventually(lambda: len(arrivals()) == 4, STARTING_S)
    engine.call(JobsStopAll())
    assert run.result(PATIENCE_S).loads["journey"].journeys.teardowns == 4
    eventually(lambda: len(arrivals()) == 8)


def test_a_steered_rate_reaches_both_nodes(engine, target, tmp_path):
    url, arrivals = target
    events = Events()
    run, step = under_way(engine, url, Out(requests=str(tmp_path / "r.jsonl")), events)
    at_s = engine.call(LoadSteer(step.job_id, rate=2000)).changes[0].from_s - step.load.start_s
    # Busy cores may miss many requests, so the load goes on until each node has sent enough.
    while True:
        so_far = events.wait_for(state="load").load
        end_s = round(time.time() - so_far.started_ms / 1000 + 2, 1)
        if min(each.sent for each in so_far.generator.hosts) > 200 * end_s:
            break
    engine.call(LoadSteer(step.job_id, seconds=end_s))
    load = run.result(PATIENCE_S).loads["load"]
    planned = 200 * at_s + 2000 * (end_s - at_s)
    assert load.sent + load.missed == load.planned == pytest.approx(planned, abs=4)
    # Each sent more than both would have at the old rate.
    assert min(each.sent for each in load.generator.hosts) > 200 * end_s
    eventually(lambda: len(arrivals()) == load.sent)
    assert len((tmp_path / "r.jsonl").read_text().splitlines()) == load.sent


def test_a_script_and_its_modules_travel_to_the_nodes(engine, target, tmp_path):
    url, arrivals = target
    (tmp_path / "paths.py").write_text("PATH = '/'")
    script = tmp_path / "shop.py"
    script.write_text("import paths\nasync def journey(user): await user.http.get(paths.PATH)")
    written = load_document(str(script), count=20, seconds=20, cluster=True, params={"base": url})
    for each in (script, tmp_path / "paths.py"):
        each.unlink()
    result = engine.call(ExperimentRun(written))
    assert result.passed, result.error
    assert (len(result.loads["load"].generator.hosts), len(arrivals())) == (2, 20)


def test_cancelling_ends_the_traffic(engine, target):
    url, arrivals = target
    run, _ = under_way(engine, url)
    run.cancel()
    cancelled = time.time()
    assert last_arrival(arrivals) < cancelled + 2
    eventually(lambda: not drivers(engine))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "falls silent"])
def test_the_traffic_ends_without_the_driver(engine, target, how):
    url, arrivals = target
    run, _ = under_way(engine, url)
    (driver,) = drivers(engine)
    os.kill(driver.pid, how)
    gone = time.time()
    assert last_arrival(arrivals) < gone + 5
    if how == signal.SIGSTOP:
        os.kill(driver.pid, signal.SIGCONT)
    assert run.result(PATIENCE_S).error.code == "load.shard_lost"


def test_the_fence_holds_on_the_nodes(lab, engine):
    result = engine.call(on_cluster(f"http://{lab.node.address}:9/"))
    assert (result.error.code, str(result.error.field)) == ("target.not_allowed", "request.url")


def refusal(engine, url, **more):
    began = time.monotonic()
    error = last_step(engine.call(on_cluster(url, **more)), "load").error
    assert time.monotonic() - began < 15
    assert (exit_code(error), str(error.field)) == (Exit.BLOCKED, "load.cluster")
    return error


def test_too_few_cpus(engine, target):
    error = refusal(engine, target[0], processes=3)
    assert (error.code, error.params["needed"]) == ("cluster.too_few_cpus", 3)


def test_an_unreachable_cluster(lab, target):
    with lab.engine(ray=f"{lab.target.address}:6379") as engine:
        assert refusal(engine, target[0]).code == "cluster.unreachable"


def test_a_wrong_token(lab, target, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "not-the-one")
    with lab.engine() as engine:
        error = refusal(engine, target[0])
    assert error.code == "cluster.unreachable"
    assert "token" in error.detail.lower()
    assert "not-the-one" not in error.detail


def test_a_killed_node_gives_the_numbers_so_far(lab, engine, target):
    """The last test, since the node does not come back."""
    url, arrivals = target
    run, progress = under_way(engine, url)
    (driver,) = drivers(engine)
    lab.node.kill()
    result = run.result(PATIENCE_S)
    load = result.loads["load"]
    assert result.error.code == "load.shard_lost"
    assert lab.node.address in result.error.detail
    assert result.error.params["job_id"] == driver.id
    assert progress.load.sent <= load.sent <= len(arrivals()) < load.planned
    assert all(each.sent for each in load.generator.hosts)
