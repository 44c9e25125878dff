import msgspec
import numpy as np
import pytest

from signallab.commands.snapshots import Row, Silence
from signallab.documents.loads import Load
from signallab.load.events import tracks as tracks_module
from signallab.load.events.finder import Finder, Observed
from signallab.load.events.recovery import worst_recovery_ms
from signallab.load.events.tracks import Tracks
from signallab.load.histogram import Histogram
from signallab.results.load_events import LoadEvent, most_telling
from tests.signallab.load.events.simulation import (
    Planted,
    Scene,
    constant,
    is_found,
    observe,
    ordinary_scene,
    staged,
    troubled_scene,
)

#: The detector was tuned on seeds below 10,000.
SEEDS = range(50_000, 50_200)


def found(scene, seed=0, **more):
    observed = observe(scene, np.random.default_rng(seed))
    vars(observed).update(more)
    return most_telling(Finder(observed).events(), 100)


def outline(events):
    return [(each.kind, round(each.from_s), round(each.to_s)) for each in events]


def api(*planted, seconds=30, rate=100, **more):
    return Scene(constant(rate, seconds), {"api": 10}, list(planted), **more)


def phase(profile, from_s, to_s):
    return LoadEvent(kind="phase", node="link", profile=profile, from_s=from_s, to_s=to_s)


def of_rows(latencies_ms, rate=50, profile=None, missed=(), **more):
    """A load without any noise, with one latency, or one list of them, for each second."""
    tracks, packed = Tracks(), {}
    for second, ms in enumerate(latencies_ms):
        if ms not in packed:
            histogram = Histogram()
            histogram.record(np.resize(ms, rate))
            packed[ms] = histogram.packed()
        tracks.add(Row(second=second, step="api", sent=rate, latency=packed[ms]))
    for second, count in enumerate(missed):
        tracks.add(Row(second=second, missed=count))
    load = msgspec.convert({"profile": profile or constant(rate, len(latencies_ms))}, Load)
    return Finder(Observed(load=load, tracks=tracks, end_s=len(latencies_ms), **more))


def test_planted_spells_outages_and_leaks_are_found_within_a_second():
    hits = 0
    for seed in SEEDS:
        chance = np.random.default_rng([2, seed])
        scene = troubled_scene(chance)
        hits += is_found(scene.planted[0], Finder(observe(scene, chance)).events())
    assert hits >= 0.95 * len(SEEDS)


def test_steady_and_ramping_loads_have_no_events():
    with_events = 0
    for seed in SEEDS:
        chance = np.random.default_rng([1, seed])
        with_events += bool(Finder(observe(ordinary_scene(chance), chance)).events())
    assert with_events < 0.02 * len(SEEDS)


def test_one_slow_step_among_fast_ones_is_named_with_its_size():
    steps = {"home": 5, "search": 400, "pay": 20}
    scene = Scene(constant(40, 30), steps, [Planted("slow", 10, 16, 10, "pay")], is_noisy=False)
    slow, _ = found(scene)
    assert (slow.kind, slow.step, slow.steps, slow.metric) == ("slow", "pay", ["pay"], "p50_ms")
    assert slow.value / slow.before == pytest.approx(10, rel=0.1)


def test_a_short_spell_of_errors_is_not_diluted_by_its_edge():
    errors, _ = found(api(Planted("errors", 10, 11.5)))
    assert errors.value == 100


def test_sizes_are_exact_where_latencies_are_all_alike():
    slow, _ = of_rows([12] * 5 + [200] * 5 + [12] * 5).events()
    assert (slow.before, slow.value, slow.requests) == pytest.approx((12, 200, 250), rel=0.005)


def test_a_spell_in_the_tail_alone_is_told_by_p95():
    one_in_ten = (*[10] * 9, 400)
    slow, _ = of_rows([10] * 10 + [one_in_ten] * 6 + [10] * 10).events()
    assert (outline([slow]), slow.metric) == ([("slow", 10, 16)], "p95_ms")


@pytest.mark.parametrize("rate", [1, 2])
def test_a_long_spell_is_found_at_a_very_low_rate(rate):
    events = of_rows([10, 14, 8] * 10 + [300] * 9 + [10, 14, 8] * 10, rate).events()
    assert outline(events)[0] == ("slow", 30, 39)


@pytest.mark.parametrize(
    "latencies",
    [
        [300, 80] + [10] * 20,
        [50] * 40 + [5] * 3,
        [0.2] * 10 + [1.5] * 5 + [0.2] * 10,
    ],
    ids=["cold start", "quick end", "under a few ms"],
)
def test_what_is_no_slow_spell(latencies):
    assert not of_rows(latencies).events()


def test_nothing_in_the_warm_up_is_an_event():
    planted = Planted("slow", 2, 5, 20), Planted("errors", 1, 4), Planted("silent", 5, 7)
    assert not found(api(*planted, warmup_ms=8000))


def test_a_spell_that_the_load_began_in_is_found_from_its_end():
    assert outline(found(api(Planted("slow", 0, 8, 10))))[0] == ("slow", 0, 8)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_step_in_the_load_is_no_spell_but_one_after_it_is(is_closed):
    profile = staged(is_closed, (0, 20), (20, 20), (0, 80), (20, 80))
    assert not of_rows([10] * 20 + [90] * 20, profile=profile).events()
    latencies = [10] * 20 + [90] * 8 + [900] * 4 + [90] * 8
    assert outline(of_rows(latencies, profile=profile).events())[0] == ("slow", 28, 32)


def test_a_short_spell_in_a_day_keeps_its_seconds():
    latencies = [10] * 86_400
    latencies[50_000:50_004] = [300] * 4
    assert outline(of_rows(latencies).events())[0] == ("slow", 50_000, 50_004)


def test_a_slow_swell_in_a_long_load_is_a_spell():
    swell = np.interp(np.arange(3600), (1200, 1500, 1800), (10, 80, 10)).round().tolist()
    slow, _ = of_rows(swell).events()
    assert slow.kind == "slow" and 1200 <= slow.from_s < 1350 and 1650 < slow.to_s <= 1800


def test_merged_rows_still_show_a_spell(monkeypatch):
    monkeypatch.setattr(tracks_module, "MAX_ROWS", 100)
    finder = of_rows([10] * 100 + [300] * 20 + [10] * 80)
    assert outline(finder.events())[0] == ("slow", 100, 120)


def test_a_queue_is_one_event_and_recovery_counts_from_the_overloads_end():
    profile = staged(False, (0, 50), (10, 50), (0, 100), (5, 100), (0, 50), (15, 50))
    latencies = [10] * 10 + [200, 600, 1000, 1400, 1800, 1700, 1000, 300] + [10] * 12
    queue, recovered = of_rows(latencies, profile=profile).events()
    assert outline([queue]) == [("saturated", 10, 18)]
    assert (queue.before, queue.value) == pytest.approx((100, 74), rel=0.05)
    assert recovered.recovery_ms == 3000


@pytest.mark.parametrize(("is_target", "expected"), [(True, [("saturated", 0, 10)]), (False, [])])
def test_missed_requests_count_only_if_the_target_is_to_blame(is_target, expected):
    load = {"profile": constant(100, 10), "missed": [50] * 10, "misses_are_targets": is_target}
    assert outline(of_rows([640] * 10, **load).events()) == expected


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize(("slow_after_s", "recovery_ms"), [(0, 0), (4, 4000), (15, None)])
def test_after_a_peak_latency_has_to_come_back(is_closed, slow_after_s, recovery_ms):
    profile = staged(is_closed, (0, 20), (10, 20), (0, 80), (5, 80), (0, 20), (15, 20))
    latencies = ([10] * 10 + [200] * (5 + slow_after_s) + [10] * 15)[:30]
    assert worst_recovery_ms(of_rows(latencies, profile=profile).events()) == recovery_ms


def test_so_it_has_when_the_load_ramps_down():
    profile = staged(False, (0, 10), (30, 100), (30, 10))
    rising = np.geomspace(10, 200, 30).round().tolist()
    assert not of_rows(rising + rising[::-1], profile=profile).events()
    assert worst_recovery_ms(of_rows(rising + [200] * 30, profile=profile).events()) is None


def test_a_short_overload_is_found():
    profile = staged(False, (0, 20), (4, 20), (0, 80), (3, 80), (0, 20), (8, 20))
    events = of_rows(
        [20] * 4 + [300, 900, 1500, 1500, 900, 300] + [20] * 5, profile=profile
    ).events()
    assert outline(events) == [("saturated", 4, 10), ("recovered", 7, 10)]


def test_our_own_pause_is_not_the_targets_slowness():
    assert not of_rows([10] * 10 + [900] * 2 + [10] * 10, pause=Silence(10, 2)).events()


def test_a_silence_stands_for_the_requests_that_waited_through_it():
    assert outline(found(api(Planted("silent", 10, 14)))) == [
        ("silent", 10, 14),
        ("recovered", 10, 14),
    ]


def test_recovery_counts_from_the_end_of_the_fault():
    scene = api(Planted("errors", 10, 13), Planted("slow", 13, 16.5, 20))
    faults = [phase("4g", -5, 10), phase("offline", 10, 13), phase("4g", 13, np.inf)]
    events = found(scene, faults=faults)
    (recovered,) = (each for each in events if each.kind == "recovered")
    assert (recovered.profile, recovered.from_s) == ("offline", 13)
    assert worst_recovery_ms(events) == pytest.approx(3500, abs=250)


def test_a_return_to_the_ordinary_network_is_no_fault():
    faults = [phase("4g", -5, 10), phase("offline", 10, 12), phase("4g", 12, 16)]
    events = found(api(Planted("errors", 10, 16)), faults=[*faults, phase("lan", 16, np.inf)])
    assert worst_recovery_ms(events) == pytest.approx(4000, abs=250)


def test_without_a_known_fault_recovery_counts_from_the_troubles_beginning():
    assert worst_recovery_ms(found(api(Planted("errors", 10, 16)))) == pytest.approx(6000, abs=250)


@pytest.mark.parametrize(
    "planted",
    [
        [Planted("slow", 10, 30, 4)],
        [Planted("slow", 1.5, 30, 30)],
        [Planted("slow", 10, 13, 20), Planted("slow", 10, 30, 4)],
        [Planted("errors", 10, 30, 0.1)],
        [Planted("errors", 10, 13), Planted("slow", 13, 30, 5)],
        [Planted("silent", 25, 40)],
        [Planted("drift", 12, 30, 8)],
    ],
    ids=["slow", "slow early", "partly", "errors", "slow after errors", "silent", "ever slower"],
)
def test_a_target_that_never_recovers_has_no_recovery_time(planted):
    assert worst_recovery_ms(found(api(*planted), faults=[phase("offline", 10, 13)])) is None


def test_a_fault_that_lasts_throughout_or_does_no_harm_needs_no_recovery():
    assert not found(api(), faults=[phase("4g", -1, np.inf), phase("wifi", -9, -1)])
    events = found(api(), faults=[phase("lan", 10, 20)])
    assert (outline(events), worst_recovery_ms(events)) == ([("phase", 10, 20)], 0)
    assert events[0].requests == pytest.approx(1000, rel=0.1)


def test_a_spell_on_top_of_a_drift_is_both():
    events = found(api(Planted("drift", 0, 90, 5), Planted("slow", 20, 28, 10), seconds=90))
    assert outline(events)[:2] == [("drift", 0, 90), ("slow", 20, 28)]


def test_a_growth_too_small_for_an_event_is_still_measured():
    finder = of_rows(np.linspace(100, 140, 60).tolist(), memory_mb=np.linspace(500, 550, 60))
    assert not finder.events()
    assert (finder.latency_drift["api"], finder.memory_drift) == pytest.approx((40, 10), abs=5)


@pytest.mark.parametrize(
    "memory_mb",
    [300 - 200 * np.exp(-np.arange(60) / 8), np.repeat([100.0, 200.0], 30)],
    ids=["levels off", "jumps"],
)
def test_memory_that_does_not_keep_rising_is_no_drift(memory_mb):
    assert not of_rows([10] * 60, memory_mb=memory_mb).events()
