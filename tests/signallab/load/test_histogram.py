import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.load.histogram import Histogram

PERCENTS = (50, 90, 95, 99, 99.9)
samples = st.lists(st.floats(0.001, 120_000), min_size=1, max_size=200)


def histogram(values):
    made = Histogram()
    made.record(values)
    return made


def exact(values):
    return np.percentile(values, PERCENTS, method="inverted_cdf")


@given(st.lists(samples, min_size=1, max_size=4))
def test_percentiles_are_within_half_a_percent_also_after_merging(shards):
    merged, everything = Histogram(), np.concatenate(shards)
    for each in shards:
        assert histogram(each).percentiles(*PERCENTS) == pytest.approx(exact(each), rel=0.005)
        merged.merge(histogram(each).packed())
    shown = merged.latencies()
    found = [shown.p50_ms, shown.p90_ms, shown.p95_ms, shown.p99_ms, shown.p999_ms]
    assert found == pytest.approx(exact(everything), rel=0.005)
    assert shown.min_ms <= min(found) <= max(found) <= shown.max_ms
    assert shown.mean_ms == pytest.approx(everything.mean(), rel=0.001)


def test_a_long_tail_survives_the_report():
    values = np.random.default_rng(1).lognormal(1, 2, 199_999)
    stored = Histogram.of_buckets(histogram(values).buckets())
    assert stored.percentiles(*PERCENTS) == pytest.approx(exact(values), rel=0.005)


def test_shards_merge_by_samples_not_by_percentiles():
    merged = histogram([10] * 990)
    merged.merge(histogram([1000] * 10))
    assert merged.latencies().p95_ms == pytest.approx(10, rel=0.005)
    assert merged.latencies().p999_ms == pytest.approx(1000, rel=0.005)


def test_bars_cover_every_sample():
    bars = histogram([0, 0.5, 1.5, 40, 20_000]).bars()
    assert {bar.upto_ms: bar.count for bar in bars if bar.count} == {1: 2, 2: 1, 50: 1, None: 1}


def test_no_samples_give_no_latencies():
    assert Histogram().latencies().p50_ms is None
