"""Checking all the runs of a command line, and then doing them one after another."""

from collections.abc import Iterable, Sequence

from cli_front.output import Output
from cli_front.runs.plan import PlannedRun, worst
from cli_front.runs.progress import Progress
from cli_front.runs.records import Records
from cli_front.runs.results import show_result, show_traced
from cli_front.stopping import call_until, stop_requests
from signallab.client import Client
from signallab.commands.runs import ExperimentCheck, Validity
from signallab.errors import LabError
from signallab.problems import Exit, Problem, exit_code


class Batch:
    """The runs of one command line."""

    def __init__(self, client: Client, runs: Sequence[PlannedRun], out: Output) -> None:
        self._client = client
        self._runs = runs
        self._out = out
        self._told: set[str] = set()

    async def check(self, run: PlannedRun) -> Validity | None:
        """Report the run's warnings and give its validity, or report why it is refused."""
        if not run.refusal:
            command = run.command
            check = ExperimentCheck(
                command.document, command.overrides, command.profile, command.timeout, command.once
            )
            try:
                validity = await self._client.call(check)
            except LabError as error:
                if exit_code(error.problem) != Exit.INVALID:
                    run.refusal = error.problems
                    raise  # The engine is out of reach, which is no fault of this file's.
                run.refuse(error)
            else:
                self._warn(run, validity.warnings)
                return validity
        problems = self._untold(run.refusal)
        if problems:
            self._out.failure(problems, run.status, file=run.file, matrix=run.matrix)
        return None

    async def perform(self, records: Records, *, fail_fast: bool = False) -> Exit:
        """Check all runs, and do them if all are valid. The JUnit file is written in any case."""
        records.prepare(self._runs)
        try:
            if all([await self.check(run) for run in self._runs]):
                status = await self._run_all(records, fail_fast)
            else:
                status = worst(run.status for run in self._runs if run.refusal)
            self._sum_up(status)
            return status
        finally:
            records.write_junit(self._runs, self._out.words)

    async def _run_all(self, records: Records, fail_fast: bool) -> Exit:
        out = self._out
        statuses: list[Exit] = []
        with stop_requests() as stop:
            for run in self._runs:
                if stop.is_set() or (fail_fast and any(statuses)):
                    break
                try:
                    with Progress(out, run) as progress:
                        run.result = await call_until(
                            stop, self._client, run.command, progress.take
                        )
                    for each in () if progress.has_shown_trace else run.result.trace or ():
                        show_traced(out, each)
                    show_result(out, run, run.result, progress.loads)
                    self._warn(run, run.result.warnings)
                    await records.copy_report(self._client, run.result)
                except LabError as error:
                    run.refusal = [] if run.result else error.problems
                    statuses.append(out.failure(error.problems, file=run.file, matrix=run.matrix))
                statuses.append(run.status)
        return worst([*statuses, *(run.status for run in self._runs)])

    def _sum_up(self, status: Exit) -> None:
        out = self._out
        results = [run.result for run in self._runs if run.result]
        passed = sum(result.passed for result in results)
        counts = {
            "total": len(self._runs),
            "passed": passed,
            "failed": len(results) - passed,
            "not_started": len(self._runs) - len(results),
        }
        out.event("summary", counts, exit_code=int(status))
        if len(self._runs) > 1:
            out.line(out.words.text("cli.summary", counts), "bad" if status else "good")

    def _warn(self, run: PlannedRun, warnings: Iterable[Problem]) -> None:
        self._out.warn(each.at(file=run.file) if run.file else each for each in warnings)

    def _untold(self, problems: Iterable[Problem]) -> list[Problem]:
        """The problems not yet reported. A matrix would repeat a file's problem for each run."""
        fresh = {repr(each): each for each in problems if repr(each) not in self._told}
        self._told.update(fresh)
        return list(fresh.values())
