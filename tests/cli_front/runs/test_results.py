import pytest

from cli_front.output import Output
from cli_front.runs.plan import PlannedRun
from cli_front.runs.results import show_result
from signallab.commands.runs import ExperimentRun
from signallab.problems import problem
from signallab.results.loads import Generator, HostShare, LoadResult
from signallab.results.runs import RunResult, StepEvent


def ran(load, error=None):
    step = StepEvent(job_id=1, ts=1, node_id="load", state="passed", load=load)
    result = RunResult(
        job_id=1,
        experiment="Test",
        outcome="failed" if error else "passed",
        seed=1,
        started_ms=0,
        ended_ms=1,
        steps=[step],
        error=error,
    )
    return PlannedRun(ExperimentRun({}), result=result)


def test_each_machine_of_a_cluster_has_its_line(capfd):
    hosts = [HostShare("one", 2, 1200, 41.5), HostShare("two", 1, 600, 40)]
    run = ran(LoadResult(sent=1800, generator=Generator(3, 41, None, hosts)))
    show_result(Output(), run, run.result)
    assert capfd.readouterr().out.splitlines()[1:3] == [
        "  From one: sent 1,200; processes 2, CPU 41.5 %",
        "  From two: sent 600; processes 1, CPU 40 %",
    ]


@pytest.mark.parametrize(
    ("code", "sent", "status"),
    [("cluster.unreachable", 0, 3), ("cluster.node_failed", 5, 1), ("load.threshold", 0, 1)],
)
def test_only_a_cluster_that_sent_nothing_kept_the_run_from_running(code, sent, status):
    assert ran(LoadResult(sent=sent), problem(code, node="load")).status == status
