import numpy as np
import pytest

from signallab.load.evidence import MAX_SAMPLES, most_different
from signallab.load.histogram import Histogram
from signallab.results.samples import Sample
from workers.load.missed import MissedRequests


def samples(bodies):
    return [
        Sample(count=1, first_s=second, last_s=second, request="GET /", body=body)
        for second, body in enumerate(bodies)
    ]


def test_a_few_bodies_are_kept_apart_even_if_only_a_number_differs():
    kept = most_different(samples(["error 1001", "error 1002", "error 1001"]))
    assert [(each.body, each.count, each.last_s) for each in kept] == [
        ("error 1001", 2, 2),
        ("error 1002", 1, 1),
    ]


def test_a_rare_message_is_not_crowded_out_by_variants_of_a_common_one():
    names = ["ann", "bob", "cy", "dee", "eve", "flo", "gus"]
    kept = most_different(samples([*(f"no such user {name}" for name in names), "disk is full"]))
    assert len(kept) == MAX_SAMPLES
    assert (kept[-1].body, kept[-1].count, kept[-1].first_s) == ("disk is full", 1, 7)
    assert sum(each.count for each in kept) == 8


def test_the_waits_of_very_many_missed_requests_are_close_and_never_overstated():
    dues, missed, waits = np.arange(1_000_000) / 10_000, MissedRequests(), Histogram()
    for some in np.split(dues, 2000):
        missed.add(some)
    missed.record_waits(100, waits)
    true_ms = (100 - dues) * 1000
    assert waits.count == dues.size
    assert waits.sum_ms <= true_ms.sum()
    assert waits.percentiles(50, 99) == pytest.approx(np.percentile(true_ms, (50, 99)), rel=0.01)
