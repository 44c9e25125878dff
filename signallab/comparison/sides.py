"""The runs that make up one side of a comparison."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from signallab.commands.runs import RunsList
from signallab.errors import LabError
from signallab.results.loads import LoadResult
from signallab.results.runs import RunRecord, RunSummary
from signallab.results.series import Second, Series
from signallab.text import cut

MAX_RUNS = 200
#: Also judged, where a load watched the target's process.
CPU = "cpu_us_per_request"
#: Metrics that are not judged for a step: it has no schedule of its own, and its share of the rate
#: is a matter of chance.
_NOT_BY_STEP = (
    *("rps", "missed", CPU, "goodput_rps", "goodput_met"),
    *("events_per_s", "input_tokens", "output_tokens", "output_tokens_per_s"),
)

Loads = Sequence[LoadResult]


@dataclass(frozen=True)
class Measured:
    """As much of a report as comparing needs, so that a side need not hold its step events."""

    summary: RunSummary
    loads: dict[str, LoadResult]

    @classmethod
    def of(cls, name: str, run: RunRecord) -> "Measured":
        """What to compare of the run that is stored under `name`."""
        return cls(RunSummary.of(name, run), run.loads)


def rows_of(load: LoadResult) -> list[Second]:
    """The time line without the last rows, which hold only stragglers."""
    return load.seconds[: max(1, math.ceil(length_in_rows(load) - 0.1))]


def length_in_rows(load: LoadResult) -> float:
    """For how many rows of its time line the load was sending."""
    return sending_seconds(load) / max(1, load.seconds_per_row) or len(load.seconds)


def sending_seconds(load: LoadResult) -> float:
    """Unlike `duration_ms`, this leaves out the wait for the last answers."""
    rate = load.offered_rps or load.rps  # In older reports, `rps` is the rate of sending.
    return max(0, load.sent / rate if rate else load.duration_ms / 1000)


def steps_of(load: LoadResult) -> dict[str, LoadResult]:
    """Each step or timed group of a journey that was tried, as if it had been a load of its own."""
    offered = (load.offered_rps or load.rps) / max(1, load.sent)
    return {
        step.step: LoadResult(
            **{key: getattr(step, key) for key in Series.__struct_fields__},
            offered_rps=offered * step.sent,
            duration_ms=load.duration_ms,
            profile=load.profile,
            latencies_ours=load.latencies_ours,
        )
        for step in load.parts
        if step.tries
    }


def matched_loads(
    a: Sequence[Measured], b: Sequence[Measured]
) -> Iterator[tuple[str, str | UnsetType, Loads, Loads]]:
    """Each load's id, the journey if it is a step of one, and its numbers on each side."""
    for node in dict.fromkeys(node for run in (*a, *b) for node in run.loads):
        loads_a, loads_b = ([run.loads[node] for run in s if node in run.loads] for s in (a, b))
        yield node, UNSET, loads_a, loads_b
        steps_a, steps_b = ([steps_of(load) for load in side] for side in (loads_a, loads_b))
        names = dict.fromkeys(name for steps in (*steps_a, *steps_b) for name in steps)
        if len(names) < 2:  # A journey's only step has the journey's own numbers.
            continue
        for name in names:
            of_a, of_b = ([each[name] for each in s if name in each] for s in (steps_a, steps_b))
            yield name, node, of_a, of_b


def fitting_metrics(metrics: Sequence[str], loads: Loads, *, is_step: bool) -> list[str]:
    """Those of the metrics that mean something for these loads."""
    if is_step:
        return [name for name in metrics if name not in _NOT_BY_STEP]
    watched = all(load.cpu_us_per_request for load in loads)
    return [name for name in metrics if name != CPU or watched]


def names_in(side: str, field: str) -> list[str]:
    """A side's names. None may come twice, which would make the spread look too small."""
    names = [name for part in side.split(",") if (name := part.strip())]
    distinct = {name.removesuffix(".json") for name in names}
    if not 1 <= len(names) <= MAX_RUNS or len(distinct) < len(names):
        raise LabError("comparison.side_invalid", field=field, max=MAX_RUNS)
    return names


def check_sides(a: Sequence[Measured], b: Sequence[Measured]) -> None:
    """Refuse a gate, and a run that comes twice under any name: it would agree with itself."""
    seen: dict[bytes, str] = {}
    for field, side in (("a", a), ("b", b)):
        for run in side:
            summary = run.summary
            if summary.gate:
                raise LabError("comparison.is_gate", field=field, name=cut(summary.name))
            identity = _identity(summary) + msgspec.json.encode(run.loads)
            if identity in seen:
                first, second = cut(seen[identity]), cut(summary.name)
                raise LabError("comparison.same_run", field=field, first=first, second=second)
            seen[identity] = summary.name


def _identity(run: RunSummary) -> bytes:
    """What a run has in common with a copy of its report: its times, seed and numbers."""
    return msgspec.json.encode(replace(run, name=""))


class Latest(NamedTuple):
    """A side written as `last:3:NAME`, or as `last:4-6:NAME` for the three runs before those."""

    experiment: str
    skipped: int
    wanted: int

    @classmethod
    def of(cls, side: str) -> "Latest | None":
        """None for a side that names its runs."""
        found = re.fullmatch(r"(?s)\s*last:(?:([1-9][0-9]{0,2})-)?([0-9]{1,3}):(.+)", side)
        if not found:
            return None
        skipped = int(found[1] or 1) - 1
        if not skipped < int(found[2]) <= MAX_RUNS:
            raise LabError("comparison.side_invalid", max=MAX_RUNS)
        return cls(found[3].strip(), skipped, int(found[2]) - skipped)

    def listing(self) -> RunsList:
        """The command that lists the runs. It asks for extra ones, since some will not count."""
        return RunsList(self.experiment, limit=min(500, 2 * (self.skipped + self.wanted) + 20))

    def names(self, newest_first: Sequence[RunSummary]) -> list[str]:
        """The wanted runs, counting only those that reached their end and have a load."""
        distinct: dict[bytes, str] = {}  # A report's copy is not one more run.
        for run in newest_first:
            if run.loads and run.outcome in ("passed", "failed"):
                distinct.setdefault(_identity(run), run.name)
        whole = list(distinct.values())
        needed = self.skipped + self.wanted
        if len(whole) < needed:
            raise LabError(
                "comparison.too_few_runs", name=cut(self.experiment), size=len(whole), needed=needed
            )
        return whole[self.skipped : needed]
