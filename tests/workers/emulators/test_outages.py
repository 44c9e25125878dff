from signallab.documents.emulators import Outage
from signallab.results.services import Downtime
from workers.emulators.outages import MAX_STRETCHES, Outages


def fault_at(outages, now):
    outages.advance(now)
    return outages.fault


def test_a_schedule_alternates_from_the_start():
    outages = Outages(Outage(100, 2500, "reset"), began=1000)
    faults = [fault_at(outages, now) for now in (1000, 1099, 1100, 3599, 3600, 3700)]
    assert faults == [None, None, "reset", "reset", None, "reset"]
    assert outages.retry_after(3700) == 3
    assert outages.stretches(3800) == [Downtime(1100, 3600), Downtime(3700, 3800)]


def test_being_taken_down_overrides_the_schedule_until_brought_up():
    outages = Outages(Outage(100, 100), began=0)
    outages.forced = "timeout"
    assert [fault_at(outages, now) for now in (50, 150, 250)] == ["timeout"] * 3
    assert outages.retry_after(150) is None
    outages.forced = None
    assert [fault_at(outages, now) for now in (260, 350)] == [None, "unavailable"]
    assert outages.stretches(360)[0] == Downtime(50, 260)


def test_only_the_latest_stretches_are_kept():
    outages = Outages(Outage(10, 10), began=0)
    for now in range(0, 100_001, 10):
        outages.advance(now)
    stretches = outages.stretches(100_000)
    assert (len(stretches), stretches[-1]) == (MAX_STRETCHES, Downtime(99_990, 100_000))
