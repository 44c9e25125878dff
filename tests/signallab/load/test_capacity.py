import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.documents.load_shapes import MAX_TRIALS, Capacity
from signallab.load.capacity import CapacityFinder
from signallab.results.loads import LoadResult, ThresholdResult


def trial(held=True, mean_ms=1, **more):
    verdict = ThresholdResult("p95_ms", "lt", 50, 1, held)
    return LoadResult(planned=10_000, mean_ms=mean_ms, thresholds=[verdict], **more)


def search(target, max_rate=100_000):
    searching = CapacityFinder(Capacity(max_rate))
    while rate := searching.next_rate():
        searching.record(rate, target(rate))
    return searching.result()


@given(st.floats(2, 95_000))
def test_it_lands_within_five_percent_below_the_limit_and_confirms_it(limit):
    found = search(lambda rate: trial(rate <= limit))
    assert limit / 1.05 <= found.capacity_rps <= limit
    assert found.limited_by == "target"
    assert [each.rate for each in found.trials].count(found.capacity_rps) == 2


@pytest.mark.parametrize(
    ("beyond", "limited_by"),
    [
        (trial(missed=10, limited_by="generator"), "generator"),
        (trial(held=False, missed=500, limited_by="generator"), "generator"),
        (trial(missed=10, limited_by="concurrency"), "concurrency"),
        (trial(missed=10, limited_by="concurrency", mean_ms=30), "target"),
        (trial(held=False, missed=10, limited_by="concurrency"), "target"),
        (trial(sent=10_000, failed=10_000), "target"),
        (trial(sent=32, failed=32, missed=9968, limited_by="concurrency"), "target"),
        (trial(missed=9, limited_by="generator"), "max_rate"),
    ],
)
def test_it_says_what_gave_out(beyond, limited_by):
    assert search(lambda rate: beyond if rate > 5000 else trial()).limited_by == limited_by


def test_one_hiccup_of_the_generator_does_not_decide():
    results = iter([trial(), trial(missed=99, limited_by="generator")])
    assert search(lambda _: next(results, trial())).capacity_rps == 100_000


def test_an_answer_that_is_not_confirmed_is_given_up():
    seen = []

    def tires(rate):
        seen.append(rate)
        return trial(rate <= (5000 if len(seen) == len(set(seen)) else 4000))

    found = search(tires)
    assert 3800 <= found.capacity_rps <= 4000
    assert len(found.trials) <= MAX_TRIALS


def test_a_target_that_dies_during_the_search_has_no_capacity():
    alive = iter([trial()] * 4)
    assert search(lambda _: next(alive, trial(held=False))).capacity_rps == 0


def test_a_search_that_runs_out_of_trials_is_not_confirmed():
    searching, seen = CapacityFinder(Capacity(100_000)), []
    while rate := searching.next_rate():
        searching.record(rate, trial(len(seen) < 5 or (len(seen) > 15 and rate not in seen)))
        seen.append(rate)
    assert len(seen) == MAX_TRIALS
    assert searching.result().capacity_rps
    assert not searching.is_confirmed()


def test_a_target_that_bears_nothing_has_no_capacity():
    assert search(lambda _: trial(held=False)).capacity_rps == 0
