"""Validating, running and looking up experiments."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.arguments import Background, Outputs, Params, Seed
from mcp_front.tools.outcomes import outcome_of, progress_line
from mcp_front.tools.run_names import experiment_named, run_named
from signallab.commands.runs import (
    ExperimentCheck,
    ExperimentRun,
    ExperimentStart,
    Once,
    ProfileName,
    RunGet,
    RunReport,
    RunsList,
    Trace,
)
from signallab.commands.saved import Runnable
from signallab.documents.fields import about
from signallab.experiments.experiment import DEFAULT_TIMEOUT, MAX_TIMEOUT
from signallab.experiments.validation import fitting_timeout
from signallab.preparing.outputs import with_checked_file
from signallab.preparing.sources import find_experiment
from signallab.problems import Problem, problem
from signallab.results.events import Event
from signallab.results.runs import RunResult, StepEvent


class ExperimentSource(Arguments):
    """The base of arguments that name one experiment: as a document, a file or a template."""

    document: Annotated[dict[str, Any], about("the experiment; see describe_nodes")] | None = None
    file: Annotated[str, about("or its path, JSON or YAML")] | None = None
    template: Annotated[str, about("or a name from list_templates or list_runs")] | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("document", "file", "template")

    async def find(self, call: ToolCall) -> Runnable:
        """The experiment that the arguments name."""
        if self.template:
            return await experiment_named(self.template, call)
        source = Path(self.file) if self.file else self.document or {}
        return await find_experiment(source, call.client)


class ExperimentSettings(ExperimentSource):
    """An experiment with its parameters and profile, as `validate_experiment` takes it."""

    params: Params = {}
    profile: ProfileName | None = None


class RunExperiment(ExperimentSettings):
    """The arguments of `run_experiment`: an experiment, a seed, a time-out and how to run."""

    seed: Seed | None = None
    timeout: (
        Annotated[float, about("seconds, default 300; more needs background", ge=1, le=MAX_TIMEOUT)]
        | None
    ) = None
    background: Background = False
    once: Once = False
    trace: Trace = False
    out: Outputs = None

    def faults(self) -> Iterable[Problem]:
        yield from super().faults()
        if (self.timeout or 0) > DEFAULT_TIMEOUT and not self.background:
            yield problem("mcp.needs_background", field="timeout", max=DEFAULT_TIMEOUT)


class WhichRun(Arguments):
    """The arguments of `get_run`: a run by its job or its name, and what to show of it."""

    job_id: Annotated[int, about("of a run started with background")] | None = None
    name: Annotated[str, about("or a name from list_runs, or last")] | None = None
    wait_seconds: Annotated[float, about("wait this long for its end", ge=0, le=50)] = 0
    chart: Annotated[bool, about("add a PNG of its loads")] = False
    from_step: Annotated[int, about("page through a long run's steps, from 1", ge=1)] | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("job_id", "name")


class WhichRuns(Arguments):
    """The arguments of `list_runs`: how many runs to list, and of which experiment."""

    experiment: Annotated[str, about("only runs of the experiment with this name")] = ""
    limit: Annotated[int, about(ge=1, le=500)] = 50


@tool()
async def run_experiment(arguments: RunExperiment, call: ToolCall) -> ToolResult:
    """Run an experiment: sends, waits, checks, emulators, impaired links and loads. Give exactly
    one of document, file and template. The result's `outcome` says whether it passed."""
    found = await arguments.find(call)
    settings = found.settings(arguments.params, arguments.profile, arguments.seed)
    plan = ExperimentRun(
        **settings,
        timeout=arguments.timeout or DEFAULT_TIMEOUT,
        once=arguments.once,
        trace=arguments.trace,
    )
    plan.out = arguments.out
    if arguments.background and not arguments.timeout:
        plan.timeout = await asyncio.to_thread(
            fitting_timeout, plan.document, plan.profile, plan.overrides
        )
    return await run(plan, call, background=arguments.background)


async def run(plan: ExperimentRun, call: ToolCall, *, background: bool) -> ToolResult:
    """Run an experiment and report its progress, or with `background` only start it."""
    if plan.out:
        plan.out = await asyncio.to_thread(with_checked_file, plan.out)
    if background:
        job = await call.client.call(
            ExperimentStart(
                plan.document,
                plan.overrides,
                plan.seed,
                plan.profile,
                plan.timeout,
                plan.once,
                plan.trace,
                plan.out,
            )
        )
        begun = RunResult(
            job_id=job.id,
            experiment=job.label,
            outcome="running",
            seed=job.params.get("seed", plan.seed),
            started_ms=job.started_ms,
            ended_ms=job.started_ms,
        )
        return outcome_of(begun, call.words)

    def report(event: Event) -> None:
        if isinstance(event, StepEvent):
            call.progress(progress_line(event, call.words))

    return outcome_of(await call.client.call(plan, report), call.words)


@tool(read_only=True, like=run_experiment)
async def validate_experiment(arguments: ExperimentSettings, call: ToolCall) -> ToolResult:
    """Check an experiment without sending anything, and get all its problems at once."""
    asked = (await arguments.find(call)).settings(arguments.params, arguments.profile)
    check = ExperimentCheck(asked["document"], asked["overrides"], asked["profile"])
    found = await call.client.call(check)
    return ToolResult(
        {
            "valid": True,
            "experiment": found.experiment,
            "profile_issues": found.profile_issues,
            "warnings": [],
        },
        call.words.text("mcp.valid", experiment=found.experiment),
        [
            call.words.text(
                "mcp.profile_issue", profile=issue.profile, message=call.words.problem(issue.error)
            )
            for issue in found.profile_issues
        ],
        found.warnings,
    )


@tool(read_only=True)
async def get_run(arguments: WhichRun, call: ToolCall) -> ToolResult:
    """A run's result by job_id or name, or its numbers so far while `outcome` is running."""
    name = await run_named(arguments.name, call) if arguments.name else None
    job_id = None if name else arguments.job_id
    result = await call.client.call(RunGet(job_id, name, arguments.wait_seconds))
    answer = outcome_of(result, call.words, arguments.from_step)
    if not arguments.chart:
        return answer
    if not (result.name and result.loads):
        return replace(answer, warnings=[*answer.warnings, problem("mcp.no_chart")])
    report = await call.client.call(RunReport(result.name))

    def draw() -> bytes:
        from signallab.exporting.chart import chart_png  # matplotlib is slow to import.

        return chart_png(report, call.words)

    return replace(answer, png=await asyncio.to_thread(draw))


@tool(read_only=True)
async def list_runs(arguments: WhichRuns, call: ToolCall) -> ToolResult:
    """Stored runs, newest first, with their loads' main numbers. Their names go to get_run and
    compare_runs."""
    listed = await call.client.call(RunsList(arguments.experiment or None, arguments.limit))
    rest = call.words.text("mcp.rest_runs")
    return ToolResult({"runs": listed.runs}, warnings=listed.warnings, rest=rest)
