from prometheus_client.parser import text_string_to_metric_families

from http_front.metrics import Metrics
from signallab.commands.host import RunningLoad, Vitals
from signallab.load.histogram import Histogram
from signallab.results.loads import LoadResult, Passes, Recent
from signallab.results.series import StepResult


def step(name, latencies_ms, failed):
    histogram = Histogram()
    histogram.record(latencies_ms)
    sent, mean_ms = len(latencies_ms), sum(latencies_ms) / len(latencies_ms)
    counts = {"sent": sent, "ok": sent - failed, "failed": failed}
    return StepResult(step=name, mean_ms=mean_ms, buckets=histogram.buckets(), **counts)


def test_a_journey_is_counted_by_step():
    load = LoadResult(
        sent=5,
        steps=[step("browse", [3, 3, 3], 0), step("pay", [30, 3000], 1)],
        journeys=Passes(started=4, completed=2, failed=1),
        recent=Recent(rps=5, p95_ms=1, failed=0, missed=0, in_flight=1, waiting_ms=1, users=9),
    )
    text = Metrics(Vitals({}, 0, [RunningLoad(7, "Shop", "shop", load)]), 0).text().decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def values(name, **labels):
        named = (each for each in samples if each.name == f"signallab_{name}")
        return [each.value for each in named if labels.items() <= each.labels.items()]

    assert values("load_sent_total") == [5]
    assert values("step_sent_total", node="shop") == [3, 2]
    assert values("step_failed_total", step="pay") == [1]
    assert values("step_latency_seconds_bucket", le="0.1") == [3, 1]
    assert values("step_latency_seconds_sum", step="pay") == [3.03]
    assert values("load_passes_total", state="completed") == [2]
    assert (values("load_users"), values("load_in_flight")) == ([9], [1])
