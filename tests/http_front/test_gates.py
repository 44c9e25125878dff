"""A gate that Python runs on a lab host is stored there."""

from bench.peers import nginx
from signallab import Lab
from tests.engines import document


def test_a_gate_is_listed_and_shown_by_the_host(host, api):
    with nginx() as server, Lab(server=host.url, token=host.token) as lab:
        result = lab.gate(a=server.url, b=server.url, rate=50, max_seconds=1, strict=True)
        assert (result.verdict, result.passed) == ("inconclusive", False)
        assert lab.report(result.name).gate == result
    listed = api.post("/api/invoke/runs_list", json={"search": result.name}).json()["runs"]
    assert [(run["outcome"], run["gate"]) for run in listed] == [("failed", "inconclusive")]
    shown = api.post("/api/invoke/run_get?lang=en", json={"name": result.name}).json()["gate"]
    assert shown["headline"].startswith("Largest change")
    assert "The gate is strict" in api.get("/api/report", params={"a": result.name}).text


def test_the_steps_and_warnings_of_a_failed_gate_reach_the_host_whole(host, closed_port):
    steps = [{"id": name, "type": "http", "request": {"url": "{{base}}"}} for name in ("in", "pay")]
    load = {"profile": {"shape": "constant", "rate": 100, "duration_ms": 9000}}
    shop = document({"type": "journey", "steps": steps, "load": load}, params={"base": ""})
    with nginx() as server, Lab(server=host.url, token=host.token) as lab:
        dead = f"http://127.0.0.1:{closed_port}/"
        result = lab.gate(shop, a=server.url, b=dead, seconds=0.1)
        stored = lab.report(result.name)
    assert (stored.outcome, stored.params) == ("failed", {"a.base": server.url, "b.base": dead})
    assert ("journey", "in") in {(each.journey, each.node) for each in stored.gate.findings}
    assert "refused" in stored.gate.warnings[-1].params["outcomes"]
