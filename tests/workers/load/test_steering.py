import pytest

from signallab.commands.runs import ExperimentRun, ExperimentStart, RunGet, RunReport
from signallab.commands.steering import LoadSteer
from signallab.errors import LabError
from tests.engines import PATIENCE_S, document, edges
from tests.workers.load.targets import OK, constant, flat_out, http, http_server, says, udp_server


def start(engine, *nodes, timeout=60, **more):
    return engine.call(ExperimentStart(document(*nodes, **more), timeout=timeout)).id


def ended(engine, job_id):
    return engine.call(RunGet(job_id, wait_seconds=PATIENCE_S))


def refusal(engine, job_id, **change):
    with pytest.raises(LabError) as caught:
        engine.call(LoadSteer(job_id, **change))
    return caught.value.code


def test_a_new_rate_reaches_every_shard_and_the_report_repeats_it(engine):
    with http_server() as server:
        job_id = start(
            engine, http(server.url + "{{counter}}", constant(10, 30_000, processes=2, vary=True))
        )
        first = engine.call(LoadSteer(job_id, rate=300)).changes[0]
        length_s = round(first.from_s + 0.6, 1)
        engine.call(LoadSteer(job_id, seconds=length_s))
        result = ended(engine, job_id)
        load = result.loads["load"]
        assert len(set(server.requests)) == load.sent
        report = engine.call(RunReport(result.name))
        again = engine.call(ExperimentRun(report.document)).loads["load"]
    before_s = first.from_s - load.start_s
    assert load.planned == pytest.approx(10 * before_s + 300 * (length_s - before_s), abs=1.5)
    assert (result.outcome, load.sent + load.missed) == ("passed", load.planned)
    assert [(e.metric, e.before, e.value) for e in load.events if e.kind == "steered"] == [
        ("rate", 10, 300),
        ("seconds", 30, length_s),
    ]
    assert (again.profile, again.sent + again.missed) == (load.profile, load.planned)


def test_more_users_than_it_began_with(engine):
    with http_server(says(OK, after=0.02)) as server:
        job_id = start(engine, http(server.url, flat_out(30_000)))
        at_s = engine.call(LoadSteer(job_id, users=6)).changes[0].from_s
        engine.call(LoadSteer(job_id, seconds=at_s + 0.4))
        load = ended(engine, job_id).loads["load"]
    assert (server.connections, load.users.worked, load.concurrency) == (6, 6, 6)
    assert load.planned == load.sent == len(server.requests)


def test_a_longer_load_moves_the_time_out_and_a_pause_sends_nothing(engine):
    with udp_server() as server:
        node = {"id": "load", "type": "udp", "target": server.target, "text": "x"}
        job_id = start(engine, node | {"load": constant(100, 1000)}, timeout=1)
        paused_s = engine.call(LoadSteer(job_id, rate=0, seconds=6.2)).changes[0].from_s
        result = ended(engine, job_id)
    load = result.loads["load"]
    assert result.outcome == "passed"
    assert load.duration_ms >= 6200
    assert load.sent + load.missed == load.planned
    assert load.planned == pytest.approx(100 * (paused_s - load.start_s), abs=1.5)


def test_what_cannot_be_steered_is_refused_and_changes_nothing(engine):
    with http_server() as server:
        plain = http(server.url, constant(20, 30_000))
        swept = http(server.url, constant(1, 20_000, sweep={"rate": [5, 9]})) | {"id": "swept"}
        wires = edges("start>load>join>end", "start>swept>join")
        ends = [{"type": "start"}, {"type": "join"}, {"type": "end"}]
        _, events = engine.begin(*ends, plain, swept, edges=wires)
        job_id = events.wait_for(node_id="load", state="load").job_id
        events.wait_for(node_id="swept", state="load")
        codes = [
            refusal(engine, job_id),
            refusal(engine, job_id, rate=1, users=1),
            refusal(engine, job_id, rate=1),
            refusal(engine, job_id, rate=1, node="swept"),
            refusal(engine, job_id, users=1, seconds=40, node="load"),
            refusal(engine, job_id, seconds=0.5, node="load"),
            refusal(engine, job_id, seconds=86_400, node="load"),
            refusal(engine, 10**9, rate=1),
        ]
        load = engine.call(RunGet(job_id)).loads["load"]
    assert codes == [
        "steer.nothing",
        "command.one_of",
        "steer.which",
        "steer.series",
        "steer.other_pace",
        "steer.length",
        "steer.length",
        "job.not_running",
    ]
    assert load.planned == 600
    assert "steered" not in [each.kind for each in load.events]
