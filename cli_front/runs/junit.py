"""The runs of a command line as JUnit XML."""

from collections.abc import Sequence

from cli_front.runs.plan import PlannedRun
from signallab.experiments.experiment import outline
from signallab.exporting.junit import Suite, suites_xml
from signallab.wording import Wording


def junit_xml(runs: Sequence[PlannedRun], words: Wording) -> bytes:
    """The whole JUnit file, including the runs that were refused or never started."""
    return suites_xml(list(map(_suite, runs)), words)


def _suite(run: PlannedRun) -> Suite:
    experiment, result = outline(run.command.document), run.result
    title = run.titled(result.experiment if result else experiment.name)
    report = result.report_path if result else None
    return Suite(title, experiment, result, run.refusal, run.file, report)
