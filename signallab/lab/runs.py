"""`Lab`'s stored runs."""

from collections.abc import Sequence

from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.runs import RunReport, RunsList
from signallab.comparison.results import Comparison
from signallab.lab.core import LabCore, listed
from signallab.results.runs import Report, RunSummary


class RunMethods(LabCore):
    """Lists, reads and compares stored runs."""

    def compare(self, a: str | Sequence[str], b: str | Sequence[str]) -> Comparison:
        """Compare runs by name, `a` before and `b` after. Each side may have several."""
        return self._ask(ExperimentCompare, a=",".join(listed(a)), b=",".join(listed(b)))

    def runs(self, experiment: str | None = None, *, limit: int = 50) -> list[RunSummary]:
        """Stored runs, newest first."""
        return self._ask(RunsList, experiment=experiment, limit=limit).runs

    def report(self, name: str) -> Report:
        return self._ask(RunReport, name=name)
