"""Runs under way: their events become progress, checkpoints, a report and a result."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from signallab.commands.emulators import EmulatorRead, EmulatorTotals
from signallab.commands.host import RunningLoad
from signallab.commands.jobs import JobStarted, Ready
from signallab.commands.relays import NetsimRead, RelayTotals
from signallab.commands.runs import CredentialsSeen, RunEnded, Walk
from signallab.commands.steering import TimeoutChange
from signallab.documents.load_shapes import Profile
from signallab.errors import LabError
from signallab.experiments.credentials import without_values
from signallab.experiments.experiment import MAX_TIMEOUT
from signallab.experiments.nodes.journeys import with_steps
from signallab.masking import RunMasker
from signallab.problems import Problem, problem
from signallab.results.events import Event
from signallab.results.loads import LoadResult
from signallab.results.runs import REPORT_VERSION, Outcome, Report, RunRecord, RunResult, StepEvent
from signallab.results.services import EmulatorRecord, RelayRecord
from signallab.results.traces import TracedRequest
from signallab.runtime.clock import now_ms
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.wire.link import Emit
from signallab.wording import wording
from supervisor.finished_loads import FinishedLoads
from supervisor.masking import Masker
from supervisor.reports import ReportStore
from supervisor.steering import Steering, with_profile
from supervisor.steps import StepLog
from supervisor.table import JobTable
from supervisor.trace_log import TraceLog

if TYPE_CHECKING:
    from supervisor.outputs import Outputs

#: A run's report is saved this often while it lasts.
CHECKPOINT_HEARTBEATS = 10
MAX_WARNINGS = 100
#: How many ended runs can still be found by their job's id.
MAX_REMEMBERED = 1000
#: Of those, how many are kept whole because they have no report.
MAX_UNSTORED = 20


class Run:
    """One run. `head` is its report without the parts that come from running."""

    def __init__(
        self,
        jobs: JobTable,
        task: Walk,
        head: Report,
        masker: RunMasker,
        emit: Emit,
        publish: Emit,
        outputs: "Outputs | None",
        finished: FinishedLoads,
    ) -> None:
        self.masker = masker
        self.outputs = outputs
        self._finished = finished
        self._emit = emit
        self._publish = publish
        self._shows_credentials = jobs.options.show_credentials
        self._steps = StepLog()
        self._trace = TraceLog()
        self._emulators: dict[str, EmulatorRecord] = {}
        self._relays: dict[str, RelayRecord] = {}
        #: For each load whose step has not ended, a function that gives its numbers so far.
        self.loads: dict[str, Callable[[], LoadResult | None]] = {}
        #: The loads under way that can be steered: all but sweeps and capacity searches.
        self.steerings: dict[str, Steering] = {}
        self.has_begun_a_load = asyncio.Event()
        self._timeout = task.timeout
        self.job = jobs.start(
            task,
            worker="workers.run.job",
            kind="experiment",
            label=head.experiment,
            on_event=self.take,
            masker=masker,
        )
        self._head = replace(head, job_id=self.job.id, started_ms=self.job.info.started_ms)
        if outputs:
            outputs.follow(self._head)
        self.done = asyncio.Event()
        self.result: RunResult | None = None

    def take(self, event: Event) -> None:
        """Take an event from the run's worker or from one of its children."""
        match event:
            case Ready():
                head = self._head
                self._emit(
                    JobStarted(
                        head.job_id, head.experiment, head.seed, head.profile, head.started_ms
                    )
                )
            case CredentialsSeen():
                self.masker.learn(event.values)
            case StepEvent():
                self._add_step(event)
            case TracedRequest():
                self._trace.add(event)
                if self._shows_credentials:
                    self._emit(event)
            # A wait_http node's own listener is an emulator too, but not the user's.
            case EmulatorTotals(record=emulator) if self._head.nodes[emulator.node] == "emulator":
                self._emulators[emulator.node] = emulator.in_run_from(self._head.started_ms)
            case RelayTotals(record=relay):
                self._relays[relay.node] = relay.in_run_from(self._head.started_ms)

    def begin_load(
        self, node_id: str, so_far: Callable[[], LoadResult], steering: Steering | None
    ) -> None:
        """A load's shards are about to start."""
        self.loads[node_id] = so_far
        if steering:
            self.steerings[node_id] = steering
        self.has_begun_a_load.set()

    def note_profile(self, node_id: str, profile: Profile) -> None:
        """Put a load's changed profile into the report's document, so that a repeat follows it."""
        self._head.document = with_profile(self._head.document, node_id, profile)

    async def move_timeout(self, by_s: float) -> None:
        """Make the time-out longer, or shorter, by as much as a load has become."""
        self._timeout += by_s
        with suppress(LabError):  # The run has ended meanwhile.
            await self.job.link.call(TimeoutChange(min(self._timeout, MAX_TIMEOUT)))

    def services(self) -> list[RelayRecord | EmulatorRecord]:
        """Its relays and emulators, as they last told of themselves."""
        return [*self._relays.values(), *self._emulators.values()]

    async def ask_services(self) -> None:
        """Bring `services` up to date. By themselves they report only now and then."""
        for child in list(self.job.children):
            with suppress(LabError):
                if child.info.kind == NetsimRead.kind and not child.is_ending:
                    self.take(RelayTotals(await child.link.call(NetsimRead(child.id))))
                elif child.info.kind == EmulatorRead.kind and not child.is_ending:
                    self.take(EmulatorTotals(await child.link.call(EmulatorRead(child.id))))

    def so_far(self, outcome: Outcome) -> Report:
        """The report as it stands, in which a load under way has all its numbers."""
        events = self._steps.events()
        steps = [each for each in events if each.state != "load" or each.node_id not in self.loads]
        # Only a load's progress events tell of its last second.
        last_seconds = {each.node_id: each.load.recent for each in events if each.load}
        for node_id, measured in self.loads.items():
            load = measured()
            if load:
                if outcome == "running" and node_id in last_seconds:
                    load = replace(load, recent=last_seconds[node_id])
                progress = StepEvent(
                    node_id=node_id,
                    state="load",
                    message_key="step.load_so_far",
                    message_params={"sent": load.sent},
                    load=load,
                )
                steps.append(self._completed(self.masker.mask(progress)))
        return replace(
            self._head,
            outcome=outcome,
            ended_ms=now_ms(),
            steps=steps,
            steps_omitted=self._steps.omitted,
            emulators=list(self._emulators.values()),
            impairments=list(self._relays.values()),
        )

    def conclude(self) -> Report:
        """The final report, once the job has ended. A load that was cut short keeps its numbers."""
        for node_id, measured in list(self.loads.items()):
            load = measured()
            if load:
                from signallab.load.diagnosis import left_behind  # It needs numpy.

                event = StepEvent(node_id=node_id, state="stopped", load=load)
                event.warnings = [each.at(node_id) for each in left_behind(load)]
                if self.job.state == "stopped":
                    event.message_key, event.message_params = "load.cut_short", {"sent": load.sent}
                else:
                    event.state = "failed"
                    event.error = problem("load.cut_short", node=node_id, sent=load.sent)
                self._add_step(event)
        self.loads.clear()
        outcomes: dict[str, Outcome] = {"finished": "passed", "stopped": "stopped"}
        return replace(self.so_far(outcomes.get(self.job.state, "failed")), error=self.job.error)

    async def with_trace(self, report: Report) -> Report:
        """The final report with the trace, which is masked now that all credentials are known."""
        requests = self._trace.requests()
        if not requests:
            return report
        masked = await asyncio.to_thread(self.masker.mask, requests)
        return replace(report, trace=masked, warnings=report.warnings + self._trace.warnings())

    def _add_step(self, unmasked: StepEvent) -> None:
        event = self._completed(self.masker.mask(unmasked))
        self._steps.add(event)
        if event.load and event.state != "load":
            self._end_load(event.node_id, event.load)
        warnings = self._head.warnings
        warnings += [each for each in event.warnings if each not in warnings]
        del warnings[MAX_WARNINGS:]
        self._publish(_without_buckets(event))
        self._emit(
            _without_buckets(self._completed(unmasked) if self._shows_credentials else event)
        )

    def _end_load(self, node_id: str, load: LoadResult) -> None:
        measured = self.loads.pop(node_id, None)
        self.steerings.pop(node_id, None)
        if measured and (load.sweep or load.capacity):
            # These report their best level, but `/metrics` needs the last one's counters.
            load = self.masker.mask(measured()) or load
        self._finished.keep(RunningLoad(self.job.id, self.job.info.label, node_id, load))

    def _completed(self, event: StepEvent) -> StepEvent:
        detail = event.text(wording())
        params = event.message_params or {}
        return replace(
            event, job_id=self.job.id, ts=event.ts or now_ms(), detail=detail, message_params=params
        )


class RunBook:
    """The runs under way, and where to find those that ended."""

    def __init__(self, jobs: JobTable, store: ReportStore, masker: Masker, publish: Emit) -> None:
        self.running: dict[int, Run] = {}
        #: Set once the front has died: what stops from then on was interrupted.
        self.orphaned = False
        self.finished_loads = FinishedLoads()
        self._jobs = jobs
        self._checkpoint_s = CHECKPOINT_HEARTBEATS * jobs.options.heartbeat_s
        self._store = store
        self._masker = masker
        self._publish = publish
        self._names: OrderedDict[int, str] = OrderedDict()
        self._unstored: OrderedDict[int, RunResult] = OrderedDict()
        self._tasks = Tasks()

    def start(
        self,
        task: Walk,
        head: Report,
        masker: RunMasker,
        on_event: Emit | None = None,
        outputs: "Outputs | None" = None,
        *,
        keep_report: bool = True,
    ) -> Run:
        """Start a run's job, and follow it until its report is written."""
        emit = on_event or (lambda _: None)
        run = Run(self._jobs, task, head, masker, emit, self._publish, outputs, self.finished_loads)
        self.running[run.job.id] = run
        self._tasks.start(f"run {run.job.id}", self._follow(run, keep_report))
        return run

    async def get(self, job_id: int, wait_seconds: float, *, whole: bool = False) -> RunResult:
        """A run's result, or its numbers so far if it has not ended after `wait_seconds`."""
        run = self.running.get(job_id)
        if run:
            await is_set_within(run.done, wait_seconds)
            if not run.result:
                return result_of(run.so_far("running"), whole=whole)
            if not whole:
                return run.result
        if job_id in self._unstored:
            return self._unstored[job_id]
        if job_id in self._names:
            return await self.stored(self._names[job_id], whole=whole)
        raise LabError("runs.job_unknown", job_id=job_id)

    async def stored(self, name: str, *, whole: bool = False) -> RunResult:
        """The result of a run, from its report's name."""
        report = await asyncio.to_thread(self._store.shown, name)
        return result_of(report, self._store.path(name), whole=whole)

    async def finish(self) -> None:
        """Wait until every run has written its report."""
        await self._tasks.finish()

    async def _follow(self, run: Run, keep_report: bool) -> None:
        job = run.job
        file = self._store.create(job.info.started_ms, job.id)

        def write(report: Report) -> None:
            if job.ended.is_set():  # Only now is the list of credentials complete.
                report = replace(report, document=without_values(report.document, run.masker.known))
            file.write(self._masker.mask(report))

        try:
            while not await is_set_within(job.ended, self._checkpoint_s):
                with suppress(LabError):  # If the error persists, the final write reports it.
                    await asyncio.to_thread(write, run.so_far("interrupted"))
            report = await run.with_trace(run.conclude())
            if self.orphaned and report.outcome == "stopped":
                report.outcome = "interrupted"
            if run.outputs:
                report.warnings += await run.outputs.close(report if job.is_ready else None)
            unwritten: Problem | None = None
            if keep_report and job.is_ready and (report.outcome != "stopped" or report.loads):
                try:
                    await asyncio.to_thread(write, report)
                except LabError as error:
                    unwritten = error.problem
            else:
                file.discard()
            run.result = result_of(report, None if unwritten else file.path, unwritten)
            self._remember(run.result)
            self._publish(RunEnded(run.result))
        finally:
            file.release()
            del self.running[job.id]
            run.done.set()

    def _remember(self, result: RunResult) -> None:
        if result.name:
            _keep(self._names, result.job_id, result.name, MAX_REMEMBERED)
        else:
            _keep(self._unstored, result.job_id, result, MAX_UNSTORED)


def _keep(kept: OrderedDict[int, Any], key: int, value: Any, limit: int) -> None:
    kept[key] = value
    if len(kept) > limit:
        kept.popitem(last=False)


def report_head(
    task: Walk, profile: str | None, overrides: dict[str, str], warnings: list[Problem]
) -> Report:
    """The part of a report that is known before the run starts."""
    experiment = task.experiment
    return Report(
        version=REPORT_VERSION,
        experiment=experiment.name,
        document_version=experiment.version,
        seed=task.seed,
        profile=profile,
        overrides=overrides,
        params=task.params,
        started_ms=0,
        ended_ms=0,
        outcome="running",
        warnings=warnings[:MAX_WARNINGS],
        nodes={node.id: node.type for node in with_steps(experiment.nodes)},
    )


def result_of(
    report: Report,
    path: Path | None = None,
    unwritten: Problem | None = None,
    *,
    whole: bool = False,
) -> RunResult:
    """A report as the caller gets it: with its file's name, and long lists only if `whole`."""
    shared = {name: getattr(report, name) for name in RunRecord.__struct_fields__}
    if not whole:
        shared["steps"] = list(map(_without_buckets, report.steps))
    return RunResult(
        **shared,
        overridden=bool(report.overrides),
        name=path.name if path else None,
        report_path=str(path) if path else None,
        report_error=unwritten,
    )


def _without_buckets(event: StepEvent) -> StepEvent:
    return replace(event, load=event.load.without_report_data()) if event.load else event
