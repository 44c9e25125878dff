"""A long journey's series are binned in turns, so that no snapshot holds up its requests."""

import msgspec

from signallab.commands.loads import LoadPlan
from tests.workers.load.targets import flat_out
from workers.load.recorder import SERIES_A_TURN, Recorder
from workers.load.series import SAMPLE

STEPS = [f"step{number}" for number in range(50)]


def journey_recorder():
    """Each step has ten samples, and those of later steps are older."""
    steps = [{"id": name, "type": "http", "request": {"url": "http://127.0.0.1"}} for name in STEPS]
    node = {"id": "load", "type": "journey", "steps": steps}
    plan = {"node": node, "load": flat_out(1000), "seed": 0, "target": ""}
    recorder = Recorder(msgspec.convert(plan, LoadPlan))
    for number, name in enumerate(STEPS):
        sample = SAMPLE.pack(0.1, 0.1, 0, 0.9 - number / 100, 200, 0)
        recorder.series(name, is_timed=True).samples += sample * 10
    return recorder


def counted(recorder, name):
    steps = recorder.snapshot(0, 1, 0).steps
    return {step: tally.counts[name] for step, tally in steps.items() if tally.counts.get(name)}


def test_a_snapshot_bins_the_oldest_few_and_the_last_one_all():
    recorder = journey_recorder()
    assert counted(recorder, "sent") == dict.fromkeys(STEPS[-SERIES_A_TURN:], 10)
    recorder.has_ended = True
    assert counted(recorder, "sent") == dict.fromkeys(STEPS, 10)


def test_a_later_checks_failure_is_not_reported_before_its_request():
    recorder = journey_recorder()
    for step in (STEPS[0], STEPS[-1]):
        recorder.steps[step].fail_afterwards(0.1)
    assert counted(recorder, "failed") == {STEPS[-1]: 1}
    recorder.has_ended = True
    assert counted(recorder, "failed") == {STEPS[0]: 1, STEPS[-1]: 1}
