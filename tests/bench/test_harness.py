import json
from types import SimpleNamespace

import pytest

from bench import __main__ as entry
from bench.harness import Bench
from bench.peers import Missing
from bench.wrk import read_wrk

WRK = """
  Latency Distribution
     50%  649.00us
     75%    0.91ms
     90%    2.10ms
     99%    1.20s
  32989 requests in 1.01s, 5.22MB read
  Socket errors: connect 1, read 2, write 0, timeout 4
  Non-2xx or 3xx responses: 10
Requests/sec:  32598.50
"""


def test_a_race_takes_turns_and_keeps_the_median_of_each_rounds_ratio():
    order, values = [], {"ours": [10, 90, 20], "peer": [40, 200, 1]}

    def contender(who):
        return lambda: order.append(who) or values[who].pop()

    def absent():
        raise Missing("k6 is not installed")

    bench = Bench(quick=True)
    contenders = {"ours": contender("ours"), "k6": absent, "peer": contender("peer")}
    medians = bench.race("HTTP", "/s", contenders, rounds=3, at_least={"peer": 0.6})
    assert medians == {"ours": 20, "peer": 40}
    assert order == ["ours", "peer"] * 3
    assert (bench.figures[-1].value, bench.figures[-1].met) == (0.45, False)
    assert bench.notes == ["Skipped HTTP, k6: k6 is not installed"]


@pytest.mark.parametrize(("ms", "code"), [(150, 0), (250, 1), (None, 1)])
def test_results_are_saved_and_a_missed_target_or_a_broken_suite_exits_1(
    ms, code, tmp_path, monkeypatch
):
    suite = SimpleNamespace(run=lambda bench: bench.record("list", "ms", ms + 0, at_most=200))
    monkeypatch.setattr(entry, "import_module", lambda _: suite)
    assert entry.main(["reports", "--out", str(tmp_path)]) == code
    saved = json.loads(next(tmp_path.iterdir()).read_text())
    assert [each["value"] for each in saved["suites"]["reports"]["figures"]] == ([ms] if ms else [])
    assert saved["hardware"]["cores"] >= 1 and "commit" in saved


def test_wrks_units_and_errors_are_read():
    result = read_wrk(WRK)
    assert (result.rps, result.requests, result.errors) == (32598.5, 32989, 17)
    assert (result.p50_ms, result.p99_ms) == (pytest.approx(0.649), 1200)


@pytest.mark.parametrize(("only", "code", "rows"), [("tls", 0, ["TLS"]), ("quic", 1, [])])
def test_only_picks_rows_and_fails_if_there_is_none(only, code, rows, tmp_path, monkeypatch):
    def run(bench):
        for row in filter(bench.wants, ("Fixed request", "TLS")):
            bench.record(row, "×", 1)

    monkeypatch.setattr(entry, "import_module", lambda _: SimpleNamespace(run=run, HAS_ROWS=True))
    assert entry.main(["load", "--only", only, "--out", str(tmp_path)]) == code
    saved = json.loads(next(tmp_path.iterdir()).read_text())
    assert [each["name"] for each in saved["suites"]["load"]["figures"]] == rows
