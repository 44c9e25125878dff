"""Commands that validate, run and look up experiments."""

import asyncio
import secrets
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from signallab.command_types import Job
from signallab.commands.outputs import Out
from signallab.commands.runs import (
    ExperimentCheck,
    ExperimentRun,
    ExperimentRuns,
    ExperimentStart,
    ExperimentValidate,
    ProfileIssue,
    RunGet,
    RunListing,
    RunReport,
    RunsDelete,
    RunsList,
    SecretStatus,
    Validity,
    Walk,
)
from signallab.credentials import masked_text
from signallab.documents.files import check_size
from signallab.errors import LabError
from signallab.experiments.credentials import as_written, shareable
from signallab.experiments.validation import Plan, validate
from signallab.masking import RunMasker, masked_head
from signallab.results.runs import Report, RunResult, RunSummary
from signallab.runtime.abandoning import in_thread
from signallab.wire.link import Emit
from supervisor.engine import CommandCall, handles
from supervisor.exits import exits_of
from supervisor.runs import Run, report_head

if TYPE_CHECKING:
    from supervisor.outputs import Outputs

T = TypeVar("T")


async def _plan(
    command: ExperimentCheck | ExperimentStart | ExperimentRun,
    call: CommandCall,
    *,
    all_profiles: bool,
) -> Plan:
    try:
        plan = await in_thread(
            validate,
            command.document,
            overrides=command.overrides,
            profile=command.profile,
            timeout=command.timeout,
            secret=call.engine.secrets.get,
            secret_names=call.engine.secrets.names,
            all_profiles=all_profiles,
            allow_code=call.engine.options.allow_code,
            once=command.once,
            trace=not isinstance(command, ExperimentCheck) and command.trace,
        )
    except LabError as error:
        raise LabError(await in_thread(_masked, error.problems, command)) from None
    for node in () if call.engine.options.allow_watch else plan.experiment.nodes:
        if (load := getattr(node, "load", None)) and load.watch_pid:
            raise LabError("load.watch_not_allowed", node=node.id, field=("load", "watch_pid"))
    return plan


def _masked(value: T, command: ExperimentCheck | ExperimentStart | ExperimentRun) -> T:
    """What validation says may quote the document."""
    document = as_written(command.document)
    check_size(document, "document")
    shared = shareable(document, command.overrides)
    return RunMasker(shared.flows, shared.values).mask(value)


async def _warm_up_for_a_load(call: CommandCall) -> None:
    """We and the forkserver both need numpy. Import it side by side, and not on the loop."""
    call.engine.jobs.warm_up("workers.load.job")
    await asyncio.to_thread(import_module, "signallab.load.measurement")


async def _start_outputs(out: Out, masker: RunMasker, call: CommandCall) -> "Outputs | None":
    if not (out.otlp or out.requests):
        return None
    await asyncio.to_thread(import_module, "supervisor.outputs")  # It needs numpy.
    from supervisor.outputs import Outputs

    engine = call.engine
    return await Outputs.start(out, engine.jobs, lambda text: engine.masker.mask(masker.mask(text)))


async def _begin(
    command: ExperimentStart | ExperimentRun, call: CommandCall, emit: Emit | None
) -> Run:
    async with call.engine.jobs.preparing("run.stopped"):
        plan = await _plan(command, call, all_profiles=False)
        seeds = (command.seed, plan.experiment.seed, secrets.randbits(53))
        seed = next(each for each in seeds if each is not None)
        task = Walk(plan.experiment, plan.params, plan.secrets, seed, command.timeout)
        task.trace = command.trace
        head = report_head(task, plan.profile, command.overrides, plan.warnings)
        head, masker = await in_thread(masked_head, head, command.document)
        task.flows, task.exits = masker.flows, await exits_of(call.engine.jobs)
        if any(getattr(node, "load", None) for node in plan.experiment.nodes):
            await _warm_up_for_a_load(call)
    outputs = await _start_outputs(command.out, masker, call) if command.out else None
    keep_report = not isinstance(command, ExperimentRun) or command.keep_report
    try:
        run = call.engine.runs.start(task, head, masker, emit, outputs, keep_report=keep_report)
    except LabError:
        if outputs:
            await outputs.close(None)
        raise
    await run.job.ready()
    return run


@handles(ExperimentCheck)
async def check(command: ExperimentCheck, call: CommandCall) -> Validity:
    """Validate a document under every profile, without running it."""
    plan = await _plan(command, call, all_profiles=True)
    issues = [ProfileIssue(profile, error) for profile, error in plan.profile_issues]
    validity = Validity(masked_text(plan.experiment.name), issues, plan.warnings)
    return await in_thread(_masked, validity, command) if issues or plan.warnings else validity


@handles(ExperimentValidate)
async def other_profiles(command: ExperimentValidate, call: CommandCall) -> list[ProfileIssue]:
    """Validate a document, and return the problems that only its other profiles have."""
    validity: Validity = await check(ExperimentCheck(command.document, command.overrides), call)
    return validity.profile_issues


@handles(ExperimentStart)
async def start(command: ExperimentStart, call: CommandCall) -> Job:
    """Start a run, and reply with its job once its ports are open."""
    return (await _begin(command, call, None)).job.info


@handles(ExperimentRun)
async def run_to_the_end(command: ExperimentRun, call: CommandCall) -> RunResult | None:
    """Run and stream the steps. A caller that cancels stops the run."""
    run = await _begin(command, call, call.emit)
    try:
        await run.done.wait()
    finally:
        run.job.stop()
    return run.result


@handles(RunGet)
async def get(command: RunGet, call: CommandCall) -> RunResult:
    """Find a run by its job id or by its report's name."""
    if command.job_id is not None and command.name is None:
        return await call.engine.runs.get(
            command.job_id, command.wait_seconds, whole=command.charts
        )
    if command.name is not None and command.job_id is None:
        return await call.engine.runs.stored(command.name, whole=command.charts)
    raise LabError("command.one_of", names=["job_id", "name"])


@handles(RunReport)
async def report(command: RunReport, call: CommandCall) -> Report:
    """Read a stored run by its name, in a thread so that the loop stays free."""
    return await asyncio.to_thread(call.engine.reports.shown, command.name)


@handles(RunsList)
async def listing(command: RunsList, call: CommandCall) -> RunListing:
    """The newest stored runs that match the query, with a warning for each unreadable report."""
    return await asyncio.to_thread(call.engine.reports.newest, command)


@handles(ExperimentRuns)
async def summaries(command: ExperimentRuns, call: CommandCall) -> list[RunSummary]:
    """An experiment's newest runs as a bare list, without the warnings that `listing` adds."""
    listed: RunListing = await listing(RunsList(command.name, command.limit), call)
    return listed.runs


@handles(RunsDelete)
async def delete(command: RunsDelete, call: CommandCall) -> list[str]:
    """Delete stored runs by their names."""
    return await asyncio.to_thread(call.engine.reports.delete, command.names)


@handles(SecretStatus)
async def secret_status(command: SecretStatus, call: CommandCall) -> dict[str, bool]:
    """Say for each name whether that secret has a value, without revealing the value."""
    get_secret = call.engine.secrets.get
    return await asyncio.to_thread(lambda: {name: bool(get_secret(name)) for name in command.names})
