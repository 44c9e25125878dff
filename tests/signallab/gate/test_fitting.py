"""The documents that a gate's rounds run."""

from copy import deepcopy

from signallab.commands.runs import ExperimentRun
from signallab.gate.fitting import Patience, fitted
from signallab.results.loads import LoadResult
from tests.engines import document
from tests.made_up_runs import report_of


def test_patience_follows_the_slowest_that_the_baseline_has_been():
    quick, slow = (report_of(LoadResult(max_ms=ms, duration_ms=1000)) for ms in (5, 2000))
    assert Patience().after(quick, 0) == (1250, 5)
    assert Patience().after(slow, 0).after(quick, 0) == (6000, 9)
    assert Patience().after(slow, 100).request_ms == 12_000


def test_every_longer_time_out_is_cut_to_the_patience():
    ask = {"type": "udp", "target": "127.0.0.1:9", "text": "?", "reply": {"mode": "any"}}
    get = {"type": "http", "request": {"url": "http://127.0.0.1:9/"}}
    hasty = {"type": "http", "request": get["request"] | {"timeout_ms": 100}}
    steps = [{"type": "choose", "options": [{"steps": [ask, hasty]}]}]
    load = {"profile": {"shape": "users", "users": 2, "duration_ms": 60_000}}
    written = document(get, {"type": "journey", "steps": steps, "load": load})
    before = deepcopy(written)
    command = fitted(ExperimentRun(written), 0.25, Patience(1500, 3), may_lengthen=False)
    login, journey = command.document["nodes"]
    asking, hurrying = journey["steps"][0]["options"][0]["steps"]
    parts = (login["request"], asking["reply"], hurrying["request"])
    assert [each["timeout_ms"] for each in parts] == [1500, 1500, 100]
    assert (journey["load"]["profile"]["duration_ms"], command.timeout) == (250, 3)
    assert written == before


def test_only_a_threshold_that_expects_failures_is_kept():
    limits = [("p99_ms", 100), ("error_rate", 1), ("error_rate", 100)]
    thresholds = [{"metric": metric, "op": "le", "value": value} for metric, value in limits]
    load = {"profile": {"shape": "max", "duration_ms": 1000}, "thresholds": thresholds}
    node = {"id": "a", "type": "http", "request": {"url": "http://127.0.0.1/"}, "load": load}
    command = fitted(ExperimentRun({"name": "n", "nodes": [node]}), 0.25, None, may_lengthen=False)
    (kept,) = command.document["nodes"][0]["load"]["thresholds"]
    assert (kept["metric"], kept["value"]) == ("error_rate", 100)
