import pytest

from signallab import Lab, LabError
from tests.cli_front.terminal import signallab
from tests.made_up_runs import latencies, load_of, report_of, store


@pytest.fixture
def runs(tmp_path):
    for name, ms in (("fast", 10), ("slow", 15)):
        report = report_of(load_of(latencies(ms, ms)), experiment="Red \x1b[31m")
        store(tmp_path, f"{name}.json", report)
    return tmp_path / "runs"


def test_a_regression_between_named_runs_exits_1(runs):
    ended = signallab("compare", "fast", "slow", "--data-dir", runs.parent)
    assert ended.code == 1
    assert ended.out.splitlines()[-1].startswith("Regression: load p50_ms")
    assert "\x1b" not in ended.out
    assert "drift between runs is unseen" in ended.err


def test_a_path_and_a_name_compare_and_an_improvement_exits_0(runs):
    ended = signallab("compare", runs / "slow.json", "fast", "--json", "--data-dir", runs.parent)
    assert (ended.code, ended.lines[0]["verdict"]) == (0, "improvement")


def test_a_file_that_is_no_report_exits_2(runs):
    (runs / "other.json").write_text("[]")
    ended = signallab("compare", "fast.json", "other.json", "--json", cwd=runs)
    assert (ended.code, ended.error["code"]) == (2, "runs.unreadable")


def test_report_writes_a_pair_under_their_names(runs):
    ended = signallab("report", "fast.json", "slow.json", cwd=runs)
    assert (ended.code, ended.out.strip()) == (0, str(runs / "fast-slow.html"))
    assert "Regression: load p50_ms" in (runs / "fast-slow.html").read_text()


def test_report_judges_several_runs_a_side(runs):
    store(runs.parent, "fast2.json", report_of(load_of(latencies(1, 10))))
    (runs / "slow.json").rename(runs / "slow,late.json")
    assert signallab("report", "fast.json,fast2.json", "slow,late.json", cwd=runs).code == 0
    page = (runs / "fast-slow,late.html").read_text()
    assert "2 in a, 1 in b" in page
    assert "drift between runs is unseen" not in page


def test_report_of_one_side_takes_the_latest_run_but_not_several(tmp_path):
    for number in (1, 2):
        report = report_of(load_of(latencies(number)), experiment="Shop, v2")
        store(tmp_path, f"run-{number}-1.json", report)
    ended = signallab("report", "last:1:Shop, v2", "--data-dir", tmp_path, cwd=tmp_path)
    assert (ended.code, ended.out.strip()) == (0, str(tmp_path / "run-2-1.html"))
    assert signallab("report", "last:2:Shop, v2", "--data-dir", tmp_path, cwd=tmp_path).code == 2


def test_report_does_not_write_over_a_report(runs):
    before = (runs / "slow.json").read_bytes()
    ended = signallab("report", "fast.json", "-o", "slow.json", "--json", cwd=runs)
    assert (ended.code, ended.error["code"]) == (2, "report.output_json")
    assert (runs / "slow.json").read_bytes() == before


def test_runs_with_no_load_in_common_exit_2(runs):
    store(runs.parent, "other.json", report_of(loads={"other": load_of(latencies(1))}))
    ended = signallab("compare", "fast.json", "other.json", cwd=runs)
    assert ended.code == 2
    assert "same node id" in ended.out


def test_a_side_may_be_the_latest_runs_of_an_experiment(tmp_path):
    for number, ms in enumerate((10, 10, 10, 20, 20, 20), 1):
        report = report_of(load_of(latencies(number, ms)), experiment="Shop, v2/cart")
        store(tmp_path, f"run-{number}-1.json", report)
    sides = ("last:4-6:Shop, v2/cart", "last:3:Shop, v2/cart")
    result = signallab("compare", *sides, "--json", "--data-dir", tmp_path).lines[0]
    assert result["verdict"] == "regression"
    assert result["runs_a"] == ["run-3-1.json", "run-2-1.json", "run-1-1.json"]
    with Lab(data_dir=tmp_path) as lab:
        assert lab.compare(*sides).runs_b == result["runs_b"]
        with pytest.raises(LabError, match="needs 7"):
            lab.compare("last:7:Shop, v2/cart", sides[1])
