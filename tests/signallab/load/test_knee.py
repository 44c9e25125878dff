import random

import pytest

from signallab.documents.load_shapes import Sweep
from signallab.documents.loads import Load
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.load.knee import Point, find_knee
from signallab.load.quick import load_document
from signallab.load.reshaping import with_peak

DOUBLING = (1, 2, 4, 8, 16)


def knee(levels, throughputs, ours=()):
    points = [
        Point(level, throughput, "generator" if level in ours else None)
        for level, throughput in zip(levels, throughputs, strict=True)
    ]
    found = find_knee(points)
    return levels[found] if isinstance(found, int) else found


@pytest.mark.parametrize(
    ("levels", "throughputs", "expected"),
    [
        (DOUBLING, (50, 100, 200, 200, 200), 4),
        (DOUBLING, (50, 100, 200, 120, 0), 4),  # It collapses.
        (DOUBLING, (30, 100, 200, 200, 200), 4),  # The first level met a cold cache.
        (DOUBLING, (65, 100, 200, 200, 200), 4),
        (DOUBLING, (50, 60, 200, 400, 400), 8),  # The second met a hiccup.
        (DOUBLING, (50, 100, 200, 300, 300), 4),
        (DOUBLING, (50, 100, 200, 400, 800), "still_growing"),
        (DOUBLING, (50, 60, 200, 400, 800), "still_growing"),
        (DOUBLING, (50, 51, 49, 52, 50), "never_grew"),
        (DOUBLING, (50, 71, 100, 141, 200), "never_grew"),
        (DOUBLING, (0, 0, 0, 0, 0), "never_grew"),
        (DOUBLING, (50, 0, 0, 0, 0), "never_grew"),
        ((100, 110, 120, 130, 140, 150), (100, 110, 120, 121, 119, 120), 120),
        ((100, 110, 120, 130, 140, 150), (100, 100, 101, 99, 100, 100), "never_grew"),
        ((1, 10, 100, 1000), (1, 10, 50, 50), 10),
        ((1, 2), (50, 100), "still_growing"),
        ((1, 2), (50, 50), "never_grew"),
    ],
)
def test_the_knee_of_a_curve(levels, throughputs, expected):
    assert knee(levels, throughputs) == expected


@pytest.mark.parametrize(
    ("throughputs", "ours", "expected"),
    [
        ((50, 100, 200, 200, 200), (8, 16), "generator"),
        ((50, 100, 200, 200, 200), (16,), 4),
        ((50, 100, 200, 200, 200), (8,), 4),
        ((50, 100, 120, 200, 200), (4,), "generator"),
        ((50, 50, 50, 50, 50), DOUBLING, "generator"),
    ],
)
def test_our_own_limit_is_not_the_targets_knee(throughputs, ours, expected):
    assert knee(DOUBLING, throughputs, ours) == expected


@pytest.mark.parametrize("levels", [DOUBLING, (1, 2, 3, 4, 6, 8, 12), (2, 4, 6, 8, 10)])
@pytest.mark.parametrize(
    ("workers", "expected"), [(4, 4), (1000, "still_growing"), (1, "never_grew")]
)
def test_noise_of_five_percent_seldom_moves_it(levels, workers, expected):
    chance = random.Random(1)
    found = [
        knee(levels, [min(level, workers) * chance.gauss(1, 0.05) for level in levels])
        for _ in range(300)
    ]
    assert found.count(expected) >= 0.97 * len(found)


@pytest.mark.parametrize(
    ("profile", "pace", "expected"),
    [
        ({"shape": "max", "duration_ms": 500}, "users", {"shape": "users", "users": 8}),
        ({"shape": "max", "duration_ms": 500}, "rate", {"shape": "constant", "rate": 8}),
        ({"shape": "poisson", "rate": 3, "duration_ms": 500}, "rate", {"rate": 8}),
        (
            {"shape": "ramp", "from": 50, "to": 100, "duration_ms": 500},
            "rate",
            {"shape": "stages", "from": 4, "stages": [{"to": 8, "duration_ms": 500}]},
        ),
    ],
)
def test_a_level_is_the_profile_with_its_peak_moved(profile, pace, expected):
    if "stages" not in expected:
        expected = {"shape": profile["shape"], "duration_ms": 500} | expected
    wanted = read({"profile": expected}, Load)[0].profile
    assert with_peak(read({"profile": profile}, Load)[0], pace, 8) == wanted


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("1,2,4", "sweep.invalid"),
        ("users=4", "sweep.not_rising"),
        ("rate=5,5", "sweep.not_rising"),
        ("users=0,1", "node.range"),
        ({"users": [1, 2], "rate": [1, 2]}, "command.one_of"),
        ({}, "command.one_of"),
    ],
)
def test_a_wrong_sweep_is_refused(written, code):
    with pytest.raises(LabError) as caught:
        read(written, Sweep)
    assert caught.value.code == code


def test_a_sweep_on_a_url_needs_no_other_pace():
    load = load_document("http://127.0.0.1/", sweep="users=1, 2", seconds=2)["nodes"][0]["load"]
    assert read(load, Load)[0].length_ms == 4000
    with pytest.raises(LabError, match="sweep, rate"):
        load_document("http://127.0.0.1/", sweep="users=1,2", rate=5)
