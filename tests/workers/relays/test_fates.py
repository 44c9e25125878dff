import itertools
import math
import statistics

import pytest

from signallab.documents.relays import PRESETS, Impairments
from workers.relays.fates import ChunkFates, DatagramFates, Mishap
from workers.relays.phases import MAX_PHASES, UDP_COUNTS, Counts, PhaseLog, label_of

N = 100_000


def decided(count=N, seed=1, gap=0.0, size=8, **profile):
    fates = DatagramFates(Impairments(**profile), seed, Counts())
    return [fates.decide(bytes(size), n * gap, 10) for n in range(count)], fates.counts


def by_chance(chance, trials=N):
    return pytest.approx(chance * trials, abs=4 * math.sqrt(trials * chance * (1 - chance)))


def test_loss_and_duplication_match_the_profile():
    fates, counts = decided(loss=0.1, duplicate=0.05)
    sizes = [len(copies) for copies in fates]
    assert counts.received == N
    assert counts.dropped == sizes.count(0) == by_chance(0.1)
    assert counts.duplicated == sizes.count(2) == by_chance(0.05, N - counts.dropped)


def test_bursts_begin_and_last_as_the_profile_says():
    fates, counts = decided(burst_start=0.02, burst_length=5)
    gaps = [len(list(run)) for kept, run in itertools.groupby(fates, bool) if not kept]
    assert len(gaps) == by_chance(0.02, N - counts.dropped)
    # A burst that begins right after another joins it.
    assert statistics.mean(gaps) == pytest.approx(5 / 0.98, rel=0.08)


def test_the_same_seed_gives_the_same_fates():
    profile = PRESETS["wifi"] | {"corrupt": 0.01}
    assert decided(**profile)[0] == decided(**profile)[0]
    assert decided(1000, **profile)[0] != decided(1000, seed=2, **profile)[0]


def test_corruption_flips_one_bit_anywhere_and_spares_an_empty_datagram():
    fates, counts = decided(2000, corrupt=1)
    assert {int.from_bytes(copy) for [(_, copy)] in fates} == {1 << bit for bit in range(64)}
    assert counts.corrupted == 2000
    fates, counts = decided(1, size=0, corrupt=1)
    assert (fates, counts.corrupted) == ([[(0, b"")]], 0)


def test_jitter_adds_to_the_latency():
    delays = [due for [(due, _)] in decided(5000, latency_ms=100, jitter_ms=50)[0]]
    assert (min(delays), max(delays)) == pytest.approx((0.1, 0.15), abs=0.001)


@pytest.mark.parametrize(("latency", "held"), [(0, 0.02), (100, 0.2)])
def test_a_reordered_datagram_is_held_once_more(latency, held):
    fates, counts = decided(5000, latency_ms=latency, reorder=0.25)
    assert counts.reordered == [due for [(due, _)] in fates].count(held) == by_chance(0.25, 5000)


def test_bandwidth_spaces_datagrams_and_throttles_past_a_second():
    fates, counts = decided(20, size=125, rate_kbps=8)
    assert [due for copies in fates for due, _ in copies] == [n / 8 for n in range(1, 10)]
    assert (counts.throttled, counts.dropped) == (11, 0)


def test_throttling_does_not_shift_later_fates():
    profile = {"size": 125, "rate_kbps": 8, "loss": 0.3, "duplicate": 0.3, "jitter_ms": 5}
    (slow, _), (fast, counts) = (decided(500, gap=gap, **profile) for gap in (1, 0.05))
    assert counts.throttled > 50
    assert all(len(a) == len(b) for a, b in zip(slow, fast, strict=True) if b)


def test_without_room_in_flight_a_datagram_is_throttled():
    fates = DatagramFates(Impairments(latency_ms=1), 1, Counts())
    assert (fates.decide(b"x", 0, 0), fates.counts.throttled) == ([], 1)


def test_each_connection_and_direction_has_its_own_stream():
    def stream(*key):
        fates = ChunkFates(7, *key)
        return [fates.decide(Impairments(reset=0.1, stall=0.2, jitter_ms=9)) for _ in range(5000)]

    first = stream("outward", 1)
    assert first == stream("outward", 1)
    assert stream("outward", 2) != first != stream("homeward", 1)
    assert first.count(Mishap.RESET) == by_chance(0.1, 5000)
    assert first.count(Mishap.STALL) == by_chance(0.18, 5000)


def test_totals_outlive_the_phases_that_are_kept():
    phases = PhaseLog(UDP_COUNTS)
    begun = []
    for at in range(MAX_PHASES + 5):
        begun.append(phases.begin(Impairments(), at))
        begun[-1].received += 1
    begun[0].heir.forwarded += 1
    kept = phases.until(2000)
    assert (len(kept), phases.earlier) == (MAX_PHASES, 5)
    assert (kept[0].from_ms, kept[0].to_ms, kept[-1].to_ms) == (5, 6, 2000)
    assert (phases.totals()["received"], phases.totals()["forwarded"]) == (MAX_PHASES + 5, 1)


@pytest.mark.parametrize(
    ("profile", "label"),
    [
        ({}, "clean"),
        ({"name": "Storm", "loss": 1}, "Storm"),
        ({"latency_ms": 50.0, "offline": True}, "latency_ms 50, offline"),
        (PRESETS["4g"] | {"preset": "4g", "loss": 0.1}, "4g, loss 0.1"),
    ],
)
def test_a_phase_is_labelled_by_its_profile(profile, label):
    assert label_of(Impairments(**profile)) == label
