"""Every front shows what a load's outcome alone would hide."""

import msgspec
import pytest

from cli_front.runs.load_results import show_load
from http_front.worded import worded
from mcp_front.tools.outcomes import outcome_of
from signallab.comparison.gate_sentences import outcome_in_words
from signallab.exporting import exported
from signallab.results.loads import Span, UserCounts
from signallab.results.runs import RunSummary
from signallab.results.series import Latencies, StepResult
from signallab.wording import wording
from supervisor.runs import result_of
from tests.cli_front.terminal import signallab
from tests.made_up_runs import latencies, load_of, report_of
from tests.workers.load.targets import OK, http_server
from tests.workers.load.test_overload import answer

FACTS = [
    "users: worked=7 stuck=2 never_started=1 lost_percent=8.5",
    "unanswered: count=4 p50_ms=900 max_ms=950",
    "silence: from_s=2.5 for_s=0.9",
    "redirects: pay=12",
    "unsent: pay=3",
    "refused_streams: count=40",
]
OURS = "these latencies are the generator"


def telling_report():
    load = load_of(
        latencies(1, seconds=2),
        failed=9,
        users=UserCounts(worked=7, stuck=2, never_started=1, lost_percent=8.5),
        unanswered=4,
        unanswered_ages=Latencies(p50_ms=900, max_ms=950),
        silence=Span(2.5, 0.9),
        steps=[StepResult(step="pay", sent=12, redirects=12, unsent=3)],
        refused_streams=40,
        limited_by="generator",
        latencies_ours=True,
    )
    return report_of(load, nodes={"load": "journey"})


@pytest.mark.parametrize("kind", ["html", "md", "junit"])
def test_reports(kind):
    text = exported(kind, [("run", telling_report())], wording()).decode()
    assert [each for each in (*FACTS, OURS, "3 % failed") if each not in text] == []
    assert kind != "html" or '<span class="badge notice">passed, 3 % failed</span>' in text


def test_the_terminal():
    class Lines(list):
        words = wording()
        table = list.append

        def line(self, text, *_):
            self.append(text.strip())

    show_load(lines := Lines(), "load", telling_report().loads["load"])
    assert OURS in lines[0] and "3 % failed; unanswered: 4" in lines[0]
    assert [each for each in FACTS if each not in lines] == []


def test_the_last_line_of_a_run_that_passed_with_failures(tmp_path):
    async def fails_one_in_ten(number, _, writer):
        writer.write(OK if number % 10 else answer(500, b""))

    flags = ("-n", 50, "--threshold", "p95_ms<5000", "--data-dir", tmp_path)
    with http_server(fails_one_in_ten) as server:
        ended = signallab("load", server.url, *flags)
    assert ended.code == 0 and ": passed, 10 % failed (" in ended.out


def test_the_text_for_a_model():
    told = outcome_of(result_of(telling_report()), wording())
    assert OURS in told.summary and "3 % failed; unanswered: 4" in told.summary
    for part in ('"stuck":2', '"unanswered":4', '"redirects":12', '"refused_streams":40'):
        assert part in "".join(told.lines)


def test_a_list_of_runs():
    assert (
        outcome_in_words(RunSummary.of("run", telling_report()), wording()) == "passed, 3 % failed"
    )


def test_a_chart_is_labelled_by_the_runs_clock():
    report = report_of(load_of(latencies(1, seconds=3), start_s=40.3))
    page = exported("html", [("run", report)], wording()).decode()
    assert "Time since the run began (s)" in page and ">41</text>" in page


def test_what_the_page_is_given():
    report = telling_report()
    run = worded(result_of(report), wording())
    assert (run["failed_percent"], run["steps"][0]["load"]["facts"]) == (3, FACTS)
    assert msgspec.to_builtins(RunSummary.of("run", report))["failed_percent"] == 3
