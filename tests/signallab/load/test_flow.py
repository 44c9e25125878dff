"""The rate of answers, from simulated targets whose true rate is known."""

import numpy as np
import pytest

from signallab.load.flow import AnswerFlow

SECONDS, RATE = 4, 600
SENT = np.arange(SECONDS * RATE) / RATE


def flow_of(answered):
    """Through two shards, as a load of two processes has it."""
    shards = [AnswerFlow(), AnswerFlow()]
    for number, shard in enumerate(shards):
        shard.record(SENT[number::2], answered[number::2])
    return AnswerFlow.of_all(*(shard.packed() for shard in shards))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("typical_s", [0.001, 0.5, 3, 20])
def test_a_target_that_keeps_up_is_not_behind_however_slow_and_uneven(seed, typical_s):
    latencies = np.random.default_rng(seed).lognormal(np.log(typical_s), 0.7, SENT.size)
    assert flow_of(SENT + latencies).fell_behind_s(SECONDS) == 0


@pytest.mark.parametrize("which", [0, 1200, -1])
def test_one_straggler_is_no_backlog(which):
    answered = SENT + 0.005
    answered[which] += 60
    assert flow_of(answered).fell_behind_s(SECONDS) == 0


@pytest.mark.parametrize("order", ["oldest first", "any"])
@pytest.mark.parametrize("capacity", [60, 180, 560])
def test_a_saturated_target_is_behind_by_the_time_that_its_backlog_takes(capacity, order):
    finishes, answered = (1 + np.arange(SENT.size)) / capacity, np.empty(SENT.size)
    random, waiting, arrived = np.random.default_rng(1), [], 0
    for moment in finishes:
        before, arrived = arrived, int(SENT.searchsorted(moment))
        waiting += range(before, arrived)
        answered[waiting.pop(random.integers(len(waiting)) if order == "any" else 0)] = moment
    flow = flow_of(answered)
    assert SENT.size / (SECONDS + flow.fell_behind_s(SECONDS)) == pytest.approx(capacity, rel=0.02)
    assert flow.is_still_growing()
    assert flow.answer_rate(0) == pytest.approx(capacity, rel=0.02)


def test_a_latency_that_rose_once_is_no_growing_backlog():
    assert not flow_of(SENT + np.where(SENT < 2, 0.005, 0.3)).is_still_growing()
