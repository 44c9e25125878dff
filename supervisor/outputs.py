"""Passes a run's results to its output worker, which pushes them and writes them down.

Shards never wait for it. Metrics are totals, so a push that fails loses only a point in time.
Rows wait in a queue of limited size, and those that do not fit are counted.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from signallab.commands.loads import LoadPlan
from signallab.commands.outputs import Labels, MetricsPush, Out, OutputsClose, OutputsRun, RowsWrite
from signallab.commands.snapshots import Snapshot
from signallab.errors import LabError
from signallab.load.counters import RunCounters
from signallab.network.addresses import parse_url
from signallab.problems import Problem, problem
from signallab.results.runs import Report
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.wire.link import CALLER
from supervisor.jobs import RunningJob
from supervisor.table import JobTable

PUSH_EVERY_S = 2
#: The samples that may wait to be written, which are about 1.4 million requests.
MAX_WAITING_BYTES = 64 * 2**20
#: After the run, the rows that wait are given up once none has been written for this long.
STALLED_S = 5


class Outputs:
    """One run's outputs. Await `start`, then `follow` the run, and `close` them in any case."""

    def __init__(self, out: Out, worker: RunningJob[None], masked: Callable[[str], str]) -> None:
        self.out = out
        self._worker = worker
        self._masked = cache(masked)
        self._counters = RunCounters(self._masked)
        self._rows = _RowQueue(worker)
        #: For each node, the columns that all rows of its latest load share.
        self._loads: dict[str, RowsWrite] = {}
        self._tasks = Tasks()
        self._failed_pushes: list[Problem] = []

    @classmethod
    async def start(cls, out: Out, jobs: JobTable, masked: Callable[[str], str]) -> "Outputs":
        """Raises if a destination is not allowed. `masked` hides the run's secrets in a text."""
        if out.requests and CALLER.get():  # Only a lab host's clients have names.
            raise LabError("out.on_host", field=("out", "requests"))
        label = ", ".join(name for name in ("otlp", "requests") if getattr(out, name))
        # It is no child of the run, because it has work left when the run has ended.
        worker = jobs.start(
            OutputsRun(out), worker="workers.outputs.job", kind="output", label=label
        )
        await worker.ready()
        return cls(out, worker, masked)

    def follow(self, head: Report) -> None:
        """The run has started."""
        self._worker.info.parent = head.job_id
        self._head = head
        if self.out.otlp:
            self._pushing = self._tasks.start("push", self._push_regularly())
        if self.out.requests:
            self._tasks.start("rows", self._rows.drain())

    def tapped(self, plan: LoadPlan) -> LoadPlan:
        """The plan with which shards report what these outputs need."""
        out = self.out
        return replace(plan, lists_requests=bool(out.requests), times_statuses=bool(out.otlp))

    def begin_load(self, node: str, start_at: float, level: float | None) -> None:
        """A load begins at this Unix time. `level` is that of a sweep or a search."""
        self._counters.begin(node)
        start_s = start_at - self._head.started_ms / 1000
        self._loads[node] = RowsWrite([], self._masked(node), level, start_s, start_at)

    def take(self, node: str, snapshot: Snapshot) -> None:
        if snapshot.requests:
            batches = [replace(each, step=self._masked(each.step)) for each in snapshot.requests]
            self._rows.put(replace(self._loads[node], batches=batches))
        self._counters.take(node, snapshot)

    async def close(self, report: Report | None) -> list[Problem]:
        """Send what is left of a run that has ended, and give the warnings about what was lost.

        For a run that never began there is no report, and nothing is pushed or written.
        """
        warnings: list[Problem | None] = []
        async with self._tasks:
            if report and self.out.otlp:
                self._pushing.cancel()
                warnings.append(await self._push_totals(report))
            if report and self.out.requests:
                warnings.append(await self._write_the_rest())
        with suppress(LabError):
            await self._worker.link.call(OutputsClose())
        await self._worker.ended.wait()
        return list(filter(None, warnings))

    async def _push_regularly(self) -> None:
        while True:
            await asyncio.sleep(PUSH_EVERY_S)
            if failure := await self._push(self._metrics()):
                self._failed_pushes.append(failure)

    async def _push_totals(self, report: Report) -> Problem | None:
        totals = self._metrics()
        for name, points in self._counters.gauges().items():  # Nothing is under way any more.
            totals.gauges[name] = [(labels, 0) for labels in points]
        totals.gauges["signallab_run_passed"] = [((), int(report.outcome == "passed"))]
        failure = await self._push(totals)
        if failure and failure.code != "transport.timeout":  # No later push would carry the totals.
            failure = await self._push(totals)
        target = str(parse_url(self.out.otlp, "http", "https"))
        if failure:
            return problem("out.totals_not_pushed", target=target, detail=_reason(failure))
        if failed := self._failed_pushes:
            detail = _reason(failed[0])
            return problem("out.pushes_failed", target=target, failed=len(failed), detail=detail)
        return None

    async def _push(self, metrics: MetricsPush) -> Problem | None:
        try:
            await self._worker.link.call(metrics)
        except LabError as error:
            return error.problem
        return None

    def _metrics(self) -> MetricsPush:
        head, sums = self._head, self._counters.sums()
        gauges: dict[str, Mapping[Labels, float]] = {**self._counters.gauges()}
        if metrics := sums.metrics(self._masked):
            gauges["signallab_load_metric"] = metrics
        # The masker recognises the value of a tag such as `token` only by its name.
        tags = {
            name: self._masked(f"{name}={value}").partition("=")[2]
            for name, value in self.out.tags.items()
        }
        run = f"run-{head.started_ms}-{head.job_id}"
        return MetricsPush(
            labels={"run": run, "experiment": self._masked(head.experiment), **tags},
            started_ms=head.started_ms,
            counters={name: list(points.items()) for name, points in sums.counters.items()},
            gauges={name: list(points.items()) for name, points in gauges.items()},
            histograms={"signallab_load_latency_seconds": list(sums.latencies.items())},
        )

    async def _write_the_rest(self) -> Problem | None:
        rows, path = self._rows, self.out.requests
        await rows.finish()
        total = self._counters.sums().counters["signallab_load_sent"].total()
        if rows.failure:
            detail = _reason(rows.failure)
            return problem(
                "out.rows_failed", path=path, written=rows.written, total=total, detail=detail
            )
        if dropped := total - rows.written:
            return problem("out.rows_dropped", path=path, dropped=dropped, total=total)
        return None


class _RowQueue:
    """The rows that wait for the output worker, which gets one snapshot's at a time."""

    def __init__(self, worker: RunningJob[None]) -> None:
        self.written = 0
        self.failure: Problem | None = None
        self._worker = worker
        self._waiting: deque[RowsWrite] = deque()
        self._waiting_bytes = 0
        self._has_run_ended = False
        self._has_rows, self._has_moved = asyncio.Event(), asyncio.Event()

    def put(self, rows: RowsWrite) -> None:
        if self._waiting_bytes < MAX_WAITING_BYTES and not self.failure:
            self._waiting.append(rows)
            self._waiting_bytes += _size(rows)
            self._has_rows.set()

    async def drain(self) -> None:
        while await self._has_rows.wait():
            try:
                rows = replace(self._waiting[0], has_run_ended=self._has_run_ended)
                self.written += await self._worker.link.call(rows)
                self._waiting_bytes -= _size(self._waiting.popleft())
            except LabError as error:
                self.failure = error.problem
                self._waiting.clear()
            if not self._waiting:
                self._has_rows.clear()
            self._has_moved.set()

    async def finish(self) -> None:
        """Wait until all are written, or until the writing has stalled."""
        self._has_run_ended = True
        self.put(RowsWrite())  # A run without requests still gets its file.
        while self._waiting:
            self._has_moved.clear()
            if not await is_set_within(self._has_moved, STALLED_S):
                return


def _size(rows: RowsWrite) -> int:
    return sum(len(each.samples) for each in rows.batches)


def _reason(failure: Problem) -> str:
    """Such as `refused` or `HTTP 404`."""
    return failure.detail or failure.code.rpartition(".")[2]
