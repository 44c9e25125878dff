"""`Lab`'s stored runs and saved experiments."""

from collections.abc import Sequence
from pathlib import Path

from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.runs import RunReport, RunsDelete, RunsList
from signallab.commands.saved import ExperimentSave, ExperimentsSaved, SavedExperiment
from signallab.exporting import exported, format_of
from signallab.exporting.destinations import write_export
from signallab.lab.core import LabCore, listed
from signallab.preparing.sources import Source
from signallab.results.comparisons import Comparison
from signallab.results.runs import Report, RunSummary
from signallab.wording import wording


class RunMethods(LabCore):
    """Saves experiments, and lists, reads, compares and exports stored runs."""

    def compare(self, a: str | Sequence[str], b: str | Sequence[str]) -> Comparison:
        """Compare runs by name, `a` before and `b` after. Each side may have several."""
        return self._ask(ExperimentCompare, a=",".join(listed(a)), b=",".join(listed(b)))

    def runs(self, experiment: str | None = None, *, limit: int = 50) -> list[RunSummary]:
        """Stored runs, newest first."""
        return self._ask(RunsList, experiment=experiment, limit=limit).runs

    def delete_runs(self, names: str | Sequence[str]) -> list[str]:
        """Delete stored runs for good, and give their names. One wrong name spares them all."""
        return self._ask(RunsDelete, names=list(listed(names)))

    def save(self, name: str, experiment: Source, *, replace: bool = False) -> SavedExperiment:
        """Keep an experiment in the engine's data folder. `run(name)` then runs it."""
        document = self._find(experiment).as_it_ran()
        return self._ask(ExperimentSave, name=name, document=document, replace=replace)

    def saved(self) -> list[SavedExperiment]:
        """The saved experiments, by name."""
        return self._ask(ExperimentsSaved)

    def export(self, name: str, path: str | Path, *, before: str | None = None) -> Path:
        """Write a run as HTML, PNG, CSV or Markdown, by the ending, beside the run `before`."""
        kind = format_of(path)
        runs = [(each, self.report(each)) for each in (before, name) if each]
        comparison = self.compare(before, name) if before else None
        return write_export(path, exported(kind, runs, wording(), comparison), runs)

    def report(self, name: str) -> Report:
        """A stored run, whole."""
        return self._ask(RunReport, name=name)
