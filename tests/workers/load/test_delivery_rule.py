"""How many missed requests fail a load whose thresholds all hold."""

import numpy as np
import pytest

from signallab.load.measurement import Measurement
from tests.signallab.load.test_measurement import answered, plan, recorder
from tests.workers.load.targets import constant, threshold


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("cause", "missed", "fails"),
    [
        ("target", 10, False),
        ("target", 12, True),
        ("generator", 100, False),
        ("generator", 102, True),
    ],
)
def test_one_in_a_hundred_may_wait_for_the_target_and_one_in_ten_be_missed(
    shards, cause, missed, fails
):
    load = plan(constant(1000, 1000, thresholds=[threshold("p99_ms", "lt", 200)]), shards)
    measurement = Measurement(load)
    for number in range(shards):
        shard = recorder(load)
        answered(shard, 0.5, 5, count=(1000 - missed) // shards)
        shard.miss(np.full(missed // shards, 0.5))
        shard.tally.counts[f"missed_{cause}"] += missed // shards
        measurement.take(shard.snapshot(number, 1, 0))
    end = measurement.end()
    assert (end.load.missed, end.load.thresholds[0].held) == (missed, True)
    assert (end.error and end.error.code) == ("load.not_delivered" if fails else None)
