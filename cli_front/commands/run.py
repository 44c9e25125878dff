"""`signallab run` and `signallab validate`."""

from typing import Annotated

from typer import Option

from cli_front.dashboard import Dashboard, watched_client
from cli_front.options import EngineFlags, RunEngineFlags
from cli_front.output import Output
from cli_front.runs.batch import Batch
from cli_front.runs.plan import RunInputs, worst
from cli_front.runs.records import Records
from signallab.problems import Exit


async def run(
    *,
    inputs: RunInputs,
    fail_fast: Annotated[
        bool, Option("--fail-fast", help="Start no run after one that did not pass.")
    ] = False,
    trace: Annotated[
        bool, Option("--trace", help="Run without loads, and show each request and answer in full.")
    ] = False,
    dashboard: Dashboard = False,
    records: Records,
    engine: RunEngineFlags,
    out: Output,
) -> Exit:
    """Run experiments, one after another. All are validated before the first starts."""
    async with watched_client(engine, out, dashboard) as client:
        runs = await inputs.planned(client, trace=trace)
        return await Batch(client, runs, out).perform(records, fail_fast=fail_fast)


async def validate(inputs: RunInputs, engine: EngineFlags, out: Output) -> Exit:
    """Check experiments as `run` would, without sending anything."""
    async with engine.connected() as client:
        runs, words = await inputs.planned(client), out.words
        batch = Batch(client, runs, out)
        for each in runs:
            validity = await batch.check(each)
            if validity:
                out.event("valid", validity, valid=True, file=each.file, matrix=each.matrix)
                out.line(words.text("cli.valid", name=each.titled(None)), "good")
                for issue in validity.profile_issues:
                    reason = words.problem(issue.error)
                    line = words.text("cli.profile_issue", name=issue.profile, message=reason)
                    out.note(line, "warning")
    return worst(each.status for each in runs if each.refusal)
