from signallab.exporting import exported
from signallab.exporting.levels import levels_of
from signallab.results.loads import CapacityResult, SweepLevel, SweepResult, Trial
from signallab.wording import wording
from tests.made_up_runs import latencies, load_of, report_of


def swept_load():
    rows = [
        SweepLevel(level=level, ok_rps=rps, p50_ms=ms, p95_ms=2 * ms, held=level < 4)
        for level, rps, ms in ((1, 100, 10), (2, 200, 10), (4, 205, 19))
    ]
    sweep = SweepResult(of="users", knee=2, no_knee=None, shown_level=4, levels=rows)
    return load_of(latencies(1, seconds=2), sweep=sweep)


def test_exports_have_a_sweeps_table_and_its_chart():
    runs = [("run-1-1.json", report_of(swept_load()))]
    assert "| 2 | 200 | 10 | 20 |" in exported("md", runs, wording()).decode()
    page = exported("html", runs, wording()).decode()
    assert all(each in page for each in ("Throughput (ok requests/s)", "Knee 2<", "<td>Knee</td>"))


def test_a_search_is_drawn_by_the_latest_trial_at_each_rate():
    trials = [
        Trial(rate, held, 9, 9, 0, 0, ok_rps, 5)
        for rate, held, ok_rps in ((200, True, 200), (100, True, 100), (200, False, 150))
    ]
    older = Trial(50, True, 9, 9, 0, 0)
    load = load_of(latencies(1), capacity=CapacityResult(100, "target", [*trials, older]))
    assert [(each.ok_rps, each.held, each.is_found) for each in levels_of(load)] == [
        (100, True, True),
        (150, False, False),
    ]
