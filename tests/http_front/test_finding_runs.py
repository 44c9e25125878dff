"""Searching, paging and bounding the stored runs."""

from signallab.commands.runs import RunsList
from supervisor.reports import ReportStore
from tests.made_up_runs import report_of, store
from tests.supervisor.test_reports import report, stored


def names(listing):
    return [run.name for run in listing.runs]


def test_a_search_finds_a_part_of_either_name_in_any_case(tmp_path):
    reports = ReportStore(tmp_path)
    shop = stored(reports, 11, experiment="Straße to the SHOP")
    other = stored(reports, 22, experiment="Other")
    for search, found in (("shop ", [shop]), ("STRASSE", [shop]), ("n-22", [other]), ("?", [])):
        assert names(reports.newest(RunsList(None, 50, search))) == found
    assert names(reports.newest(RunsList("Other", 50, "shop"))) == []


def test_a_title_is_found_in_what_a_list_shows_and_not_in_generated_names(tmp_path):
    reports = ReportStore(tmp_path / "runs")
    shop = stored(reports, 11, experiment="Shop 2")
    failed = stored(reports, 22, experiment="Other", outcome="failed")
    store(tmp_path, "baseline.json", report_of())

    def found(**query):
        return names(reports.newest(RunsList(**query)))

    assert found(title="2") == [shop]
    assert found(title="BASE") == ["baseline.json"]
    assert found(title="shop", outcomes=["failed"]) == [failed, shop]
    assert found(names=[failed, "gone.json"]) == [failed]


def test_pages_hold_every_run_once(tmp_path):
    reports = ReportStore(tmp_path / "runs")
    expected = [stored(reports, started) for started in (100, 99, 9)]
    expected[:0] = [
        store(tmp_path, name, report_of()).name for name in ("c.json", "b.json", "a.json")
    ]
    found = names(reports.newest(RunsList(None, 2)))
    while page := names(reports.newest(RunsList(None, 2, before=found[-1]))):
        found += page
    assert found == expected


def test_only_the_oldest_ended_runs_are_deleted(tmp_path):
    reports = ReportStore(tmp_path / "runs", keep=2)
    store(tmp_path, "baseline.json", report_of())
    running = reports.create(1, 1)
    running.write(report(outcome="interrupted"))
    made = [stored(reports, started) for started in (2, 3, 4, 5)]
    left = {path.name for path in reports.folder.iterdir()}
    running.release()
    assert left == {"baseline.json", running.path.name, *made[2:]}
