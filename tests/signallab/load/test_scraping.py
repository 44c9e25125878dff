import math

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from signallab.documents.loads import MAX_SCRAPED_SERIES
from signallab.errors import LabError
from signallab.load import scraping
from signallab.load.events.leads import Leads
from signallab.load.scraping import ScrapeReader, TargetMetrics
from signallab.results.load_events import LoadEvent


def read(*texts, every_s=1):
    reader, metrics = ScrapeReader(), TargetMetrics("url")
    for position, text in enumerate(texts):
        metrics.add(reader.read(text, position * every_s))
    return metrics


def row(metrics, position=0):
    return dict(zip(metrics.names, metrics.table()[position].tolist(), strict=True))


def of_series(**series):
    """From each series' value at the end of each second."""
    length = len(next(iter(series.values())))
    lines = ("".join(f"{k} {v[at]}\n" for k, v in series.items()) for at in [0, *range(length)])
    return read(*lines)


def test_it_reads_what_the_official_client_writes():
    registry = CollectorRegistry()
    waits = Counter("waits", "", ["path"], registry=registry).labels('/a "b"} \\ {c}\n')
    depth = Gauge("queue_count", "", registry=registry)
    times = Histogram("query_seconds", "", registry=registry)
    times.observe(9)
    first = generate_latest(registry).decode()
    waits.inc(6)
    depth.set(-1.5e9)
    times.observe(0.25)
    times.observe(0.75)
    assert row(read(first, generate_latest(registry).decode(), every_s=2)) == {
        r'rate(waits_total{path="/a \"b\"} \\ {c}\n"})': 3,
        "queue_count": -1.5e9,
        "rate(query_seconds_count)": 1,
        "mean(query_seconds)": 0.5,
    }


def test_timestamps_exemplars_and_values_that_are_no_numbers():
    text = 'a 1 1700000000\r\nb{x="1",} 2 # {id="7"} 9\nc NaN\nd +Inf\ne 1e300\nf 1.2.3\n# EOF\n'
    found = row(read(text, text))
    assert {name: value for name, value in found.items() if not math.isnan(value)} == {
        "a": 1,
        'b{x="1",}': 2,
    }


def test_a_counter_that_is_new_or_was_reset_counts_from_zero():
    metrics = read("a_total 90", "a_total 100", "a_total 4\nb_total 7")
    assert [row(metrics, 0), row(metrics, 1)] == [
        {"rate(a_total)": 10, "rate(b_total)": 0},
        {"rate(a_total)": 4, "rate(b_total)": 7},
    ]


@pytest.mark.parametrize("text", ["", "<html>error 404</html>", '{"up": 1}'])
def test_what_has_no_metrics_is_refused(text):
    with pytest.raises(LabError) as raised:
        read(text)
    assert raised.value.code == "scrape.no_metrics"


def test_series_past_the_limit_are_a_warning():
    text = "".join(f'a{{n="{n}"}} 1\n' for n in range(MAX_SCRAPED_SERIES + 1))
    metrics = read(text, text)
    assert len(metrics.names) == MAX_SCRAPED_SERIES
    assert [each.code for each in metrics.warnings()] == ["scrape.too_many_series"]


def test_a_long_load_keeps_a_bounded_table(monkeypatch):
    monkeypatch.setattr(scraping, "MAX_VALUES", 30)
    metrics = of_series(process_resident_memory_bytes=np.arange(100) * 2**20)
    assert metrics.seconds_per_row == 4
    assert metrics.memory_mb()[[0, 50, 99]].tolist() == [1.5, 49.5, 97.5]


@pytest.mark.parametrize("to_s", [26, 40])
def test_only_what_moved_with_an_event_is_a_lead(to_s):
    chance, times = np.random.default_rng(1), np.arange(40)
    inside = (times >= 20) & (times < to_s)
    metrics = of_series(
        uptime=times + 1,
        threads=np.full(40, 8),
        idle_workers=np.where(inside, 0, 8),
        queue=chance.poisson(np.where(inside, 40, 2)),
        **{f"noise{n}": chance.lognormal(0, 0.3, 40) for n in range(200)},
    )
    event = LoadEvent(kind="slow", from_s=20, to_s=to_s)
    assert [each.series for each in Leads(metrics, [event], 40).of(event)] == [
        "queue",
        "idle_workers",
    ]


def test_the_leads_of_a_drift_rose_steadily_and_are_no_clocks():
    times = np.arange(40)
    metrics = of_series(uptime=times + 5, sessions=100 + 30 * times, pool=np.where(times > 9, 9, 1))
    (lead,) = Leads(metrics, [], 40).of(LoadEvent(kind="drift", from_s=0, to_s=40))
    assert (lead.series, lead.value) == ("sessions", pytest.approx(1285, rel=0.03))
